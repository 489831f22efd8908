//! What the command line can't bring about: a commit that fails late, and damage to any byte.

use tempfile::TempDir;

use super::*;
use crate::ray::endpoints::deployment::SAMPLE;

fn endpoint(name: &str) -> Endpoint {
    Endpoint { name: name.into(), route: format!("/{name}"), deployment: SAMPLE }
}

fn empty_store(dir: &TempDir) -> Store {
    Store::new(Table::default(), Folder::make(dir.path()).unwrap())
}

#[test]
fn a_row_of_format_1_keeps_its_meaning() {
    let row = b"\x07\0\0\0\xff\xff\xff\xff\x40\x4b\x4c\0\0\0\0\0\x02\x01\x00\x03app/a/b";
    let endpoint = Endpoint { route: "/a/b".into(), ..endpoint("app") };
    assert_eq!(row::encode(&endpoint), row);
    assert_eq!(row::decode(row), Some(endpoint));
    assert!((0..23).all(|length| row::decode(&row[..length]).is_none()));
}

#[test]
fn a_failed_commit_that_reached_the_disk_is_rolled_back() {
    let dir = TempDir::new().unwrap();
    let mut store = empty_store(&dir);
    store.set(endpoint("kept")).unwrap();
    store.set(endpoint("refused")).unwrap();
    store.table = Table::in_order(vec![endpoint("kept")]).unwrap();
    (store.file, store.in_doubt) = (None, true);
    store.roll_back().unwrap();
    assert_eq!(stored(dir.path()).unwrap(), store.table);
    store.set(endpoint("refused")).unwrap();
    assert_eq!(stored(dir.path()).unwrap(), store.table);
}

#[test]
fn a_file_that_is_deleted_comes_back_whole_and_one_that_is_replaced_is_left_alone() {
    let dir = TempDir::new().unwrap();
    let (mut store, older) = (empty_store(&dir), dir.path().join("older"));
    store.set(endpoint("a")).unwrap();
    fs::rename(&store.path, &older).unwrap();
    store.set(endpoint("b")).unwrap();
    assert_eq!(stored(dir.path()).unwrap(), store.table);

    fs::rename(&older, &store.path).unwrap();
    let error = store.set(endpoint("c")).unwrap_err();
    assert!(error.to_string().contains("another program has changed"), "{error}");
    assert_eq!(stored(dir.path()).unwrap().endpoints().count(), 1);
}

#[test]
fn a_newer_format_is_refused_by_name() {
    let dir = TempDir::new().unwrap();
    let database = Database::create(dir.path().join(FILE)).unwrap();
    let transaction = database.begin_write().unwrap();
    transaction.open_table(META).unwrap().insert(FORMAT_KEY, 2).unwrap();
    transaction.commit().unwrap();
    let error = stored(dir.path()).unwrap_err().to_string();
    assert!(error.contains("has format 2") && error.contains("newer ringlab"), "{error}");
}

#[test]
fn a_flipped_bit_is_reported_unless_it_is_harmless() {
    let (dir, endpoints) = (TempDir::new().unwrap(), ["a", "b", "c"].map(endpoint));
    let mut store = empty_store(&dir);
    for endpoint in &endpoints {
        store.set(endpoint.clone()).unwrap();
    }
    let table = Table::in_order(endpoints.into()).unwrap();
    let (path, killed) = (store.path.clone(), fs::read(&store.path).unwrap());
    drop(store);
    let closed = fs::read(&path).unwrap();

    let (mut random, mut reported) = (fastrand::Rng::with_seed(7), 0);
    for sound in [killed, closed] {
        let used: Vec<usize> = (0..sound.len()).filter(|&at| sound[at] != 0).collect();
        let anywhere = random.choose_multiple(used, 40);
        // One bit of byte 9 names the current commit, and flipping it is what a commit does.
        for at in (0..320).step_by(8).chain(anywhere).filter(|&at| at != 9) {
            let (mut flipped, bit) = (sound.clone(), random.u8(0..8));
            flipped[at] ^= 1 << bit;
            fs::write(&path, &flipped).unwrap();
            match stored(dir.path()) {
                Ok(read) => {
                    assert_eq!(read, table, "bit {bit} of byte {at}");
                    Store::new(read, Folder::make(dir.path()).unwrap()).set(endpoint("d")).unwrap();
                }
                Err(error) => {
                    assert!(error.to_string().contains("is damaged"), "{error}");
                    assert!(empty_store(&dir).set(endpoint("d")).is_err());
                    assert!(fs::read(&path).unwrap() == flipped, "bit {bit} of byte {at}");
                    reported += 1;
                }
            }
        }
    }
    assert!(reported > 30, "{reported}");
}

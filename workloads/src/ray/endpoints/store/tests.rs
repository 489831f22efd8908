//! What the command line can't bring about: a commit that fails late, and damage in every place.

use tempfile::TempDir;

use super::*;
use crate::ray::endpoints::terms::{Distribution, QueuePolicy, Work};
use crate::ray::endpoints::{Endpoint, Terms};

fn adding(name: &str) -> Change {
    let terms = Terms {
        max_ongoing_requests: 5,
        max_queued_requests: -1,
        queue_policy: QueuePolicy::Fifo,
        service_time_ns: 0,
        service_distribution: Distribution::Fixed,
        service_work: Work::Wait,
    };
    let endpoint = Endpoint { name: name.into(), route: format!("/{name}"), terms };
    Change { removed: None, set: Some(endpoint) }
}

fn store_in(dir: &TempDir) -> Store {
    Store::new(Folder::make(dir.path()).unwrap())
}

fn add(store: &mut Store, table: &mut Table, name: &str) {
    store.write(table, &adding(name)).unwrap();
    table.apply(&adding(name));
}

#[test]
fn a_failed_commit_that_reached_the_disk_is_taken_back() {
    let (dir, mut table) = (TempDir::new().unwrap(), Table::default());
    let mut store = store_in(&dir);
    add(&mut store, &mut table, "kept");
    store.write(&table, &adding("refused")).unwrap();
    (store.open, store.in_doubt) = (None, true);
    store.settle(&table).unwrap();
    assert_eq!(store.read().unwrap(), table);
    add(&mut store, &mut table, "refused");
    assert_eq!(store.read().unwrap(), table);
}

#[test]
fn a_file_that_is_deleted_comes_back_whole_and_one_that_is_replaced_is_left_alone() {
    let (dir, mut table) = (TempDir::new().unwrap(), Table::default());
    let (mut store, older) = (store_in(&dir), dir.path().join("older"));
    add(&mut store, &mut table, "a");
    fs::rename(&store.path, &older).unwrap();
    add(&mut store, &mut table, "b");
    assert_eq!(store.read().unwrap(), table);

    fs::rename(&older, &store.path).unwrap();
    let error = store.write(&table, &adding("c")).unwrap_err();
    assert!(error.to_string().contains("another program has changed"), "{error}");
    assert_eq!(store.read().unwrap().endpoints().count(), 1);
}

#[test]
fn a_newer_format_is_refused_by_name() {
    let dir = TempDir::new().unwrap();
    let store = store_in(&dir);
    let database = Database::create(&store.path).unwrap();
    let transaction = database.begin_write().unwrap();
    transaction.open_table(META).unwrap().insert(FORMAT_KEY, 2).unwrap();
    transaction.commit().unwrap();
    let error = store.read().unwrap_err().to_string();
    assert!(error.contains("has format 2") && error.contains("newer ringlab"), "{error}");
}

#[test]
fn a_flipped_bit_is_reported_unless_it_is_harmless() {
    let (dir, mut table) = (TempDir::new().unwrap(), Table::default());
    let mut store = store_in(&dir);
    for name in ["a", "b", "c"] {
        add(&mut store, &mut table, name);
    }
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
            let mut store = store_in(&dir);
            match store.read() {
                Ok(mut read) => {
                    assert_eq!(read, table, "bit {bit} of byte {at}");
                    add(&mut store, &mut read, "d");
                }
                Err(error) => {
                    assert!(error.to_string().contains("is damaged"), "{error}");
                    assert!(store.write(&table, &adding("d")).is_err());
                    assert!(fs::read(&path).unwrap() == flipped, "bit {bit} of byte {at}");
                    reported += 1;
                }
            }
        }
    }
    assert!(reported > 30, "{reported}");
}

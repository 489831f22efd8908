//! Kills, failed writes, damage, and the stores of earlier releases.

use std::time::Duration;
use std::{fs, thread};

use rustix::process::{Resource, Rlimit, Signal, getrlimit, prlimit};
use serde_json::{Value, json};

use super::{Admin, SERVE, STORE, endpoint, endpoints, routes, serve, watch, watched};
use crate::support::{Lab, list, signal};

const FORMAT_1: &[u8] = include_bytes!("../../fixtures/endpoints-format-1.redb");

/// Ray's rules, on a list.
fn model(table: &[Value], request: &Value) -> Vec<Value> {
    let (mut table, new) = (table.to_vec(), &request["set"]);
    table.retain(|old| old["name"] != request["delete"]);
    table.retain(|old| old["name"] == new["name"] || old["route"] != new["route"]);
    match table.iter_mut().find(|old| old["name"] == new["name"]) {
        Some(old) => old.clone_from(new),
        None => table.extend(request.get("set").cloned()),
    }
    table
}

fn any_request(random: &mut fastrand::Rng) -> Value {
    let name = format!("e{}", random.u8(..12));
    let mut new = endpoint(&name, &format!("/r{}", random.u8(..16)));
    new["max_ongoing_requests"] = random.u32(1..1_000_000).into();
    if random.u8(..5) == 0 { json!({"delete": name}) } else { json!({"set": new}) }
}

#[test]
fn no_acknowledged_change_is_lost_in_200_kills() {
    let (lab, mut random) = (Lab::new(), fastrand::Rng::with_seed(9));
    // The change that was under way may have been stored, though only as a whole.
    let (mut acknowledged, mut under_way, mut updates) = (Vec::new(), Vec::new(), 0);
    for kill in 0..=200 {
        let (server, mut admin) = (serve(&lab), Admin::connect(&lab));
        let found =
            list(&admin.ask(&json!({"poll": null})).unwrap()["table"]["endpoints"]).to_vec();
        assert!(found == acknowledged || found == under_way, "after kill {kill}: {found:?}");
        acknowledged = found;
        // Most kills come after some updates, and the others while the store is opened or made.
        let (lead, delay) = (kill % 4, Duration::from_micros(random.u64(..8000)));
        let pid = server.pid();
        thread::scope(|scope| {
            for sent in 0.. {
                if sent == lead {
                    scope.spawn(move || {
                        thread::sleep(delay);
                        signal(pid, Signal::KILL);
                    });
                }
                let request = any_request(&mut random);
                under_way = model(&acknowledged, &request);
                let Some(reply) = admin.ask(&request) else { break };
                assert!(reply.get("updated").is_some(), "{reply}");
                acknowledged.clone_from(&under_way);
                updates += 1;
            }
        });
        assert_eq!(server.finish().status, None);
    }
    assert!(updates >= 300, "{updates}");
}

#[test]
fn a_failed_write_changes_nothing_and_its_retry_works() {
    let (lab, own) = (Lab::new(), Lab::new());
    let (server, _watcher) = (serve(&lab), watch(&lab, &own));
    let usual = getrlimit(Resource::Fsize);
    let limit = |current| prlimit(Some(server.pid()), Resource::Fsize, Rlimit { current, ..usual });
    // The store's creation fails, then a commit's pages, and then its header too.
    let steps = [("set a --route /a", 4096), ("set b --route /a", 4096), ("delete b", 0)];
    for (done, (args, bytes)) in steps.into_iter().enumerate() {
        let before = routes(&lab);
        limit(Some(bytes)).unwrap();
        for _ in 0..2 {
            endpoints(&lab, args).exits(1).says("File too large").says("nothing has changed");
        }
        assert_eq!((routes(&lab), watched(&own, 1).len()), (before, 1 + done));
        limit(usual.current).unwrap();
        assert!(!endpoints(&lab, args).exits(0).stdout.contains("nothing was written"));
        watched(&own, 2 + done);
    }
    endpoints(&lab, "set c --route /c").exits(0);
    limit(Some(4096)).unwrap();
    endpoints(&lab, "delete c").exits(1);
    drop(server);
    assert_eq!(routes(&lab), "c=/c");
}

#[test]
fn so_does_one_without_a_server() {
    let lab = Lab::new();
    for (name, before) in [("a", ""), ("b", "a=/a")] {
        let set = format!("endpoints set {name} --route /{name} --state state");
        lab.run_after("ulimit -f 8", &set).exits(1).says("nothing has changed");
        assert_eq!(routes(&lab), before);
        lab.run(&set).exits(0).prints("added");
    }
}

#[test]
fn a_damaged_store_is_reported_and_left_alone() {
    let lab = Lab::new();
    endpoints(&lab, "set precious --route /a").exits(0);
    let sound = fs::read(lab.path(STORE)).unwrap();
    let mut flipped = sound.clone();
    for at in (0..sound.len()).filter(|&at| sound[at..].starts_with(b"precious")) {
        flipped[at] ^= 1;
    }
    for damaged in [&b""[..], &[0x5a; 9000], &sound[..100], &sound[..sound.len() / 2], &flipped] {
        lab.write(STORE, damaged);
        for args in ["list", "set b --route /b", "delete precious"] {
            endpoints(&lab, args).exits(2).says("endpoints.redb is damaged").says("restore it");
        }
        lab.run(SERVE).exits(2).says("endpoints.redb is damaged");
        assert!(fs::read(lab.path(STORE)).unwrap() == damaged);
    }
    endpoints(&lab, "clear").exits(0);
    assert_eq!(routes(&lab), "");
}

#[test]
fn a_store_that_was_never_finished_is_no_damage() {
    let lab = Lab::new();
    fs::create_dir(lab.path("state")).unwrap();
    lab.write("state/endpoints.redb.new", &FORMAT_1[..5000]);
    assert_eq!(routes(&lab), "");
    endpoints(&lab, "set a --route /a").exits(0);
    assert_eq!(lab.names_in("state"), ["endpoints.redb"]);
}

#[test]
fn a_store_of_format_1_opens() {
    let lab = Lab::new();
    fs::create_dir(lab.path("state")).unwrap();
    lab.write(STORE, FORMAT_1);
    endpoints(&lab, "list").exits(0).prints(
        "shop /shop 7 20 codel 5ms exponential wait - - \
         default / 5 no limit fifo 0 - - \
         batch /jobs/é 1 1 lifo 250µs fixed burn - -",
    );
    endpoints(&lab, "set new --route /").exits(0);
    assert_eq!(routes(&lab), "shop=/shop batch=/jobs/é new=/");
}

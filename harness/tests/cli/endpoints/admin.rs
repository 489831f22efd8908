//! The admin socket, and clients that don't behave.

use std::fs;
use std::io::BufRead;
use std::os::unix::fs::MetadataExt;

use rustix::process::Signal;
use serde_json::json;

use super::{Admin, SERVE, endpoint, endpoints, routes, serve};
use crate::support::{BINARY, Lab, await_some, list, signal};

#[test]
fn the_socket_is_its_owners_alone_and_goes_with_its_server() {
    let lab = Lab::new();
    let mut command = lab.program("sh", "-c");
    command.args([&format!("umask 0 && exec \"$0\" {SERVE}"), BINARY]);
    let server = lab.start(command);
    server.address().unwrap();
    assert_eq!(fs::metadata(lab.path("state/admin.sock")).unwrap().mode() & 0o777, 0o600);
    let _idle = Admin::connect(&lab);
    signal(server.pid(), Signal::TERM);
    server.finish().exits(0);
    assert_eq!(lab.names_in("state"), ["server.lock"]);
}

#[test]
fn a_folder_may_be_deeper_than_a_socket_address() {
    let (lab, deeper) = (Lab::new(), format!("/{0}/{0}", "d".repeat(100)));
    let server = lab.start(lab.command(&format!("{SERVE}{deeper}")));
    server.address().unwrap();
    lab.run(&format!("endpoints set a --route /a --state state{deeper}")).exits(0);
    lab.run(&format!("endpoints hold a --state state{deeper}")).exits(0);
}

#[test]
fn garbage_gets_an_answer_and_changes_nothing() {
    let lab = Lab::new();
    let (_server, mut admin) = (serve(&lab), Admin::connect(&lab));
    let mut unlimited = endpoint("a", "/a");
    unlimited["max_ongoing_requests"] = 0.into();
    let requests = [json!({"set": unlimited}), json!({"set": endpoint("a", "a")}), json!("stop")];
    let garbage = [b"\xff\0".to_vec(), Vec::new(), vec![b'['; 9000]];
    for line in requests.iter().map(|request| request.to_string().into_bytes()).chain(garbage) {
        admin.send([&line[..], b"\n"].concat()).unwrap();
        assert!(admin.reply().unwrap()["invalid"].is_string());
    }
    admin.send(" ".repeat(20_000)).unwrap();
    assert_eq!(admin.reply().unwrap()["invalid"], "a request has at most 16384 bytes");
    assert_eq!(admin.reply(), None);
    // A request that is cut off is none.
    Admin::connect(&lab).send(json!({"set": endpoint("a", "/a")}).to_string()).unwrap();
    assert_eq!(routes(&lab), "");
}

#[test]
fn a_watcher_that_is_stuck_delays_nobody_and_one_that_is_behind_gets_the_table() {
    let lab = Lab::new();
    let (server, mut admin) = (serve(&lab), Admin::connect(&lab));
    let poll = |admin: &mut Admin, seen| admin.ask(&json!({"poll": seen})).unwrap();
    let first = poll(&mut admin, None)["table"]["version"].as_u64().unwrap();
    let set = |admin: &mut Admin, n: u64| {
        let long = endpoint(&format!("e{}", n % 100), &format!("/{n:01000}"));
        assert!(admin.ask(&json!({"set": long})).unwrap()["updated"]["change"].is_object());
    };
    (0..1024).for_each(|n| set(&mut admin, n));
    assert_eq!(list(&poll(&mut admin, Some(first))["changes"]["changes"]).len(), 1024);

    // The server drops a stuck client in the end. Changes that waited for it never come before that.
    let mut sets = 1024;
    await_some("changes while a client is stuck", || {
        // It asks for far more than a socket holds, and reads only the start.
        let mut stuck = Admin::connect(&lab);
        stuck.send("{\"poll\":null}\n".repeat(100)).unwrap();
        stuck.0.fill_buf().unwrap();
        (sets..sets + 6).for_each(|n| set(&mut admin, n));
        sets += 6;
        stuck.send("\n")
    });

    for seen in [first, first + sets + 1] {
        let table = &poll(&mut admin, Some(seen))["table"];
        assert_eq!(
            (&table["version"], list(&table["endpoints"]).len()),
            (&json!(first + sets), 100)
        );
    }
    signal(server.pid(), Signal::TERM);
    server.finish().exits(0);
}

#[test]
fn watchers_cannot_lock_out_commands_and_silent_clients_only_for_a_while() {
    let lab = Lab::new();
    let _server = serve(&lab);
    let poll = |admin: &mut Admin| admin.ask(&json!({"poll": null})).unwrap();
    let watcher = |_| {
        let mut admin = Admin::connect(&lab);
        let version = poll(&mut admin)["table"]["version"].clone();
        admin.send(format!("{}\n", json!({"poll": version}))).unwrap();
        admin
    };
    let mut watchers: Vec<Admin> = (0..256).map(watcher).collect();
    endpoints(&lab, "watch").exits(1).says("256 watchers already");
    assert_eq!(routes(&lab), "");
    watchers.pop();
    await_some("a watcher's place", || poll(&mut Admin::connect(&lab)).get("table").cloned());

    let silent: Vec<Admin> = (0..100).map_while(|_| Admin::try_connect(&lab)).collect();
    assert!(silent.len() <= 65);
    endpoints(&lab, "set a --route /a").exits(0);
}

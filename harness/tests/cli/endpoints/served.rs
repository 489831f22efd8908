//! The commands while a server runs.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::Stdio;
use std::thread;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{SERVE, STORE, endpoint, endpoints, routes, serve, table, watch, watched};
use crate::support::{Lab, await_some, signal};

/// Sends a plain HTTP/2 request on a connection of its own.
fn get(server: SocketAddr, path: &str) -> TcpStream {
    let fields = [b"\x82\x86\x01\x01x\x04", &[path.len() as u8][..], path.as_bytes()].concat();
    let opening = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";
    let headers = [0, 0, fields.len() as u8, 1, 5, 0, 0, 0, 1];
    let mut stream = TcpStream::connect(server).unwrap();
    stream.set_read_timeout(Some(Duration::from_mins(1))).unwrap();
    stream.write_all(&[&opening[..], &headers, &fields].concat()).unwrap();
    stream
}

/// Whether the status is 200, and the body.
fn response(mut stream: TcpStream) -> (bool, String) {
    let (mut is_ok, mut body) = (false, String::new());
    loop {
        let mut head = [0; 9];
        stream.read_exact(&mut head).unwrap();
        let mut payload = vec![0; u16::from_be_bytes([head[1], head[2]]).into()];
        stream.read_exact(&mut payload).unwrap();
        match head[3] {
            0 => body += str::from_utf8(&payload).unwrap(),
            1 => is_ok = payload[0] == 0x88,
            _ => continue,
        }
        if head[4] & 1 == 1 {
            return (is_ok, body);
        }
    }
}

#[test]
fn every_core_has_a_change_once_it_is_acknowledged() {
    let lab = Lab::new();
    endpoints(&lab, "set old --route /a").exits(0);
    let server = lab.start(lab.command(&format!("{SERVE} --cores 2 --oversubscribe")));
    let address = server.address().unwrap();
    let all_see = |expected: Value| {
        let streams: Vec<TcpStream> = (0..8).map(|_| get(address, "/-/routes")).collect();
        for stream in streams {
            assert_eq!(serde_json::from_str::<Value>(&response(stream).1).unwrap(), expected);
        }
    };
    all_see(json!({"/a": "old"}));
    endpoints(&lab, "set new --route /a").exits(0).prints("removed 'old'");
    all_see(json!({"/a": "new"}));
    endpoints(&lab, "delete new").exits(0);
    all_see(json!({}));
}

#[test]
fn held_calls_are_listed_until_they_are_released() {
    let lab = Lab::new();
    let server = serve(&lab);
    endpoints(&lab, "set a --route /a --max-ongoing-requests 2").exits(0);
    endpoints(&lab, "hold b").exits(2).says("there is no endpoint 'b'");
    endpoints(&lab, "hold a").exits(0).prints("holding 'a'");
    endpoints(&lab, "hold a").exits(0).prints("held already");
    let calls: Vec<TcpStream> = (0..5).map(|_| get(server.address().unwrap(), "/a")).collect();
    let await_calls = |expected: Value| {
        let is_so = |row: &Value| json!([row["ongoing"], row["queued"], row["held"]]) == expected;
        await_some("the calls", || table(&lab).pop().filter(is_so));
    };
    await_calls(json!([2, 3, true]));
    endpoints(&lab, "list").exits(0).prints("a /a 2 no limit fifo 0 2 held 3");
    endpoints(&lab, "release a").exits(0).prints("released 'a'");
    assert!(calls.into_iter().all(|call| response(call).0));
    await_calls(json!([0, 0, false]));
    endpoints(&lab, "release a").exits(0).prints("was not held");
}

#[test]
fn a_watcher_gets_the_table_and_then_only_real_changes() {
    let (lab, own) = (Lab::new(), Lab::new());
    endpoints(&lab, "set a --route /a").exits(0);
    let (server, watcher) = (serve(&lab), watch(&lab, &own));
    for args in ["set a --route /a", "delete x", "hold a", "set b --route /a", "delete b"] {
        endpoints(&lab, args).exits(0);
    }
    let lines = watched(&own, 3);
    let first = lines[0]["version"].as_u64().unwrap();
    let expected = [
        json!({"version": first, "table": [endpoint("a", "/a")]}),
        json!({"version": first + 1, "removed": "a", "set": endpoint("b", "/a")}),
        json!({"version": first + 2, "removed": "b", "set": null}),
    ];
    assert_eq!(lines, expected);
    signal(server.pid(), Signal::TERM);
    server.finish().exits(0);
    watcher.finish().exits(1).says("the server on state has ended");
}

#[test]
fn a_watcher_that_slept_through_a_restart_gets_the_new_table() {
    let (lab, own) = (Lab::new(), Lab::new());
    let (server, watcher) = (serve(&lab), watch(&lab, &own));
    signal(watcher.pid(), Signal::STOP);
    drop(server);
    // The socket of the killed server is still there.
    endpoints(&lab, "set a --route /a").exits(0);
    endpoints(&lab, "hold a").exits(1).says("no server is running");
    let _server = serve(&lab);
    signal(watcher.pid(), Signal::CONT);
    assert_eq!(watched(&own, 2)[1]["table"], json!([endpoint("a", "/a")]));
}

#[test]
fn a_watcher_ends_with_its_reader() {
    let lab = Lab::new();
    let _server = serve(&lab);
    let (reader, writer) = std::io::pipe().unwrap();
    let mut watch = lab.command("endpoints watch --state state");
    let mut watcher = watch.stdout(Stdio::from(writer)).spawn().unwrap();
    // As `head -1` does. No change follows, whose line would fail.
    assert!(BufReader::new(reader).lines().next().unwrap().unwrap().contains("table"));
    let status = await_some("the watcher's end", || watcher.try_wait().unwrap());
    assert!(status.success() && watcher.wait().is_ok());
}

#[test]
fn a_cleared_server_serves_on_and_refuses_changes_until_it_restarts() {
    let (lab, own) = (Lab::new(), Lab::new());
    let server = serve(&lab);
    endpoints(&lab, "set a --route /a").exits(0);
    let _watcher = watch(&lab, &own);
    endpoints(&lab, "clear").exits(0).prints("deleted the store in state; its server goes on");
    for args in ["set b --route /b", "set a --route /a", "delete a"] {
        endpoints(&lab, args).exits(1).says("refuses changes until it restarts");
    }
    assert!(response(get(server.address().unwrap(), "/a")).0);
    assert_eq!((routes(&lab), watched(&own, 1).len()), ("a=/a".to_owned(), 1));
    signal(server.pid(), Signal::TERM);
    server.finish().exits(0);
    assert!(!lab.path(STORE).exists());

    let _server = serve(&lab);
    endpoints(&lab, "set b --route /b").exits(0);
    assert_eq!(routes(&lab), "b=/b");
}

#[test]
fn a_second_server_is_refused_and_disturbs_nothing() {
    let lab = Lab::new();
    let _server = serve(&lab);
    endpoints(&lab, "set a --route /a").exits(0);
    lab.run(SERVE).exits(1).says("another server is already running on state");
    endpoints(&lab, "hold a").exits(0);
}

#[test]
fn a_server_that_is_stopped_always_closes_its_folder() {
    let lab = Lab::new();
    for _ in 0..20 {
        let server = serve(&lab);
        signal(server.pid(), Signal::TERM);
        server.finish().exits(0);
        assert!(!lab.path("state/admin.sock").exists());
    }
}

#[test]
fn a_server_whose_folder_was_replaced_leaves_the_new_one_alone() {
    let (lab, own) = (Lab::new(), Lab::new());
    let old = own.start(lab.command(SERVE));
    assert!(old.address().is_some());
    std::fs::remove_dir_all(lab.path("state")).unwrap();
    let _new = serve(&lab);
    signal(old.pid(), Signal::TERM);
    old.finish().exits(0);
    assert!(lab.path("state/admin.sock").exists());
    endpoints(&lab, "set a --route /a").exits(0);
}

#[test]
fn commands_and_a_starting_server_wait_for_each_other() {
    let lab = &Lab::new();
    let _server = thread::scope(|scope| {
        for n in 0..8 {
            scope.spawn(move || endpoints(lab, &format!("set e{n} --route /e{n}")).exits(0));
        }
        serve(lab)
    });
    assert_eq!(table(lab).iter().filter(|row| row["ongoing"] == 0).count(), 8);
}

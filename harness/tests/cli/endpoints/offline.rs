//! The commands while no server runs.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::thread;

use serde_json::json;

use super::{STORE, endpoints, routes, table};
use crate::support::{Lab, finish};

#[test]
fn the_table_keeps_its_order_through_changes_takeovers_and_deletes() {
    let lab = Lab::new();
    for name in ["c", "a", "b"] {
        let said = format!("added '{name}' at /{name}");
        endpoints(&lab, &format!("set {name} --route /{name}")).exits(0).prints(&said);
    }
    endpoints(&lab, "set c --route /moved").exits(0).prints("changed 'c' at /moved");
    endpoints(&lab, "set d --route /c").exits(0);
    assert_eq!(routes(&lab), "c=/moved a=/a b=/b d=/c");
    endpoints(&lab, "set e --route /c").exits(0).prints("added 'e' at /c, and removed 'd'");
    endpoints(&lab, "set c --route /b").exits(0).prints("changed 'c' at /b, and removed 'b'");
    endpoints(&lab, "delete a").exits(0).prints("deleted 'a'");
    endpoints(&lab, "set a --route /").exits(0);
    assert_eq!(routes(&lab), "c=/b e=/c a=/");
}

#[test]
fn set_replaces_all_values() {
    let lab = Lab::new();
    let terms = "--max-ongoing-requests 2 --max-queued-requests 1k --queue-policy codel \
                 --service-time 5ms --service-distribution exponential --service-work burn";
    endpoints(&lab, &format!("set a --route /a {terms}")).exits(0);
    endpoints(&lab, "list").exits(0).prints("a /a 2 1000 codel 5ms exponential burn - -");
    endpoints(&lab, "set a --route /a --queue-policy lifo").exits(0);
    let listed = json!({
        "name": "a", "route": "/a", "max_ongoing_requests": 5, "max_queued_requests": -1,
        "queue_policy": "lifo", "service_time_ns": 0, "service_distribution": "fixed",
        "service_work": "wait", "ongoing": null, "queued": null, "held": null,
    });
    assert_eq!(table(&lab), [listed]);
}

#[test]
fn what_changes_nothing_writes_nothing() {
    let lab = Lab::new();
    endpoints(&lab, "list").exits(0).prints("there are no endpoints");
    assert!(table(&lab).is_empty());
    endpoints(&lab, "delete a").exits(0).prints("there is no endpoint 'a'");
    endpoints(&lab, "clear").exits(0).prints("there was no store");
    assert!(lab.is_empty());

    endpoints(&lab, "set a --route /a").exits(0);
    assert_eq!(fs::metadata(lab.path("state")).unwrap().mode() & 0o777, 0o700);
    let file = || {
        let path = lab.path(STORE);
        (fs::metadata(&path).unwrap().modified().unwrap(), fs::read(&path).unwrap())
    };
    let before = file();
    endpoints(&lab, "set a --route /a --service-time 0ms").exits(0).prints("nothing was written");
    endpoints(&lab, "delete b").exits(0).prints("nothing was written");
    assert_eq!(routes(&lab), "a=/a");
    assert!(file() == before);
}

#[test]
fn a_cleared_folder_starts_empty() {
    let lab = Lab::new();
    endpoints(&lab, "set a --route /a").exits(0);
    lab.write("state/notes", "mine");
    endpoints(&lab, "clear").exits(0).prints("deleted the store");
    assert_eq!(lab.names_in("state"), ["notes"]);
    endpoints(&lab, "set b --route /b").exits(0);
    assert_eq!(routes(&lab), "b=/b");
}

#[test]
fn bad_input_is_refused_before_anything_is_made() {
    let lab = Lab::new();
    let long = "x".repeat(1025);
    for (args, cause) in [
        ("set a --route a", "Invalid route_prefix 'a', must start with a forward slash ('/')."),
        ("set a --route /a/", "Invalid route_prefix '/a/', may not end with a trailing '/'."),
        ("set a --route /{a}", "Invalid route_prefix '/{a}', may not contain wildcards."),
        (&format!("set a --route /{long}"), "at most 1024 bytes"),
        (&format!("set {long} --route /a"), "1 to 255 bytes"),
        ("set café --route /a", "can't travel in gRPC metadata"),
        ("delete a\x1b[2J", r"'a\u{1b}[2J' can't travel"),
        ("set a", "--route"),
        ("set a --route /a --max-queued-requests 0", "--max-queued-requests: '0' is not"),
        ("set a --route /a --max-ongoing-requests 1,2", "--max-ongoing-requests: '1,2' is not"),
        ("list --format csv", "table, json"),
        ("delete a --route /a", "unexpected argument"),
    ] {
        endpoints(&lab, args).exits(2).says(cause);
    }
    lab.run("endpoints list").exits(2).says("--state");
    for args in ["watch", "hold a", "release a"] {
        endpoints(&lab, args).exits(1).says("no server is running on state");
    }
    assert!(lab.is_empty());
    lab.write("state", "a file");
    endpoints(&lab, "set a --route /a").exits(2).says("could not open the folder state");
}

#[test]
fn odd_names_and_routes_stay_data() {
    let (lab, name, route) = (Lab::new(), "a \"b\" $c", "//a b/*\x1b[2J\u{9b}\n\u{202e}");
    let mut set = lab.command("endpoints set --state state");
    let said = finish(set.args([name, "--route", route])).exits(0).stdout;
    assert_eq!(said.lines().count(), 1);
    let listed = ["list", "list --format json"].map(|args| endpoints(&lab, args).exits(0).stdout);
    assert!(!(said + &listed.concat()).contains(['\x1b', '\u{9b}', '\u{202e}']));
    assert_eq!(routes(&lab), format!("{name}={route}"));
}

#[test]
fn commands_that_race_wait_their_turn() {
    let lab = &Lab::new();
    thread::scope(|scope| {
        for n in 0..12 {
            scope.spawn(move || endpoints(lab, &format!("set e{n} --route /e{n}")).exits(0));
        }
    });
    assert_eq!(table(lab).len(), 12);
}

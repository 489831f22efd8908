//! `ringlab serve grpc` among unruly clients, while its table changes and watchers come and go.

use std::collections::BTreeMap;
use std::io::Read;
use std::net::SocketAddr;
use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use rustix::process::Signal;
use serde_json::Value;

use crate::channel::{CALL, Channel};
use crate::frames::{self, PREFACE, Raw};
use crate::process::{Process, try_signal};
use crate::server::{CONNECTIONS, Server, flood, reset};
use crate::soak::Soak;
use crate::support::{await_some, list};

/// Names with their routes.
type Table = BTreeMap<String, String>;

/// The endpoint that no change touches.
const STEADY: (&str, &str) = ("application", "steady");
const NAMES: [&str; 4] = ["a", "b", "c", "d"];

pub fn soak(soak: &mut Soak) {
    serve(&mut soak.share(2), 2, true);
    serve(soak, 16, false);
}

/// The one writer of a server's table, which therefore knows what that must be.
struct Admin {
    state: String,
    table: Mutex<Table>,
}

fn serve(soak: &mut Soak, cores: usize, is_tiny: bool) {
    let what = format!("grpc --state state --call-memory 32M --max-connections {CONNECTIONS}");
    let server = Server::start(soak, &what, cores, is_tiny);
    let (address, state) = (server.address, server.process.lab.path("state"));
    let admin = Admin { state: state.display().to_string(), table: Mutex::default() };
    admin.set("steady", "/", "--max-ongoing-requests 50 --service-time 100us");
    let watcher = admin.start("watch");
    await_some("the watcher", || (watched(&watcher) == admin.table()).then_some(()));

    let load = "admission --connections 8 {--pipeline 4|--rate 500} --metadata application=steady \
                --request-timeout {20ms|2s}";
    let (call, change) = (|rng: &mut Rng| visit(address, rng), |rng: &mut Rng| admin.change(rng));
    let watch = |rng: &mut Rng| {
        let passing = admin.start("watch");
        thread::sleep(Duration::from_millis(rng.u64(..100)));
        try_signal(passing.pid(), Signal::STOP);
        thread::sleep(Duration::from_millis(rng.u64(..100)));
        0
    };
    let mut rounds = 0;
    let rest = || {
        // The server learns that a watcher has gone when it has a change for it.
        rounds += 1;
        admin.set("round", &format!("/round/{rounds}"), "");
        await_some("every place to be free", || {
            let listed = admin.start("list --format json").finish().json();
            assert_eq!(table_of(list(&listed)), admin.table());
            list(&listed).iter().all(|row| row["ongoing"] == 0 && row["queued"] == 0).then_some(())
        });
        await_some("the watcher's table", || (watched(&watcher) == admin.table()).then_some(()));
    };
    let replies = server.endure(soak, load, &[&call, &call, &change, &watch], rest);

    let every_place: Vec<_> = (0..CONNECTIONS).map(|_| Raw::new(address, 0)).collect();
    drop(every_place);
    let said = server.stop().stderr;
    let summary = said.lines().last().unwrap();
    println!("  {summary}");
    let ok = summary.split(", ").find_map(|figure| figure.strip_prefix("ok ")).unwrap();
    let ok: u64 = ok.replace(',', "").parse().unwrap();
    assert!((1..=ok).contains(&replies), "clients got {replies} good replies of {ok}");
    assert!(!said.contains("end of the drain"), "{said}");
    watcher.finish().exits(1);
}

impl Admin {
    fn start(&self, command: &str) -> Process {
        Process::start(&format!("endpoints {command} --state {}", self.state))
    }

    fn table(&self) -> Table {
        self.table.lock().unwrap().clone()
    }

    fn set(&self, name: &str, route: &str, terms: &str) {
        self.start(&format!("set {name} --route {route} {terms}")).finish().exits(0);
        let mut table = self.table.lock().unwrap();
        table.retain(|_, known| known != route);
        table.insert(name.to_owned(), route.to_owned());
    }

    fn change(&self, rng: &mut Rng) -> u64 {
        let [name, route] = [(); 2].map(|()| rng.choice(NAMES).unwrap());
        match rng.u8(..6) {
            0 => {
                self.start(&format!("delete {name}")).finish().exits(0);
                self.table.lock().unwrap().remove(name);
            }
            1 if self.table().contains_key(name) => {
                for command in ["hold", "release"] {
                    self.start(&format!("{command} {name}")).finish().exits(0);
                }
            }
            _ => {
                let terms = format!(
                    "--max-ongoing-requests {} --max-queued-requests {} --queue-policy {} \
                     --service-time {}us --service-work {}",
                    rng.u8(1..4),
                    rng.u8(1..8),
                    rng.choice(["fifo", "lifo", "codel"]).unwrap(),
                    rng.u16(1..2000),
                    rng.choice(["wait", "burn"]).unwrap(),
                );
                self.set(name, &format!("/{route}"), &terms);
            }
        }
        0
    }
}

fn table_of(rows: &[Value]) -> Table {
    let text = |field: &Value| field.as_str().unwrap().to_owned();
    rows.iter().map(|row| (text(&row["name"]), text(&row["route"]))).collect()
}

/// The table that follows from what a watcher has printed.
fn watched(watcher: &Process) -> Table {
    let (printed, mut table) = (watcher.lab.read("stdout"), Table::new());
    for line in printed.split_inclusive('\n').filter(|line| line.ends_with('\n')) {
        let news: Value = serde_json::from_str(line).unwrap();
        if let Some(rows) = news["table"].as_array() {
            table = table_of(rows);
        }
        table.retain(|name, _| news["removed"] != **name);
        if news["set"].is_object() {
            table.extend(table_of(std::slice::from_ref(&news["set"])));
        }
    }
    table
}

fn visit(address: SocketAddr, rng: &mut Rng) -> u64 {
    match rng.u8(..12) {
        0 => {
            let (mut raw, name) = (Raw::new(address, rng.u32(..2) << 20), "n".repeat(16_000));
            flood(&mut raw.0, (0..rng.u32(..100)).map(|nth| frames::call(2 * nth + 1, &name)));
            reset(raw.0);
        }
        1 => {
            let mut bytes = [PREFACE, &frames::frame(4, 0, 0, &[]), &frames::call(1, "x")].concat();
            let (mut socket, at) = (frames::socket(address), rng.usize(..bytes.len()));
            bytes[at] ^= rng.u8(1..);
            flood(&mut socket, std::iter::once(bytes));
            socket.shutdown(std::net::Shutdown::Write).unwrap();
            socket.read_to_end(&mut Vec::new()).unwrap();
        }
        _ => return converse(&Channel::new(address), rng),
    }
    0
}

/// Leaves some calls unfinished or unread, and checks the replies of the others.
fn converse(channel: &Channel, rng: &mut Rng) -> u64 {
    let name = "n".repeat(1 << rng.u8(..15));
    let mut half_sent = channel.open_grpc(CALL, &[STEADY]);
    half_sent.send(&[0, 0, 1, 0, 0, 0x0a]);
    let _health = channel.start("/grpc.health.v1.Health/Watch", &[], &[]);
    let start = |_| {
        let (app, timeout) = (rng.choice(NAMES).unwrap(), format!("{}u", rng.u16(1..)));
        channel.greet(&name, &[("application", app), ("grpc-timeout", &timeout)])
    };
    let calls: Vec<_> = (0..8).map(start).collect();
    channel.greet(&name, &[STEADY]).reply().greets(&name);
    let (mut good, mut unread) = (1, Vec::new());
    for call in calls {
        match rng.u8(..4) {
            0 => call.cancel(),
            1 => unread.push(call),
            _ => {
                let reply = call.reply();
                // Late, not found, or rejected.
                if !matches!(reply.code(), 4 | 5 | 8) {
                    reply.greets(&name);
                    good += 1;
                }
            }
        }
    }
    good
}

//! `ringlab serve grpc`, with clients that are polite and clients that are not.

mod channel;
mod drain;
mod frames;
mod limits;
mod methods;
mod misbehaviour;
mod table;

use std::net::SocketAddr;

use channel::Channel;
use rustix::process::{Pid, Signal};
use serde_json::Value;

use crate::echo::{BACKENDS, unless_refused};
use crate::support::{
    Finished, Lab, await_sleep, await_some, cpu_ticks, first_core, list, signal, status_field,
};

const BACKPRESSURE: &str = "Request dropped due to backpressure";
const TWO_CORES: &str = "--cores 2 --oversubscribe";

struct Server<'a> {
    lab: &'a Lab,
    address: SocketAddr,
    pid: Pid,
}

/// Runs `test` against a server, which must then stop in good order. Gives what it said.
fn serve(args: &str, test: impl FnOnce(&Server<'_>)) -> Option<Finished> {
    let lab = Lab::new();
    let running = lab.start(lab.command(&format!("serve grpc {args}")));
    if let Some(address) = running.address() {
        test(&Server { lab: &lab, address, pid: running.pid() });
        signal(running.pid(), Signal::TERM);
    }
    Some(unless_refused(running.finish())?.exits(0).says("stopped: "))
}

fn on_epoll(args: &str, test: impl FnOnce(&Server<'_>)) -> Finished {
    serve(&format!("--backend epoll {args}"), test).unwrap()
}

fn on_each_backend(args: &str, test: impl Fn(&Server<'_>)) -> Vec<Finished> {
    let on = |backend| serve(&format!("--backend {backend} {args}"), &test);
    BACKENDS.into_iter().filter_map(on).collect()
}

impl Server<'_> {
    fn connect(&self) -> Channel {
        Channel::new(self.address)
    }

    /// For a server with `--state state`.
    #[track_caller]
    fn endpoints(&self, args: &str) -> Finished {
        self.lab.run(&format!("endpoints {args} --state state")).exits(0)
    }

    /// Until the first endpoint has this many calls.
    #[track_caller]
    fn await_calls(&self, ongoing: u64, queued: u64) {
        let has_them = |row: &Value| row["ongoing"] == ongoing && row["queued"] == queued;
        await_some(&format!("{ongoing} ongoing and {queued} queued calls"), || {
            has_them(&list(&self.endpoints("list --format json").json())[0]).then_some(())
        });
    }

    /// Adds the endpoint `app`, and holds it.
    fn hold_app(&self, terms: &str) {
        self.endpoints(&format!("set app --route / {terms}"));
        self.endpoints("hold app");
    }

    /// Until its first core has nothing to do.
    #[track_caller]
    fn await_idle(&self) {
        await_sleep(first_core(self.pid));
    }

    /// Until it has used another 100 ms of CPU.
    #[track_caller]
    fn await_work(&self) {
        let before = cpu_ticks(self.pid);
        await_some("the server's work", || (cpu_ticks(self.pid) >= before + 10).then_some(()));
    }

    fn peak_mib(&self) -> usize {
        let kib = status_field(self.pid, "VmHWM").unwrap();
        kib.trim_end_matches(" kB").parse::<usize>().unwrap() >> 10
    }
}

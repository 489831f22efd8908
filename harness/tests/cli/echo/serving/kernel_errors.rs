//! A server goes on, and says so, when the kernel refuses an accept or a send.

use std::collections::BTreeMap;
use std::net::UdpSocket;
use std::time::{Duration, Instant};
use std::{env, thread};

use rustix::process::{Resource, Rlimit, Signal, getrlimit, prlimit};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

use super::{assert_echoes, connect, unless_refused};
use crate::support::{Lab, Running, cpu_ticks, signal};

/// Starts a ringlab in which a system call always fails with `errno`.
fn start_failing<'a>(lab: &'a Lab, call: i64, errno: i32, args: &str) -> Running<'a> {
    let (fail, arch) = (SeccompAction::Errno(errno as u32), env::consts::ARCH.try_into().unwrap());
    let filter =
        SeccompFilter::new(BTreeMap::from([(call, Vec::new())]), SeccompAction::Allow, fail, arch);
    let start = || {
        seccompiler::apply_filter(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
        lab.start(lab.command(args))
    };
    thread::scope(|scope| scope.spawn(start).join().unwrap())
}

#[test]
fn a_server_that_can_open_no_file_waits_without_spinning_and_then_accepts() {
    let modes = ["epoll --epoll-trigger level", "io_uring --uring-multishot off"];
    for backend in ["epoll", "tokio", "tokio-uring"].into_iter().chain(modes) {
        let lab = Lab::new();
        let server = lab.start(lab.command(&format!("serve echo --backend {backend}")));
        let Some(address) = server.address() else {
            assert!(unless_refused(server.finish()).is_none());
            continue;
        };
        let early = connect(address);
        assert_echoes(&early);
        let (began, none) =
            (Instant::now(), Rlimit { current: Some(3), ..getrlimit(Resource::Nofile) });
        let usual = prlimit(Some(server.pid()), Resource::Nofile, none).unwrap();
        // A ring's accept that was under way keeps the limit that it began with.
        let late = [connect(address), connect(address)];
        server.await_words("warning: new connections have to wait, as accept finds no free file");
        assert_echoes(&early);
        let ticks = cpu_ticks(server.pid());
        thread::sleep(Duration::from_millis(500));
        let (spent, took) = (cpu_ticks(server.pid()) - ticks, began.elapsed());
        assert!(
            u128::from(spent) * 10 < took.as_millis() / 4,
            "{backend}: {spent} ticks in {took:?}"
        );
        prlimit(Some(server.pid()), Resource::Nofile, usual).unwrap();
        late.iter().for_each(assert_echoes);
        signal(server.pid(), Signal::TERM);
        server.finish().exits(0).says("accept failed");
    }
}

#[test]
fn a_kernel_without_files_or_memory_for_accept_does_not_end_the_server() {
    for backend in ["epoll", "tokio"] {
        for (errno, lack) in
            [(libc::ENFILE, "file"), (libc::ENOBUFS, "memory"), (libc::ENOMEM, "memory")]
        {
            let (lab, args) = (Lab::new(), format!("serve echo --backend {backend}"));
            let server = start_failing(&lab, libc::SYS_accept4, errno, &args);
            let _waiting = connect(server.address().unwrap());
            server.await_words(&format!("accept finds no free {lack}"));
            signal(server.pid(), Signal::TERM);
            server.finish().exits(0);
        }
    }
}

#[test]
fn a_reply_that_the_kernel_refuses_is_counted() {
    let (lab, args) = (Lab::new(), "serve echo --backend epoll --protocol udp --listen 0.0.0.0:0");
    let server = start_failing(&lab, libc::SYS_sendmmsg, libc::ENETUNREACH, args);
    let port = server.address().unwrap().port();
    UdpSocket::bind("127.0.0.1:0").unwrap().send_to(b"?", ("127.0.0.1", port)).unwrap();
    server.await_words("warning: the kernel refuses to send replies");
    signal(server.pid(), Signal::TERM);
    server.finish().exits(0).says("refused to send 1 replies");
}

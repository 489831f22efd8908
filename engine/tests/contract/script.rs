//! A workload that runs a small script on two cores, and checks the order of calls on the way.

use std::io;
use std::marker::PhantomData;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use ringlab_engine::{
    Address, Context, Datagram, Entry, Info, Limits, Nanos, Outcome, Phase, Report, Result, Setup,
    SocketId, Threading, Trial, UdpOptions, UdpSocketInfo, Worker, Workload, sim,
};

use crate::backend::Backend;
use crate::{EPOLL, URING, real};

pub const DATAGRAM_SIZE: usize = 300;

/// Every way in which a real backend reads and writes all sockets of a core.
pub const REAL_BACKENDS: [Backend; 15] = [
    real(&[EPOLL]),
    crate::LEVEL,
    real(&[EPOLL, ("epoll_scan", "on")]),
    real(&[URING]),
    real(&[URING, crate::SCAN]),
    crate::PLAIN,
    crate::SINGLE_SHOT,
    crate::TINY,
    crate::SQPOLL,
    crate::ZERO_COPY,
    real(&[("backend", "tokio")]),
    real(&[("backend", "tokio-uring")]),
    crate::COMPIO,
    crate::EPOLL_ZERO_COPY,
    crate::COOPERATIVE,
];

pub type Cx = Context<u64>;

/// Each core has two sockets.
#[derive(Default)]
pub struct Sockets([[OnceLock<UdpSocketInfo>; 2]; 2]);

impl Sockets {
    pub fn id(&self, core: usize, index: usize) -> SocketId {
        self.0[core][index].get().unwrap().id
    }

    pub fn address(&self, core: usize, index: usize) -> Address {
        self.0[core][index].get().unwrap().address.into()
    }

    /// Sends from this core's first socket.
    pub fn send(&self, cx: &mut Cx, to: Address, bytes: &[u8]) -> bool {
        let room = cx.send(self.id(cx.core(), 0), &to, bytes.len());
        room.map(|room| room.copy_from_slice(bytes)).is_some()
    }
}

/// An event that a script has no method for fails its test.
pub trait Script: Default + Send + 'static {
    const IP: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);
    const SOURCES: bool = false;
    const BUFFER: Option<usize> = None;
    const PATIENCE: Duration = Duration::from_secs(20);
    const WARMUP: &str = "0";
    const DURATION: &str = "60s";

    fn adjust(_: &mut Limits) {}

    fn on_phase(&mut self, _: Phase, _: &Sockets, _: &mut Cx) {}

    fn on_datagram(&mut self, datagram: Datagram<'_>, _: &Sockets, _: &mut Cx) {
        panic!("unexpected: {datagram:?}");
    }

    fn on_dropped(&mut self, socket: SocketId, count: u64) {
        panic!("unexpected: {count} drops at {socket:?}");
    }

    fn on_send_error(&mut self, socket: SocketId, error: io::Error) {
        panic!("unexpected: {error} at {socket:?}");
    }

    fn on_mail(&mut self, mail: u64, _: &mut Cx) {
        panic!("unexpected: mail {mail}");
    }

    fn end_turn(&mut self, _: &Sockets, _: &mut Cx) -> Option<Nanos> {
        None
    }

    /// The window closes once both cores are done.
    fn is_done(&self, _core: usize) -> bool {
        false
    }

    fn is_drained(&self, _core: usize) -> bool {
        true
    }

    fn verify(_cores: [&Self; 2], _: &Sockets, _: &Outcome) {}
}

struct Scripted<S> {
    sockets: Arc<Sockets>,
    done: Arc<AtomicUsize>,
    script: PhantomData<fn() -> S>,
}

struct Actor<S> {
    script: S,
    core: usize,
    sockets: Arc<Sockets>,
    /// Counts the cores that are done, until this one is among them.
    done: Option<Arc<AtomicUsize>>,
    phases: Vec<Phase>,
    had_socket_event: bool,
}

impl<S: Script> Workload for Scripted<S> {
    type Worker = Actor<S>;
    const INFO: Info = Info::new("script", "");

    fn threading(trial: &Trial<'_>) -> Result<Threading> {
        Ok(Threading::Workers(trial.cores))
    }

    fn new(_: &Trial<'_>) -> Result<Self> {
        Ok(Self { sockets: Arc::default(), done: Arc::default(), script: PhantomData })
    }

    fn limits(&self) -> Limits {
        let mut limits = Limits::default();
        limits.sockets = 4;
        limits.datagram_size = DATAGRAM_SIZE;
        limits.datagrams_per_turn = 64;
        limits.patience = Some(S::PATIENCE);
        S::adjust(&mut limits);
        limits
    }

    fn worker(&self, setup: &mut Setup<'_>) -> Result<Actor<S>> {
        let mut options = UdpOptions::new(SocketAddr::new(S::IP, 0));
        (options.sources, options.receive_buffer) = (S::SOURCES, S::BUFFER);
        for socket in &self.sockets.0[setup.core()] {
            socket.set(setup.open_udp(&options)?).unwrap();
        }
        Ok(Actor {
            script: S::default(),
            core: setup.core(),
            sockets: Arc::clone(&self.sockets),
            done: Some(Arc::clone(&self.done)),
            phases: Vec::new(),
            had_socket_event: false,
        })
    }

    fn report(&self, actors: &[Actor<S>], outcome: &Outcome, _: &mut Report) {
        for actor in actors {
            assert_eq!(actor.phases, [Phase::Warmup, Phase::Measure, Phase::Drain]);
        }
        S::verify([&actors[0].script, &actors[1].script], &self.sockets, outcome);
    }
}

impl<S: Script> Worker for Actor<S> {
    type Mail = u64;

    fn on_phase(&mut self, phase: Phase, cx: &mut Cx) {
        assert!(!self.had_socket_event, "a phase came in the middle of a turn");
        self.phases.push(phase);
        self.script.on_phase(phase, &self.sockets, cx);
    }

    fn on_datagram(&mut self, datagram: Datagram<'_>, cx: &mut Cx) {
        assert!(!self.phases.is_empty(), "a datagram came before the first phase");
        assert_eq!(datagram.source.is_some(), S::SOURCES);
        self.had_socket_event = true;
        self.script.on_datagram(datagram, &self.sockets, cx);
    }

    fn on_dropped(&mut self, socket: SocketId, count: u64, _: &mut Cx) {
        self.script.on_dropped(socket, count);
    }

    fn on_send_error(&mut self, socket: SocketId, error: io::Error, _: &mut Cx) {
        self.script.on_send_error(socket, error);
    }

    fn on_mail(&mut self, mail: u64, cx: &mut Cx) {
        assert!(!self.phases.is_empty() && !self.had_socket_event, "mail came out of turn");
        self.script.on_mail(mail, cx);
    }

    fn end_turn(&mut self, cx: &mut Cx) -> Option<Nanos> {
        self.had_socket_event = false;
        let deadline = self.script.end_turn(&self.sockets, cx);
        if let Some(done) = self.done.take_if(|_| self.script.is_done(self.core))
            && done.fetch_add(1, Ordering::SeqCst) == 1
        {
            cx.close_window();
        }
        deadline
    }

    fn is_drained(&self) -> bool {
        self.script.is_drained(self.core)
    }
}

/// Runs a script, unless this machine can't.
pub fn attempt<S: Script>(backend: Backend) -> Option<Result<Report>> {
    let times = [("warmup", S::WARMUP), ("duration", S::DURATION)];
    backend.run(Entry::of::<Scripted<S>>(), &times, |point, seed, faults| {
        sim::run::<Scripted<S>>(point, seed, faults).map(|(report, _)| report)
    })
}

/// Runs a script that must succeed.
pub fn run<S: Script>(backend: Backend) -> Option<Report> {
    let report = attempt::<S>(backend)?.unwrap();
    assert_eq!(report.failure, None);
    Some(report)
}

//! The little that cores share: the window, and each core's mailbox and doorbell.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, fence};
use std::time::Duration;

use crossbeam_queue::ArrayQueue;
use crossbeam_utils::CachePadded;
use rustix::event::{EventfdFlags, eventfd};

use super::{Balancer, Connection};
use crate::sys::process;
use crate::{Error, Nanos, Result};

/// How much mail a core's queue holds.
pub(super) const MAILBOX: usize = 1024;

/// The shared state whose changes a core must not sleep through.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Snapshot {
    pub window_start: Nanos,
    pub window_end: Nanos,
    pub held: bool,
}

/// How one core is reached.
struct Inbox<M> {
    mailbox: ArrayQueue<M>,
    /// Connections that other cores have accepted for this one.
    connections: ArrayQueue<Connection>,
    doorbell: OwnedFd,
    sleeping: CachePadded<AtomicBool>,
    progress: CachePadded<AtomicU64>,
    stopped: AtomicBool,
}

pub(crate) struct Shared<M> {
    inboxes: Box<[Inbox<M>]>,
    pub(super) balancer: Balancer,
    /// Troubles of a server, each once, in the order in which they began. A core neither allocates
    /// nor prints for one.
    pub alerts: [OnceLock<&'static str>; 16],
    /// When the cores start, or `None` if the trial was given up before that.
    start: OnceLock<Option<Nanos>>,
    window_start: AtomicU64,
    window_end: AtomicU64,
    /// Whether the cores must go on after the window, as a server's must until its clients are done.
    held: AtomicBool,
    aborted: AtomicBool,
}

impl<M> Shared<M> {
    pub fn new(cores: usize, streams: usize) -> Result<Self> {
        let inbox = |_| {
            Ok(Inbox {
                mailbox: ArrayQueue::new(MAILBOX),
                connections: ArrayQueue::new(streams.div_ceil(cores).max(1)),
                doorbell: eventfd(0, EventfdFlags::CLOEXEC)
                    .map_err(Error::os("make an eventfd"))?,
                sleeping: CachePadded::default(),
                progress: CachePadded::default(),
                stopped: AtomicBool::new(false),
            })
        };
        Ok(Self {
            inboxes: (0..cores).map(inbox).collect::<Result<_>>()?,
            balancer: Balancer::new(cores, streams),
            alerts: Default::default(),
            start: OnceLock::new(),
            window_start: AtomicU64::new(Nanos::MAX),
            held: AtomicBool::new(false),
            window_end: AtomicU64::new(Nanos::MAX),
            aborted: AtomicBool::new(false),
        })
    }

    /// An alert that is known costs only reads.
    pub(super) fn raise_alert(&self, text: &'static str) {
        for alert in &self.alerts {
            if *alert.get_or_init(|| text) == text {
                return;
            }
        }
    }

    pub fn cores(&self) -> usize {
        self.inboxes.len()
    }

    /// Starts the cores now, with no schedule yet, and keeps them going until [`Self::release`].
    pub fn hold(&self) {
        self.held.store(true, SeqCst);
        self.start.get_or_init(|| Some(0));
    }

    pub fn release(&self) {
        self.held.store(false, SeqCst);
        self.wake_all();
    }

    /// Sets when the warm-up and the window begin. Without a `duration`, a count ends the window.
    pub fn set_schedule(&self, warmup: Nanos, measure: Nanos, duration: Option<Duration>) {
        let end = duration.map_or(Nanos::MAX, |duration| measure + duration.as_nanos() as Nanos);
        self.window_end.fetch_min(end, SeqCst);
        self.window_start.store(measure, SeqCst);
        self.start.get_or_init(|| Some(warmup));
        self.wake_all();
    }

    pub(super) fn wait_for_start(&self) -> Option<()> {
        self.start.wait().map(process::sleep_until)
    }

    #[inline]
    pub fn snapshot(&self) -> Snapshot {
        let window_start = self.window_start.load(Acquire);
        Snapshot { window_start, window_end: self.window_end(), held: self.held.load(Relaxed) }
    }

    #[inline]
    pub fn window_end(&self) -> Nanos {
        self.window_end.load(Relaxed)
    }

    /// Ends the window at `now`, unless it has ended before.
    pub fn close_window(&self, now: Nanos) {
        if self.window_end.fetch_min(now, SeqCst) > now {
            self.wake_all();
        }
    }

    /// Whether the window has ended by `now`, and nobody waits for the cores any more.
    #[inline]
    pub fn is_stopping(&self, now: Nanos) -> bool {
        (now >= self.window_end() && !self.held.load(Relaxed)) || self.is_aborted()
    }

    /// Makes every core stop after its turn, drained or not.
    pub fn abort(&self) {
        self.aborted.store(true, SeqCst);
        self.start.get_or_init(|| None);
        self.wake_all();
    }

    #[inline]
    pub fn is_aborted(&self) -> bool {
        self.aborted.load(Relaxed)
    }

    pub(super) fn mark_stopped(&self, core: usize) {
        self.inboxes[core].stopped.store(true, SeqCst);
    }

    pub(super) fn has_stopped(&self, core: usize) -> bool {
        self.inboxes[core].stopped.load(SeqCst) || self.is_aborted()
    }

    #[inline]
    pub(super) fn report_progress(&self, core: usize, events: u64) {
        self.inboxes[core].progress.store(events, Relaxed);
    }

    /// The events that all workers have been given, apart from failures of streams.
    pub fn progress(&self) -> u64 {
        self.inboxes.iter().map(|inbox| inbox.progress.load(Relaxed)).sum()
    }

    /// Says whether that took a system call. A full mailbox hands the mail back.
    #[inline]
    pub(super) fn post(&self, core: usize, mail: M) -> std::result::Result<bool, M> {
        self.inboxes[core].mailbox.push(mail)?;
        Ok(self.wake(core))
    }

    #[inline]
    pub(super) fn take_mail(&self, core: usize) -> Option<M> {
        let mailbox = &self.inboxes[core].mailbox;
        if mailbox.is_empty() { None } else { mailbox.pop() }
    }

    /// Says whether that took a system call.
    pub(super) fn hand_over(&self, core: usize, connection: Connection) -> bool {
        let queued = self.inboxes[core].connections.push(connection);
        queued.expect("a core is assigned no more connections than its queue holds");
        self.wake(core)
    }

    #[inline]
    pub(super) fn take_connection(&self, core: usize) -> Option<Connection> {
        let connections = &self.inboxes[core].connections;
        if connections.is_empty() { None } else { connections.pop() }
    }

    /// Announces sleep, and only then looks for work. In the other order, work that came between
    /// the look and the announcement would ring no bell, and the core would sleep through it.
    #[inline]
    pub(super) fn may_sleep(&self, core: usize, known: Snapshot) -> bool {
        let inbox = &self.inboxes[core];
        inbox.sleeping.store(true, Relaxed);
        fence(SeqCst);
        inbox.mailbox.is_empty()
            && inbox.connections.is_empty()
            && self.snapshot() == known
            && !self.is_aborted()
    }

    #[inline]
    pub(super) fn set_awake(&self, core: usize) {
        self.inboxes[core].sleeping.store(false, Relaxed);
    }

    /// Whether a core has announced sleep and nobody has rung since.
    #[cfg(feature = "sim")]
    pub fn is_sleeping(&self, core: usize) -> bool {
        self.inboxes[core].sleeping.load(Relaxed)
    }

    /// Rings only for a sleeping core, and only once for each sleep.
    #[inline]
    fn wake(&self, core: usize) -> bool {
        let sleeping = &self.inboxes[core].sleeping;
        fence(SeqCst);
        let rings = sleeping.load(Relaxed) && sleeping.swap(false, Relaxed);
        if rings {
            self.ring(core);
        }
        rings
    }

    fn wake_all(&self) {
        for core in 0..self.cores() {
            self.wake(core);
        }
    }

    pub fn ring(&self, core: usize) {
        let rung = rustix::io::write(self.doorbell(core), &1_u64.to_ne_bytes());
        rung.expect("an eventfd takes every write until its count nears 2^64");
    }

    pub fn doorbell(&self, core: usize) -> BorrowedFd<'_> {
        self.inboxes[core].doorbell.as_fd()
    }
}

#[cfg(test)]
mod tests {
    use rustix::event::{PollFd, PollFlags, Timespec, poll};

    use super::*;

    /// Two cores throw mail back and forth with no timer, each racing the other's fall asleep.
    #[test]
    fn no_wake_up_is_lost() {
        let shared = Shared::new(2, 0).unwrap();
        let play = |core: usize| {
            let (doorbell, patience) = (shared.doorbell(core), Timespec { tv_sec: 20, tv_nsec: 0 });
            for _ in 0..20_000 {
                while shared.take_mail(core).is_none() {
                    if shared.may_sleep(core, shared.snapshot()) {
                        let rung =
                            poll(&mut [PollFd::new(&doorbell, PollFlags::IN)], Some(&patience));
                        assert_eq!(rung, Ok(1), "core {core} slept through its mail");
                        rustix::io::read(doorbell, &mut [0; 8]).unwrap();
                    }
                    shared.set_awake(core);
                }
                shared.post(1 - core, ()).unwrap();
            }
        };
        shared.post(0, ()).unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| play(1));
            play(0);
        });
    }

    #[test]
    fn only_a_sleeping_core_is_rung_and_only_once() {
        let shared = Shared::new(1, 0).unwrap();
        assert_eq!(shared.post(0, ()), Ok(false));
        shared.take_mail(0).unwrap();
        assert!(shared.may_sleep(0, shared.snapshot()));
        assert_eq!([shared.post(0, ()), shared.post(0, ())], [Ok(true), Ok(false)]);
    }
}

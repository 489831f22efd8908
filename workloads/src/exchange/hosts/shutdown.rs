//! How hosts agree on the count, and on the end, through their peer group's counters.
//!
//! 1. Each host's window ends on its own. Its cores keep sending, so that no other host's window
//!    sees less load for that.
//! 2. A host has *finished* once it has heard from every host of the other team after that. So a
//!    partition can't hide behind the end of a short window.
//! 3. When all have finished or one has failed, cores *stop* sending.
//! 4. When all have stopped, and as many datagrams have arrived or been dropped as were sent, the
//!    trial is over. If some are lost, it is over after a second without change.
//!
//! Cores write to their [`HostState`], and the first core's [`Coordinator`] publishes that.

use std::ops::Range;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock};

use crossbeam_utils::CachePadded;
use ringlab_engine::{Nanos, PeerCounters, PeerGroup, Phase, Site, Trial};

use super::roster::Roster;
use crate::exchange::Cx;

/// How often a core looks at the counters, which wake nobody.
pub(super) const POLL: Nanos = 1_000_000;

/// A host of the other team from which no datagram comes for this long fails the trial.
pub(super) const SILENCE: Nanos = 5_000_000_000;

/// How long after its window a host waits for all to stop.
pub(super) const LONGEST_WAIT: Nanos = 2 * SILENCE;

/// After this long without change, what is still under way is lost.
const LOSS_TIMEOUT: Nanos = 1_000_000_000;

/// The longest time between two reports of a host's receives.
const LONGEST_PAUSE: Nanos = 100 * POLL;

// The counters. `STOPPED` is read first, so that `SENT` is complete if that is.
const STOPPED: usize = 0;
const SENT: usize = 1;
const SETTLED: usize = 2;
const FINISHED: usize = 3;
const FAILED: usize = 4;
const RECEIVES: usize = 5;

/// What has come from one host since the coordinator last looked.
#[derive(Default)]
pub(super) struct Heard {
    pub datagram: Flag,
    pub probe: Flag,
}

#[derive(Default)]
pub(super) struct Flag(AtomicBool);

impl Flag {
    /// Reads first, so that cores share the cache line while it is up.
    #[inline]
    pub fn raise(&self) {
        if !self.is_up() {
            self.0.store(true, Relaxed);
        }
    }

    #[inline]
    pub fn is_up(&self) -> bool {
        self.0.load(Relaxed)
    }

    fn take(&self) -> bool {
        self.0.swap(false, Relaxed)
    }
}

/// What the cores of one host share.
#[derive(Default)]
pub(in crate::exchange) struct HostState {
    roster: OnceLock<Arc<Roster>>,
    peer_group: Arc<PeerGroup>,
    hosts: u64,
    cores: usize,
    /// By the rank of the host.
    pub(super) heard: Box<[Heard]>,
    /// Cores learn of the window's end only with their next turns, and must not count until then.
    pub(super) closed: CachePadded<Flag>,
    failed: Flag,
    pub receives: CachePadded<AtomicU64>,
    stopped: AtomicUsize,
    sent: AtomicU64,
    settled: AtomicU64,
}

impl HostState {
    pub fn new(trial: &Trial<'_>) -> Self {
        Self {
            peer_group: Arc::clone(trial.peer_group),
            hosts: trial.site.group_size as u64,
            cores: trial.cores,
            heard: (0..trial.site.group_size).map(|_| Heard::default()).collect(),
            ..Self::default()
        }
    }

    /// Call it from the first phase on.
    pub(super) fn roster(&self, site: &Site) -> Arc<Roster> {
        Arc::clone(self.roster.get_or_init(|| Roster::new(site, self.peer_group.peers()).into()))
    }

    /// Ends the trial on all hosts.
    pub fn fail(&self, cx: &mut Cx) {
        self.failed.raise();
        self.close(cx);
    }

    fn has_any_failed(&self) -> bool {
        self.failed.is_up() || self.peer_group.sum(FAILED) > 0
    }

    fn close(&self, cx: &mut Cx) {
        self.closed.raise();
        cx.close_window();
    }

    fn is_time_to_stop(&self) -> bool {
        self.has_any_failed() || self.peer_group.sum(FINISHED) == self.hosts
    }
}

/// One core's progress through steps 3 and 4.
#[derive(Default)]
pub(super) struct Drain {
    /// Its datagrams that have arrived, been dropped or been refused, once it has stopped.
    settled: Option<u64>,
    /// The sum of what is settled, as last seen.
    sum: u64,
    still_for: Nanos,
    waited: Nanos,
    pub is_over: bool,
}

impl Drain {
    #[inline]
    pub fn has_stopped(&self) -> bool {
        self.settled.is_some()
    }

    /// Whether it is over only because some host never stopped.
    pub fn has_timed_out(&self) -> bool {
        self.waited >= LONGEST_WAIT
    }

    /// `passed` is the time since the last poll.
    pub fn poll(&mut self, state: &HostState, sent: u64, settled: u64, passed: Nanos) {
        let all_stopped = state.peer_group.sum(STOPPED) == state.hosts;
        if !all_stopped {
            self.waited += passed;
            self.is_over = self.has_timed_out();
        }
        if !self.has_stopped() && !state.is_time_to_stop() {
            return;
        }
        let earlier = self.settled.replace(settled);
        state.settled.fetch_add(settled - earlier.unwrap_or(0), SeqCst);
        if earlier.is_none() {
            state.sent.fetch_add(sent, SeqCst);
            state.stopped.fetch_add(1, SeqCst);
        }
        if all_stopped {
            let [sent, sum] = [SENT, SETTLED].map(|counter| state.peer_group.sum(counter));
            // Sockets may also drop what strangers send, which must not prolong the wait.
            let has_changed = (sum != self.sum || earlier != Some(settled)) && sum <= sent;
            self.still_for = if has_changed { 0 } else { self.still_for + passed };
            self.sum = sum;
            self.is_over = self.still_for >= if sum == sent { 2 * POLL } else { LOSS_TIMEOUT };
        }
    }
}

/// For how long nothing has come from a host of the other team.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Silence {
    pub host: usize,
    pub of_datagrams: Nanos,
    pub of_all: Nanos,
    heard_after_window: bool,
}

pub(super) struct Coordinator {
    /// The count that ends the window.
    target: Option<u64>,
    pub silences: Vec<Silence>,
    was_draining: bool,
    published: PeerCounters,
    next_count: Nanos,
}

impl Coordinator {
    pub fn new(target: Option<u64>, others: Range<usize>) -> Self {
        let silences = others.map(|host| Silence { host, ..Silence::default() }).collect();
        Self {
            target,
            silences,
            was_draining: false,
            published: PeerCounters::default(),
            next_count: 0,
        }
    }

    /// `passed` is the time since the last poll.
    pub fn poll(&mut self, state: &HostState, phase: Phase, passed: Nanos, cx: &mut Cx) {
        let mut counters = self.published;
        if !state.is_time_to_stop() {
            self.listen(state, phase, passed, cx);
        }
        if phase != Phase::Drain && state.has_any_failed() {
            state.close(cx);
        } else if let Some(target) = self.target.filter(|_| phase == Phase::Measure) {
            let (now, sum) = (cx.now(), state.peer_group.sum(RECEIVES));
            let elapsed = now - cx.window().start;
            if sum >= target && elapsed > 0 {
                state.close(cx);
            } else if now >= self.next_count {
                counters[RECEIVES] = state.receives.load(Relaxed);
                // Each report costs every host a message, so they are frequent only near the end.
                let left = elapsed as f64 * target.saturating_sub(sum) as f64 / sum.max(1) as f64;
                self.next_count = now + (left as Nanos / 4).min(elapsed / 4).min(LONGEST_PAUSE);
            }
        }
        counters[FINISHED] = self.silences.iter().all(|host| host.heard_after_window).into();
        counters[FAILED] = state.failed.is_up().into();
        if state.stopped.load(SeqCst) == state.cores {
            counters[STOPPED] = 1;
            counters[SENT] = state.sent.load(SeqCst);
            counters[SETTLED] = state.settled.load(SeqCst);
        }
        if counters != self.published {
            state
                .peer_group
                .add(std::array::from_fn(|counter| counters[counter] - self.published[counter]));
            self.published = counters;
        }
    }

    fn listen(&mut self, state: &HostState, phase: Phase, passed: Nanos, cx: &mut Cx) {
        for silence in &mut self.silences {
            let heard = &state.heard[silence.host];
            let (datagram, probe) = (heard.datagram.take(), heard.probe.take());
            silence.of_datagrams = if datagram { 0 } else { silence.of_datagrams + passed };
            silence.of_all = if datagram || probe { 0 } else { silence.of_all + passed };
            silence.heard_after_window |= datagram && self.was_draining;
            if silence.of_datagrams >= SILENCE {
                state.fail(cx);
            }
        }
        self.was_draining = phase == Phase::Drain;
    }
}

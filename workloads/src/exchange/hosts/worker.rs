//! One core's participants, which are all of one team.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ringlab_engine::histogram::{self, Histogram};
use ringlab_engine::{Datagram, Nanos, Phase, Result, Setup, SocketId, Worker};

use super::gaps::{Arrival, Gaps};
use super::probes::Prober;
use super::roster::Roster;
use super::shutdown::{Coordinator, Drain, HostState, POLL};
use super::stamp::{self, Departure, Stamp};
use crate::exchange::counts::Counts;
use crate::exchange::scramble::{Scramble, Word};
use crate::exchange::settings::{Settings, teams};
use crate::exchange::{Cx, Exchange};

/// No more of the time between two polls counts as waiting, so that a process that stood still
/// doesn't give up before it has looked.
const LONGEST_STEP: Nanos = 50 * POLL;

pub(super) const PROBES_PER_POLL: usize = 64;

pub struct HostWorker {
    pub(super) settings: Settings,
    host: Arc<HostState>,
    /// This and all that depends on it are empty until the first phase.
    pub(super) roster: Arc<Roster>,
    /// Its number among the cores of its team.
    sender: usize,
    participants: Vec<SocketId>,
    /// A socket of their own keeps probes out of the participants' drops.
    probe_socket: SocketId,
    /// The datagrams sent to each core of the other team.
    numbers: Vec<u64>,
    gaps: Gaps,
    prober: Prober,
    /// Datagrams to start. Below zero there are too many, as some came after they were replaced.
    to_start: i64,
    /// The participant that starts the next one.
    starter: usize,
    entropy: fastrand::Rng,
    fresh: Vec<Word>,
    phase: Phase,
    last_poll: Nanos,
    sent_at_poll: u64,
    /// Receives in the window that are not in the host's sum yet.
    unposted: u64,
    pub(super) coordinator: Option<Coordinator>,
    pub(super) drain: Drain,
    pub(super) round_trips: Histogram,
    pub(in crate::exchange) counts: Counts,
}

impl HostWorker {
    /// Participant *i* of a host lives on its core *i* mod `cores`.
    pub(in crate::exchange) fn new(
        exchange: &Exchange,
        host: &Arc<HostState>,
        setup: &mut Setup<'_>,
    ) -> Result<Self> {
        let (settings, core) = (exchange.settings, setup.core());
        let own = (core..settings.participants).step_by(settings.cores);
        let own = own.map(|index| exchange.open(setup, index, settings.socket_buffer));
        let participants = own.collect::<Result<Vec<_>>>()?;
        let salt =
            fastrand::Rng::with_seed(((settings.site.rank as u64) << 32) | core as u64).u64(..);
        let [_, others] = teams(&settings.site);
        Ok(Self {
            settings,
            host: Arc::clone(host),
            roster: Arc::default(),
            sender: 0,
            probe_socket: exchange.open(setup, settings.participants + core, None)?,
            numbers: Vec::new(),
            gaps: Gaps::default(),
            prober: Prober::default(),
            to_start: participants.len() as i64 * settings.in_flight as i64,
            starter: 0,
            entropy: fastrand::Rng::with_seed(exchange.seed ^ salt),
            fresh: vec![Word::default(); (settings.layout.size - stamp::SIZE) / size_of::<Word>()],
            phase: Phase::Warmup,
            last_poll: 0,
            sent_at_poll: 0,
            unposted: 0,
            coordinator: (core == 0).then(|| Coordinator::new(settings.receives, others)),
            drain: Drain::default(),
            round_trips: histogram::empty(3),
            counts: Counts { by_socket: vec![0; participants.len()], ..Counts::default() },
            participants,
        })
    }

    fn load_roster(&mut self, cx: &Cx) {
        self.roster = self.host.roster(&self.settings.site);
        let flows = self.roster.other_cores.len();
        self.sender = self.roster.first_core + cx.core();
        self.numbers = vec![0; flows];
        self.gaps = Gaps::new(flows, self.to_start as u64);
        self.prober = Prober::new(flows);
        self.last_poll = cx.now();
    }

    /// Sends the scramble of `words` to the socket that it names, if there is room.
    #[inline]
    fn send(&mut self, from: SocketId, words: &[Word], departure: Departure, cx: &mut Cx) -> bool {
        let opponents = &self.roster.opponents;
        let to = &opponents[Scramble::Uniform.destination(Scramble::n(words), opponents.len())];
        let Some(datagram) = cx.send(from, &to.address, stamp::SIZE + size_of_val(words)) else {
            return false;
        };
        let number = &mut self.numbers[to.core as usize];
        let stamp = Stamp { sender: self.sender, number: *number, departure };
        stamp.write(self.roster.tag, words, datagram);
        *number += 1;
        self.counts.sent += 1;
        true
    }

    /// Starts datagrams, round-robin over the participants, for as long as there is room.
    fn start_datagrams(&mut self, cx: &mut Cx) {
        let mut fresh = std::mem::take(&mut self.fresh);
        while self.to_start > 0 && cx.can_send() {
            self.entropy.fill(fresh.as_flattened_mut());
            let departure = Departure { host: self.settings.site.rank, time: cx.now() };
            let is_sent = self.send(self.participants[self.starter], &fresh, departure, cx);
            self.to_start -= i64::from(is_sent);
            self.starter = (self.starter + 1) % self.participants.len();
        }
        self.fresh = fresh;
    }

    #[inline]
    fn receive(&mut self, socket: SocketId, stamp: Stamp, words: &[Word], cx: &mut Cx) {
        let now = cx.now();
        let arrival = self.gaps.arrive(stamp.sender, stamp.number, now);
        if arrival == Arrival::Duplicate {
            self.counts.duplicates += 1;
            return;
        }
        self.counts.received += 1;
        let (state, rank) = (&*self.host, self.settings.site.rank);
        state.heard[self.roster.other_cores[stamp.sender].host].datagram.raise();
        let is_counted = cx.is_in_window(now) && !state.closed.is_up();
        if is_counted {
            cx.record(now, None);
            self.unposted += 1;
            self.counts.by_socket[socket.index()] += 1;
        }
        // A departure is carried for two hops, and means something only to the clock that timed it.
        let mut departure = stamp.departure;
        if departure.host == rank {
            self.prober.note_round_trip(departure.until(now));
            if is_counted {
                self.round_trips.saturating_record(departure.until(now));
            }
        }
        if self.roster.team.contains(&departure.host) {
            departure = Departure { host: rank, time: now };
        }
        // A late datagram was replaced, so there is one too many. It is passed on, and one that is
        // in time is dropped instead, or else the slowest round trips would never be measured.
        if arrival == Arrival::Late {
            self.counts.late += 1;
            self.to_start -= 1;
        }
        let is_surplus = arrival == Arrival::InTime && self.to_start < 0;
        if is_surplus || self.drain.has_stopped() || !self.send(socket, words, departure, cx) {
            self.to_start += 1;
        }
    }

    fn poll(&mut self, now: Nanos, cx: &mut Cx) {
        let passed = (now - std::mem::replace(&mut self.last_poll, now)).min(LONGEST_STEP);
        let state = &*self.host;
        state.receives.fetch_add(std::mem::take(&mut self.unposted), Relaxed);
        if self.phase == Phase::Drain {
            let Counts { sent, refused, received, dropped, .. } = self.counts;
            self.drain.poll(state, sent, received + dropped + refused, passed);
        }
        if let Some(coordinator) = &mut self.coordinator {
            coordinator.poll(state, self.phase, passed, cx);
        }
        if std::mem::replace(&mut self.sent_at_poll, self.counts.sent) != self.counts.sent {
            self.prober.note_work(now);
        } else if !self.drain.has_stopped() {
            self.probe(now, cx);
        }
    }

    fn probe(&mut self, now: Nanos, cx: &mut Cx) {
        for _ in 0..PROBES_PER_POLL {
            let flow = cx.can_send().then(|| self.prober.next(&self.numbers, now));
            let Some(flow) = flow.flatten() else { break };
            let to = &self.roster.other_cores[flow].probes;
            let probe = cx.send(self.probe_socket, to, stamp::SIZE).expect("there is room");
            let (sender, number) = (self.sender, self.numbers[flow]);
            let stamp = Stamp { sender, number, departure: Departure::default() };
            stamp.write(self.roster.tag, &[], probe);
            self.counts.probes += 1;
        }
    }
}

impl Worker for HostWorker {
    type Mail = Infallible;

    fn on_phase(&mut self, phase: Phase, cx: &mut Cx) {
        self.phase = phase;
        match phase {
            Phase::Warmup => self.load_roster(cx),
            Phase::Measure => {
                self.counts.late_starts =
                    (self.to_start.max(0) as u64).saturating_sub(self.counts.replaced);
            }
            _ => {}
        }
    }

    // Not inlined, so that the loop of a trial on one host stays as small as it can be.
    #[inline(never)]
    fn on_datagram(&mut self, datagram: Datagram<'_>, cx: &mut Cx) {
        let Datagram { socket, bytes, truncated, .. } = datagram;
        if !stamp::has_tag(bytes, self.roster.tag) {
            self.counts.strangers += 1;
            return;
        }
        let is_probe = socket == self.probe_socket;
        let size = if is_probe { stamp::SIZE } else { self.settings.layout.size };
        if truncated || bytes.len() != size {
            self.counts.received += u64::from(!is_probe);
            self.counts.wrong_size(&datagram, size);
            return self.host.fail(cx);
        }
        match Stamp::read(bytes).filter(|stamp| stamp.sender < self.numbers.len()) {
            None => {
                self.counts.received += u64::from(!is_probe);
                self.counts.wrong_checksum();
                self.host.fail(cx);
            }
            Some(Stamp { sender, number, .. }) if is_probe => {
                self.host.heard[self.roster.other_cores[sender].host].probe.raise();
                self.gaps.learn(sender, number, cx.now());
            }
            Some(stamp) => self.receive(socket, stamp, stamp::words(bytes), cx),
        }
    }

    /// A drop leaves a gap like any loss, and is replaced for that.
    fn on_dropped(&mut self, socket: SocketId, count: u64, _: &mut Cx) {
        if socket != self.probe_socket {
            self.counts.dropped += count;
        }
    }

    fn on_send_error(&mut self, socket: SocketId, error: io::Error, cx: &mut Cx) {
        self.counts.refused += u64::from(socket != self.probe_socket);
        self.counts.send_failed(&error);
        self.host.fail(cx);
    }

    #[inline(never)]
    fn end_turn(&mut self, cx: &mut Cx) -> Option<Nanos> {
        let now = cx.now();
        if !self.drain.has_stopped() {
            let given_up = self.gaps.give_up(now);
            self.counts.replaced += given_up;
            self.to_start += given_up as i64;
            self.start_datagrams(cx);
        }
        if now >= self.last_poll + POLL {
            self.poll(now, cx);
        }
        let gap = if self.drain.has_stopped() { Nanos::MAX } else { self.gaps.due() };
        Some(gap.min(self.last_poll + POLL))
    }

    fn is_drained(&self) -> bool {
        self.drain.is_over
    }
}

//! One core's participants, which are all of one team.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ringlab_engine::histogram::{self, Histogram};
use ringlab_engine::{Datagram, Nanos, Phase, SocketId, Worker};

use super::gaps::{Arrival, Gaps};
use super::probes::Prober;
use super::roster::{self, Roster};
use super::stamp::{self, Departure, Stamp};
use super::steward::{Drain, POLL, Steward};
use super::{Cx, Host};
use crate::exchange::books::{self, Books};
use crate::exchange::scramble::{Scramble, Word};

/// No more of the time between two polls counts as waiting, so that a process that stood still
/// doesn't give up before it has looked.
const LONGEST_STEP: Nanos = 50 * POLL;

pub(super) const PROBES_PER_POLL: usize = 64;

/// What only happens across hosts.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Counts {
    pub replaced: u64,
    pub late: u64,
    pub duplicates: u64,
    pub strangers: u64,
    pub probes: u64,
    /// Sends that the kernel refused, which the books still hold as sent.
    pub refused: u64,
}

pub struct Player {
    host: Arc<Host>,
    /// This and all that depends on it are empty until the first phase.
    roster: Arc<Roster>,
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
    owed: i64,
    /// The participant that starts the next one.
    starter: usize,
    entropy: fastrand::Rng,
    fresh: Vec<Word>,
    phase: Phase,
    last_poll: Nanos,
    sent_at_poll: u64,
    /// Receives in the window that are not on the board yet.
    unposted: u64,
    pub(super) steward: Option<Steward>,
    pub(super) drain: Drain,
    pub(super) counts: Counts,
    pub(super) round_trips: Histogram,
    pub(in crate::exchange) books: Books,
    pub(in crate::exchange) by_socket: Vec<u64>,
    pub(in crate::exchange) late_starts: u64,
}

impl Player {
    pub(super) fn new(
        host: Arc<Host>,
        core: usize,
        participants: Vec<SocketId>,
        probe_socket: SocketId,
        entropy: fastrand::Rng,
    ) -> Self {
        let (settings, [_, others]) = (host.settings, roster::teams(&host.site));
        Self {
            host,
            roster: Arc::default(),
            sender: 0,
            probe_socket,
            numbers: Vec::new(),
            gaps: Gaps::default(),
            prober: Prober::default(),
            owed: participants.len() as i64 * settings.in_flight as i64,
            starter: 0,
            entropy,
            fresh: vec![Word::default(); (settings.layout.size - stamp::SIZE) / size_of::<Word>()],
            phase: Phase::Warmup,
            last_poll: 0,
            sent_at_poll: 0,
            unposted: 0,
            steward: (core == 0).then(|| Steward::new(settings.receives, others)),
            drain: Drain::default(),
            counts: Counts::default(),
            round_trips: histogram::empty(3),
            books: Books::default(),
            by_socket: vec![0; participants.len()],
            late_starts: 0,
            participants,
        }
    }

    fn meet(&mut self, cx: &Cx) {
        self.roster = Arc::clone(self.host.roster());
        let flows = self.roster.other_cores.len();
        self.sender = self.roster.first_core + cx.core();
        self.numbers = vec![0; flows];
        self.gaps = Gaps::new(flows, self.owed as u64);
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
        self.books.sent += 1;
        true
    }

    /// Starts owed datagrams, from each participant in turn, for as long as there is room.
    fn start_owed(&mut self, cx: &mut Cx) {
        let mut fresh = std::mem::take(&mut self.fresh);
        while self.owed > 0 && cx.can_send() {
            self.entropy.fill(fresh.as_flattened_mut());
            let departure = Departure { host: self.host.site.rank, time: cx.now() };
            let is_sent = self.send(self.participants[self.starter], &fresh, departure, cx);
            self.owed -= i64::from(is_sent);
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
        self.books.received += 1;
        let (board, place) = (&self.host.board, self.host.site.rank);
        board.heard[self.roster.other_cores[stamp.sender].host].datagram.raise();
        let is_counted = cx.is_in_window(now) && !board.closed.is_up();
        if is_counted {
            cx.record(now, None);
            self.unposted += 1;
            self.by_socket[socket.index()] += 1;
        }
        // A departure is carried for two hops, and means something only to the clock that timed it.
        let mut departure = stamp.departure;
        if departure.host == place {
            self.prober.note_round_trip(departure.until(now));
            if is_counted {
                self.round_trips.saturating_record(departure.until(now));
            }
        }
        if self.roster.team.contains(&departure.host) {
            departure = Departure { host: place, time: now };
        }
        // A late one goes on, and one that is in time gives way to it. The other way round, the
        // slowest round trips would never be measured.
        if arrival == Arrival::Late {
            self.counts.late += 1;
            self.owed -= 1;
        }
        let gives_way = arrival == Arrival::InTime && self.owed < 0;
        if gives_way || self.drain.has_stopped() || !self.send(socket, words, departure, cx) {
            self.owed += 1;
        }
    }

    fn poll(&mut self, now: Nanos, cx: &mut Cx) {
        let passed = (now - std::mem::replace(&mut self.last_poll, now)).min(LONGEST_STEP);
        let board = &self.host.board;
        board.receives.fetch_add(std::mem::take(&mut self.unposted), Relaxed);
        if self.phase == Phase::Drain {
            let Books { sent, received, dropped, .. } = self.books;
            self.drain.poll(board, sent, received + dropped + self.counts.refused, passed);
        }
        if let Some(steward) = &mut self.steward {
            steward.poll(board, self.phase, passed, cx);
        }
        if std::mem::replace(&mut self.sent_at_poll, self.books.sent) != self.books.sent {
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

    /// A spoilt trial is still drained, so that its books are complete.
    #[cold]
    fn spoil(&mut self, cause: impl FnOnce() -> String, cx: &mut Cx) {
        self.books.spoilt.get_or_insert_with(cause);
        self.host.board.fail(cx);
    }
}

impl Worker for Player {
    type Mail = Infallible;

    fn on_phase(&mut self, phase: Phase, cx: &mut Cx) {
        self.phase = phase;
        match phase {
            Phase::Warmup => self.meet(cx),
            Phase::Measure => {
                self.late_starts = (self.owed.max(0) as u64).saturating_sub(self.counts.replaced);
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
        let size = if is_probe { stamp::SIZE } else { self.host.settings.layout.size };
        if truncated || bytes.len() != size {
            self.books.received += u64::from(!is_probe);
            return self.spoil(|| books::wrong_size(&datagram, size), cx);
        }
        match Stamp::read(bytes).filter(|stamp| stamp.sender < self.numbers.len()) {
            None => {
                self.books.received += u64::from(!is_probe);
                self.books.corrupt += 1;
                self.spoil(|| books::WRONG_CHECKSUM.to_owned(), cx);
            }
            Some(Stamp { sender, number, .. }) if is_probe => {
                self.host.board.heard[self.roster.other_cores[sender].host].probe.raise();
                self.gaps.learn(sender, number, cx.now());
            }
            Some(stamp) => self.receive(socket, stamp, stamp::words(bytes), cx),
        }
    }

    /// A drop leaves a gap like any loss, and is replaced for that.
    fn on_dropped(&mut self, socket: SocketId, count: u64, _: &mut Cx) {
        if socket != self.probe_socket {
            self.books.dropped += count;
        }
    }

    fn on_send_error(&mut self, socket: SocketId, error: io::Error, cx: &mut Cx) {
        self.counts.refused += u64::from(socket != self.probe_socket);
        self.spoil(|| books::refused(&error), cx);
    }

    #[inline(never)]
    fn end_turn(&mut self, cx: &mut Cx) -> Option<Nanos> {
        let now = cx.now();
        if !self.drain.has_stopped() {
            let given_up = self.gaps.give_up(now);
            self.counts.replaced += given_up;
            self.owed += given_up as i64;
            self.start_owed(cx);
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

//! The exchange on one host, where all cores share one counter of receives.
//!
//! A receive is recorded only once that counter has credited it, so that the rate, the latencies and
//! the shares all describe the very same receives.

mod drain;

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crossbeam_utils::CachePadded;
use drain::{Drain, InFlight};
use ringlab_engine::{
    Address, Datagram, Nanos, Phase, Report, Result, Setup, SocketId, Worker, Workload,
};

use super::counts::{self, Counts, sum};
use super::payload::{Layout, Stamp};
use super::{Cx, Directory, Exchange, metrics};

/// What the cores share.
#[derive(Default)]
pub(super) struct Shared {
    receives: CachePadded<AtomicU64>,
    in_flight: InFlight,
}

struct Participant {
    /// Where the other team begins in the directory.
    opponents: usize,
    /// The source of the payloads that it starts.
    entropy: fastrand::Rng,
    /// How many datagrams it has yet to start: its first ones, and those that replace drops.
    to_start: u64,
}

struct Receive {
    socket: SocketId,
    time: Nanos,
    latency: Option<Nanos>,
}

/// One core's participants, of both teams.
pub struct LocalWorker {
    layout: Layout,
    team_size: usize,
    /// Team A, and then team B.
    directory: Arc<Directory>,
    shared: Arc<Shared>,
    /// In the order of their sockets.
    participants: Vec<Participant>,
    /// The sockets of those that have datagrams to start, each once.
    starters: VecDeque<SocketId>,
    /// Room to make a fresh payload in.
    fresh: Vec<u8>,
    /// Receives that wait to be added to the shared counter.
    batch: Vec<Receive>,
    batch_size: usize,
    /// The count that ends the window.
    target: u64,
    drain: Drain,
    cores: usize,
    draining: bool,
    pub(super) counts: Counts,
}

impl LocalWorker {
    pub(super) fn new(
        exchange: &Exchange,
        shared: &Arc<Shared>,
        setup: &mut Setup<'_>,
    ) -> Result<Self> {
        let (settings, team_size) = (&exchange.settings, exchange.settings.participants);
        let (mut participants, mut starters) = (Vec::new(), VecDeque::new());
        let mut seeds = fastrand::Rng::with_seed(exchange.seed);
        for index in 0..2 * team_size {
            // Drawn for every socket, so that its payloads don't depend on the cores.
            let entropy = seeds.fork();
            // Team B is one core further on, so that the two sockets 0 are on different cores.
            let (team, member) = (index / team_size, index % team_size);
            if (member + team) % settings.cores == setup.core() {
                starters.push_back(exchange.open(setup, index, settings.socket_buffer)?);
                let opponents = (1 - team) * team_size;
                participants.push(Participant { opponents, entropy, to_start: settings.in_flight });
            }
        }
        let batch_size = if settings.count_each { 1 } else { exchange.limits().datagrams_per_turn };
        Ok(Self {
            layout: settings.layout,
            team_size,
            directory: Arc::clone(exchange.directory()),
            shared: Arc::clone(shared),
            counts: Counts { by_socket: vec![0; participants.len()], ..Counts::default() },
            participants,
            starters,
            fresh: vec![0; settings.layout.size],
            batch: Vec::with_capacity(batch_size),
            batch_size,
            target: settings.receives.unwrap_or(u64::MAX),
            drain: Drain::default(),
            cores: settings.cores,
            draining: false,
        })
    }

    #[inline]
    fn address(&self, socket: SocketId, payload: &[u8]) -> Address {
        let opponents = self.participants[socket.index()].opponents;
        let to = opponents + self.layout.destination(payload, self.team_size);
        *self.directory[to].get().expect("all sockets are open before the first phase")
    }

    fn start_later(&mut self, socket: SocketId, count: u64) {
        let to_start = &mut self.participants[socket.index()].to_start;
        if *to_start == 0 {
            self.starters.push_back(socket);
        }
        *to_start += count;
    }

    /// Starts datagrams, round-robin over the sockets, for as long as there is room.
    fn start_datagrams(&mut self, cx: &mut Cx) {
        while let Some(&socket) = self.starters.front().filter(|_| cx.can_send()) {
            let participant = &mut self.participants[socket.index()];
            participant.entropy.fill(&mut self.fresh);
            participant.to_start -= 1;
            self.starters.pop_front();
            if participant.to_start > 0 {
                self.starters.push_back(socket);
            }
            let (to, now) = (self.address(socket, &self.fresh), cx.now());
            let datagram = cx.send(socket, &to, self.layout.size).expect("there is room");
            self.layout.answer(&self.fresh, datagram, now);
            self.counts.sent += 1;
        }
    }

    /// Sends a datagram on, unless the trial is over, and reads its stamp.
    #[inline]
    fn pass_on(&mut self, socket: SocketId, bytes: &[u8], now: Nanos, cx: &mut Cx) -> Stamp {
        if !self.draining {
            if let Some(answer) = cx.send(socket, &self.address(socket, bytes), bytes.len()) {
                self.counts.sent += 1;
                return self.layout.answer(bytes, answer, now);
            }
            self.start_later(socket, 1);
        }
        self.layout.check(bytes)
    }

    /// The add that crosses the target is credited up to it. The rest belongs to the drain.
    #[inline]
    fn add_batch(&mut self, cx: &mut Cx) {
        let added = self.batch.len() as u64;
        if added == 0 {
            return;
        }
        let before = self.shared.receives.fetch_add(added, Ordering::AcqRel);
        let missing = self.target.saturating_sub(before);
        if (1..=added).contains(&missing) {
            cx.close_window();
        }
        for receive in self.batch.drain(..).take(missing.min(added) as usize) {
            cx.record(receive.time, receive.latency);
            self.counts.by_socket[receive.socket.index()] += 1;
        }
    }
}

impl Worker for LocalWorker {
    type Mail = Infallible;

    fn on_phase(&mut self, phase: Phase, _: &mut Cx) {
        self.draining = phase == Phase::Drain;
        let to_start: u64 = self.participants.iter().map(|own| own.to_start).sum();
        if phase == Phase::Measure {
            self.counts.late_starts = to_start.saturating_sub(self.counts.dropped);
        } else if self.draining {
            self.counts.replaced = self.counts.dropped.saturating_sub(to_start);
        }
    }

    #[inline]
    fn on_datagram(&mut self, datagram: Datagram<'_>, cx: &mut Cx) {
        let Datagram { socket, bytes, truncated, .. } = datagram;
        self.counts.received += 1;
        if truncated || bytes.len() != self.layout.size {
            self.counts.wrong_size(&datagram, self.layout.size);
            return cx.close_window();
        }
        let time = cx.now();
        let latency = match self.pass_on(socket, bytes, time, cx) {
            Stamp::Absent => None,
            Stamp::MadeAt(made) => Some(time.saturating_sub(made)),
            Stamp::Corrupt => {
                self.counts.wrong_checksum();
                return cx.close_window();
            }
        };
        if cx.is_in_window(time) {
            self.batch.push(Receive { socket, time, latency });
            if self.batch.len() == self.batch_size {
                self.add_batch(cx);
            }
        }
    }

    fn on_dropped(&mut self, socket: SocketId, count: u64, _: &mut Cx) {
        self.counts.dropped += count;
        self.start_later(socket, count);
    }

    fn on_send_error(&mut self, _: SocketId, error: io::Error, cx: &mut Cx) {
        self.counts.refused += 1;
        self.counts.send_failed(&error);
        cx.close_window();
    }

    #[inline]
    fn end_turn(&mut self, cx: &mut Cx) -> Option<Nanos> {
        self.add_batch(cx);
        if self.draining {
            let balance = self.counts.balance();
            return Some(self.drain.update(&self.shared.in_flight, self.cores, balance, cx.now()));
        }
        self.start_datagrams(cx);
        None
    }

    fn is_drained(&self) -> bool {
        self.drain.is_over()
    }
}

/// Fails the trial unless every datagram is accounted for, as loopback loses none.
pub(super) fn report(cores: &[&Counts], report: &mut Report) {
    let count = |metric| report.count(metric).unwrap_or(0);
    let [sent, received, dropped] =
        [&metrics::SENT, &metrics::RECEIVED, &metrics::DROPPED].map(count);
    let lost = sent.checked_sub(received + dropped);
    report.set(&metrics::LOST, lost);
    if lost != Some(0) {
        let cause = match lost {
            Some(lost) => format!(
                "{lost} were lost; check for firewall rules or a queueing discipline on loopback, \
                 and for softnet drops (net.core.netdev_max_backlog)"
            ),
            None => "some were duplicates, or came from a stranger".to_owned(),
        };
        report.fail(format!(
            "the books don't balance: {sent} datagrams were sent, {received} received and \
             {dropped} dropped, so {cause}"
        ));
    }
    counts::warn_of_drops(dropped, 0, sum(cores, |core| core.replaced), report);
    if report.count(&metrics::RECEIVES) == Some(0) {
        report.fail(counts::NOTHING_RECEIVED);
    }
}

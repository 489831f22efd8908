//! One core's participants.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::sync::{Arc, OnceLock};

use ringlab_engine::{Address, Context, Datagram, Nanos, Phase, SocketId, Worker};

use super::books::{self, Books};
use super::drain::Drain;
use super::payload::{Layout, Stamp};
use super::tally::{Receive, Tally};

type Cx = Context<Infallible>;

/// The addresses of team A and then of team B. All are set before anybody sends.
pub(super) type Directory = [OnceLock<Address>];

pub(super) struct Participant {
    /// Where the other team begins in the directory.
    pub opponents: usize,
    /// The source of the payloads that it starts.
    pub entropy: fastrand::Rng,
    /// How many datagrams it has yet to start: its first ones, and those that replace drops.
    pub owed: u64,
}

/// The worker of the exchange on one host.
pub struct Player {
    pub(super) layout: Layout,
    pub(super) team_size: usize,
    pub(super) directory: Arc<Directory>,
    /// In the order of their sockets.
    pub(super) participants: Vec<Participant>,
    /// The sockets of those that owe datagrams, each once.
    pub(super) debtors: VecDeque<SocketId>,
    /// The first datagrams that were not yet started as the window opened.
    pub(super) late_starts: u64,
    /// Room to make a fresh payload in.
    pub(super) fresh: Vec<u8>,
    pub(super) tally: Tally,
    pub(super) drain: Drain,
    pub(super) draining: bool,
    pub(super) books: Books,
}

impl Player {
    #[inline]
    fn address(&self, socket: SocketId, payload: &[u8]) -> Address {
        let opponents = self.participants[socket.index()].opponents;
        let to = opponents + self.layout.destination(payload, self.team_size);
        *self.directory[to].get().expect("all sockets are open before the first phase")
    }

    fn owed(&self) -> u64 {
        self.participants.iter().map(|participant| participant.owed).sum()
    }

    /// The drops for which it has started another datagram.
    pub(super) fn replaced(&self) -> u64 {
        self.books.dropped.saturating_sub(self.owed())
    }

    fn owe(&mut self, socket: SocketId, count: u64) {
        let owed = &mut self.participants[socket.index()].owed;
        if *owed == 0 {
            self.debtors.push_back(socket);
        }
        *owed += count;
    }

    /// Starts owed datagrams, from each debtor in turn, for as long as there is room.
    fn start_owed(&mut self, cx: &mut Cx) {
        while let Some(&socket) = self.debtors.front().filter(|_| cx.can_send()) {
            let participant = &mut self.participants[socket.index()];
            participant.entropy.fill(&mut self.fresh);
            participant.owed -= 1;
            self.debtors.pop_front();
            if participant.owed > 0 {
                self.debtors.push_back(socket);
            }
            let (to, now) = (self.address(socket, &self.fresh), cx.now());
            let datagram = cx.send(socket, &to, self.layout.size).expect("there is room");
            self.layout.answer(&self.fresh, datagram, now);
            self.books.sent += 1;
        }
    }

    /// Sends a datagram on, unless the trial is over, and reads its stamp.
    #[inline]
    fn pass_on(&mut self, socket: SocketId, bytes: &[u8], now: Nanos, cx: &mut Cx) -> Stamp {
        if !self.draining {
            if let Some(answer) = cx.send(socket, &self.address(socket, bytes), bytes.len()) {
                self.books.sent += 1;
                return self.layout.answer(bytes, answer, now);
            }
            self.owe(socket, 1);
        }
        self.layout.check(bytes)
    }

    /// A spoilt trial is still drained, so that its books are complete.
    #[cold]
    fn spoil(&mut self, cause: impl FnOnce() -> String, cx: &mut Cx) {
        self.books.spoilt.get_or_insert_with(cause);
        cx.close_window();
    }
}

impl Worker for Player {
    type Mail = Infallible;

    fn on_phase(&mut self, phase: Phase, _: &mut Cx) {
        self.draining = phase == Phase::Drain;
        if phase == Phase::Measure {
            self.late_starts = self.owed().saturating_sub(self.books.dropped);
        }
    }

    #[inline]
    fn on_datagram(&mut self, datagram: Datagram<'_>, cx: &mut Cx) {
        let Datagram { socket, bytes, truncated, .. } = datagram;
        self.books.received += 1;
        let size = self.layout.size;
        if truncated || bytes.len() != size {
            return self.spoil(|| books::wrong_size(&datagram, size), cx);
        }
        let time = cx.now();
        let latency = match self.pass_on(socket, bytes, time, cx) {
            Stamp::Absent => None,
            Stamp::MadeAt(made) => Some(time.saturating_sub(made)),
            Stamp::Corrupt => {
                self.books.corrupt += 1;
                return self.spoil(|| books::WRONG_CHECKSUM.to_owned(), cx);
            }
        };
        if cx.is_in_window(time) {
            self.tally.count(Receive { socket, time, latency }, cx);
        }
    }

    fn on_dropped(&mut self, socket: SocketId, count: u64, _: &mut Cx) {
        self.books.dropped += count;
        self.owe(socket, count);
    }

    fn on_send_error(&mut self, _: SocketId, error: io::Error, cx: &mut Cx) {
        self.books.sent -= 1;
        self.spoil(|| books::refused(&error), cx);
    }

    fn on_mail(&mut self, mail: Infallible, _: &mut Cx) {
        match mail {}
    }

    #[inline]
    fn end_turn(&mut self, cx: &mut Cx) -> Option<Nanos> {
        self.tally.add_batch(cx);
        if self.draining {
            return Some(self.drain.update(self.books.unaccounted(), cx.now()));
        }
        self.start_owed(cx);
        None
    }

    fn is_drained(&self) -> bool {
        self.drain.is_over()
    }
}

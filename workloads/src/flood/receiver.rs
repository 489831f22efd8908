//! One core of `flood`'s server.

use std::io;

use ringlab_engine::{Datagram, Nanos, Phase, SocketId, StreamId, Worker};

use super::sessions::{Announced, Cx, Mail, SLOTS, Sessions};
use super::tally::{Arrivals, Tally};
use super::wire::Header;

/// What this core knows of a session.
struct Counted {
    announced: Announced,
    arrivals: Arrivals,
    /// The socket's drops before it, and whether another session has been open beside it.
    dropped_before: u64,
    has_had_company: bool,
}

/// The worker of `flood`'s server.
pub struct Receiver {
    pub(super) sessions: Sessions,
    /// At each session's slot.
    counted: Vec<Option<Box<Counted>>>,
    /// A trial's server goes by its own window, and not by those of its generators.
    is_trial: bool,
    is_measuring: bool,
    pub(super) received: u64,
    pub(super) dropped: u64,
    pub(super) are_drops_exact: bool,
    /// Datagrams of no session.
    pub(super) strangers: u64,
}

impl Receiver {
    pub(super) fn new(sessions: Sessions, is_trial: bool) -> Self {
        Self {
            sessions,
            counted: (0..SLOTS).map(|_| None).collect(),
            is_trial,
            is_measuring: false,
            received: 0,
            dropped: 0,
            are_drops_exact: true,
            strangers: 0,
        }
    }

    #[inline]
    fn find(&mut self, key: u32) -> Option<&mut Counted> {
        self.counted[key as usize % SLOTS].as_deref_mut().filter(|own| own.announced.key == key)
    }

    /// `None` if it is of no session.
    #[inline]
    fn count(&mut self, bytes: &[u8], cx: &mut Cx) -> Option<()> {
        let (header, is_trial, now) = (Header::read(bytes)?, self.is_trial, cx.now());
        let Counted { announced, arrivals, .. } = self.find(header.key)?;
        let is_in_window =
            if is_trial { cx.is_in_window(now) } else { announced.window.contains(&now) };
        (bytes.len() == announced.size).then(|| arrivals.add(header, now, is_in_window))??;
        self.received += 1;
        if self.is_measuring {
            cx.record_many(now.min(cx.window().end), 1);
        }
        Some(())
    }

    fn open(&mut self, announced: Announced) {
        let slot = announced.key as usize % SLOTS;
        self.counted[slot] = None;
        let mut has_had_company = false;
        for other in self.counted.iter_mut().flatten() {
            (other.has_had_company, has_had_company) = (true, true);
        }
        let (arrivals, dropped_before) = (Arrivals::new(announced.flows), self.dropped);
        self.counted[slot] =
            Some(Box::new(Counted { announced, arrivals, dropped_before, has_had_company }));
    }

    fn part_of(&mut self, key: u32) -> Tally {
        let (all_dropped, are_drops_exact) = (self.dropped, self.are_drops_exact);
        let Some(own) = self.find(key) else { return Tally::default() };
        let dropped = all_dropped - own.dropped_before;
        let is_inexact = dropped > 0 && (own.has_had_company || !are_drops_exact);
        Tally { dropped, inexact_cores: is_inexact.into(), ..own.arrivals.tally }
    }
}

impl Worker for Receiver {
    type Mail = Mail;

    fn on_phase(&mut self, phase: Phase, _: &mut Cx) {
        self.is_measuring = phase == Phase::Measure;
    }

    #[inline]
    fn on_datagram(&mut self, datagram: Datagram<'_>, cx: &mut Cx) {
        if datagram.truncated || self.count(datagram.bytes, cx).is_none() {
            self.strangers += 1;
        }
    }

    fn on_dropped(&mut self, _: SocketId, count: u64, cx: &mut Cx) {
        self.dropped += count;
        self.are_drops_exact = cx.are_drops_exact();
    }

    fn on_mail(&mut self, mail: Mail, cx: &mut Cx) {
        match mail {
            Mail::Open(announced) => self.open(announced),
            Mail::Poll(key) => {
                // Without this answer the session ends at its deadline.
                drop(cx.mail(self.sessions.place_of(key).0, Mail::Part(key, self.part_of(key))));
            }
            Mail::Part(key, part) => self.sessions.add_part(key, part, cx),
            Mail::Close(key) => {
                self.counted[key as usize % SLOTS].take_if(|own| own.announced.key == key);
            }
        }
    }

    fn on_accept(&mut self, stream: StreamId, cx: &mut Cx) {
        self.sessions.accept(stream, cx);
    }

    fn on_stream_data(&mut self, stream: StreamId, bytes: &[u8], cx: &mut Cx) -> usize {
        self.sessions.receive(stream.index(), bytes, cx);
        bytes.len()
    }

    fn on_stream_end(&mut self, stream: StreamId, cx: &mut Cx) {
        self.sessions.remove(stream.index(), cx);
    }

    fn on_stream_error(&mut self, stream: StreamId, _: io::Error, cx: &mut Cx) {
        self.sessions.remove(stream.index(), cx);
    }

    #[inline]
    fn end_turn(&mut self, cx: &mut Cx) -> Option<Nanos> {
        let now = cx.now();
        if self.sessions.due? <= now {
            self.sessions.tick(now, cx);
        }
        self.sessions.due
    }

    fn is_drained(&self) -> bool {
        true
    }
}

//! One core of `flood`'s generator. The first core also has the session.

use std::io;
use std::sync::{Arc, OnceLock};

use ringlab_engine::{Address, Context, Nanos, Phase, SocketId, StreamId, Worker, host};

use super::settings::Settings;
use super::tally::Tally;
use super::wire::{FINISH, FIRST_NUMBER, HEADER_SIZE, HEARTBEAT, HELLO, Header, TALLY, WELCOME};
use crate::client::Split;
use crate::client::pacer::Pacer;
use crate::one_way::words::{self, Reader};

type Cx = Context<Mail>;

/// A turn sends from one socket, as much as the engine has room for and at most this.
const MOST_PER_TURN: u64 = 512;

/// A datagram that is this late is given up, so a rate that can't be kept ends on time too.
const LONGEST_LAG: Nanos = 100_000_000;

/// How long the server may take over its welcome, and over its tally.
const PATIENCE: Nanos = 10_000_000_000;

const NOT_OURS: &str = "check that it is `ringlab serve flood`";

/// What the cores tell each other.
pub enum Mail {
    /// The server has agreed, and gave this key.
    Start(u32),
    /// A core has ended, and the kernel took so many of its datagrams.
    Done(u64),
}

/// One core's counts, over the whole trial.
#[derive(Debug, Default)]
pub(super) struct Counts {
    pub sent: u64,
    /// Those of them that the kernel refused, and why it did the first.
    pub refused: u64,
    pub refusal: Option<io::Error>,
    /// Those of them that left only after the window.
    pub after_window: u64,
    /// Those that were due in the window and never sent.
    pub unsent: u64,
    /// How far into the window it began to send.
    pub late_start: Nanos,
}

struct Flow {
    socket: SocketId,
    number_in_session: u16,
    next_number: u32,
}

struct Session {
    stream: StreamId,
    reader: Reader,
    /// The cores that have yet to end, and what the others have sent.
    sending: usize,
    sent: u64,
    /// While an answer is awaited.
    deadline: Option<Nanos>,
    tally: Option<Tally>,
}

/// The worker of `flood`'s generator.
pub struct Sender {
    pub(super) counts: Counts,
    settings: Settings,
    split: Split,
    flows: Vec<Flow>,
    turns: usize,
    pacer: Option<Pacer>,
    key: Option<u32>,
    is_measuring: bool,
    is_done: bool,
    session: Option<Session>,
    /// Why the trial fails, once any core knows. All then stop sending.
    failure: Arc<OnceLock<String>>,
}

impl Sender {
    /// Each socket comes with its number among the generator's.
    pub(super) fn new(
        (settings, split): (Settings, Split),
        sockets: Vec<(usize, SocketId)>,
        control: Option<StreamId>,
        failure: Arc<OnceLock<String>>,
    ) -> Self {
        let flow = |(number, socket)| Flow {
            socket,
            number_in_session: number as u16,
            next_number: FIRST_NUMBER,
        };
        let session = |stream| {
            let (reader, sending) = (Reader::default(), split.cores);
            Session { stream, reader, sending, sent: 0, deadline: None, tally: None }
        };
        Self {
            counts: Counts::default(),
            settings,
            split,
            flows: sockets.into_iter().map(flow).collect(),
            turns: 0,
            pacer: None,
            key: None,
            is_measuring: false,
            is_done: false,
            session: control.map(session),
            failure,
        }
    }

    pub(super) fn tally(&self) -> Option<Tally> {
        self.session.as_ref()?.tally
    }

    /// Whether it can only wait for the server or the other cores.
    fn is_waiting(&self) -> bool {
        self.key.is_none() || (self.is_done && self.session.is_some() && self.tally().is_none())
    }

    #[cold]
    fn fail(&self, cause: impl FnOnce() -> String, cx: &mut Cx) {
        self.failure.get_or_init(cause);
        cx.close_window();
    }

    fn mail(&self, core: usize, mail: Mail, cx: &mut Cx) {
        if cx.mail(core, mail).is_err() {
            self.fail(|| "a core's mail was refused, which is a bug".to_owned(), cx);
        }
    }

    /// Sends what is due, and says when more is, unless that waits for room.
    #[inline]
    fn send(&mut self, key: u32, cx: &mut Cx) -> Option<Nanos> {
        let (now, end) = (cx.now(), cx.window().end);
        if let Some(pacer) = &mut self.pacer {
            // What the warm-up is behind by must not add to the window's rate.
            let opens = cx.window().start;
            pacer.skip_to(if now < opens { now.saturating_sub(LONGEST_LAG) } else { opens });
            self.counts.unsent += pacer.skip_to(now.saturating_sub(LONGEST_LAG).min(end));
        }
        let due = |pacer: &Option<Pacer>| pacer.as_ref().map_or(now, Pacer::due);
        if due(&self.pacer) >= end || self.flows.is_empty() {
            self.is_done = true;
            self.mail(0, Mail::Done(self.counts.sent.saturating_sub(self.counts.refused)), cx);
            return None;
        }
        let (turn, mut sent, mut has_room) = (self.turns % self.flows.len(), 0, true);
        let flow = &mut self.flows[turn];
        while sent < MOST_PER_TURN && due(&self.pacer) <= now && due(&self.pacer) < end {
            has_room = cx.can_send();
            if !has_room {
                break;
            }
            let header = Header {
                key,
                flow: flow.number_in_session,
                number: flow.next_number,
                sent_at: now,
            };
            let datagram = cx.send(flow.socket, &Address::PEER, self.settings.size);
            datagram.expect("there was room")[..HEADER_SIZE].copy_from_slice(&header.to_bytes());
            flow.next_number = flow.next_number.wrapping_add(1);
            self.pacer.iter_mut().for_each(Pacer::advance);
            sent += 1;
        }
        self.turns += usize::from(sent > 0);
        self.counts.sent += sent;
        self.counts.after_window += if now >= end { sent } else { 0 };
        cx.count(if self.is_measuring { sent } else { 0 });
        Some(if has_room { due(&self.pacer).min(end) } else { now + LONGEST_LAG })
    }

    /// `None` if the bytes are not what a server of floods sends.
    fn read(&mut self, mut bytes: &[u8], cx: &mut Cx) -> Option<()> {
        while let Some(session) = &mut self.session
            && let Some(tag) = session.reader.tag(&mut bytes)
        {
            match tag {
                HEARTBEAT => drop(session.reader.message::<1>(&mut bytes)),
                WELCOME if self.key.is_none() => {
                    let Some([_, key]) = session.reader.message(&mut bytes) else { break };
                    (session.deadline, self.key) = (None, Some(key as u32));
                    (0..self.split.cores)
                        .for_each(|core| self.mail(core, Mail::Start(key as u32), cx));
                }
                TALLY if session.sending == 0 => {
                    let Some(words) = session.reader.message(&mut bytes) else { break };
                    (session.deadline, session.tally) = (None, Some(Tally::from_words(words)));
                }
                _ => return None,
            }
        }
        Some(())
    }
}

impl Worker for Sender {
    type Mail = Mail;

    fn on_phase(&mut self, phase: Phase, cx: &mut Cx) {
        self.is_measuring = phase == Phase::Measure;
        if phase != Phase::Warmup {
            return;
        }
        let (Settings { rate, size, poisson, warmup, .. }, core) = (self.settings, cx.core());
        self.pacer = rate.filter(|_| !self.flows.is_empty()).map(|rate| {
            let rng = poisson.then(|| self.split.rng(core));
            Pacer::new(rate, self.split.share_of(core), cx.window().start, warmup, rng)
        });
        if let Some(session) = &mut self.session {
            let ([opens, closes], flows) =
                (words::window_from(cx.now(), cx), self.split.connections);
            words::write(session.stream, &[HELLO, flows as u64, size as u64, opens, closes], cx);
            session.deadline = Some(cx.now() + PATIENCE);
        }
    }

    fn on_mail(&mut self, mail: Mail, cx: &mut Cx) {
        match (mail, &mut self.session) {
            (Mail::Start(key), _) => {
                self.key = Some(key);
                // Else each trial would begin with a round trip's worth in one burst.
                if let Some(pacer) = &mut self.pacer {
                    pacer.skip_to(cx.now().min(cx.window().start));
                }
                self.counts.late_start = cx.now().saturating_sub(cx.window().start);
            }
            (Mail::Done(sent), Some(session)) => {
                (session.sending, session.sent) = (session.sending - 1, session.sent + sent);
                if session.sending == 0 {
                    words::write(session.stream, &[FINISH, session.sent], cx);
                    session.deadline = Some(cx.now() + 3 * PATIENCE);
                }
            }
            (Mail::Done(_), None) => unreachable!("only the first core is told"),
        }
    }

    fn on_send_error(&mut self, _: SocketId, error: io::Error, cx: &mut Cx) {
        if host::is_bounce(&error) {
            return self.fail(|| format!(
                "the network turned the flood back: {error}; check the route, its MTU, and that no \
                 firewall refuses UDP to the server's port"
            ), cx);
        }
        self.counts.refused += 1;
        self.counts.refusal.get_or_insert(error);
    }

    fn on_stream_data(&mut self, _: StreamId, bytes: &[u8], cx: &mut Cx) -> usize {
        if self.read(bytes, cx).is_none() {
            self.fail(|| format!("the server answered in another protocol; {NOT_OURS}"), cx);
        }
        bytes.len()
    }

    fn on_stream_end(&mut self, stream: StreamId, cx: &mut Cx) {
        self.on_stream_error(stream, io::Error::other("the server closed it"), cx);
    }

    fn on_stream_error(&mut self, _: StreamId, error: io::Error, cx: &mut Cx) {
        if self.tally().is_none() {
            self.fail(
                || {
                    format!(
                        "the connection that steers the flood ended early ({error}); {NOT_OURS}"
                    )
                },
                cx,
            );
        }
    }

    #[inline]
    fn end_turn(&mut self, cx: &mut Cx) -> Option<Nanos> {
        if self.failure.get().is_some() {
            return None;
        }
        let due = self.key.filter(|_| !self.is_done).and_then(|key| self.send(key, cx));
        let deadline = self.session.as_ref().and_then(|session| session.deadline);
        if deadline.is_some_and(|deadline| cx.now() >= deadline) {
            self.fail(|| format!("the server did not answer in time; {NOT_OURS}"), cx);
        }
        // After the window, nothing wakes a core that waits when another fails.
        let look = self.is_waiting().then(|| cx.now() + LONGEST_LAG);
        [due, deadline, look].into_iter().flatten().min()
    }

    fn is_drained(&self) -> bool {
        self.failure.get().is_some() || (self.is_done && !self.is_waiting())
    }
}

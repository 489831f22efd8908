//! TCP: listening, connecting, flow control, and every way for a stream to end.

use std::io::ErrorKind;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::sync::atomic::{AtomicBool, Ordering};

use ringlab_engine::{Address, Nanos, StreamId};

use crate::backend::Backend;
use crate::conversation::{BUFFER, Cx, Event, Script, converse};

const MS: Nanos = 1_000_000;

/// A stream's bytes repeat at a prime, so that none that are lost or doubled go unnoticed.
fn bytes_at(offset: usize, len: usize) -> &'static [u8] {
    const PERIOD: usize = 251;
    static BYTES: std::sync::LazyLock<Vec<u8>> = std::sync::LazyLock::new(|| {
        (0..PERIOD as u8).collect::<Vec<_>>().repeat((16 << 20) / PERIOD + 2)
    });
    &BYTES[offset % PERIOD..][..len]
}

/// How much has been written and read on a stream.
#[derive(Default)]
struct Flow {
    written: usize,
    read: usize,
}

impl Flow {
    /// Says whether all of `total` is written.
    fn write(&mut self, stream: StreamId, total: usize, cx: &mut Cx) -> bool {
        let taken =
            cx.write(stream, bytes_at(self.written, (total - self.written).min(BUFFER + 1)));
        assert!(taken <= BUFFER);
        self.written += taken;
        self.written == total
    }

    fn read(&mut self, bytes: &[u8]) {
        assert!(bytes == bytes_at(self.read, bytes.len()), "wrong bytes at {}", self.read);
        self.read += bytes.len();
    }
}

/// The client shuts down when it has written all. The server closes after seeing that, and writes
/// its last half only then.
pub fn many_bytes_cross_both_ways_and_each_side_sees_the_end(backend: Backend) {
    const TOTAL: usize = 1_000_003;

    #[derive(Default)]
    struct Talker<const SERVES: bool> {
        flow: Flow,
        has_stream: bool,
        ended: bool,
    }

    impl<const SERVES: bool> Script for Talker<SERVES> {
        const IP: IpAddr = IpAddr::V6(Ipv6Addr::LOCALHOST);

        fn on(&mut self, event: Event<'_>, cx: &mut Cx) {
            let stream = match event {
                // Writing needn't wait for the connection.
                Event::Start(server) => cx.connect(&server).unwrap(),
                Event::Accept(stream) | Event::Writable(stream) => stream,
                Event::Data(_, bytes, _) if !self.ended => return self.flow.read(bytes),
                Event::End(stream) if !self.ended => {
                    assert_eq!(self.flow.read, TOTAL);
                    self.ended = true;
                    stream
                }
                Event::Connect(_) | Event::Tick => return,
                event => panic!("unexpected: {event:?}"),
            };
            self.has_stream = true;
            let is_all =
                self.flow.write(stream, if SERVES && !self.ended { TOTAL / 2 } else { TOTAL }, cx);
            match (is_all, self.ended) {
                (true, true) => cx.close(stream),
                (true, false) if !SERVES => {
                    cx.shut_down(stream);
                    assert_eq!(cx.write(stream, b"too late"), 0);
                }
                _ => {}
            }
        }

        fn is_done(&self) -> bool {
            self.ended == self.has_stream && (SERVES || self.ended)
        }
    }
    converse::<Talker<false>, Talker<true>>(backend);
}

/// Whether the flooder has ended its stream. Trials run one at a time.
static FLOOD_IS_OVER: AtomicBool = AtomicBool::new(false);

/// Writes until it has found no room for 30 ms, and then ends its stream.
#[derive(Default)]
struct Flooder<const RESETS: bool> {
    flow: Flow,
    stream: Option<StreamId>,
    last_room: Nanos,
    /// Whether the server has said that it has a first byte, and what it then said it had in all.
    answer: Vec<u8>,
    done: bool,
}

impl<const RESETS: bool> Script for Flooder<RESETS> {
    fn on(&mut self, event: Event<'_>, cx: &mut Cx) {
        match event {
            Event::Start(server) => {
                FLOOD_IS_OVER.store(false, Ordering::SeqCst);
                self.stream = cx.connect(&server);
            }
            Event::Connect(stream) | Event::Writable(stream) => {
                assert!(!self.flow.write(stream, 200 << 20, cx), "the server's memory took it all");
                self.last_room = cx.now();
            }
            Event::Tick if !self.answer.is_empty() && cx.now() > self.last_room + 30 * MS => {
                let Some(stream) = self.stream.take() else { return };
                if RESETS {
                    cx.reset(stream);
                } else {
                    cx.shut_down(stream);
                }
                FLOOD_IS_OVER.store(true, Ordering::SeqCst);
                self.done = RESETS;
            }
            Event::Data(_, bytes, _) => self.answer.extend(bytes),
            Event::End(_) => {
                assert_eq!(self.answer[1..], self.flow.written.to_le_bytes());
                self.done = true;
            }
            Event::Tick => {}
            event => panic!("unexpected: {event:?}"),
        }
    }

    fn is_done(&self) -> bool {
        self.done
    }
}

/// Takes one byte, and no more until the writer has given up. It then takes all, in pieces.
pub fn a_paused_reader_stops_the_writer_and_loses_nothing(backend: Backend) {
    #[derive(Default)]
    struct Slow {
        flow: Flow,
        paused: Option<StreamId>,
    }

    impl Script for Slow {
        fn on(&mut self, event: Event<'_>, cx: &mut Cx) {
            match event {
                Event::Data(stream, bytes, taken) => {
                    assert!(self.paused.is_none(), "bytes came to a paused stream");
                    *taken = if self.flow.read == 0 { 1 } else { bytes.len().min(30_000) };
                    if self.flow.read == 0 {
                        cx.write(stream, b"!");
                        self.paused = (bytes.len() > 1).then_some(stream);
                    } else {
                        cx.resume(stream);
                    }
                    self.flow.read(&bytes[..*taken]);
                }
                Event::Tick => {
                    if let Some(stream) =
                        self.paused.take_if(|_| FLOOD_IS_OVER.load(Ordering::SeqCst))
                    {
                        cx.resume(stream);
                    }
                }
                Event::End(stream) => {
                    cx.write(stream, &self.flow.read.to_le_bytes());
                    cx.close(stream);
                }
                Event::Accept(_) => {}
                event => panic!("unexpected: {event:?}"),
            }
        }
    }
    converse::<Flooder<false>, Slow>(backend);
}

/// Takes nothing, and keeps writing so that it notices the reset.
pub fn a_reset_ends_a_stream_that_is_stuck_in_a_write(backend: Backend) {
    #[derive(Default)]
    struct Deaf(Option<(StreamId, Nanos)>);

    impl Script for Deaf {
        fn on(&mut self, event: Event<'_>, cx: &mut Cx) {
            match (event, &mut self.0) {
                (Event::Accept(stream), None) => self.0 = Some((stream, 0)),
                (Event::Data(_, _, taken), _) => *taken = 0,
                (Event::Tick, Some((stream, next))) if cx.now() >= *next => {
                    cx.write(*stream, b"!");
                    *next = cx.now() + MS;
                }
                (Event::Error(..), Some(_)) => self.0 = None,
                (Event::Tick, _) => {}
                (event, _) => panic!("unexpected: {event:?}"),
            }
        }

        fn is_done(&self) -> bool {
            self.0.is_none()
        }
    }
    converse::<Flooder<true>, Deaf>(backend);
}

pub fn a_reset_reaches_the_peer_and_a_closed_stream_is_silent(backend: Backend) {
    #[derive(Default)]
    struct Caller(bool);

    impl Script for Caller {
        fn on(&mut self, event: Event<'_>, cx: &mut Cx) {
            match event {
                Event::Start(server) => drop(cx.connect(&server)),
                Event::Connect(stream) => drop(cx.write(stream, b"?")),
                Event::Error(stream, ErrorKind::ConnectionReset) if !self.0 => {
                    assert_eq!(cx.write(stream, b"gone"), 0);
                    self.0 = true;
                }
                Event::Tick => {}
                event => panic!("unexpected: {event:?}"),
            }
        }

        fn is_done(&self) -> bool {
            self.0
        }
    }

    #[derive(Default)]
    struct Rude(bool);

    impl Script for Rude {
        fn on(&mut self, event: Event<'_>, cx: &mut Cx) {
            match event {
                Event::Data(stream, ..) if !self.0 => {
                    cx.write(stream, b"never sent");
                    cx.reset(stream);
                    self.0 = true;
                }
                Event::Accept(_) | Event::Tick => {}
                event => panic!("unexpected: {event:?}"),
            }
        }
    }
    converse::<Caller, Rude>(backend);
}

/// Greets each connection with its core's number, and closes it when its peer is done.
#[derive(Default)]
struct Greeter<const STREAMS: usize>;

impl<const STREAMS: usize> Script for Greeter<STREAMS> {
    const STREAMS: usize = STREAMS;

    fn on(&mut self, event: Event<'_>, cx: &mut Cx) {
        match event {
            Event::Accept(stream) => drop(cx.write(stream, &[cx.core() as u8])),
            Event::End(stream) => cx.close(stream),
            _ => {}
        }
    }
}

/// Each of the three ways to end a stream reaches the peer, while older streams idle on both sides.
pub fn an_idle_stream_holds_back_no_close(backend: Backend) {
    const STAY: u8 = 0;
    const LEAVE: u8 = 1;
    const LEFT: u8 = 2;

    /// Asks its first stream to stay, and reports there when one of the others has ended.
    #[derive(Default)]
    struct Witness(Option<StreamId>);

    impl Script for Witness {
        const STREAMS: usize = 10;

        fn on(&mut self, event: Event<'_>, cx: &mut Cx) {
            match event {
                Event::Accept(stream) => {
                    let stays = *self.0.get_or_insert(stream) == stream;
                    cx.write(stream, &[if stays { STAY } else { LEAVE }]);
                }
                Event::End(stream) | Event::Error(stream, _) => {
                    cx.close(stream);
                    cx.write(self.0.unwrap(), &[LEFT]);
                }
                _ => {}
            }
        }
    }

    #[derive(Default)]
    struct Visitor {
        server: Option<Address>,
        ended: usize,
        reported: usize,
        saw_close: bool,
    }

    impl Script for Visitor {
        const STREAMS: usize = 5;

        fn on(&mut self, event: Event<'_>, cx: &mut Cx) {
            match event {
                Event::Start(server) => self.server = Some(server),
                Event::Data(_, [STAY], _) => {}
                Event::Data(stream, [LEAVE], _) => {
                    [Cx::shut_down, Cx::close, Cx::reset][self.ended](cx, stream);
                    self.ended += 1;
                }
                Event::Data(_, reports, _) => return self.reported += reports.len(),
                Event::End(_) => return self.saw_close = true,
                Event::Connect(_) | Event::Tick => return,
                event => panic!("unexpected: {event:?}"),
            }
            if self.ended < 3 {
                cx.connect(&self.server.unwrap()).unwrap();
            }
        }

        fn is_done(&self) -> bool {
            self.reported == 3 && self.saw_close
        }
    }
    converse::<Visitor, Witness>(backend);
}

pub fn a_refused_connect_is_reported(backend: Backend) {
    #[derive(Default)]
    struct Refused(bool);

    impl Script for Refused {
        fn on(&mut self, event: Event<'_>, cx: &mut Cx) {
            match event {
                // The port is the server's own, and it listens on 127.0.0.1 alone.
                Event::Start(server) => {
                    let beside =
                        SocketAddr::from(([127, 0, 0, 2], SocketAddr::from(server).port()));
                    let stream = cx.connect(&beside.into()).unwrap();
                    cx.write(stream, b"never sent");
                }
                Event::Error(_, ErrorKind::ConnectionRefused) if !self.0 => self.0 = true,
                Event::Tick => {}
                event => panic!("unexpected: {event:?}"),
            }
        }

        fn is_done(&self) -> bool {
            self.0
        }
    }
    converse::<Refused, Greeter<1>>(backend);
}

pub fn connections_are_spread_evenly_and_the_excess_is_closed(backend: Backend) {
    /// How many streams each core has greeted, and how many ended without a word.
    #[derive(Default)]
    struct Crowd([usize; 3]);

    impl Script for Crowd {
        const STREAMS: usize = 45;

        fn on(&mut self, event: Event<'_>, cx: &mut Cx) {
            match event {
                Event::Start(server) => {
                    assert_eq!(std::iter::from_fn(|| cx.connect(&server)).count(), 45);
                }
                Event::Data(_, &[core], _) => self.0[usize::from(core)] += 1,
                Event::End(_) => self.0[2] += 1,
                Event::Connect(_) | Event::Tick => {}
                event => panic!("unexpected: {event:?}"),
            }
        }

        fn is_done(&self) -> bool {
            self.0.iter().sum::<usize>() == 45
        }

        fn verify(cores: &[&Self]) {
            assert_eq!(cores[0].0, [20, 20, 5]);
        }
    }
    let Some(report) = converse::<Crowd, Greeter<40>>(backend) else { return };
    if let Backend::Real(_) = backend {
        assert!(report.cores.iter().all(|core| core.connections == 20), "{:?}", report.cores);
    }
}

/// Streams end by a close, by a reset, and before they have connected.
pub fn places_are_used_again_under_churn(backend: Backend) {
    #[derive(Default)]
    struct Churn {
        server: Option<Address>,
        open: Vec<StreamId>,
        begun: usize,
        greeted: usize,
    }

    impl Script for Churn {
        const STREAMS: usize = 3;

        fn on(&mut self, event: Event<'_>, cx: &mut Cx) {
            match event {
                Event::Start(server) => self.server = Some(server),
                Event::Connect(stream) => assert!(self.open.contains(&stream)),
                Event::Data(stream, [_], _) => {
                    assert!(self.open.contains(&stream));
                    self.open.retain(|&other| other != stream);
                    self.greeted += 1;
                    if self.greeted.is_multiple_of(2) { cx.close(stream) } else { cx.reset(stream) }
                }
                Event::Tick => {
                    while let Some(stream) =
                        (self.begun < 60).then(|| cx.connect(&self.server?)).flatten()
                    {
                        self.begun += 1;
                        if self.begun.is_multiple_of(3) {
                            cx.close(stream);
                        } else {
                            self.open.push(stream);
                        }
                    }
                }
                event => panic!("unexpected: {event:?}"),
            }
        }

        fn is_done(&self) -> bool {
            self.greeted == 40
        }
    }
    converse::<Churn, Greeter<60>>(backend);
}

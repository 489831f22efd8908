//! Sending and receiving.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};

use ringlab_engine::{Datagram, Limits, Nanos, Outcome, Phase, SocketId};

use crate::backend::Backend;
use crate::script::{Cx, DATAGRAM_SIZE, REAL_BACKENDS, Script, Sockets, run};

const SIZES: [usize; 7] = [0, 0, 1, 63, 64, DATAGRAM_SIZE - 1, DATAGRAM_SIZE];

fn pattern(len: usize, core: usize) -> Vec<u8> {
    (0..len).map(|at| (at * 7 + len + core) as u8).collect()
}

#[derive(Default)]
struct AllSizes<const V6: bool>(Vec<Vec<u8>>);

impl<const V6: bool> Script for AllSizes<V6> {
    const IP: IpAddr =
        if V6 { IpAddr::V6(Ipv6Addr::LOCALHOST) } else { IpAddr::V4(Ipv4Addr::LOCALHOST) };
    const SOURCES: bool = V6;

    fn on_phase(&mut self, phase: Phase, sockets: &Sockets, cx: &mut Cx) {
        for len in SIZES.into_iter().filter(|_| phase == Phase::Warmup) {
            assert!(sockets.send(cx, sockets.address(1 - cx.core(), 1), &pattern(len, cx.core())));
        }
    }

    fn on_datagram(&mut self, datagram: Datagram<'_>, sockets: &Sockets, cx: &mut Cx) {
        assert_eq!((datagram.socket, datagram.truncated), (sockets.id(cx.core(), 1), false));
        assert_eq!(datagram.source.copied(), V6.then(|| sockets.address(1 - cx.core(), 0)));
        self.0.push(datagram.bytes.to_vec());
    }

    fn is_done(&self, _: usize) -> bool {
        self.0.len() == SIZES.len()
    }

    fn verify(cores: [&Self; 2], _: &Sockets, _: &Outcome) {
        for (core, Self(received)) in cores.into_iter().enumerate() {
            let mut received = received.clone();
            received.sort_by_key(Vec::len);
            assert_eq!(received, SIZES.map(|len| pattern(len, 1 - core)));
        }
    }
}

pub fn all_sizes_arrive_whole_over_ipv4(backend: Backend) {
    run::<AllSizes<false>>(backend);
}

pub fn all_sizes_arrive_with_their_source_over_ipv6(backend: Backend) {
    run::<AllSizes<true>>(backend);
}

pub fn an_oversized_datagram_is_flagged(backend: Backend) {
    #[derive(Default)]
    struct Oversized<const SOURCES: bool>(usize);

    impl<const SOURCES: bool> Script for Oversized<SOURCES> {
        const SOURCES: bool = SOURCES;

        fn on_phase(&mut self, phase: Phase, sockets: &Sockets, cx: &mut Cx) {
            for len in [DATAGRAM_SIZE + 1, 9000].into_iter().filter(|_| phase == Phase::Warmup) {
                let to = SocketAddr::from(sockets.address(cx.core(), 0));
                UdpSocket::bind("127.0.0.1:0").unwrap().send_to(&vec![7; len], to).unwrap();
            }
        }

        fn on_datagram(&mut self, datagram: Datagram<'_>, _: &Sockets, _: &mut Cx) {
            assert_eq!((datagram.bytes, datagram.truncated), (&[7; DATAGRAM_SIZE][..], true));
            self.0 += 1;
        }

        fn is_done(&self, _: usize) -> bool {
            self.0 == 2
        }
    }
    run::<Oversized<false>>(backend);
    run::<Oversized<true>>(backend);
}

/// Each core sends to itself, far more than the pool and the smallest socket buffer hold.
pub fn a_burst_is_received_or_counted_as_dropped(backend: Backend) {
    const BURST: u64 = 1500;

    #[derive(Default)]
    struct Burst {
        sent: u64,
        refused: u64,
        received: Vec<u64>,
        dropped: u64,
    }

    impl Script for Burst {
        const BUFFER: Option<usize> = Some(1);

        fn end_turn(&mut self, sockets: &Sockets, cx: &mut Cx) -> Option<Nanos> {
            let to = sockets.address(cx.core(), 1);
            while self.sent < BURST && sockets.send(cx, to, &self.sent.to_le_bytes()) {
                self.sent += 1;
            }
            self.refused += u64::from(self.sent < BURST);
            None
        }

        fn on_datagram(&mut self, datagram: Datagram<'_>, _: &Sockets, _: &mut Cx) {
            // A slot that was reused too early would show as a number that comes twice.
            let number = u64::from_le_bytes(datagram.bytes.try_into().unwrap());
            assert!(number < self.sent && !self.received.contains(&number), "{number}");
            self.received.push(number);
        }

        fn on_dropped(&mut self, socket: SocketId, count: u64) {
            assert_eq!(socket.index(), 1);
            self.dropped += count;
        }

        fn is_done(&self, _: usize) -> bool {
            self.received.len() as u64 + self.dropped >= BURST
        }

        fn verify(cores: [&Self; 2], _: &Sockets, _: &Outcome) {
            for core in cores {
                assert_eq!(core.received.len() as u64 + core.dropped, BURST);
                assert!(core.refused > 0 && !core.received.is_empty());
            }
        }
    }
    run::<Burst>(backend);
}

pub fn a_refused_send_is_reported_and_the_next_one_goes(backend: Backend) {
    #[derive(Default)]
    struct Refused {
        errors: usize,
        received: usize,
    }

    impl Script for Refused {
        fn on_phase(&mut self, phase: Phase, sockets: &Sockets, cx: &mut Cx) {
            // The kernel sends nothing to port 0.
            let (bad, good) = (SocketAddr::new(Self::IP, 0).into(), sockets.address(cx.core(), 1));
            for to in [bad, good, bad, bad, good].into_iter().filter(|_| phase == Phase::Warmup) {
                assert!(sockets.send(cx, to, b"x"));
            }
        }

        fn on_send_error(&mut self, socket: SocketId, error: io::Error) {
            assert_eq!((socket.index(), error.kind()), (0, io::ErrorKind::InvalidInput));
            self.errors += 1;
        }

        fn on_datagram(&mut self, _: Datagram<'_>, _: &Sockets, _: &mut Cx) {
            self.received += 1;
        }

        fn is_done(&self, _: usize) -> bool {
            (self.errors, self.received) == (3, 2)
        }
    }
    run::<Refused>(backend);
}

pub fn the_last_send_leaves_before_its_core_stops(backend: Backend) {
    #[derive(Default)]
    struct Farewell(usize);

    impl Script for Farewell {
        const DURATION: &str = "1ms";

        fn on_phase(&mut self, phase: Phase, sockets: &Sockets, cx: &mut Cx) {
            for _ in 0..if (phase, cx.core()) == (Phase::Drain, 0) { 20 } else { 0 } {
                assert!(sockets.send(cx, sockets.address(1, 0), b"bye"));
            }
        }

        fn on_datagram(&mut self, _: Datagram<'_>, _: &Sockets, _: &mut Cx) {
            self.0 += 1;
        }

        fn is_drained(&self, core: usize) -> bool {
            core == 0 || self.0 == 20
        }
    }
    run::<Farewell>(backend);
}

/// Socket 0 answers itself for ever, and so is never empty. Socket 1 gets one datagram, late.
pub fn a_busy_socket_starves_no_other(backend: Backend) {
    #[derive(Default)]
    struct Busy {
        hops: usize,
        other_served: bool,
        draining: bool,
    }

    impl Script for Busy {
        const DURATION: &str = "20s";

        fn on_phase(&mut self, phase: Phase, sockets: &Sockets, cx: &mut Cx) {
            self.draining = phase == Phase::Drain;
            for _ in 0..if phase == Phase::Warmup { 40 } else { 0 } {
                assert!(sockets.send(cx, sockets.address(cx.core(), 0), b"again"));
            }
        }

        fn on_datagram(&mut self, datagram: Datagram<'_>, sockets: &Sockets, cx: &mut Cx) {
            self.hops += 1;
            self.other_served |= datagram.socket.index() == 1;
            if !self.draining {
                let to = sockets.address(cx.core(), usize::from(self.hops == 200));
                assert!(sockets.send(cx, to, b"again"));
            }
        }

        fn is_done(&self, _: usize) -> bool {
            self.other_served
        }

        fn verify(cores: [&Self; 2], _: &Sockets, outcome: &Outcome) {
            assert!(cores.iter().all(|core| core.other_served) && outcome.elapsed < 20_000_000_000);
        }
    }
    run::<Busy>(backend);
}

/// Each core's first socket asks its second, once at each of several addresses.
#[test]
fn a_wildcard_socket_answers_from_the_address_that_was_asked() {
    #[derive(Default)]
    struct Wildcard<const V6: bool>(usize);

    impl<const V6: bool> Wildcard<V6> {
        const ASKED: [&str; 3] = if V6 {
            ["::ffff:127.0.0.2", "::1", "::ffff:127.1.2.3"]
        } else {
            ["127.0.0.2", "127.0.0.1", "127.1.2.3"]
        };

        fn asked(which: u8, sockets: &Sockets, cx: &Cx) -> SocketAddr {
            let port = SocketAddr::from(sockets.address(cx.core(), 1)).port();
            SocketAddr::new(Self::ASKED[usize::from(which)].parse().unwrap(), port)
        }
    }

    impl<const V6: bool> Script for Wildcard<V6> {
        const IP: IpAddr =
            if V6 { IpAddr::V6(Ipv6Addr::UNSPECIFIED) } else { IpAddr::V4(Ipv4Addr::UNSPECIFIED) };
        const SOURCES: bool = true;

        fn on_phase(&mut self, phase: Phase, sockets: &Sockets, cx: &mut Cx) {
            for which in (0..3).filter(|_| phase == Phase::Warmup) {
                let to = Self::asked(which, sockets, cx).into();
                assert!(sockets.send(cx, to, &[which; DATAGRAM_SIZE]));
            }
        }

        fn on_datagram(&mut self, datagram: Datagram<'_>, sockets: &Sockets, cx: &mut Cx) {
            let (which, source) = (datagram.bytes[0], datagram.source.unwrap());
            assert_eq!((datagram.bytes, datagram.truncated), (&[which; DATAGRAM_SIZE][..], false));
            if datagram.socket.index() == 1 {
                for _ in 0..2 {
                    cx.send(datagram.socket, source, DATAGRAM_SIZE).unwrap().fill(which);
                }
            } else {
                assert_eq!(SocketAddr::from(*source), Self::asked(which, sockets, cx));
                self.0 += 1;
            }
        }

        fn is_done(&self, _: usize) -> bool {
            self.0 == 6
        }
    }
    for backend in REAL_BACKENDS.into_iter().chain([crate::THREADS]) {
        println!("{backend:?}");
        run::<Wildcard<false>>(backend);
        run::<Wildcard<true>>(backend);
    }
}

/// Also shows that a workload without streams needs no buffers for them.
#[test]
fn the_largest_ipv6_datagram_arrives_whole() {
    const LARGEST: usize = 65_527;

    #[derive(Default)]
    struct Largest(bool);

    impl Script for Largest {
        const IP: IpAddr = IpAddr::V6(Ipv6Addr::LOCALHOST);
        const SOURCES: bool = true;

        fn adjust(limits: &mut Limits) {
            (limits.datagram_size, limits.datagrams_per_turn) = (LARGEST, 3);
            (limits.stream_read, limits.stream_buffer) = (0, 0);
        }

        fn on_phase(&mut self, phase: Phase, sockets: &Sockets, cx: &mut Cx) {
            if phase == Phase::Warmup {
                assert!(sockets.send(cx, sockets.address(cx.core(), 1), &pattern(LARGEST, 0)));
            }
        }

        fn on_datagram(&mut self, datagram: Datagram<'_>, _: &Sockets, _: &mut Cx) {
            assert!(!datagram.truncated && datagram.bytes == pattern(LARGEST, 0));
            self.0 = true;
        }

        fn is_done(&self, _: usize) -> bool {
            self.0
        }
    }
    for backend in REAL_BACKENDS.into_iter().chain([crate::THREADS, Backend::Simulated]) {
        println!("{backend:?}");
        run::<Largest>(backend);
    }
}

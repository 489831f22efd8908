//! Streams that few programs have: with an urgent byte, or both accepted and made by one worker.

use std::io::Write;
use std::net::{SocketAddr, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use rustix::net::{SendFlags, send, sockopt};

use super::{Cx, Event, Script, converse};
use crate::backend::Backend;
use crate::script::REAL_BACKENDS;

/// A read stops before the urgent byte, which is no part of the stream.
#[test]
fn bytes_behind_an_urgent_byte_arrive() {
    static RECEIVED: AtomicUsize = AtomicUsize::new(0);

    /// It stays connected, as the end of the input would be another edge.
    #[derive(Default)]
    struct Telnet(Option<TcpStream>);

    impl Script for Telnet {
        fn on(&mut self, event: Event<'_>, _: &mut Cx) {
            let Event::Start(server) = event else { return };
            let stream = self.0.insert(TcpStream::connect(SocketAddr::from(server)).unwrap());
            // All goes in one segment, and so with one edge.
            sockopt::set_tcp_cork(&stream, true).unwrap();
            stream.write_all(b"before").unwrap();
            send(&stream, b"!", SendFlags::OOB).unwrap();
            stream.write_all(b"after").unwrap();
            sockopt::set_tcp_cork(&stream, false).unwrap();
        }

        fn is_done(&self) -> bool {
            RECEIVED.load(SeqCst) >= b"beforeafter".len()
        }
    }

    #[derive(Default)]
    struct Reader(Vec<u8>);

    impl Script for Reader {
        fn on(&mut self, event: Event<'_>, _: &mut Cx) {
            if let Event::Data(_, bytes, _) = event {
                self.0.extend(bytes);
                RECEIVED.store(self.0.len(), SeqCst);
            }
        }

        fn verify(cores: &[&Self]) {
            assert!(cores.iter().any(|core| core.0 == b"beforeafter"));
        }
    }
    // Under SQPOLL the stall is a race, which a busy machine loses about one time in twenty.
    for backend in REAL_BACKENDS.into_iter().chain([crate::THREADS]).chain([crate::SQPOLL; 20]) {
        println!("{backend:?}");
        RECEIVED.store(0, SeqCst);
        converse::<Telnet, Reader>(backend);
    }
}

/// Each of the server's cores fills its places with connects to itself, and keeps them.
#[test]
fn a_core_that_is_full_of_its_own_connects_closes_new_connections() {
    const CONNECTIONS: usize = 20;

    #[derive(Default)]
    struct Caller(usize);

    impl Script for Caller {
        const STREAMS: usize = CONNECTIONS;

        fn on(&mut self, event: Event<'_>, cx: &mut Cx) {
            match event {
                Event::Start(server) => while cx.connect(&server).is_some() {},
                Event::End(_) | Event::Error(..) => self.0 += 1,
                _ => {}
            }
        }

        fn is_done(&self) -> bool {
            self.0 == CONNECTIONS
        }
    }

    #[derive(Default)]
    struct Proxy;

    impl Script for Proxy {
        const STARTS: bool = true;

        fn on(&mut self, event: Event<'_>, cx: &mut Cx) {
            match event {
                Event::Start(own) => while cx.connect(&own).is_some() {},
                Event::Accept(_) => panic!("unexpected: {event:?}"),
                _ => {}
            }
        }
    }
    for backend in REAL_BACKENDS.into_iter().chain([Backend::Simulated]) {
        println!("{backend:?}");
        converse::<Caller, Proxy>(backend);
    }
}

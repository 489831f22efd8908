//! How a trial ends when things go wrong, and what it leaves behind.

use std::net::{SocketAddr, UdpSocket};
use std::time::Duration;

use ringlab_engine::{Datagram, Outcome, Phase};

use crate::backend::Backend;
use crate::script::{Cx, Script, Sockets, attempt, run};

pub fn a_trial_without_progress_fails(backend: Backend) {
    #[derive(Default)]
    struct Silence<const DRAINS: bool>;

    impl<const DRAINS: bool> Script for Silence<DRAINS> {
        const PATIENCE: Duration = Duration::from_millis(100);

        fn is_drained(&self, _: usize) -> bool {
            DRAINS
        }
    }
    let Some(drained) = attempt::<Silence<true>>(backend) else { return };
    let stuck = attempt::<Silence<false>>(backend).unwrap().unwrap_err();
    // On a busy machine even the first may run out of patience in its drain.
    let drained = drained.map_or_else(|error| error.to_string(), |report| report.failure.unwrap());
    for cause in [drained, stuck.to_string()] {
        assert!(cause.contains("stopped making progress"), "{cause}");
    }
}

pub fn a_panic_fails_the_trial(backend: Backend) {
    #[derive(Default)]
    struct Bug;

    impl Script for Bug {
        fn on_phase(&mut self, phase: Phase, sockets: &Sockets, cx: &mut Cx) {
            if (phase, cx.core()) == (Phase::Warmup, 0) {
                assert!(sockets.send(cx, sockets.address(1, 0), b"x"));
            }
        }

        fn on_datagram(&mut self, _: Datagram<'_>, _: &Sockets, _: &mut Cx) {
            panic!("as the test intends");
        }
    }
    let Some(result) = attempt::<Bug>(backend) else { return };
    let error = result.unwrap_err().to_string();
    assert!(error.contains("panicked"), "{error}");
}

pub fn ports_are_free_once_a_trial_ends(backend: Backend) {
    #[derive(Default)]
    struct Rebind;

    impl Script for Rebind {
        const DURATION: &str = "1ms";

        fn verify(_: [&Self; 2], sockets: &Sockets, _: &Outcome) {
            for (core, index) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
                UdpSocket::bind(SocketAddr::from(sockets.address(core, index))).unwrap();
            }
        }
    }
    run::<Rebind>(backend);
}

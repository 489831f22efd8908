//! Running a test's workload on the backend under test.

use std::io::{self, Write};
use std::sync::{Mutex, PoisonError};

use ringlab_engine::param::Params;
use ringlab_engine::sim::Faults;
use ringlab_engine::{Entry, Error, Report, Result};

#[derive(Debug, Clone, Copy)]
pub enum Backend {
    Simulated,
    Real(&'static [(&'static str, &'static str)]),
}

impl Backend {
    /// Runs on two cores, or gives `None` and says so if this machine can't. A client gets one core
    /// of the same backend.
    pub fn run(
        self,
        entry: Entry,
        given: &[(&str, &str)],
        simulate: impl Fn(&Params, u64, Faults) -> Result<Report>,
    ) -> Option<Result<Report>> {
        // All trials use the same CPUs, and some of them spin.
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let _turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
        let mut given = [given, &[("cores", "2"), ("oversubscribe", "on")]].concat();
        let Self::Real(own) = self else {
            let faults = Faults {
                reordering: 0.1,
                blocked_sends: 0.2,
                short_io: 0.3,
                stall: 0.01,
                ..Faults::default()
            };
            let point = entry.parse_point(&given).unwrap();
            let run = |seed| {
                println!("seed {seed}");
                simulate(&point, seed, faults)
            };
            return (0..5).map(run).reduce(Result::and);
        };
        let twins: Vec<_> =
            own.iter().map(|&(name, value)| (format!("client_{name}"), value)).collect();
        given.extend(own);
        given.extend(
            twins
                .iter()
                .filter(|_| entry.server_info().is_some())
                .map(|(name, value)| (&**name, *value)),
        );
        match entry.run(&entry.parse_point(&given).unwrap(), 0) {
            Err(Error::Unavailable(cause)) => {
                assert!(std::env::var_os("CI").is_none(), "no test may be skipped in CI: {cause}");
                // The test harness would hide eprintln.
                io::stderr().write_all(format!("SKIPPED: {cause}\n").as_bytes()).unwrap();
                None
            }
            result => Some(result),
        }
    }
}

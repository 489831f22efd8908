//! A workload of two processes: a load generator, and the server that it measures.

use crate::host::Transport;
use crate::param::Params;
use crate::{Calibrate, CalibrationCount, Decision, Error, Report, Result, Workload};

/// A load generator, which [`Entry::of_pair`](crate::Entry::of_pair) runs against a server in
/// another process.
///
/// Its [`INFO`](Workload::INFO) declares the parameters and metrics of both, and both are given the
/// whole point. A trial's results are the generator's, and its CPU time and memory the server's.
pub trait Client: Workload {
    /// The side under test. It listens on [`Trial::ip`](crate::Trial::ip), and its
    /// [`addresses`](Workload::addresses) become the generator's [`peers`](crate::Trial::peers).
    type Server: Workload;

    #[doc(hidden)]
    const HOOKS: GeneratorHooks = GeneratorHooks::PLAIN;

    /// Adds to the trial's `report` what takes both sides to see. There is no `server` if ringlab
    /// ran none.
    #[allow(unused_variables, reason = "the names document it")]
    fn judge(report: &mut Report, client: &Report, server: Option<&Report>) {}
}

/// What a generator can do beyond loading its own server from one host.
#[derive(Debug, Clone, Copy)]
pub struct GeneratorHooks {
    /// Whether each side is of use without the other, through `--target` and `ringlab serve`. The
    /// server's `INFO` is then that of `serve`, whose points have [`LISTEN`](crate::options::LISTEN)
    /// and no parameter of the generator.
    pub stands_alone: bool,
    /// Refuses a point whose load can't be shared among several generators, when a plan is checked.
    pub check_split: fn(&Params, usize) -> Result<()>,
    /// See [`Entry::calibrate`](crate::Entry::calibrate).
    pub calibrate: fn(&Params, &Params, &mut Calibrate<'_>) -> Result<Decision>,
    /// About how many trials that will ask for.
    pub calibration_count: fn(&Params) -> CalibrationCount,
    /// What an outside server must listen with.
    pub transport: fn(&Params) -> Transport,
}

impl GeneratorHooks {
    /// Several generators are refused, as each would offer the whole load.
    const PLAIN: Self = Self {
        stands_alone: false,
        check_split: |_, _| {
            Err(Error::Usage(
                "this workload has one generator; give two --hosts, for the server and for it"
                    .to_owned(),
            ))
        },
        calibrate: |point, _, _| Ok(Decision::Run(point.clone())),
        calibration_count: |_| CalibrationCount::default(),
        transport: |_| Transport::Tcp,
    };
}

//! The parameters that every workload has.

use std::time::Duration;

use crate::backend;
use crate::param::{Kind, Param};

const WEEK: Duration = Duration::from_secs(7 * 24 * 3600);

/// Which backend drives the workers.
pub const BACKEND: Param = Param {
    aliases: &[("uring", "io_uring")],
    ..Param::new("backend", Kind::Choice(&backend::NAMES), "How the cores do their I/O")
        .default("io_uring")
};

/// How many pinned threads there are.
pub const CORES: Param = Param {
    word: Some("all"),
    ..Param::new(
        "cores",
        Kind::Count(1, 1024),
        "How many pinned threads, or 'all' [default: 1, or as many as --cpus]",
    )
};

/// Which CPUs the threads get.
pub const CPUS: Param =
    Param::new("cpus", Kind::Cpus, "Which CPUs, as for taskset: 0-3,8").instead_of(&PLACEMENT);

/// The order in which CPUs are handed out.
pub const PLACEMENT: Param = Param::new(
    "placement",
    Kind::Choice(&["compact", "spread", "smt"]),
    "Which CPUs come first: cores of one NUMA node, cores of each node in turn, or SMT siblings",
)
.default("compact");

/// Whether threads may share CPUs.
pub const OVERSUBSCRIBE: Param =
    Param::new("oversubscribe", Kind::Switch, "Allow more threads than CPUs, with a warning")
        .default("off");

/// The length of the measuring window.
pub const DURATION: Param = Param::new(
    "duration",
    Kind::Duration(Duration::from_millis(1), WEEK),
    "How long to measure [default: the workload's own count; 2s in a sweep]",
);

/// How long the workload runs before the window opens.
pub const WARMUP: Param = Param::new(
    "warmup",
    Kind::Duration(Duration::ZERO, WEEK),
    "How long to run before measuring [default: 500ms; none with a count]",
);

/// Whether cycles and instructions are counted.
pub const HARDWARE_COUNTERS: Param = Param::new(
    "hardware_counters",
    Kind::Switch,
    "Count cycles and instructions; auto does where the machine allows it",
)
.auto();

/// All of the above, in the order of records.
pub const COMMON: &[Param] =
    &[BACKEND, CORES, CPUS, PLACEMENT, OVERSUBSCRIBE, DURATION, WARMUP, HARDWARE_COUNTERS];

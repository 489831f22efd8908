//! A network stress engine for Linux labs, as a library: write a workload, and get ringlab's
//! backends, sweeps, statistics and reports for it.
//!
//! This whole program measures how late timers fire:
//!
//! ```no_run
//! use ringlab::{
//!     Better, Context, Entry, Info, Limits, Metric, Nanos, Outcome, Report, Result, Setup, Trial,
//!     Unit, Worker, Workload,
//! };
//!
//! const TICKS: Metric = Metric::new("ticks_per_s", "ticks", Unit::PerS, Better::Higher);
//!
//! struct Timers;
//!
//! impl Workload for Timers {
//!     type Worker = Sleeper;
//!     const INFO: Info = Info::new("timers", "Each core sleeps 1 ms at a time").metrics(&[TICKS]);
//!
//!     fn new(_: &Trial<'_>) -> Result<Self> {
//!         Ok(Self)
//!     }
//!
//!     fn limits(&self) -> Limits {
//!         let mut limits = Limits::default();
//!         limits.patience = None; // nothing is meant to arrive
//!         limits
//!     }
//!
//!     fn worker(&self, _: &mut Setup<'_>) -> Result<Sleeper> {
//!         Ok(Sleeper { due: None })
//!     }
//!
//!     fn report(&self, _: &[Sleeper], outcome: &Outcome, report: &mut Report) {
//!         report.set(&TICKS, outcome.rate());
//!     }
//! }
//!
//! struct Sleeper {
//!     due: Option<Nanos>,
//! }
//!
//! impl Worker for Sleeper {
//!     type Mail = ();
//!
//!     fn end_turn(&mut self, cx: &mut Context<()>) -> Option<Nanos> {
//!         let now = cx.now();
//!         if let Some(due) = self.due.take_if(|due| *due <= now)
//!             && cx.is_in_window(now)
//!         {
//!             cx.record(now, Some(now - due));
//!         }
//!         Some(*self.due.get_or_insert(now + 1_000_000))
//!     }
//!
//!     fn is_drained(&self) -> bool {
//!         true
//!     }
//! }
//!
//! fn main() -> std::process::ExitCode {
//!     ringlab::main(&[Entry::of::<Timers>()])
//! }
//! ```
//!
//! It is then run as `PROGRAM run timers --backend epoll,io_uring,tokio`.
//!
//! # Where to look
//!
//! | to | read |
//! | --- | --- |
//! | declare a workload, its parameters and its metrics | [`Workload`], [`Info`], [`Param`], [`Metric`] |
//! | open sockets | [`Limits`], [`Setup`] |
//! | receive, send and record on one core | [`Worker`], [`Context`] |
//! | give the figures | [`Outcome`], [`Report`] |
//! | run a generator against a server | [`Client`] |
//! | put a protocol on ringlab's own generator and server | [`protocol`] |
//!
//! # What is promised
//!
//! A program that uses only what these pages show keeps compiling and working with later versions.
//! The module [`protocol`], hidden items, implementations of other crates' traits, and the crates
//! `ringlab-engine` and `ringlab-workloads` may change in any version.

#![forbid(unsafe_code)]

mod analysis;
mod cli;
mod console;
mod exec;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod machine;
mod model;
mod plan;
pub mod protocol;
mod report;
mod run;
mod stats;
mod store;
mod text;

use std::process::ExitCode;

#[doc(inline)]
pub use ringlab_engine::{
    Address, Better, Client, Context, Datagram, Entry, Error, Figure, Info, Kind, Limits, Metric,
    Nanos, Outcome, Param, Params, Phase, Report, Result, Setup, SharedPort, SocketId, StreamId,
    Trial, UdpOptions, UdpSocketInfo, Unit, Worker, Workload,
};

/// The workloads of the `ringlab` command, for a program that offers them beside its own.
pub const BUILT_IN: &[Entry] = ringlab_workloads::ALL;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const COMMIT: Option<&str> = option_env!("RINGLAB_COMMIT");
const PROFILE: &str = match option_env!("RINGLAB_PROFILE") {
    _ if cfg!(debug_assertions) => "debug",
    Some(profile) => profile,
    None => "release",
};

/// Runs the command line of this process, with `workloads` to choose from.
///
/// Call it first in `main`: every trial runs in a new copy of the program, which must get here too.
pub fn main(workloads: &[Entry]) -> ExitCode {
    ExitCode::from(cli::main(workloads) as u8)
}

//! ringlab's engine: one pinned thread per core, each driving a [`Worker`] over one backend.
//!
//! The engine knows no workload. A workload implements [`Workload`] and [`Worker`], and
//! [`Entry::of`] turns it into something that the harness can check and run.

mod backend;
pub mod cpu;
mod entry;
mod error;
pub mod histogram;
pub mod host;
pub mod metric;
pub mod param;
mod reactor;
mod report;
mod sys;
mod trial;
mod workload;

#[cfg(feature = "sim")]
pub use backend::sim;
pub use backend::{BACKENDS, BackendInfo, Feature};
pub use entry::{
    Calibrate, Calibration, Command, Console, Decision, Effort, Entry, Party, Ready, Role, Shape,
    Site, Tallies, Use, Verb,
};
pub use error::{Error, Result};
pub use reactor::{
    Context, Mailer, Nanos, Phase, Setup, SharedPort, SocketId, StreamId, UdpOptions, UdpSocketInfo,
};
pub use report::{Interval, Report, Span};
pub use sys::{Address, CountingAllocator, allocations};
pub use trial::options;
pub use workload::{Client, Datagram, Info, Limits, Outcome, Trial, Worker, Workload};

//! What a workload tells the harness: its parameters, metrics, calibrations and subcommands.
//!
//! Each is declared once, and that declaration serves flags, help, experiment files and records.

mod calibration;
mod command;
mod entry;
mod info;
pub mod metric;
pub mod options;
pub mod param;
mod point;
mod rules;
mod scheme;

pub use calibration::{Calibrate, Calibration, CalibrationCount, Decision};
pub use command::{Command, Console, Subcommand};
pub use entry::Entry;
pub(crate) use entry::ErasedWorkload;
pub use info::Info;
pub use rules::{ParamRule, PointRules};

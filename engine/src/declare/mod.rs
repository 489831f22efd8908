//! What a workload tells the harness: its parameters, metrics, calibrations and subcommands.
//!
//! Each is declared once, and that declaration serves flags, help, experiment files and records.

mod calibration;
mod command;
mod info;
pub mod metric;
pub mod param;
mod rules;

pub use calibration::{Calibrate, Calibration, CalibrationCount, Decision};
pub use command::{Command, Console, Subcommand};
pub use info::Info;
pub use rules::{ParamRule, PointRules};

//! The processes that run trials.
//!
//! ```text
//! harness ⇄ node (one for the run) ⇄ trial processes (a fresh one for each role of a trial)
//! ```
//!
//! Each is a copy of this program that talks JSON lines over stdin and stdout, and none outlives
//! its parent. A crashed or stuck trial therefore costs only that trial.

mod client;
mod ensemble;
mod member;
mod process;
mod protocol;
mod server;
mod trial;

pub(crate) use client::{Client, Interrupter};
pub(crate) use protocol::{Job, Measurement, Outcome};
pub(crate) use server::serve;
pub(crate) use trial::run_trial;

/// The hidden subcommand of a node.
pub(crate) const NODE_COMMAND: &str = "node";
/// The hidden subcommand of a trial process.
pub(crate) const TRIAL_COMMAND: &str = "trial";

//! The processes that run trials.
//!
//! ```text
//! harness ⇄ node (one on each host, for the run) ⇄ trial processes (fresh for each trial)
//! ```
//!
//! Each is a copy of this program that talks JSON lines over stdin and stdout, through a launcher
//! such as `ssh` where the host is another, and none outlives its parent. A crashed or stuck trial
//! therefore costs only that trial.

mod conductor;
mod fleet;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod hello;
mod launcher;
mod link;
mod member;
mod outcome;
mod process;
mod protocol;
mod question;
mod server;
mod sharing;
mod start;
mod trial;
mod wire;

pub(crate) use fleet::{Fleet, Halt, Interrupter};
pub(crate) use hello::machine_change;
pub(crate) use launcher::{Launch, become_launcher};
pub(crate) use outcome::{Measurement, Outcome};
pub(crate) use protocol::Job;
pub(crate) use question::Question;
pub(crate) use server::serve;
pub(crate) use trial::run_trial;

/// The hidden subcommand of a node.
pub(crate) const NODE_COMMAND: &str = "node";
/// The hidden subcommand of a trial process.
pub(crate) const TRIAL_COMMAND: &str = "trial";
/// The hidden subcommand that turns into a launcher.
pub(crate) const LAUNCH_COMMAND: &str = "launch";

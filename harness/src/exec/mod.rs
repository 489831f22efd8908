//! The processes that run trials.
//!
//! ```text
//! harness ⇄ node (one on each host, for the run) ⇄ trial processes (fresh for each trial)
//! ```
//!
//! Each is a copy of this program that talks JSON lines over stdin and stdout, through a launcher
//! such as `ssh` where the host is another, and none outlives its parent. A crashed or stuck trial
//! therefore costs only that trial.

mod controller;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod hello;
mod node;
mod process;
mod protocol;
mod question;
mod trial;
mod wire;

pub(crate) use controller::launcher::become_launcher;
pub(crate) use controller::{Fleet, Halt, Interrupter};
pub(crate) use hello::machine_change;
pub(crate) use node::serve;
pub(crate) use protocol::Job;
pub(crate) use question::Question;
pub(crate) use trial::run_trial;

/// The hidden subcommand of a node.
pub(crate) const NODE_COMMAND: &str = "node";
/// The hidden subcommand of a trial process.
pub(crate) const TRIAL_COMMAND: &str = "trial";
/// The hidden subcommand that turns into a launcher.
pub(crate) const LAUNCH_COMMAND: &str = "launch";

//! The processes that run trials.
//!
//! ```text
//! controller ⇄ node (one on each host, for the run) ⇄ trial processes (fresh for each trial)
//! ```
//!
//! Each is a copy of this program that talks JSON lines over stdin and stdout, through a launcher
//! such as `ssh` where the host is another, and none outlives its parent. A crashed or stuck trial
//! therefore costs only that trial.

mod commands;
mod controller;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod handshake;
mod node;
mod process;
mod protocol;
mod server;
mod trial;
mod wire;

pub(crate) use commands::guard::run_guard;
pub(crate) use commands::hooks::run_hooks;
pub(crate) use controller::Controller;
pub(crate) use controller::launcher::become_launcher;
pub(crate) use node::run_node;
pub(crate) use protocol::Query;
pub(crate) use server::run_supervisor;
pub(crate) use trial::run_trial;

// The hidden subcommands that start a node, a trial process, a launcher, and the two of `commands`.
pub(crate) const NODE_COMMAND: &str = "node";
pub(crate) const TRIAL_COMMAND: &str = "trial";
pub(crate) const SUPERVISE_COMMAND: &str = "supervise";
pub(crate) const LAUNCH_COMMAND: &str = "launch";
pub(crate) const GUARD_COMMAND: &str = "guard";
pub(crate) const HOOKS_COMMAND: &str = "hooks";

/// Shows the user a line, such as one that a launcher or a trial process printed.
type Notify = fn(&str);

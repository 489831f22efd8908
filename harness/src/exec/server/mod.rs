//! Outside servers: those that `--server` starts, and those that `--target-pid` names.
//!
//! ```text
//! node ─ guard ─ supervisor ─ wrapper ─ server ─ its children
//! ```
//!
//! The supervisor stands in for the server's trial process, so the controller sees a server like
//! ringlab's own. It lives as long as its server, which with `--keep-server` is several trials.
//! If it is killed, the kernel kills the server's process group, and the guard ends the rest.

mod output;
mod program;
mod supervisor;
mod supervisors;

use serde::{Deserialize, Serialize};
pub(crate) use supervisor::run_supervisor;
pub(super) use supervisors::{SupervisorEvent, Supervisors};

use super::protocol::{Assignment, Control, FromTrial, ProcessResult};

/// Closing its stdin ends the server and the supervisor.
#[derive(Serialize, Deserialize)]
enum ToSupervisor {
    Run(Box<Assignment>),
    Control(Control),
}

#[derive(Serialize, Deserialize)]
enum FromSupervisor {
    /// The answer to a heartbeat.
    Alive,
    Trial(FromTrial),
    /// Unless the server is kept, none of its processes is left.
    Ended {
        result: ProcessResult,
        is_kept: bool,
    },
}

//! The guard: runs a command on its own pipes, and leaves none of the command's processes behind.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{self, Child, Command, ExitStatus};

use ringlab_engine::{Error, Result};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, kill_process, set_parent_process_death_signal};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::descendants;
use crate::exec::GUARD_COMMAND;
use crate::exec::process::{copy_of_self, take_program_name};

/// As in a shell, a death by a signal is an exit with this plus the signal's number.
const SIGNALLED: i32 = 128;
const LAST_SIGNAL: i32 = 64;

/// A guard for `words`. It ends with the thread that starts it, and needs its stdin kept open.
pub(in crate::exec) fn command(words: impl IntoIterator<Item: AsRef<OsStr>>) -> Command {
    let mut command = copy_of_self(GUARD_COMMAND);
    // In a group of its own, as the node's may be killed as a whole.
    command.arg("--").args(words).process_group(0);
    command
}

/// Has a guard end its command, unless that has ended, and gives the command's status.
pub(in crate::exec) fn end(guard: &mut Child) -> io::Result<ExitStatus> {
    if guard.try_wait()?.is_none() {
        kill_process(Pid::from_child(guard), Signal::TERM)?;
        kill_process(Pid::from_child(guard), Signal::CONT)?;
    }
    let status = guard.wait()?;
    let signal = status.code().map(|code| code - SIGNALLED);
    Ok(signal.filter(|own| (1..=LAST_SIGNAL).contains(own)).map_or(status, ExitStatus::from_raw))
}

/// Exits as the command does, and returns only if that can't be started.
pub(crate) fn run_guard(words: &[OsString]) -> Error {
    guard(words).map_or_else(|error| error, |status| process::exit(status))
}

fn guard(words: &[OsString]) -> Result<i32> {
    take_program_name();
    descendants::adopt_orphans()?;
    let mut signals =
        Signals::new([SIGCHLD, SIGTERM, SIGINT, SIGHUP]).map_err(Error::os("watch for signals"))?;
    set_parent_process_death_signal(Some(Signal::TERM))
        .map_err(Error::os("tie the guard to its node"))?;
    if has_input_closed()? {
        return Err(Error::Failed("the node ended before its command began".to_owned()));
    }
    let (program, args) = words.split_first().expect("clap requires a word");
    let child = Command::new(program).args(args).spawn();
    let child = Pid::from_child(&child.map_err(Error::os(&format!("run {}", program.display())))?);
    let status = signals.forever().find_map(|signal| {
        if signal != SIGCHLD {
            return Some(SIGNALLED + signal);
        }
        let status = descendants::reap(Some(child))?;
        status.exit_status().or(status.terminating_signal().map(|signal| SIGNALLED + signal))
    });
    descendants::end_all();
    Ok(status.expect("the signals have no end"))
}

fn has_input_closed() -> Result<bool> {
    let stdin = io::stdin();
    // A hang-up is reported without being asked for.
    let ready = poll(&mut [PollFd::new(&stdin, PollFlags::empty())], Some(&Timespec::default()));
    Ok(ready.map_err(Error::os("look at the node's pipe"))? > 0)
}

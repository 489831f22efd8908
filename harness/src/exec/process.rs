//! Starting copies of this program, and saying how they ended.

use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::{env, fs, io, thread};

use ringlab_engine::{Error, Result, Role};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};

/// Sleeps until a child stops or ends, and gives the signal that stopped it. It reaps nothing.
pub(super) fn await_stop(child: Pid) -> Option<i32> {
    let options = WaitIdOptions::EXITED | WaitIdOptions::STOPPED | WaitIdOptions::NOWAIT;
    retry_on_intr(|| waitid(WaitId::Pid(child), options)).ok()??.stopping_signal()
}

/// A command that runs the very code of this process, even after a rebuild has replaced its file.
pub(super) fn copy_of_self(subcommand: &str) -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg0(program()).arg(subcommand).stdin(Stdio::piped());
    command
}

/// A path to the very code of this process. In a wrapper, `/proc/self/exe` would be the wrapper.
pub(super) fn own_file() -> io::Result<PathBuf> {
    let running = PathBuf::from(format!("/proc/{}/exe", std::process::id()));
    let id = |path: &Path| fs::metadata(path).map(|file| (file.dev(), file.ino())).ok();
    // The file's name also works for another user, and in new namespaces, until a rebuild takes it.
    let named = env::current_exe()?;
    Ok(if id(&named) == id(Path::new("/proc/self/exe")) { named } else { running })
}

/// Gives a copy the program's name in `top` and `perf`, where it would otherwise be `exe`.
pub(super) fn take_program_name() {
    if let Some(name) = program().file_name().and_then(|name| CString::new(name.as_bytes()).ok()) {
        // Only a label: a sandbox that forbids it changes no figure.
        let _ = rustix::thread::set_name(&name);
    }
}

fn program() -> PathBuf {
    env::args_os().next().unwrap_or_default().into()
}

pub(super) fn spawn_detached(work: impl FnOnce() + Send + 'static) -> Result<()> {
    thread::Builder::new().spawn(work).map(drop).map_err(Error::os("start a thread"))
}

/// What messages call the process of a role.
pub(super) fn role_name(role: Role) -> &'static str {
    match role {
        Role::Server => "server",
        Role::Client => "client",
        _ => "trial",
    }
}

pub(super) fn describe_stop(role: Role) -> String {
    let name = role_name(role);
    format!("the {name} process was stopped by a signal, so its clock ran while it could not")
}

/// How a process ended, worded to follow its name.
pub(super) fn describe_end(status: io::Result<ExitStatus>) -> String {
    match status.map(|status| (status.code(), status.signal())) {
        Ok((Some(code), _)) => format!("exited with status {code}"),
        Ok((_, Some(signal))) => match signal_hook::low_level::signal_name(signal) {
            Some("SIGKILL") => {
                "was killed by SIGKILL, from a user or for lack of memory".to_owned()
            }
            Some(name) => format!("was killed by {name}"),
            None => format!("was killed by signal {signal}"),
        },
        Ok(_) => "ended".to_owned(),
        Err(error) => format!("was lost ({error})"),
    }
}

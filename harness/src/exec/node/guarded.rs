//! A trial process that is not its node's child: one behind a wrapper, or of another build.
//!
//! The node can't see such a process stop or end, so it listens for its heartbeats.

use std::ffi::OsString;
use std::process::{ChildStderr, Command, ExitStatus, Stdio};
use std::sync::{Arc, OnceLock};
use std::{io, path};

use ringlab_engine::{Error, PointCommands, Result, Role};

use crate::exec::commands::tail::Tail;
use crate::exec::commands::{COMMAND_SECONDS, FAILED_PRELOAD, guard};
use crate::exec::process::{describe_end, own_file, role_name};
use crate::exec::protocol::ProcessResult;
use crate::exec::wire::TIMEOUT_SECONDS;
use crate::exec::{Notify, TRIAL_COMMAND};
use crate::model::command;

/// How many lines of its stderr are shown for each trial.
const SHOWN_LINES: usize = 100;

/// What starts the process of a role.
pub(super) struct Launch {
    role: Role,
    wrapper: Option<String>,
    binary: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    Starting,
    Running,
    /// It has sent its result, and its wrapper may have files to write.
    Ending,
}

pub(super) struct Guarded {
    launch: Launch,
    stderr: Tail,
    failed_preload: Arc<OnceLock<String>>,
    stage: Stage,
    silent_beats: u32,
}

impl Launch {
    /// There is none for a plain copy of this program.
    pub(super) fn of(commands: PointCommands<'_>, role: Role) -> Option<Self> {
        let (wrapper, binary) = match role {
            Role::Client => (commands.client_wrapper, None),
            _ if commands.server.is_some() => (None, None),
            _ => (commands.wrapper, commands.binary),
        };
        let (wrapper, binary) = (wrapper.map(str::to_owned), binary.map(str::to_owned));
        (wrapper.is_some() || binary.is_some()).then_some(Self { role, wrapper, binary })
    }

    /// Its stderr has a pipe of its own, as what a wrapper prints could cut into a message.
    pub(super) fn command(&self) -> Result<Command> {
        let wrapper = self.wrapper.as_deref().map_or(Ok(Vec::new()), command::words);
        let program = self.binary.as_ref().map_or_else(own_file, path::absolute);
        let program = program.map_err(Error::os("find the trial's program"))?;
        let words = wrapper.map_err(Error::Usage)?.into_iter().map(OsString::from);
        let mut command = guard::command(words.chain([program.into(), TRIAL_COMMAND.into()]));
        command.stderr(Stdio::piped());
        Ok(command)
    }

    pub(super) fn watch(self, stderr: ChildStderr, notify: Notify) -> Result<Guarded> {
        let failed_preload = Arc::new(OnceLock::new());
        let (found, mut lines) = (Arc::clone(&failed_preload), 0);
        let stderr = Tail::follow(stderr, move |line| {
            if line.contains(FAILED_PRELOAD) {
                found.get_or_init(|| line.to_owned());
            }
            lines += 1;
            if lines <= SHOWN_LINES {
                notify(line);
            } else if lines == SHOWN_LINES + 1 {
                notify("(the rest of this trial's output is left out; have it written to a file)");
            }
        })?;
        Ok(Guarded {
            launch: self,
            stderr,
            failed_preload,
            stage: Stage::Starting,
            silent_beats: 0,
        })
    }

    /// What messages call the command that the guard runs.
    fn name(&self) -> String {
        match (&self.wrapper, &self.binary) {
            (Some(wrapper), _) => format!("the wrapper `{wrapper}`"),
            (None, path) => format!("the binary {}", path.as_deref().unwrap_or_default()),
        }
    }
}

impl Guarded {
    /// Notes that the trial process was heard. No stage comes twice.
    pub(super) fn hear(&mut self, stage: Stage) {
        if self.stage != Stage::Ending {
            (self.stage, self.silent_beats) = (stage, 0);
        }
    }

    /// Counts a beat, and says whether it has been silent for too long.
    pub(super) fn is_overdue(&mut self) -> bool {
        self.silent_beats += 1;
        self.silent_beats > self.patience()
    }

    fn patience(&self) -> u32 {
        if self.stage == Stage::Running { TIMEOUT_SECONDS } else { COMMAND_SECONDS }
    }

    /// What became of the trial process, given what it sent and how its guard ended.
    pub(super) fn result(
        &self,
        sent: Option<ProcessResult>,
        status: io::Result<ExitStatus>,
    ) -> ProcessResult {
        let (name, role) = (self.launch.name(), role_name(self.launch.role));
        let printed = self.stderr.quote().unwrap_or_default();
        if let Some(line) = self.failed_preload.get() {
            return ProcessResult::Lost(format!("{name} had no effect: {line}"));
        }
        let is_clean = status.as_ref().is_ok_and(ExitStatus::success);
        let (end, seconds) = (describe_end(status), self.patience());
        let cause = match (self.silent_beats > seconds, self.stage, sent) {
            (true, Stage::Starting, _) => {
                format!("{name} started no {role} process in {seconds} s")
            }
            (true, Stage::Running, _) => {
                format!("the {role} process under {name} was stopped, or hung, for {seconds} s")
            }
            (true, Stage::Ending, _) => {
                format!("{name} outlived the {role} process by {seconds} s")
            }
            (_, _, Some(ProcessResult::Measured(report)))
                if !is_clean && report.failure.is_none() =>
            {
                format!("{name} {end} after the trial")
            }
            (_, _, Some(sent)) => return sent,
            (_, _, None) if is_clean => format!(
                "{name} exited before the {role} process had ended; it must run the words that are \
                 put after it, on its own stdin and stdout, and wait for them"
            ),
            (_, Stage::Starting, None) => format!("{name} {end} before the {role} process began"),
            (_, _, None) => format!("the {role} process, or {name}, {end}"),
        };
        ProcessResult::Lost(cause + &printed)
    }
}

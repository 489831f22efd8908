//! `run.json`: what was asked for, of which ringlab, on which machine.

use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Binary, Host, Plan};
use crate::text::shell_word;

pub(crate) const DEBUG_CAVEAT: &str =
    "a debug build of ringlab, which is several times slower than a release build";

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub(crate) format: u64,
    pub(crate) started_at: String,
    pub(crate) command: Vec<String>,
    pub(crate) version: String,
    pub(crate) commit: Option<String>,
    #[serde(flatten)]
    pub(crate) build: Build,
    #[serde(flatten)]
    pub(crate) plan: Plan,
    /// The first host's, if there are hosts.
    pub(crate) machine: Value,
    /// There are none unless they were named.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) hosts: Vec<Host>,
    /// Only for people to read: `--resume` never runs a stored command.
    #[serde(flatten)]
    pub(crate) launch: Launch,
    /// Whether a point has a command, for hints and reports. Nothing is allowed by it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) has_commands: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) binaries: Vec<Binary>,
}

/// What tells builds of one version and commit apart. Older runs have neither field.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Build {
    /// `debug` or `release`.
    pub(crate) profile: Option<String>,
    /// Of the executable, so it covers edits, and a lab's own workloads.
    pub(crate) build_id: Option<String>,
}

/// How hosts are reached, as the command line says it. These are commands, so no file may set them.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Launch {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) launcher: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) remote_binary: Option<String>,
    #[serde(skip)]
    pub(crate) timeout: Option<Duration>,
}

/// The facts of a stored `machine` that say which one it is.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct MachineId {
    pub(crate) hostname: String,
    kernel: Option<String>,
    cpu_model: Option<String>,
}

impl MachineId {
    /// A damaged description gives an unknown machine, which differs from every real one.
    pub(crate) fn of(machine: &Value) -> Self {
        Self::deserialize(machine).unwrap_or_default()
    }

    /// The name, old value and new value of a fact that forbids mixing the two machines' trials.
    pub(crate) fn change<'a>(&'a self, now: &'a Self) -> Option<(&'a str, &'a str, &'a str)> {
        let facts =
            [("kernel", &self.kernel, &now.kernel), ("CPU", &self.cpu_model, &now.cpu_model)];
        let (name, then, now) = facts.into_iter().find(|(_, then, now)| then != now)?;
        Some((name, then.as_deref().unwrap_or("unknown"), now.as_deref().unwrap_or("unknown")))
    }
}

impl Manifest {
    /// The words of its command, with the program's bare name, and without these flags and their values.
    pub(crate) fn command_without(&self, flags: &[&str]) -> Vec<&str> {
        let mut given = self.command.iter().map(String::as_str);
        let program = given.next().and_then(|path| Path::new(path).file_name()?.to_str());
        let mut words = vec![program.unwrap_or("ringlab")];
        while let Some(word) = given.next() {
            match word.split_once('=') {
                Some((flag, _)) if flags.contains(&flag) => {}
                None if flags.contains(&word) => drop(given.next()),
                _ => words.push(word),
            }
        }
        words
    }

    /// What `--resume` needs in order to add trials, each with a space in front.
    pub(crate) fn resume_flags(&self) -> String {
        self.launch.flags() + if self.has_commands { " --allow-commands" } else { "" }
    }

    /// As a list for people, if hosts were named.
    pub(crate) fn host_names(&self) -> Option<String> {
        let names: Vec<&str> = self.hosts.iter().map(|host| host.name.as_str()).collect();
        (!names.is_empty()).then(|| names.join(", "))
    }
}

impl Build {
    pub(crate) fn is_debug(&self) -> bool {
        self.profile.as_deref() == Some("debug")
    }

    pub(crate) fn is_not_release(&self) -> bool {
        self.profile.as_deref().is_some_and(|profile| profile != "release")
    }
}

impl Launch {
    /// The flags that say the same, each with a space in front.
    pub(crate) fn flags(&self) -> String {
        let flags = [(" --launcher ", &self.launcher), (" --remote-binary ", &self.remote_binary)];
        let spell = |(flag, value): (&str, &Option<String>)| {
            Some(flag.to_owned() + &shell_word(value.as_ref()?))
        };
        flags.into_iter().filter_map(spell).collect()
    }
}

//! What a node says first: which ringlab it is, and on which machine.

use std::fs;
use std::os::unix::fs::MetadataExt;

use ringlab_engine::{Entry, host};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::protocol::PROTOCOL;
use crate::{COMMIT, PROFILE, VERSION, machine};

/// Every version must be able to read every other's, so fields are only ever added.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Hello {
    pub(super) build: Build,
    pub(super) machine: Value,
    #[serde(flatten)]
    pub(super) identity: Box<Identity>,
}

/// What tells whether two hosts are really apart.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Identity {
    /// The same for hosts that are namespaces or containers of one machine.
    pub(super) boot_id: Option<String>,
    /// Of two hosts on one machine, the same if they have one network stack.
    pub(super) network_namespace: Option<u64>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Build {
    version: String,
    commit: Option<String>,
    protocol: u32,
    is_debug: bool,
    is_quick: bool,
    workloads: Vec<String>,
}

impl Hello {
    pub(super) fn new(workloads: &[Entry]) -> Self {
        Self {
            build: Build::own(workloads),
            machine: machine::describe(),
            identity: Box::new(Identity {
                boot_id: host::boot_id(),
                network_namespace: fs::metadata("/proc/self/ns/net").ok().map(|own| own.ino()),
            }),
        }
    }
}

impl Build {
    pub(super) fn own(workloads: &[Entry]) -> Self {
        Self {
            version: VERSION.to_owned(),
            commit: COMMIT.map(str::to_owned),
            protocol: PROTOCOL,
            is_debug: PROFILE == "debug",
            is_quick: PROFILE == "quick",
            workloads: workloads.iter().map(|entry| entry.info().name.to_owned()).collect(),
        }
    }

    /// What keeps a node of this build from working for a harness of the build `own`.
    pub(super) fn objection(&self, own: &Self) -> Option<String> {
        let facts = |build: &Self| {
            let commit = build.commit.as_deref().unwrap_or("no commit");
            let optimised = if build.is_quick { "quick" } else { "release" };
            [
                format!("version {} ({commit})", build.version),
                format!("protocol {}", build.protocol),
                format!("the {} profile", if build.is_debug { "debug" } else { optimised }),
                format!("the workloads {}", build.workloads.join(", ")),
            ]
        };
        let (theirs, ours) = facts(self).into_iter().zip(facts(own)).find(|(a, b)| a != b)?;
        Some(format!(
            "its ringlab has {theirs}, and this one has {ours}; copy this build there, or say \
             where it is with --remote-binary"
        ))
    }
}

/// The fact that keeps trials on two machines out of one median, as it was and as it is.
pub(crate) fn machine_change<'a>(
    then: &'a Value,
    now: &'a Value,
) -> Option<(&'static str, &'a str, &'a str)> {
    let fact = |machine: &'a Value, key| machine[key].as_str().unwrap_or("unknown");
    let facts = [("kernel", "kernel"), ("CPU", "cpu_model")];
    let facts = facts.map(|(what, key): (_, &str)| (what, fact(then, key), fact(now, key)));
    facts.into_iter().find(|(_, then, now)| then != now)
}

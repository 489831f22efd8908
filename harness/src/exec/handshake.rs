//! A node's first message: which ringlab it is, and on which machine.

use std::fs;
use std::os::unix::fs::MetadataExt;

use ringlab_engine::cpu::Topology;
use ringlab_engine::{Entry, host};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::protocol::PROTOCOL;
use crate::{COMMIT, PROFILE, VERSION, machine};

/// Every version must be able to read every other's, so fields are only ever added.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Handshake {
    pub(super) build: NodeBuild,
    pub(super) machine: Value,
    /// The same for hosts that are namespaces or containers of one machine.
    pub(super) boot_id: Option<String>,
    /// Of two hosts on one machine, the same if they have one network stack.
    pub(super) network_namespace: Option<u64>,
    /// The CPUs that the node may use.
    pub(super) cpus: Vec<usize>,
}

/// What must be equal in the controller and in all its nodes.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct NodeBuild {
    version: String,
    commit: Option<String>,
    protocol: u32,
    is_debug: bool,
    is_quick: bool,
    workloads: Vec<String>,
}

impl Handshake {
    pub(super) fn new(workloads: &[Entry]) -> Self {
        Self {
            build: NodeBuild::own(workloads),
            machine: machine::describe(),
            boot_id: host::boot_id(),
            network_namespace: fs::metadata("/proc/self/ns/net").ok().map(|own| own.ino()),
            cpus: Topology::detect().iter().flat_map(|all| &all.cpus).map(|cpu| cpu.id).collect(),
        }
    }
}

impl NodeBuild {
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

    /// Why a node of this build can't work for a controller of the build `own`.
    pub(super) fn mismatch(&self, own: &Self) -> Option<String> {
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

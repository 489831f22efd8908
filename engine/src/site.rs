//! The role, host and rank of one process of a trial, and the kinds of server.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::IpVersion;

/// What one process does in a trial.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// All of a workload that has no server and client.
    Main,
    /// The side under test. It serves from when it is ready until it is stopped.
    Server,
    /// The load generator.
    Client,
}

/// One process of a trial: what it does, and on which host.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Site {
    /// What it does.
    pub role: Role,
    /// Its host, as an index into the list of hosts.
    pub host: usize,
    /// Its number among the processes of its role, from 0.
    pub rank: usize,
    /// How many processes have its role.
    pub group_size: usize,
    /// Where the trial's other hosts reach this one. A trial on one host has none.
    pub address: Option<IpAddr>,
}

impl Site {
    /// The only process of its role, in a trial on one host.
    pub const fn local(role: Role) -> Self {
        Self { role, host: 0, rank: 0, group_size: 1, address: None }
    }

    /// Its host's address, or else IPv4's loopback.
    pub fn ip(&self) -> IpAddr {
        self.ip_of(None)
    }

    pub(crate) fn ip_of(&self, version: Option<IpVersion>) -> IpAddr {
        self.address.unwrap_or(version.unwrap_or(IpVersion::V4).loopback())
    }
}

/// What the load generator of a point loads.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ServerKind<'a> {
    /// The workload's own server.
    Own,
    /// What `--server` starts.
    Command(&'a str),
    /// A `--target` whose process `--target-pid` names.
    Process(u32),
    /// A `--target` that is not metered.
    Target,
}

impl ServerKind<'_> {
    /// Whether it is another program that ringlab meters.
    pub fn is_outside(self) -> bool {
        matches!(self, Self::Command(_) | Self::Process(_))
    }
}

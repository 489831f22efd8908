//! Where a process stands among those of a trial.

use std::net::{IpAddr, Ipv4Addr};

use serde::{Deserialize, Serialize};

use super::Role;

/// One process of a trial: what it does, and on which host.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Site {
    /// What it does.
    pub role: Role,
    /// Its host, as a place in the list of hosts.
    pub host: usize,
    /// Its number among the processes of its role, from 0.
    pub place: usize,
    /// How many processes have its role.
    pub of: usize,
    /// Where the trial's other hosts reach this one. A trial on one host has none.
    pub address: Option<IpAddr>,
}

impl Site {
    /// The only process of its role, in a trial on one host.
    pub const fn local(role: Role) -> Self {
        Self { role, host: 0, place: 0, of: 1, address: None }
    }

    /// Where a server listens.
    pub fn ip(&self) -> IpAddr {
        self.address.unwrap_or(Ipv4Addr::LOCALHOST.into())
    }
}

//! Kernel settings by name: sysctls, and the MTU of each interface.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Settings(pub(crate) BTreeMap<String, String>);

/// Those of one process of a trial that are not as in `run.json`.
#[derive(Debug)]
pub(crate) struct ProcessSettings {
    pub(crate) role: String,
    pub(crate) host: String,
    pub(crate) changed: Settings,
}

impl Settings {
    /// The name of an interface's MTU.
    pub(crate) fn mtu_of(interface: &str) -> String {
        format!("mtu.{interface}")
    }

    /// Those of a stored `machine`.
    pub(crate) fn of_machine(machine: &Value) -> Self {
        let sysctls = machine["sysctls"].as_object().into_iter().flatten();
        let sysctls =
            sysctls.filter_map(|(name, value)| Some((name.clone(), value.as_str()?.to_owned())));
        let mtu = |interface: &Value| {
            Some((
                Self::mtu_of(interface["name"].as_str()?),
                interface["mtu"].as_u64()?.to_string(),
            ))
        };
        let mtus = machine["interfaces"].as_array().into_iter().flatten().filter_map(mtu);
        Self(sysctls.chain(mtus).collect())
    }

    /// Those that `base` lacks, or has another value for.
    pub(crate) fn changed_from(mut self, base: &Self) -> Self {
        self.0.retain(|name, value| base.0.get(name) != Some(value));
        self
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

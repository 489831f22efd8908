//! What a reader must know before using a trial's figures.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A kind, for code, and a message, for people.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Warning {
    /// What it is about.
    pub kind: WarningKind,
    /// What was seen, the likely cause, and what to try.
    pub message: String,
}

/// What a warning is about. Records store these names, so none may be renamed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum WarningKind {
    /// Other processes ran on the trial's CPUs.
    Displaced,
    /// The hypervisor took time from the trial's CPUs.
    Steal,
    /// The cgroup's CPU quota throttled the process.
    Throttled,
    /// The process was stopped, or the machine was paused.
    Standstill,
    /// The process started after its window had opened.
    LateStart,
    /// For a while nothing came from other hosts.
    NetworkSilence,

    /// A core of the load generator was hardly ever idle.
    GeneratorSaturated,
    /// The load generator sent its requests later than they were due.
    GeneratorLate,
    /// The backlog grew, and mostly inside the load generator.
    GeneratorOverloaded,
    /// The backlog grew, as the server could not keep the rate.
    ServerOverloaded,
    /// The backlog changed over the window, by too little to call it overload.
    UnsteadyBacklog,

    /// Pinned threads share CPUs.
    Oversubscribed,
    /// The cgroup's quota is less than the trial's CPUs.
    CpuQuota,
    /// The load stays on loopback, though the options suggest a network.
    Loopback,
    /// A setting of the kernel is still as another variant's set-up left it.
    SettingLeft,
    /// The hosts' windows don't coincide.
    WindowSkew,
    /// The load had not settled when the window opened.
    ShortWarmup,

    /// The window holds too few operations.
    ShortWindow,
    /// Some waiting is in no latency figure, as with coordinated omission.
    HiddenLatency,
    /// Requests were refused, failed or timed out.
    RequestErrors,
    /// Datagrams were dropped or lost.
    Drops,
    /// A bounded queue or pool was full.
    Overflow,
    /// A figure is clamped, or less exact than usual.
    Imprecise,
    /// An option had no effect, or not its full effect.
    OptionIneffective,
    /// The options or the machine make the trial measure something else than is likely meant.
    Configuration,
    /// Anything else that a workload has to say.
    Workload,
    /// A kind that another version wrote.
    #[serde(other)]
    Unknown,
}

impl WarningKind {
    /// Whether something outside the trial interfered, so that a repeat may do better.
    pub fn is_disturbance(self) -> bool {
        matches!(
            self,
            Self::Displaced
                | Self::Steal
                | Self::Throttled
                | Self::Standstill
                | Self::LateStart
                | Self::NetworkSilence
        )
    }

    /// Whether the figures describe the load generator more than the server.
    pub fn is_generator_bottleneck(self) -> bool {
        matches!(self, Self::GeneratorSaturated | Self::GeneratorLate | Self::GeneratorOverloaded)
    }

    /// Whether it covers several causes, which only their messages tell apart.
    fn is_broad(self) -> bool {
        matches!(
            self,
            Self::ShortWindow
                | Self::HiddenLatency
                | Self::RequestErrors
                | Self::Drops
                | Self::Overflow
                | Self::Imprecise
                | Self::OptionIneffective
                | Self::Configuration
                | Self::Workload
                | Self::Unknown
        )
    }
}

impl Warning {
    /// A warning of this kind.
    pub fn new(kind: WarningKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// Equal for warnings that have one cause, whatever their figures.
    pub fn group_key(&self) -> (WarningKind, Option<String>) {
        (self.kind, self.kind.is_broad().then(|| without_digits(&self.message)))
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

pub(crate) fn without_digits(message: &str) -> String {
    message.replace(|c: char| c.is_ascii_digit(), "")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kinds_are_snake_case_and_a_newer_one_is_still_read() {
        let read = |name: &str| serde_json::from_value::<WarningKind>(name.into()).unwrap();
        assert_eq!(read("server_overloaded"), WarningKind::ServerOverloaded);
        assert_eq!(read("sunspots"), WarningKind::Unknown);
    }

    #[test]
    fn only_a_broad_kind_is_grouped_by_its_words() {
        let key = |kind, message| Warning::new(kind, message).group_key();
        let (steal, workload) = (WarningKind::Steal, WarningKind::Workload);
        assert_eq!(key(steal, "5% of CPU 1"), key(steal, "up to 9% of CPU 0,2"));
        assert_ne!(key(steal, "5% of CPU 1"), key(WarningKind::Displaced, "5% of CPU 1"));
        assert_eq!(key(workload, "lost 7"), key(workload, "lost 12"));
        assert_ne!(key(workload, "lost 7"), key(workload, "found 7"));
    }
}

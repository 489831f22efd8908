//! How much this user may sample here, found by trying, and which setting would give more.

use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::kernel_symbols;
use crate::sys::sampling::{SamplingEvent, Trigger};
use crate::{Error, Result};

/// What a profile will have.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Access {
    /// Else samples are taken by `cpu-clock`.
    pub counts_cycles: bool,
    /// Else an event follows each thread, which adds to each of its context switches.
    pub is_by_cpu: bool,
    /// Else only user space is sampled.
    pub samples_kernel: bool,
    /// Why the kernel's functions can't be told apart, and the remedy.
    pub kernel_hidden: Option<String>,
}

/// The settings that decide on access, as far as they can be read.
#[derive(Default)]
struct Settings {
    paranoid: Option<i32>,
    kptr_restrict: Option<i32>,
    has_seccomp_filter: bool,
}

impl Access {
    /// Fails if nothing can be sampled.
    pub fn probe() -> Result<Self> {
        let (cpu, settings) = (rustix::thread::sched_getcpu(), Settings::read());
        let open = |counts_cycles, includes_kernel, is_by_cpu: bool| {
            let trigger = Trigger { counts_cycles, period: 1_000_000, includes_kernel };
            SamplingEvent::open(trigger, (!is_by_cpu).then_some(0), cpu).map(drop)
        };
        // For a second after any thread's event, the kernel looks for more at each context switch.
        // So none is opened where that can be avoided.
        let is_by_cpu = open(false, true, true).is_ok();
        let samples_kernel = is_by_cpu || open(false, true, false).is_ok();
        if !samples_kernel {
            open(false, false, false)
                .map_err(|error| Error::Unavailable(settings.refusal(&error)))?;
        }
        Ok(Self {
            // Only the clock tells how much of the time no sample of user space covers.
            counts_cycles: samples_kernel && open(true, true, is_by_cpu).is_ok(),
            is_by_cpu,
            samples_kernel,
            kernel_hidden: if samples_kernel {
                kernel_symbols::check().err().map(|error| settings.why_no_symbols(&error))
            } else {
                Some(settings.why_no_kernel())
            },
        })
    }
}

impl Settings {
    fn read() -> Self {
        let number =
            |name| fs::read_to_string(format!("/proc/sys/kernel/{name}")).ok()?.trim().parse().ok();
        let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
        Self {
            paranoid: number("perf_event_paranoid"),
            kptr_restrict: number("kptr_restrict"),
            has_seccomp_filter: status.lines().any(|line| line == "Seccomp:\t2"),
        }
    }

    fn refusal(&self, error: &io::Error) -> String {
        let cause = match (self.paranoid, error.raw_os_error()) {
            (Some(level @ 3..), Some(libc::EACCES)) => format!(
                "kernel.perf_event_paranoid is {level}; set it to 0, or to 2 for user space alone, \
                 or run as root"
            ),
            _ if self.has_seccomp_filter => {
                "a seccomp filter is in effect; allow perf_event_open in it, as docker run \
                 --cap-add PERFMON does"
                    .to_owned()
            }
            (None, _) => "the kernel lacks CONFIG_PERF_EVENTS; use another".to_owned(),
            _ => "a security module may forbid it; see its log".to_owned(),
        };
        format!("perf_event_open is refused ({error}): {cause}")
    }

    fn why_no_kernel(&self) -> String {
        match self.paranoid {
            Some(level @ 2..) => format!(
                "kernel.perf_event_paranoid is {level}, which hides the kernel's stacks; set it to 0 \
                 or 1{}, or run as root",
                if self.kptr_restrict > Some(0) { " and kernel.kptr_restrict to 0" } else { "" }
            ),
            _ => "the kernel's stacks are refused, as by a security module; see its log".to_owned(),
        }
    }

    fn why_no_symbols(&self, error: &io::Error) -> String {
        match self.kptr_restrict {
            _ if error.kind() != io::ErrorKind::InvalidData => format!(
                "/proc/kallsyms, which names the kernel's functions, can't be read ({error}); mount \
                 a whole /proc"
            ),
            Some(level @ 1..) => format!(
                "kernel.kptr_restrict is {level}, which hides the names of the kernel's functions; \
                 set it to {}",
                if level == 1 { "0, or have CAP_SYSLOG" } else { "0" }
            ),
            _ => "/proc/kallsyms hides the addresses of the kernel's functions; set \
                  kernel.perf_event_paranoid to 0 or 1, or have CAP_SYSLOG"
                .to_owned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(paranoid: i32, kptr_restrict: i32) -> Settings {
        let (paranoid, kptr_restrict) = (Some(paranoid), Some(kptr_restrict));
        Settings { paranoid, kptr_restrict, has_seccomp_filter: false }
    }

    #[test]
    fn a_refusal_names_the_setting_behind_it() {
        let [denied, forbidden] = [libc::EACCES, libc::EPERM].map(io::Error::from_raw_os_error);
        let filtered = |level| Settings { has_seccomp_filter: true, ..with(level, 0) };
        assert!(filtered(3).refusal(&denied).contains("perf_event_paranoid is 3"));
        assert!(filtered(3).refusal(&forbidden).contains("seccomp"));
        assert!(Settings::default().refusal(&forbidden).contains("CONFIG_PERF_EVENTS"));
    }

    #[test]
    fn a_hidden_kernel_names_every_setting_that_must_change() {
        assert!(!with(2, 0).why_no_kernel().contains("kptr_restrict"));
        assert!(with(2, 1).why_no_kernel().contains("and kernel.kptr_restrict to 0"));
        let zeros = io::ErrorKind::InvalidData.into();
        assert!(with(1, 2).why_no_symbols(&zeros).contains("kptr_restrict is 2"));
        assert!(with(2, 0).why_no_symbols(&zeros).contains("perf_event_paranoid to 0 or 1"));
        assert!(with(1, 2).why_no_symbols(&io::ErrorKind::NotFound.into()).contains("mount"));
    }
}

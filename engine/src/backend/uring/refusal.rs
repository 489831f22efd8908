//! Why a ring could not be made, and what to do about it.

use std::{fs, io};

use procfs::FromRead;
use procfs::process::Status;
use rustix::process::{Resource, getrlimit};

use crate::Error;

/// What the machine says of itself.
struct Evidence {
    /// The text of `kernel.io_uring_disabled`, which Linux has since 6.6.
    disabled: Option<String>,
    seccomp_filter: bool,
    locked_memory: Option<u64>,
    /// The size of the ring that was refused, if it is a core's.
    ring_bytes: Option<usize>,
}

/// Explains a failure to make a ring.
pub(crate) fn refused(error: &io::Error) -> Error {
    refused_ring(error, None)
}

/// The same for a core's ring, whose size is known.
pub(super) fn refused_ring(error: &io::Error, ring_bytes: Option<usize>) -> Error {
    let status = Status::from_file("/proc/thread-self/status");
    let evidence = Evidence {
        disabled: fs::read_to_string("/proc/sys/kernel/io_uring_disabled").ok(),
        seccomp_filter: status.is_ok_and(|status| status.seccomp == Some(2)),
        locked_memory: getrlimit(Resource::Memlock).current,
        ring_bytes,
    };
    let advice = explain(error.raw_os_error(), &evidence);
    Error::Unavailable(format!("io_uring is refused ({error}): {advice}"))
}

fn explain(errno: Option<i32>, evidence: &Evidence) -> String {
    const SECCOMP: &str = "a seccomp filter is on this process, and is the likely cause, as \
        Docker's default profile is; allow io_uring_setup, io_uring_enter and io_uring_register, or \
        start the container with --security-opt seccomp=unconfined";
    let disabled = evidence.disabled.as_deref().map(str::trim);
    let advice = match (errno.unwrap_or(0), disabled) {
        (libc::EPERM, Some("2")) => {
            "kernel.io_uring_disabled is 2, which refuses everyone; have it set to 0 with sysctl"
        }
        (libc::EPERM, Some("1")) => {
            "kernel.io_uring_disabled is 1, which spares only root and kernel.io_uring_group; join \
             that group, or have it set to 0 with sysctl"
        }
        // A kernel that has the setting has io_uring too.
        (libc::EPERM, _) | (libc::ENOSYS, Some(_)) if evidence.seccomp_filter => SECCOMP,
        (libc::ENOSYS, _) if evidence.seccomp_filter => {
            return format!("the kernel is older than 5.1 or lacks CONFIG_IO_URING, or {SECCOMP}");
        }
        (libc::ENOSYS, _) => {
            "the kernel is older than 5.1 or lacks CONFIG_IO_URING; use Linux 6.1 or later"
        }
        (libc::EPERM | libc::EACCES, _) => {
            "a security module such as SELinux or AppArmor is the likely cause; see the audit log"
        }
        (libc::ENOMEM, _) => {
            let limit = evidence.locked_memory.map(|bytes| (bytes / 1024).to_string());
            let size =
                evidence.ring_bytes.map(|bytes| format!(", {} KiB a core here", bytes / 1024));
            return format!(
                "rings count as locked memory{}, and ulimit -l is {} for all your processes \
                 together; raise that, or use fewer --cores or smaller rings",
                size.unwrap_or_default(),
                limit.as_deref().unwrap_or("unlimited")
            );
        }
        (libc::EINVAL, _) => {
            "the kernel rejects the ring's size, flags or CPU; use Linux 6.1 or later, and see \
             ringlab doctor"
        }
        (libc::EMFILE | libc::ENFILE, _) => "there are too many open files; raise ulimit -n",
        _ => "see ringlab doctor, or use --backend epoll",
    };
    advice.to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_cause_has_its_own_advice() {
        for (errno, disabled, seccomp_filter, advice) in [
            (libc::EPERM, Some("2\n"), true, "refuses everyone"),
            (libc::EPERM, Some("1\n"), false, "io_uring_group"),
            (libc::EPERM, Some("0\n"), true, "seccomp"),
            (libc::EPERM, None, false, "security module"),
            (libc::ENOSYS, Some("0\n"), true, "seccomp"),
            (libc::ENOSYS, None, false, "CONFIG_IO_URING"),
            (libc::ENOMEM, None, false, "80 KiB a core here, and ulimit -l is 64"),
            (libc::EINVAL, None, false, "flags"),
        ] {
            let disabled = disabled.map(str::to_owned);
            let (locked_memory, ring_bytes) = (Some(64 << 10), Some(80 << 10));
            let evidence = Evidence { disabled, seccomp_filter, locked_memory, ring_bytes };
            let said = explain(Some(errno), &evidence);
            assert!(said.contains(advice), "{errno}: {said}");
            assert_eq!(said.contains("seccomp"), advice == "seccomp", "{errno}: {said}");
        }
    }
}

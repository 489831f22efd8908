//! ringlab with less than it would like: no io_uring, no root, few files, little memory.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::{env, thread};

use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use crate::support::{BRIEF, Finished, Lab, finish, skip, status_field};

const NOBODY: u32 = 65534;

/// The filter goes on a thread of its own, whose child inherits it.
pub fn run_without_io_uring(lab: &Lab, errno: i32, args: &str) -> Finished {
    run_refusing(lab, (libc::SYS_io_uring_setup, Vec::new()), errno, args)
}

pub fn run_refusing(lab: &Lab, call: (i64, Vec<SeccompRule>), errno: i32, args: &str) -> Finished {
    let calls = BTreeMap::from([call]);
    let (refuse, arch) =
        (SeccompAction::Errno(errno as u32), env::consts::ARCH.try_into().unwrap());
    let filter = SeccompFilter::new(calls, SeccompAction::Allow, refuse, arch).unwrap();
    let confined = || {
        seccompiler::apply_filter(&BpfProgram::try_from(filter).unwrap()).unwrap();
        lab.run(args)
    };
    thread::scope(|scope| scope.spawn(confined).join().unwrap())
}

#[test]
fn refused_io_uring_is_an_error_alone_and_skipped_in_a_sweep() {
    let is_disabled = fs::read_to_string("/proc/sys/kernel/io_uring_disabled")
        .is_ok_and(|value| value.trim() != "0");
    let permission = if is_disabled { "io_uring_disabled" } else { "seccomp" };
    for (errno, remedy) in
        [(libc::EPERM, permission), (libc::ENOSYS, "seccomp"), (libc::ENOMEM, "ulimit -l")]
    {
        let lab = Lab::new();
        run_without_io_uring(&lab, errno, BRIEF).exits(1).says("io_uring is refused").says(remedy);
        assert!(lab.is_empty());

        let sweep = format!("{BRIEF} --backend io_uring,tokio-uring,epoll --repeat 1");
        let run = run_without_io_uring(&lab, errno, &sweep).exits(0);
        run.prints("io_uring skipped [1]").prints(remedy).prints("the baseline has no figure");
        assert_eq!(lab.statuses(), ["skipped", "skipped", "ok"]);
        assert!(lab.records()[0]["cause"].as_str().unwrap().contains(remedy));
    }
}

/// A kernel before 5.19 answers so when it is asked for a buffer ring.
#[test]
fn a_missing_feature_is_a_warning_at_auto_and_an_error_when_asked_for() {
    const REGISTER_BUFFER_RING: u64 = 22;
    let run = |lab: &Lab, args: &str| {
        let opcode = SeccompCondition::new(
            1,
            SeccompCmpArgLen::Dword,
            SeccompCmpOp::Eq,
            REGISTER_BUFFER_RING,
        );
        let rules = vec![SeccompRule::new(vec![opcode.unwrap()]).unwrap()];
        run_refusing(lab, (libc::SYS_io_uring_register, rules), libc::EINVAL, args)
    };
    let lab = Lab::new();
    let asked = run(&lab, &format!("{BRIEF} --uring-multishot")).exits(1);
    if asked.stderr.contains("io_uring is refused") {
        return skip(&asked.stderr);
    }
    asked.says("--uring-multishot doesn't work here");
    run(&lab, BRIEF)
        .exits(0)
        .prints("--uring-buffer-ring is off")
        .prints("--uring-multishot is off");
    let record = &lab.records()[0];
    assert_eq!(record["params"]["uring_multishot"], "auto");
    assert_eq!(record["effective"]["uring_multishot"], false);
}

#[test]
fn without_nanosecond_waits_epoll_runs_and_says_so() {
    let (lab, args) = (Lab::new(), format!("{BRIEF} --backend epoll"));
    let run = run_refusing(&lab, (libc::SYS_epoll_pwait2, Vec::new()), libc::ENOSYS, &args);
    run.exits(0).prints("rounded up to milliseconds");
    assert_eq!(lab.records()[0]["effective"]["epoll_precise_timers"], false);
}

fn run_unprivileged(lab: &Lab, shell: &str, args: &str) -> Finished {
    let mut command = lab.program("sh", "-c");
    command.arg(format!("{shell} && exec \"$0\" {args}")).arg(lab.copy_binary());
    if rustix::process::geteuid().is_root() {
        for name in [".", "ringlab"] {
            fs::set_permissions(lab.path(name), Permissions::from_mode(0o777)).unwrap();
        }
        command.uid(NOBODY).gid(NOBODY);
    }
    finish(&mut command)
}

#[test]
fn zero_copy_beyond_the_locked_memory_names_that_limit() {
    for load in ["exchange --in-flight 16", "echo --payload-size 1m --oversubscribe"] {
        let args = format!("run {load} --uring-zero-copy --duration 300ms --out run");
        let run = run_unprivileged(&Lab::new(), "ulimit -l 256", &args).exits(1);
        if run.stderr.contains("io_uring is refused") {
            skip(&run.stderr);
        } else {
            drop(run.says("raise ulimit -l"));
        }
    }
}

#[test]
fn it_needs_no_root() {
    let lab = Lab::new();
    let args = format!("{BRIEF} --backend epoll,io_uring,tokio,tokio-uring --repeat 1");
    run_unprivileged(&lab, "true", &args).exits(0);
    assert_ne!(lab.path("run/trials.jsonl").metadata().unwrap().uid(), 0);
    for record in lab.records() {
        match record["cause"].as_str() {
            Some(cause) if cause.contains("io_uring is refused") => skip(cause),
            cause => assert_eq!(cause, None),
        }
    }
}

#[test]
fn a_low_soft_limit_on_files_is_raised() {
    let lab = Lab::new();
    lab.run_after("ulimit -Sn 32", &format!("{BRIEF} --backend epoll")).exits(0);
    assert_eq!(lab.statuses(), ["ok"]);
}

#[test]
fn a_low_hard_limit_on_files_is_told_what_would_do() {
    let (lab, args) = (Lab::new(), format!("{BRIEF} --backend epoll"));
    let refused = lab.run_after("ulimit -n 32", &args).exits(1).says("hard limit is 32");
    let needed: u32 = refused.stderr.split(' ').find_map(|word| word.parse().ok()).unwrap();
    assert!(lab.is_empty());
    lab.run_after(&format!("ulimit -n {needed}"), &args).exits(0);
}

/// A debug build's code alone nearly fills the limit of 32 MiB, which `scripts/check-binary` holds a
/// release build to.
#[test]
fn a_run_of_the_default_shape_takes_under_8_mib_beside_its_code() {
    let lab = Lab::new();
    let running = lab.start(
        lab.command("run exchange --backend epoll,io_uring --duration 1s --repeat 1 --out run"),
    );
    let [node, _] = running.family();
    let bytes = |pid, name| {
        status_field(pid, name).unwrap().trim_end_matches(" kB").parse::<u64>().unwrap() << 10
    };
    let helpers = [running.pid(), node].map(|pid| bytes(pid, "VmHWM"));
    let limit = bytes(running.pid(), "RssFile") + (8 << 20);
    running.finish().exits(0);
    let records = lab.records();
    let trials = records.iter().filter_map(|record| record["metrics"]["max_rss_bytes"].as_u64());
    let peaks: Vec<u64> = trials.chain(helpers).collect();
    assert!(peaks.len() > helpers.len() && peaks.iter().all(|&peak| peak < limit), "{peaks:?}");
}

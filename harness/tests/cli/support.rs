//! A scratch folder to run ringlab in, and ways to look at what it did.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::Write;
use std::net::SocketAddr;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_ringlab");
/// A stored run of format 1: epoll and io_uring on one and two cores, in six rounds.
pub const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1");
/// A count, since a busy machine may do nothing at all in a short window.
pub const BRIEF: &str = "run exchange --receives 2000 --out run";

const PATIENCE: Duration = Duration::from_mins(1);

#[derive(Clone)]
pub struct Lab(Arc<TempDir>);

#[derive(Debug)]
pub struct Finished {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// A ringlab in the background. It is killed if its test fails.
pub struct Running<'a> {
    child: Child,
    lab: Cow<'a, Lab>,
}

impl Lab {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap().into())
    }

    /// A lab with a copy of the fixture in `run`.
    pub fn with_stored_run() -> Self {
        let lab = Self::new();
        fs::create_dir(lab.path("run")).unwrap();
        for name in ["run.json", "trials.jsonl"] {
            lab.write(&format!("run/{name}"), fs::read(Path::new(FIXTURE).join(name)).unwrap());
        }
        lab
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    /// What a folder holds, sorted.
    pub fn names_in(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).unwrap();
        let mut names: Vec<String> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    pub fn is_empty(&self) -> bool {
        fs::read_dir(self.0.path()).unwrap().next().is_none()
    }

    pub fn program(&self, program: impl AsRef<Path>, args: &str) -> Command {
        let mut command = Command::new(program.as_ref());
        command.args(args.split_whitespace()).current_dir(self.0.path()).stdin(Stdio::null());
        command
    }

    pub fn command(&self, args: &str) -> Command {
        self.program(BINARY, args)
    }

    pub fn run(&self, args: &str) -> Finished {
        finish(&mut self.command(args))
    }

    /// Runs ringlab after a line of shell, such as a `ulimit`.
    pub fn run_after(&self, shell: &str, args: &str) -> Finished {
        let script = format!("{shell} && exec \"$0\" {args}");
        finish(self.program("sh", "-c").args([&script, BINARY]))
    }

    /// A copy of the binary, made by another process: a thread that forks while this one has the
    /// file open for writing would make it busy.
    pub fn copy_binary(&self) -> PathBuf {
        let copy = self.path("ringlab");
        assert!(Command::new("cp").arg(BINARY).arg(&copy).status().unwrap().success());
        copy
    }

    /// Starts it in a process group of its own, as a shell would.
    pub fn start(&self, mut command: Command) -> Running<'_> {
        command.process_group(0);
        Running { child: self.spawn(command), lab: Cow::Borrowed(self) }
    }

    /// Starts one that is kept beside its lab. It stays in this group, so that Ctrl-C ends it too.
    #[allow(dead_code, reason = "the soak uses it")]
    pub fn start_owned(&self, command: Command) -> Running<'static> {
        Running { child: self.spawn(command), lab: Cow::Owned(self.clone()) }
    }

    fn spawn(&self, mut command: Command) -> Child {
        let [stdout, stderr] =
            ["stdout", "stderr"].map(|name| File::create(self.path(name)).unwrap());
        command.stdout(stdout).stderr(stderr).spawn().unwrap()
    }

    pub fn manifest(&self) -> Value {
        serde_json::from_str(&self.read("run/run.json")).unwrap()
    }

    pub fn records(&self) -> Vec<Value> {
        self.read("run/trials.jsonl")
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    pub fn statuses(&self) -> Vec<String> {
        self.records().iter().map(|record| record["status"].as_str().unwrap().to_owned()).collect()
    }

    pub fn edit_records(&self, edit: impl FnMut(&mut Value)) {
        let mut records = self.records();
        records.iter_mut().for_each(edit);
        let lines: Vec<String> = records.iter().map(|record| format!("{record}\n")).collect();
        self.write("run/trials.jsonl", lines.concat());
    }

    pub fn await_records(&self, count: usize) {
        let lines =
            || Some(fs::read_to_string(self.path("run/trials.jsonl")).ok()?.matches('\n').count());
        await_some("records", || lines().filter(|&lines| lines >= count));
    }
}

pub fn finish(command: &mut Command) -> Finished {
    let Output { status, stdout, stderr } = command.output().unwrap();
    let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Finished { status: status.code(), stdout, stderr }
}

impl Finished {
    /// Whether it failed as too little was done in a window, which a busy machine can cause.
    pub fn needs_longer_window(&self) -> bool {
        let causes = ["nothing was received in the window", "got no good reply", "no rate down to"];
        self.status == Some(1) && causes.iter().any(|cause| self.stderr.contains(cause))
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "{}\n{}", self.stdout, self.stderr);
        assert!(!self.stderr.contains("panicked"), "{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(self.stderr.contains(words), "stderr lacks '{words}':\n{}", self.stderr);
        self
    }

    /// Line breaks and padding don't count.
    #[track_caller]
    pub fn prints(self, words: &str) -> Self {
        let flowing = self.stdout.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(flowing.contains(words), "stdout lacks '{words}':\n{}", self.stdout);
        self
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.exits(0).stdout).unwrap()
    }
}

impl Running<'_> {
    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    /// The node and its trial process, once that has started its cores.
    pub fn family(&self) -> [Pid; 2] {
        self.family_of(1).try_into().unwrap()
    }

    /// The node, its server and its client, once that has started its cores.
    pub fn family_of_pair(&self) -> [Pid; 3] {
        self.family_of(2).try_into().unwrap()
    }

    fn family_of(&self, roles: usize) -> Vec<Pid> {
        let has_begun = |trial: &Pid| {
            fs::read(format!("/proc/{trial}/cmdline")).is_ok_and(|line| line.ends_with(b"trial\0"))
                && status_field(*trial, "Threads").is_some_and(|threads| threads != "1")
        };
        await_some("the trial's processes", || {
            let node = *children_of(self.pid()).first()?;
            let trials: Vec<Pid> = children_of(node).into_iter().filter(has_begun).collect();
            (trials.len() == roles).then(|| [vec![node], trials].concat())
        })
    }

    /// Where a server says that it listens, unless it ends first.
    pub fn address(&self) -> Option<SocketAddr> {
        await_some("the server's first line", || match self.lab.read("stdout").split_once('\n') {
            Some((line, _)) => Some(Some(line.strip_prefix("listening on ")?.parse().unwrap())),
            None => (!is_alive(self.pid())).then_some(None),
        })
    }

    /// Waits for these words on its standard error.
    #[track_caller]
    pub fn await_words(&self, words: &str) {
        await_some(words, || self.lab.read("stderr").contains(words).then_some(()));
    }

    pub fn finish(mut self) -> Finished {
        let status = await_some("ringlab's exit", || self.child.try_wait().unwrap()).code();
        Finished { status, stdout: self.lab.read("stdout"), stderr: self.lab.read("stderr") }
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

pub fn signal(pid: Pid, signal: Signal) {
    kill_process(pid, signal).unwrap();
}

pub fn status_field(pid: Pid, name: &str) -> Option<String> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status
        .lines()
        .find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim().to_owned()))
}

/// User and system time, in hundredths of a second.
pub fn cpu_ticks(pid: Pid) -> u64 {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let fields = stat.rsplit_once(") ").unwrap().1.split(' ');
    fields.skip(11).take(2).map(|field| field.parse::<u64>().unwrap()).sum()
}

/// The thread of a server's first core.
pub fn first_core(pid: Pid) -> Pid {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
    let mut ids =
        threads.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?));
    ids.find(|&id| status_field(id, "Name").is_some_and(|name| name == "ringlab-srv0")).unwrap()
}

/// Until a thread has nothing to do. One that only waits for a CPU is not asleep.
#[track_caller]
pub fn await_sleep(thread: Pid) {
    await_some("a thread's sleep", || {
        status_field(thread, "State").filter(|state| state.starts_with('S'))
    });
}

/// How often a thread has gone to sleep.
pub fn sleeps(thread: Pid) -> u64 {
    status_field(thread, "voluntary_ctxt_switches").unwrap().parse().unwrap()
}

/// The oldest first.
pub fn children_of(parent: Pid) -> Vec<Pid> {
    let names = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.file_name());
    let pids = names.filter_map(|name| Pid::from_raw(name.to_str()?.parse().ok()?));
    let mut children: Vec<Pid> = pids
        .filter(|&pid| is_alive(pid) && status_field(pid, "PPid") == Some(parent.to_string()))
        .collect();
    // Process ids wrap around.
    children.sort_by_key(|pid| {
        pid.as_raw_nonzero().get().wrapping_sub(parent.as_raw_nonzero().get()) as u32
    });
    children
}

/// An orphan stays a zombie in a container whose first process reaps nothing.
pub fn is_alive(pid: Pid) -> bool {
    status_field(pid, "State").is_some_and(|state| !state.starts_with(['Z', 'X']))
}

pub fn await_end(pids: &[Pid]) {
    await_some("the children's end", || (!pids.iter().copied().any(is_alive)).then_some(()));
}

#[track_caller]
pub fn await_some<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(Instant::now() < deadline, "waited in vain for {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

/// Waits for a state that a trial has to reach within its window, which ends by the clock. `attempt`
/// gets ever longer values for `--duration`, and asserts what must hold however little was done.
#[track_caller]
pub fn await_in_window<T>(what: &str, attempt: impl FnMut(&str) -> Option<T>) -> T {
    let found = ["250ms", "1s", "4s", "16s"].into_iter().find_map(attempt);
    found.unwrap_or_else(|| panic!("no window was long enough for {what}"))
}

/// A run that goes well, with the shortest `--duration` that this machine needs for that.
#[track_caller]
pub fn run_in_window(args: &str) -> (Lab, Finished) {
    await_in_window(args, |duration| {
        let lab = Lab::new();
        let run = lab.run(&format!("{args} --duration {duration}"));
        (!run.needs_longer_window()).then(|| (lab, run.exits(0)))
    })
}

/// Says that this machine can't run a part of a test. In CI that is a failure.
pub fn skip(cause: &str) {
    assert!(std::env::var_os("CI").is_none(), "no test may be skipped in CI: {cause}");
    // The test harness would hide eprintln.
    std::io::stderr().write_all(format!("SKIPPED: {cause}\n").as_bytes()).unwrap();
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is no list"))
}

#[track_caller]
pub fn assert_close(found: &Value, expected: f64) {
    let is_close = found.as_f64().is_some_and(|found| (found / expected - 1.0).abs() < 1e-3);
    assert!(is_close, "{found} is not {expected}");
}

//! The program of `--server`: starting it, waiting until it listens, and ending all its processes.

use std::io::{self, PipeWriter};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::AsFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use ringlab_engine::host::{self, Listener, ProcessTree, Transport};
use ringlab_engine::{Error, OutsidePlan, Result};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, set_child_subreaper, wait};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use socket2::{Domain, Socket, Type};

use super::output::Stream;
use crate::exec::commands::FAILED_PRELOAD;
use crate::exec::process::describe_end;
use crate::model::template::ServerTemplate;
use crate::model::{ServerOutput, command};

/// How long its processes get between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(1);
/// When to give up on one that may not be signalled, as under `sudo`.
const PATIENCE: Duration = Duration::from_secs(3);

pub(super) struct Program {
    pub(super) tree: ProcessTree,
    pub(super) listener: Listener,
    /// Whether its command tells it where to listen.
    knows_port: bool,
    first: Pid,
    status: Option<ExitStatus>,
    streams: [Stream; 2],
    /// The kernel kills the server's process group when this closes, however this process ends.
    _hangup: PipeWriter,
}

impl Program {
    /// The calling thread then keeps off the server's CPUs, if it has others.
    pub(super) fn start(server: &str, wrapper: Option<&str>, plan: &OutsidePlan) -> Result<Self> {
        let template = ServerTemplate::parse(server).map_err(Error::Usage)?;
        let listener = Listener { transport: plan.transport, address: free_address(plan)? };
        let mut words = wrapper.map_or(Ok(Vec::new()), command::words).map_err(Error::Usage)?;
        words.extend(template.fill(listener.address, plan.cores));
        let tree = ProcessTree::below_self()?;

        let spawn = || {
            set_child_subreaper(Some(getpid()))?;
            let ((stdout, to_stdout), (stderr, to_stderr)) = (Stream::new()?, Stream::new()?);
            let (inherited, hangup) = io::pipe()?;
            fcntl_setfd(&inherited, FdFlags::empty())?;
            let mut command = Command::new(&words[0]);
            command.args(&words[1..]).process_group(0);
            command.stdin(Stdio::null()).stdout(to_stdout).stderr(to_stderr);
            let first = Pid::from_child(&on_cpus(&plan.cpus, || command.spawn())?);
            host::kill_group_on_hangup(inherited.as_fd(), first.as_raw_pid())?;
            io::Result::Ok((first, [stdout, stderr], hangup))
        };
        let (first, streams, hangup) = spawn().map_err(Error::os(&format!("run {}", words[0])))?;
        streams.iter().try_for_each(Stream::follow)?;
        let knows_port = template.has_port() || plan.target.is_some();
        Ok(Self { tree, listener, knows_port, first, status: None, streams, _hangup: hangup })
    }

    /// `go_on` is asked between the looks.
    pub(super) fn await_listener(
        &mut self,
        limit: Duration,
        go_on: impl Fn() -> Result<()>,
    ) -> Result<()> {
        let (start, wanted) = (Instant::now(), self.listener);
        while !self.tree.listeners(wanted.transport).iter().any(|own| own.serves(&wanted)) {
            self.check()?;
            go_on()?;
            if start.elapsed() >= limit {
                return Err(Error::Failed(self.explain_silence(limit)));
            }
            pause(start);
        }
        match self.streams[1].peek().lines().find(|line| line.contains(FAILED_PRELOAD)) {
            Some(line) => Err(Error::Failed(format!("its LD_PRELOAD had no effect: {line}"))),
            None => Ok(()),
        }
    }

    fn explain_silence(&self, limit: Duration) -> String {
        let wanted = self.listener;
        let own = [Transport::Tcp, Transport::Udp].map(|kind| self.tree.listeners(kind)).concat();
        let own: Vec<String> = own.iter().take(8).map(ToString::to_string).collect();
        let remedy = if self.knows_port {
            "check its options, or raise --server-timeout"
        } else {
            "put {port} in its command, or give its address with --target"
        };
        if host::all_listeners(wanted.transport).any(|other| other.serves(&wanted)) {
            format!(
                "what listens on {wanted} is no process of its command; meter a server that a \
                 daemon or a container runs with --target and --target-pid"
            )
        } else if own.is_empty() {
            format!("it did not listen on {wanted} within {limit:?}; {remedy}")
        } else {
            let own = own.join(", ");
            format!("it listens elsewhere: on {own}, and after {limit:?} not on {wanted}; {remedy}")
        }
    }

    /// Fails if the process that was started has ended.
    pub(super) fn check(&mut self) -> Result<()> {
        let has_processes = self.reap();
        match self.status {
            None => Ok(()),
            Some(status) if status.success() && has_processes => Err(Error::Failed(
                "it daemonised: its first process exited, and left others running; give it the \
                 option that keeps it in the foreground"
                    .to_owned(),
            )),
            Some(status) => Err(Error::Failed(format!("it {}", describe_end(Ok(status))))),
        }
    }

    /// Says whether any process is left.
    fn reap(&mut self) -> bool {
        loop {
            match wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid == self.first => {
                    self.status = Some(ExitStatus::from_raw(status.as_raw()));
                }
                Ok(Some(_)) => {}
                Ok(None) => return true,
                Err(_) => return false,
            }
        }
    }

    /// Ends all its processes, and says whether that took force.
    pub(super) fn end(&mut self) -> Result<bool> {
        let start = Instant::now();
        self.signal(&[Signal::TERM, Signal::CONT]);
        let mut was_forced = false;
        while self.reap() {
            if start.elapsed() > PATIENCE {
                return Err(Error::Failed(format!(
                    "its processes {:?} could not be ended; run it as the user that runs ringlab",
                    self.tree.pids()
                )));
            }
            if start.elapsed() > GRACE {
                self.signal(&[Signal::KILL]);
                was_forced = true;
            }
            pause(start);
        }
        Ok(was_forced)
    }

    fn signal(&self, signals: &[Signal]) {
        for pid in self.tree.pids().into_iter().filter_map(Pid::from_raw) {
            // It has ended, or it will be found again.
            let _ = signals.iter().try_for_each(|&signal| kill_process(pid, signal));
        }
    }

    pub(super) fn take_output(&self) -> ServerOutput {
        let [stdout, stderr] = self.streams.each_ref().map(Stream::take);
        ServerOutput { stdout, stderr }
    }
}

/// Between two looks at a state that has no event. It adds at most a tenth to the wait.
fn pause(since: Instant) {
    let [least, most] = [200, 20_000].map(Duration::from_micros);
    thread::sleep((since.elapsed() / 10).clamp(least, most));
}

/// Runs `act` on these CPUs, which a child inherits, and then leaves them for the thread's others.
fn on_cpus<T>(cpus: &[usize], act: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let all = sched_getaffinity(None)?;
    let (mut chosen, mut others) = (CpuSet::new(), all);
    for &cpu in cpus {
        chosen.set(cpu);
        others.unset(cpu);
    }
    sched_setaffinity(None, &chosen)?;
    let result = act();
    sched_setaffinity(None, if others.count() == 0 { &all } else { &others })?;
    result
}

/// The `--target` if nothing listens there yet, or else a port that is free on all addresses.
fn free_address(plan: &OutsidePlan) -> Result<SocketAddr> {
    if let Some(address) = plan.target {
        let wanted = Listener { transport: plan.transport, address };
        if host::all_listeners(plan.transport).any(|other| other.serves(&wanted)) {
            return Err(Error::Failed(format!(
                "another process already listens on {wanted}; end it, or give another --target"
            )));
        }
        return Ok(address);
    }
    let bind = || {
        let any: IpAddr = if plan.ip.is_ipv6() {
            Ipv6Addr::UNSPECIFIED.into()
        } else {
            Ipv4Addr::UNSPECIFIED.into()
        };
        let kind = if plan.transport == Transport::Tcp { Type::STREAM } else { Type::DGRAM };
        let any = SocketAddr::new(any, 0);
        // Without SO_REUSEADDR, which the server may lack too.
        let socket = Socket::new(Domain::for_address(any), kind, None)?;
        socket.bind(&any.into())?;
        socket.local_addr()
    };
    let bound = bind().map_err(Error::os("find a free port"))?;
    Ok(SocketAddr::new(plan.ip, bound.as_socket().expect("it is an IP socket").port()))
}

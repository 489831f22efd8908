//! The core's own thread: it accepts connections, and starts, wakes and ends their threads.
//!
//! A thread whose connection has ended waits for the next one, as in any server with a thread cache.

use std::io;
use std::marker::PhantomData;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};
use rustix::net::{self, SocketFlags};
use socket2::Socket;

use super::connection::{self, poll};
use super::group::{Group, Member};
use crate::backend::{Resources, Scope};
use crate::reactor::{Count, Erased, Pause, Reactor, Snapshot};
use crate::sys::interrupt;
use crate::sys::stream::reset_on_close;
use crate::{Context, Error, Nanos, Result, Threading, Worker};

/// Less than a huge page, which could otherwise back each stack whole.
const STACK: usize = 1 << 20;

/// How soon a thread that has not taken its turn is interrupted again.
const REPEAT: Nanos = 1_000_000;

const MOST_ACCEPTS: usize = 64;

type Build<'a, M> = &'a dyn Fn(Scope) -> Result<(Reactor<Erased<M>>, Resources)>;

/// The worker of the core's own reactor, which says how far the threads are.
pub(super) struct Progress<M> {
    are_ready: bool,
    have_stopped: bool,
    mail: PhantomData<fn(M)>,
}

impl<M> Default for Progress<M> {
    fn default() -> Self {
        Self { are_ready: false, have_stopped: false, mail: PhantomData }
    }
}

impl<M: Send + 'static> Worker for Progress<M> {
    type Mail = M;

    fn on_mail(&mut self, _: M, _: &mut Context<M>) {
        unreachable!("a workload that has threads sends no mail");
    }

    fn end_turn(&mut self, _: &mut Context<M>) -> Option<Nanos> {
        None
    }

    fn is_prepared(&self) -> bool {
        self.are_ready
    }

    fn is_drained(&self) -> bool {
        self.have_stopped
    }
}

struct Thread<M: Send + 'static> {
    /// It gives nothing if it has failed.
    handle: JoinHandle<Option<Reactor<Erased<M>>>>,
    member: Arc<Member>,
}

struct Core<'a, M: Send + 'static> {
    reactor: Reactor<Progress<M>>,
    build: Build<'a, M>,
    threading: Threading,
    group: Arc<Group<M>>,
    threads: Vec<Thread<M>>,
    listeners: Vec<Socket>,
    /// What the threads were last woken for, and whether some have yet to see that.
    told: (Option<Snapshot>, bool),
    is_waking: bool,
}

/// Gives the reactors of all threads, once those have stopped.
pub(super) fn run<M: Send + 'static>(
    reactor: Reactor<Progress<M>>,
    threading: Threading,
    build: Build<'_, M>,
) -> Result<Vec<Reactor<Erased<M>>>> {
    interrupt::allow().map_err(Error::os("set a handler for SIGURG"))?;
    let group = Arc::new(Group::new(Arc::clone(&reactor.cx.shared), reactor.cx.core()));
    let (threads, listeners, told, is_waking) = Default::default();
    let mut core = Core { reactor, build, threading, group, threads, listeners, told, is_waking };
    let ran = core.start().and_then(|()| core.run());
    let stopped = core.join();
    ran.map(|()| stopped)
}

impl<M: Send + 'static> Core<'_, M> {
    fn start(&mut self) -> Result<()> {
        if let Threading::Workers(count) = self.threading {
            let own = (self.group.core..count).step_by(self.group.shared.cores());
            return own.map(Scope::Worker).try_for_each(|scope| self.spawn(scope, None));
        }
        self.spawn(Scope::Connection { listens: true }, None)?;
        let made = self.listeners.iter().try_for_each(|listener| listener.set_nonblocking(true));
        made.map_err(Error::os("make a listener nonblocking"))
    }

    fn run(&mut self) -> Result<()> {
        loop {
            self.reactor.begin_turn();
            self.group.failure.get().cloned().map_or(Ok(()), Err)?;
            while let Some(connection) = self.reactor.handed_over() {
                self.serve(connection)?;
            }
            self.wake_if_changed();
            self.reactor.worker.are_ready = self.group.unready.load(Ordering::Acquire) == 0;
            self.reactor.worker.have_stopped = self.group.running.load(Ordering::Acquire) == 0;
            self.reactor.end_turn()?;
            let Pause::AtMost(timeout) = self.reactor.pause() else {
                return self.group.failure.get().cloned().map_or(Ok(()), Err);
            };
            self.wait(if self.is_waking { timeout.min(REPEAT) } else { timeout })?;
        }
    }

    fn wait(&mut self, timeout: Nanos) -> Result<()> {
        let group = Arc::clone(&self.group);
        let doorbell = group.shared.doorbell(group.core);
        let listeners = self.listeners.iter().filter(|_| self.reactor.may_accept());
        let mut polled = vec![PollFd::new(&doorbell, PollFlags::IN)];
        polled.extend(listeners.map(|listener| PollFd::new(listener, PollFlags::IN)));
        poll(&mut polled, timeout).map_err(Error::os("wait for a connection"))?;
        let ready: Vec<bool> = polled.iter().map(|own| !own.revents().is_empty()).collect();
        self.reactor.count(Count::Syscalls, 1 + u64::from(ready[0]));
        if ready[0] {
            rustix::io::read(doorbell, &mut [0; 8]).map_err(Error::os("read an eventfd"))?;
        }
        (1..ready.len()).filter(|&at| ready[at]).try_for_each(|at| self.accept(at - 1))
    }

    fn accept(&mut self, listener: usize) -> Result<()> {
        for _ in 0..MOST_ACCEPTS {
            self.reactor.count(Count::Syscalls, 1);
            let accepted = net::accept_with(&self.listeners[listener], SocketFlags::CLOEXEC);
            match accepted.map_err(io::Error::from) {
                Ok(connection) => {
                    if let Some(connection) = self.reactor.keep_or_hand_over(connection) {
                        self.serve(connection)?;
                    }
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                Err(error) => {
                    return self
                        .reactor
                        .accept_failed(error)
                        .map_err(Error::os("accept a connection"));
                }
            }
        }
        Ok(())
    }

    /// Finds a thread for a connection of this core.
    fn serve(&mut self, connection: OwnedFd) -> Result<()> {
        if self.group.shared.is_stopping(self.reactor.cx.now()) {
            return reset_on_close(&connection).map_err(Error::os("reset a connection"));
        }
        if let Some(idle) = self.group.idle.pop() {
            let Thread { handle, member } = &self.threads[idle];
            member.connection.store(Some(connection));
            handle.thread().unpark();
            self.reactor.count(Count::Syscalls, 1);
            return Ok(());
        }
        match self.spawn(Scope::Connection { listens: false }, Some(connection)) {
            Err(Error::Unavailable(_))
                if self.threading == (Threading::Accepted { may_limit: true }) =>
            {
                self.reactor.cx.alert(
                    "a connection was closed, as no thread could be started for it; raise ulimit -u \
                     or the cgroup's pids.max",
                );
                self.reactor.refuse_assigned();
                Ok(())
            }
            spawned => spawned,
        }
    }

    /// The thread inherits the core's CPU, name and timer slack.
    fn spawn(&mut self, scope: Scope, connection: Option<OwnedFd>) -> Result<()> {
        let (reactor, mut resources) = (self.build)(scope)?;
        self.listeners.append(&mut resources.listeners);
        let number = matches!(scope, Scope::Connection { .. }).then_some(self.threads.len());
        let member = Arc::new(Member { connection: connection.into(), ..Member::default() });
        let links = (Arc::clone(&self.group), Arc::clone(&member));
        let counts = [&self.group.unready, &self.group.running];
        for count in counts {
            count.fetch_add(1, Ordering::AcqRel);
        }
        let spawned = thread::Builder::new()
            .stack_size(STACK)
            .spawn(move || connection::run(reactor, resources, &links.0, &links.1, number));
        let handle = spawned.map_err(|error| {
            for count in counts {
                self.group.count_down(count);
            }
            Error::Unavailable(format!(
                "could not start a thread for a connection: {error}; raise ulimit -u or the \
                 cgroup's pids.max, or use fewer connections"
            ))
        })?;
        self.threads.push(Thread { handle, member });
        Ok(())
    }

    /// The threads of a server are woken only to stop, as thousands of them may be idle.
    fn wake_if_changed(&mut self) {
        let (shared, now) = (&self.group.shared, self.reactor.cx.now());
        let news = match self.threading {
            Threading::Workers(_) => (Some(shared.snapshot()), now >= shared.window_end()),
            _ => (None, shared.is_stopping(now)),
        };
        if std::mem::replace(&mut self.told, news) != news {
            self.group.requests.fetch_add(1, Ordering::SeqCst);
            self.is_waking = true;
        }
        self.is_waking = self.is_waking && self.wake();
    }

    /// Interrupts the threads that have yet to see the last request, and says whether there were any.
    fn wake(&self) -> bool {
        let last = self.group.requests.load(Ordering::Relaxed);
        let behind =
            self.threads.iter().filter(|own| own.member.seen.load(Ordering::Acquire) < last);
        let wake = |Thread { handle, .. }: &Thread<M>| {
            handle.thread().unpark();
            interrupt::send(handle);
        };
        behind.map(wake).count() > 0
    }

    fn join(self) -> Vec<Reactor<Erased<M>>> {
        while self.group.running.load(Ordering::Acquire) > 0 {
            self.group.shared.abort();
            self.group.requests.fetch_add(1, Ordering::SeqCst);
            self.wake();
            thread::sleep(Duration::from_nanos(REPEAT));
        }
        self.group.may_end.get_or_init(|| ());
        let ended = self.threads.into_iter().map(|thread| thread.handle.join());
        ended.filter_map(|own| own.expect("a thread catches its panics")).collect()
    }
}

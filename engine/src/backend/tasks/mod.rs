//! The `tokio` and `tokio-uring` backends: a task for each socket, and a main task for timers
//! and mail.
//!
//! They use those crates as applications do, with their copies and allocations, so their figures
//! describe the crates and not the kernel interfaces under them.
//!
//! The first task to bring an event begins a turn and wakes the main task. That queues up behind
//! all tasks that are ready, and so ends the turn once they have run.

mod datagrams;
mod on_tokio;
mod on_tokio_uring;
mod runtime;
mod streams;

use std::cell::{Cell, RefCell, RefMut};
use std::rc::Rc;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use datagrams::Udp;
pub(super) use on_tokio::Tokio;
pub(super) use on_tokio_uring::TokioUring;
use runtime::{AsyncTcp, AsyncUdp, Runtime};
use tokio::sync::Notify;
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep};

use crate::backend::Resources;
use crate::reactor::{Pause, Reactor};
use crate::sys::async_fd::watch_readable;
use crate::sys::socket::Details;
use crate::sys::stream::StreamSockets;
use crate::{Error, Result, SocketId, Worker};

/// What a core's tasks share.
struct TaskCore<W: Worker, R: Runtime> {
    reactor: RefCell<Reactor<W>>,
    sockets: Vec<Udp<R>>,
    /// For each stream that has a task, what wakes that when the demand changes.
    wakers: RefCell<Box<[Option<Waker>]>>,
    stream_sockets: StreamSockets,
    read_size: usize,
    in_turn: Cell<bool>,
    failure: Cell<Option<Error>>,
    main_task: Notify,
}

/// Runs until the reactor says to stop. The tasks hold the core until their runtime is dropped.
async fn run<W: Worker, R: Runtime>(
    reactor: Reactor<W>,
    resources: Resources,
) -> Result<Rc<TaskCore<W, R>>> {
    let Resources { sockets, listeners, connections, stream_read, stream_sockets, .. } = resources;
    let details: Vec<_> = sockets.iter().map(|socket| socket.details).collect();
    let has_wildcard = details.contains(&Details::Control);
    if let Some(alert) = R::WILDCARD_ALERT.filter(|_| has_wildcard) {
        reactor.cx.alert(alert);
    }
    let is_read: Vec<_> = sockets.iter().map(|socket| !socket.only_sends).collect();
    let sockets: std::io::Result<_> = sockets.into_iter().map(Udp::adopt).collect();
    let core = Rc::new(TaskCore {
        wakers: RefCell::new(vec![None; reactor.cx.streams.count()].into()),
        stream_sockets,
        read_size: stream_read,
        reactor: RefCell::new(reactor),
        sockets: sockets.map_err(Error::os("hand a socket to the runtime"))?,
        in_turn: Cell::new(false),
        failure: Cell::new(None),
        main_task: Notify::new(),
    });
    for (index, details) in details.into_iter().enumerate().filter(|own| is_read[own.0]) {
        core.spawn(move |core| core.serve_socket(SocketId(index as u32), details != Details::None));
    }
    core.start_streams(listeners, connections)
        .map_err(Error::os("hand a stream to the runtime"))?;
    core.run_turns().await?;
    Ok(core)
}

/// Fails the core if its task panics, which the runtime would keep to itself.
struct PanicGuard<W: Worker, R: Runtime>(Rc<TaskCore<W, R>>);

impl<W: Worker, R: Runtime> Drop for PanicGuard<W, R> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.fail(Error::Failed("a task panicked, which is a bug".to_owned()));
        }
    }
}

impl<W: Worker, R: Runtime> TaskCore<W, R> {
    fn into_reactor(self: Rc<Self>) -> Reactor<W> {
        Rc::into_inner(self).expect("the runtime has dropped its tasks").reactor.into_inner()
    }

    async fn run_turns(self: &Rc<Self>) -> Result<()> {
        let shared = Arc::clone(&self.reactor.borrow().cx.shared);
        let index = self.reactor.borrow().cx.core();
        let doorbell =
            watch_readable(shared.doorbell(index)).map_err(Error::os("watch an eventfd"))?;
        let mut timer = std::pin::pin!(sleep(Duration::ZERO));
        self.reactor.borrow_mut().wait_for_start()?;
        while let Pause::AtMost(timeout) = self.end_turn()? {
            if timeout == 0 {
                // Merely yielding would not let tokio-uring submit, and a timer takes a millisecond.
                shared.ring(index);
            } else {
                timer.as_mut().reset(Instant::now() + Duration::from_nanos(timeout));
            }
            tokio::select! {
                biased;
                () = self.main_task.notified() => {}
                // Each write to an eventfd is an edge, so it never needs reading.
                rung = doorbell.readable() => rung.map_err(Error::os("wait for mail"))?.clear_ready(),
                () = &mut timer, if timeout > 0 => {}
            }
        }
        Ok(())
    }

    fn end_turn(self: &Rc<Self>) -> Result<Pause> {
        if let Some(failure) = self.failure.take() {
            return Err(failure);
        }
        let mut reactor = self.reactor.borrow_mut();
        if !self.in_turn.take() {
            reactor.begin_turn();
        }
        self.adopt_streams(&mut reactor).map_err(Error::os("hand a stream to the runtime"))?;
        reactor.end_turn()?;
        self.dispatch(&mut reactor, None);
        Ok(reactor.pause())
    }

    /// The reactor, inside a turn.
    #[inline]
    fn join_turn(&self) -> RefMut<'_, Reactor<W>> {
        let mut reactor = self.reactor.borrow_mut();
        if !self.in_turn.replace(true) {
            reactor.begin_turn();
            self.main_task.notify_one();
        }
        reactor
    }

    /// Starts or wakes tasks for all that the worker has asked for, but not the caller's own.
    #[inline]
    fn dispatch(self: &Rc<Self>, reactor: &mut Reactor<W>, own_stream: Option<usize>) {
        self.spawn_sends(reactor);
        self.wake_streams(reactor, own_stream);
    }

    /// For a task that has freed something, without any event for the worker.
    #[inline]
    fn turn_if_awaited(&self, reactor: &Reactor<W>) {
        if reactor.waits_for_sends() || reactor.cx.streams.needs_turn() {
            self.main_task.notify_one();
        }
    }

    /// The task is made in place, as one that was moved in would be held twice.
    fn spawn<F: Future<Output = ()>>(self: &Rc<Self>, task: impl FnOnce(Rc<Self>) -> F + 'static) {
        let guard = PanicGuard(Rc::clone(self));
        spawn_local(async move {
            let guard = guard;
            task(Rc::clone(&guard.0)).await;
        });
    }

    fn fail(&self, error: Error) {
        self.failure.set(Some(error));
        self.main_task.notify_one();
    }
}

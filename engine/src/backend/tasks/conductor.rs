//! The task that ends each turn, and what it shares with the others.
//!
//! The first task to bring news begins a turn and wakes the conductor. That queues up behind all
//! tasks that are ready, and so ends the turn once they have run.

use std::cell::{Cell, RefCell, RefMut};
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep};

use super::Runtime;
use super::datagrams::Udp;
use super::streams::StreamTasks;
use crate::backend::Equipment;
use crate::reactor::{Pause, Reactor};
use crate::sys::async_fd::watch_readable;
use crate::{Error, Result, SocketId, Worker};

pub(super) struct Core<W: Worker, R: Runtime> {
    pub reactor: RefCell<Reactor<W>>,
    pub sockets: Vec<Udp<R>>,
    pub streams: StreamTasks,
    in_turn: Cell<bool>,
    failure: Cell<Option<Error>>,
    conductor: Notify,
}

/// Runs until the reactor says to stop. The tasks hold the core until their runtime is dropped.
pub(super) async fn run<W: Worker, R: Runtime>(
    reactor: Reactor<W>,
    equipment: Equipment,
) -> Result<Rc<Core<W, R>>> {
    let Equipment { sockets, listeners, connections, stream_read, .. } = equipment;
    let sources: Vec<bool> = sockets.iter().map(|socket| socket.sources).collect();
    if let Some(alert) =
        R::WILDCARD_ALERT.filter(|_| sockets.iter().any(|socket| socket.packet_info))
    {
        reactor.cx.alert(alert);
    }
    let sockets = sockets.into_iter().map(Udp::adopt);
    let core = Rc::new(Core {
        streams: StreamTasks::new(reactor.cx.streams.count(), stream_read),
        reactor: RefCell::new(reactor),
        sockets: sockets
            .collect::<std::io::Result<_>>()
            .map_err(Error::os("hand a socket to the runtime"))?,
        in_turn: Cell::new(false),
        failure: Cell::new(None),
        conductor: Notify::new(),
    });
    for (index, source) in sources.into_iter().enumerate() {
        core.spawn(Rc::clone(&core).serve_socket(SocketId(index as u32), source));
    }
    core.start_streams(listeners, connections)
        .map_err(Error::os("hand a stream to the runtime"))?;
    core.conduct().await?;
    Ok(core)
}

/// Fails the core if its task panics, which the runtime would keep to itself.
struct PanicGuard<W: Worker, R: Runtime>(Rc<Core<W, R>>);

impl<W: Worker, R: Runtime> Drop for PanicGuard<W, R> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.fail(Error::Failed("a task panicked, which is a bug".to_owned()));
        }
    }
}

impl<W: Worker, R: Runtime> Core<W, R> {
    pub fn into_reactor(self: Rc<Self>) -> Reactor<W> {
        Rc::into_inner(self).expect("the runtime has dropped its tasks").reactor.into_inner()
    }

    async fn conduct(self: &Rc<Self>) -> Result<()> {
        let (shared, index) = self.reactor.borrow().shared();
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
                () = self.conductor.notified() => {}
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
    pub fn join_turn(&self) -> RefMut<'_, Reactor<W>> {
        let mut reactor = self.reactor.borrow_mut();
        if !self.in_turn.replace(true) {
            reactor.begin_turn();
            self.conductor.notify_one();
        }
        reactor
    }

    /// Sets tasks to all that the worker has asked for, apart from the caller's own stream.
    #[inline]
    pub fn dispatch(self: &Rc<Self>, reactor: &mut Reactor<W>, own_stream: Option<usize>) {
        self.spawn_sends(reactor);
        self.wake_streams(reactor, own_stream);
    }

    /// For a task that has freed something, without any news for the worker.
    #[inline]
    pub fn turn_if_awaited(&self, reactor: &Reactor<W>) {
        if reactor.waits_for_sends() || reactor.cx.streams.needs_turn() {
            self.conductor.notify_one();
        }
    }

    pub fn spawn(self: &Rc<Self>, task: impl Future<Output = ()> + 'static) {
        let guard = PanicGuard(Rc::clone(self));
        spawn_local(async move {
            let _guard = guard;
            task.await;
        });
    }

    pub fn fail(&self, error: Error) {
        self.failure.set(Some(error));
        self.conductor.notify_one();
    }
}

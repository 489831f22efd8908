//! The tasks of one core.
//!
//! The first task to bring news begins a turn and wakes the conductor. That queues up behind all
//! tasks that are ready, and so ends the turn once they have run.

use std::cell::{Cell, RefCell, RefMut};
use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep};

use super::AsyncUdp;
use crate::backend::Socket;
use crate::reactor::{Pause, Reactor, Slot};
use crate::sys::async_fd::watch_readable;
use crate::{Address, Error, Result, SocketId, Worker};

pub(super) struct Core<W: Worker, S> {
    reactor: RefCell<Reactor<W>>,
    sockets: Vec<S>,
    in_turn: Cell<bool>,
    failure: Cell<Option<Error>>,
    conductor: Notify,
}

/// Runs until the reactor says to stop. The tasks hold the core until their runtime is dropped.
pub(super) async fn run<W: Worker, S: AsyncUdp>(
    reactor: Reactor<W>,
    sockets: Vec<Socket>,
) -> Result<Rc<Core<W, S>>> {
    let sources: Vec<bool> = sockets.iter().map(|socket| socket.sources).collect();
    let sockets = sockets.into_iter().map(|socket| S::adopt(socket.udp)).collect::<io::Result<_>>();
    let core = Rc::new(Core {
        reactor: RefCell::new(reactor),
        sockets: sockets.map_err(Error::os("hand a socket to the runtime"))?,
        in_turn: Cell::new(false),
        failure: Cell::new(None),
        conductor: Notify::new(),
    });
    for (index, source) in sources.into_iter().enumerate() {
        core.spawn(Rc::clone(&core).serve(SocketId(index as u32), source));
    }
    core.conduct().await?;
    Ok(core)
}

/// Fails the core if its task panics, which the runtime would keep to itself.
struct PanicGuard<W: Worker, S: AsyncUdp>(Rc<Core<W, S>>);

impl<W: Worker, S: AsyncUdp> Drop for PanicGuard<W, S> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.fail(Error::Failed("a task panicked, which is a bug".to_owned()));
        }
    }
}

impl<W: Worker, S: AsyncUdp> Core<W, S> {
    pub fn into_reactor(self: Rc<Self>) -> Reactor<W> {
        Rc::into_inner(self).expect("the runtime has dropped its tasks").reactor.into_inner()
    }

    async fn conduct(self: &Rc<Self>) -> Result<()> {
        let (shared, index) = self.reactor.borrow().shared();
        let doorbell = watch_readable(shared.doorbell(index));
        let doorbell = doorbell.map_err(Error::os("watch an eventfd"))?;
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
        reactor.end_turn()?;
        self.spawn_sends(&mut reactor);
        Ok(reactor.pause())
    }

    /// The reactor, inside a turn.
    #[inline]
    fn join_turn(&self) -> RefMut<'_, Reactor<W>> {
        let mut reactor = self.reactor.borrow_mut();
        if !self.in_turn.replace(true) {
            reactor.begin_turn();
            self.conductor.notify_one();
        }
        reactor
    }

    /// One socket's task: receive, and send the answer.
    async fn serve(self: Rc<Self>, id: SocketId, wants_source: bool) {
        let mut buffer = vec![0; self.reactor.borrow().receive_capacity()];
        loop {
            let received;
            (received, buffer) = self.sockets[id.index()].receive(buffer, wants_source).await;
            let (len, source) = match received {
                Ok(received) => received,
                Err(error) => return self.fail(Error::os("receive a datagram")(error)),
            };
            let answer = {
                let source = source.filter(|_| wants_source).map(Address::from);
                let mut reactor = self.join_turn();
                reactor.deliver(id, &buffer[..len], source.as_ref());
                let answer = reactor.cx.outbox.take();
                self.spawn_sends(&mut reactor);
                answer
            };
            if let Some(slot) = answer {
                buffer = self.send(slot, buffer).await;
            }
        }
    }

    /// Gives each queued send a task, so that none waits for another.
    #[inline]
    fn spawn_sends(self: &Rc<Self>, reactor: &mut Reactor<W>) {
        while let Some(slot) = reactor.cx.outbox.take() {
            let (core, buffer) = (Rc::clone(self), vec![0; reactor.receive_capacity()]);
            self.spawn(async move { drop(core.send(slot, buffer).await) });
        }
    }

    async fn send(&self, slot: Slot, mut buffer: Vec<u8>) -> Vec<u8> {
        let (socket, len, to) = {
            let outbox = &self.reactor.borrow().cx.outbox;
            let (bytes, to) = outbox.datagram(slot);
            buffer[..bytes.len()].copy_from_slice(bytes);
            (outbox.socket(slot), bytes.len(), SocketAddr::from(*to))
        };
        let (sent, buffer) = self.sockets[socket.index()].send(buffer, len, to).await;
        if let Err(error) = sent {
            self.join_turn().send_failed(slot, error);
        } else {
            let mut reactor = self.reactor.borrow_mut();
            reactor.cx.outbox.release(slot);
            if reactor.waits_for_sends() {
                self.conductor.notify_one();
            }
        }
        buffer
    }

    fn spawn(self: &Rc<Self>, task: impl Future<Output = ()> + 'static) {
        let guard = PanicGuard(Rc::clone(self));
        spawn_local(async move {
            let _guard = guard;
            task.await;
        });
    }

    fn fail(&self, error: Error) {
        self.failure.set(Some(error));
        self.conductor.notify_one();
    }
}

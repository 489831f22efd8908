//! The tasks of UDP sockets.

use std::io;
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::rc::Rc;

use tokio::io::Interest;
use tokio::net::UdpSocket;

use super::runtime::WithBuffer;
use super::{AsyncUdp, Runtime, TaskCore};
use crate::backend::Socket;
use crate::reactor::{Reactor, Slot};
use crate::sys::control::SendControl;
use crate::sys::datagrams::Receiver;
use crate::sys::socket::{Details, is_bounce};
use crate::{Address, Error, SocketId, Worker};

pub(super) enum Udp<R: Runtime> {
    Native(R::Udp),
    /// Neither crate can receive control messages, so the engine makes the call when tokio finds the
    /// socket ready.
    WithControl(UdpSocket),
}

impl<R: Runtime> Udp<R> {
    pub fn adopt(socket: Socket) -> io::Result<Self> {
        if socket.details == Details::Control {
            UdpSocket::adopt(socket.udp).map(Self::WithControl)
        } else {
            R::Udp::adopt(socket.udp).map(Self::Native)
        }
    }

    async fn send_with_control(
        &self,
        buffer: Vec<u8>,
        len: usize,
        to: Option<SocketAddr>,
        control: SendControl,
    ) -> WithBuffer<usize> {
        match self {
            Self::Native(socket) => socket.send_with_control(buffer, len, to, control).await,
            Self::WithControl(socket) => socket.send_with_control(buffer, len, to, control).await,
        }
    }
}

impl<W: Worker, R: Runtime> TaskCore<W, R> {
    /// One socket's task: receive, and send the answer.
    pub async fn serve_socket(self: Rc<Self>, id: SocketId, wants_source: bool) {
        let capacity = self.reactor.borrow().receive_capacity();
        let (mut buffer, mut with_control) = (vec![0; capacity], None);
        loop {
            let answer = match &self.sockets[id.index()] {
                Udp::Native(socket) => {
                    let received;
                    (received, buffer) = socket.receive(buffer, wants_source).await;
                    self.take_answer(id, received, |reactor, (len, source)| {
                        let source = source.filter(|_| wants_source).map(Address::from);
                        reactor.deliver(id, &buffer[..len], source.as_ref());
                    })
                }
                Udp::WithControl(socket) => {
                    let batch = with_control.get_or_insert_with(|| Receiver::new(1, capacity));
                    let read = || batch.receive_with_control(socket.as_fd());
                    let received =
                        socket.async_io(Interest::READABLE | Interest::ERROR, read).await;
                    self.take_answer(id, received, |reactor, _| {
                        let (bytes, source) = batch.get(0);
                        reactor.deliver_with_control(id, bytes, source, batch.control(0));
                    })
                }
            };
            match answer {
                Ok(Some(slot)) => buffer = self.send(slot, buffer).await,
                Ok(None) => {}
                Err(error) => return self.fail(Error::os("receive a datagram")(error)),
            }
        }
    }

    /// Tells the worker of a receive, and keeps its first send for the caller's task.
    #[inline]
    fn take_answer<T>(
        self: &Rc<Self>,
        id: SocketId,
        received: io::Result<T>,
        deliver: impl FnOnce(&mut Reactor<W>, T),
    ) -> io::Result<Option<Slot>> {
        let mut reactor = self.join_turn();
        match received {
            Ok(datagram) => deliver(&mut reactor, datagram),
            Err(error) if is_bounce(&error) => reactor.bounced(id, error),
            Err(error) => return Err(error),
        }
        let answer = reactor.cx.outbox.take();
        self.dispatch(&mut reactor, None);
        Ok(answer)
    }

    /// Gives each queued send a task, so that none waits for another.
    #[inline]
    pub fn spawn_sends(self: &Rc<Self>, reactor: &mut Reactor<W>) {
        while let Some(slot) = reactor.cx.outbox.take() {
            // tokio-uring can't take a slice of an empty buffer.
            let buffer = vec![0; reactor.cx.outbox.datagram(slot).0.len() + 1];
            self.spawn(move |core| async move { drop(core.send(slot, buffer).await) });
        }
    }

    async fn send(&self, slot: Slot, mut buffer: Vec<u8>) -> Vec<u8> {
        let (socket, len, to, has_control) = {
            let outbox = &self.reactor.borrow().cx.outbox;
            let (bytes, &to) = outbox.datagram(slot);
            buffer.resize(buffer.len().max(bytes.len()), 0);
            buffer[..bytes.len()].copy_from_slice(bytes);
            let to = (to != Address::PEER).then(|| SocketAddr::from(to));
            (outbox.socket(slot), bytes.len(), to, outbox.control(slot).is_some())
        };
        let (sent, buffer) = match &self.sockets[socket.index()] {
            Udp::Native(socket) if !has_control => socket.send(buffer, len, to).await,
            socket => {
                let control = self.reactor.borrow().cx.outbox.control(slot).copied();
                let control = control.unwrap_or(SendControl::EMPTY);
                // Boxed, so that the task of every other send stays small.
                Box::pin(socket.send_with_control(buffer, len, to, control)).await
            }
        };
        if let Err(error) = sent {
            self.join_turn().send_failed(slot, error);
        } else {
            let mut reactor = self.reactor.borrow_mut();
            reactor.cx.outbox.release(slot);
            self.turn_if_awaited(&reactor);
        }
        buffer
    }
}

//! The tasks of UDP sockets.

use std::net::SocketAddr;
use std::rc::Rc;

use super::conductor::Core;
use super::{AsyncUdp, Runtime};
use crate::reactor::{Reactor, Slot};
use crate::sys::socket::is_bounce;
use crate::{Address, Error, SocketId, Worker};

impl<W: Worker, R: Runtime> Core<W, R> {
    /// One socket's task: receive, and send the answer.
    pub async fn serve_socket(self: Rc<Self>, id: SocketId, wants_source: bool) {
        let mut buffer = vec![0; self.reactor.borrow().receive_capacity()];
        loop {
            let received;
            (received, buffer) = self.sockets[id.index()].receive(buffer, wants_source).await;
            let answer = {
                let mut reactor = self.join_turn();
                match received {
                    Ok((len, source)) => {
                        let source = source.filter(|_| wants_source).map(Address::from);
                        reactor.deliver(id, &buffer[..len], source.as_ref());
                    }
                    Err(error) if is_bounce(&error) => reactor.bounced(id, error),
                    Err(error) => return self.fail(Error::os("receive a datagram")(error)),
                }
                let answer = reactor.cx.outbox.take();
                self.dispatch(&mut reactor, None);
                answer
            };
            if let Some(slot) = answer {
                buffer = self.send(slot, buffer).await;
            }
        }
    }

    /// Gives each queued send a task, so that none waits for another.
    #[inline]
    pub fn spawn_sends(self: &Rc<Self>, reactor: &mut Reactor<W>) {
        while let Some(slot) = reactor.cx.outbox.take() {
            // tokio-uring can't take a slice of an empty buffer.
            let (core, buffer) =
                (Rc::clone(self), vec![0; reactor.cx.outbox.datagram(slot).0.len() + 1]);
            self.spawn(async move { drop(core.send(slot, buffer).await) });
        }
    }

    async fn send(&self, slot: Slot, mut buffer: Vec<u8>) -> Vec<u8> {
        let (socket, len, to) = {
            let outbox = &self.reactor.borrow().cx.outbox;
            let (bytes, &to) = outbox.datagram(slot);
            buffer[..bytes.len()].copy_from_slice(bytes);
            (outbox.socket(slot), bytes.len(), (to != Address::PEER).then(|| SocketAddr::from(to)))
        };
        let (sent, buffer) = self.sockets[socket.index()].send(buffer, len, to).await;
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

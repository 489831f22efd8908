//! A thread's UDP sockets: one datagram in each system call.

use std::io;
use std::os::fd::AsFd;

use super::connection::Connection;
use crate::backend::Socket;
use crate::reactor::Count;
use crate::sys::socket::is_bounce;
use crate::{Error, Result, SocketId};

impl<M: Send + 'static> Connection<'_, M> {
    #[inline]
    pub fn receive(&mut self, id: SocketId, flags: i32) -> io::Result<usize> {
        let Socket { udp, details, .. } = &self.sockets[id.index()].0;
        self.batches.receiver.flags = flags;
        self.batches.receive(udp.as_fd(), *details)
    }

    #[inline]
    pub fn on_receive(&mut self, id: SocketId, received: io::Result<usize>) -> Result<()> {
        use io::ErrorKind::{Interrupted, WouldBlock};
        match received {
            Ok(count) => {
                self.batches.deliver((id, self.sockets[id.index()].0.details), count, self.reactor);
            }
            Err(error) if matches!(error.kind(), WouldBlock | Interrupted) => {}
            Err(error) if is_bounce(&error) => self.reactor.bounced(id, error),
            Err(error) => return Err(Error::os("receive a datagram")(error)),
        }
        Ok(())
    }

    #[inline]
    pub fn flush_outbox(&mut self) {
        let was_blocked = self.blocked;
        while let Some(slot) = self.blocked.take().or_else(|| self.reactor.cx.outbox.take()) {
            self.reactor.count(Count::Syscalls, 1);
            let outbox = &mut self.reactor.cx.outbox;
            let (socket, _) = &self.sockets[outbox.socket(slot).index()];
            match self.batches.send((socket.udp.as_fd(), socket.sends_control), &[slot], outbox) {
                Ok(_) => outbox.release(slot),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    self.blocked = Some(slot);
                    return self
                        .reactor
                        .count(Count::SendsBlocked, (was_blocked != Some(slot)).into());
                }
                Err(error) => self.reactor.send_failed(slot, error),
            }
        }
    }
}

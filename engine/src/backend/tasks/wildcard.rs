//! A UDP socket that answers from the address that was asked.
//!
//! Neither crate can receive control messages, so both make the calls when tokio finds it ready.

use std::cell::RefCell;
use std::io;
use std::os::fd::AsFd;

use tokio::io::Interest;
use tokio::net::UdpSocket;

use crate::Address;
use crate::sys::datagrams::{Receiver, Sender};
use crate::sys::packet_info::PacketInfo;

pub(super) struct WildcardUdp {
    socket: UdpSocket,
    sender: RefCell<Sender>,
}

impl WildcardUdp {
    pub fn adopt(socket: std::net::UdpSocket) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        Ok(Self { socket: UdpSocket::from_std(socket)?, sender: RefCell::new(Sender::new(1)) })
    }

    pub async fn receive(&self, receiver: &mut Receiver) -> io::Result<usize> {
        let receive = || receiver.receive_with_packet_info(self.socket.as_fd());
        self.socket.async_io(Interest::READABLE | Interest::ERROR, receive).await
    }

    pub async fn send(
        &self,
        bytes: &[u8],
        to: &Address,
        from: Option<&PacketInfo>,
    ) -> io::Result<usize> {
        let send = || {
            let datagram = std::iter::once(((bytes, to), from));
            self.sender.borrow_mut().send_with_packet_info(self.socket.as_fd(), datagram)
        };
        self.socket.async_io(Interest::WRITABLE, send).await
    }
}

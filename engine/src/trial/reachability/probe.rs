//! Asking whether another host is there, by the protocol of the load and apart from its queues.

use std::io;
use std::net::{IpAddr, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::thread;
use std::time::Duration;

pub(super) const TIMEOUT: Duration = Duration::from_millis(500);

/// The answer is empty, so no answer is ever taken for a question.
const QUESTION: &[u8] = b"?";

#[derive(Debug, Clone, Copy)]
pub(super) enum Probe {
    Datagram,
    Connection,
    /// For a process that may have ended, whose kernel then answers in its place.
    ConnectionOrRefusal,
}

impl Probe {
    /// Answers such probes at the address that it gives, for as long as the process lives.
    pub fn answer(self, ip: IpAddr) -> io::Result<SocketAddr> {
        let thread = thread::Builder::new().name("probe-answer".to_owned());
        if let Self::Datagram = self {
            let socket = UdpSocket::bind((ip, 0))?;
            let address = socket.local_addr()?;
            thread.spawn(move || {
                let mut bytes = [0; QUESTION.len() + 1];
                loop {
                    if let Ok((size, from)) = socket.recv_from(&mut bytes)
                        && bytes[..size] == *QUESTION
                    {
                        // Whoever asked reports that no answer came.
                        drop(socket.send_to(&[], from));
                    }
                }
            })?;
            return Ok(address);
        }
        let listener = TcpListener::bind((ip, 0))?;
        let address = listener.local_addr()?;
        thread.spawn(move || {
            loop {
                if listener.accept().is_err() {
                    thread::sleep(TIMEOUT);
                }
            }
        })?;
        Ok(address)
    }

    pub fn reaches(self, from: IpAddr, to: SocketAddr) -> bool {
        let ask = || -> io::Result<()> {
            let Self::Datagram = self else {
                return TcpStream::connect_timeout(&to, TIMEOUT).map(drop);
            };
            let socket = UdpSocket::bind((from, 0))?;
            socket.connect(to)?;
            socket.set_read_timeout(Some(TIMEOUT))?;
            socket.send(QUESTION)?;
            socket.recv(&mut [0]).map(drop)
        };
        match ask().map_err(|error| error.kind()) {
            Ok(()) => true,
            Err(io::ErrorKind::ConnectionRefused) => matches!(self, Self::ConnectionOrRefusal),
            Err(_) => false,
        }
    }
}

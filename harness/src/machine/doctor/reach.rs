//! Whether hosts reach each other. Each answers on two ephemeral ports, and then calls the others.

use std::io::{self, Read, Write};
use std::net::{IpAddr, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::thread;
use std::time::Duration;

use ringlab_engine::host;
use rustix::net::{self, AddressFamily, SocketType, sockopt};
use serde::{Deserialize, Serialize};

/// A datagram is sent at most this often, as one may be lost while an address is resolved.
const ATTEMPTS: u32 = 4;
const ATTEMPT: Duration = Duration::from_millis(500);
const PATIENCE: Duration = ATTEMPT.saturating_mul(ATTEMPTS);

/// Each call under way takes a thread and a socket.
const AT_ONCE: usize = 128;

/// Tells a call from any other traffic, which gets no answer.
type Token = [u8; 8];

/// Where a host answers.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Ports {
    udp: SocketAddr,
    tcp: SocketAddr,
    token: Token,
}

/// Why each kind of call to one host failed, if it did.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Reach {
    pub udp: Option<String>,
    pub tcp: Option<String>,
    /// The size of a full packet's payload, if only smaller ones got through.
    pub too_large: Option<usize>,
}

/// Answers calls for as long as this process lives.
pub(super) fn answer_on(address: IpAddr) -> io::Result<Ports> {
    let (udp, tcp) = (UdpSocket::bind((address, 0))?, TcpListener::bind((address, 0))?);
    let token = fastrand::u64(..).to_le_bytes();
    let ports = Ports { udp: udp.local_addr()?, tcp: tcp.local_addr()?, token };
    // An answer that can't be sent is for its caller to miss.
    thread::Builder::new().spawn(move || {
        let mut heard = Token::default();
        while let Ok((len, caller)) = udp.recv_from(&mut heard) {
            if heard[..len] == token {
                drop(udp.send_to(&token, caller));
            }
        }
    })?;
    thread::Builder::new().spawn(move || {
        tcp.incoming().map_while(Result::ok).for_each(|mut caller| drop(caller.write_all(b"!")));
    })?;
    Ok(ports)
}

/// Calls each of `others` from the address `own`.
pub(super) fn call_all(own: IpAddr, others: &[Ports]) -> io::Result<Vec<Reach>> {
    let mut reaches = Vec::new();
    for batch in others.chunks(AT_ONCE) {
        thread::scope(|scope| {
            let start =
                |&other| thread::Builder::new().spawn_scoped(scope, move || call(own, other));
            let calls = batch.iter().map(start).collect::<io::Result<Vec<_>>>()?;
            reaches.extend(calls.into_iter().map(|call| call.join().expect("it doesn't panic")));
            io::Result::Ok(())
        })?;
    }
    Ok(reaches)
}

fn call(own: IpAddr, other: Ports) -> Reach {
    let cause = |error: io::Error| match error.kind() {
        io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => {
            format!("no answer in {} s", PATIENCE.as_secs())
        }
        _ => error.to_string(),
    };
    let udp = call_udp(own, other, size_of::<Token>()).err().map(cause);
    let full = host::largest_whole_datagram(other.udp).map(|size| size.min(65_000));
    let too_large = full.filter(|&size| udp.is_none() && call_udp(own, other, size).is_err());
    Reach { udp, tcp: call_tcp(own, other).err().map(cause), too_large }
}

fn call_udp(own: IpAddr, other: Ports, size: usize) -> io::Result<()> {
    let socket = UdpSocket::bind((own, 0))?;
    socket.connect(other.udp)?;
    socket.set_read_timeout(Some(ATTEMPT))?;
    let mut datagram = other.token.to_vec();
    datagram.resize(size, 0);
    for _ in 0..ATTEMPTS {
        socket.send(&datagram)?;
        match socket.recv(&mut Token::default()) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            answer => return answer.map(drop),
        }
    }
    Err(io::ErrorKind::TimedOut.into())
}

fn call_tcp(own: IpAddr, other: Ports) -> io::Result<()> {
    let family = if own.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let socket = net::socket(family, SocketType::STREAM, None)?;
    net::bind(&socket, &SocketAddr::new(own, 0))?;
    sockopt::set_socket_timeout(&socket, sockopt::Timeout::Send, Some(PATIENCE))?;
    match net::connect(&socket, &other.tcp) {
        Err(rustix::io::Errno::INPROGRESS) => return Err(io::ErrorKind::TimedOut.into()),
        connected => connected?,
    }
    let mut stream = TcpStream::from(socket);
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.read_exact(&mut [0])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_answers_only_those_who_know_its_token() {
        let ports = answer_on([127, 0, 0, 2].into()).unwrap();
        let stranger = Ports { token: [1; 8], ..ports };
        let reaches = call_all([127, 0, 0, 3].into(), &[ports, stranger]).unwrap();
        assert!(matches!(reaches[0], Reach { udp: None, tcp: None, too_large: None }));
        assert_eq!(reaches[1].udp.as_deref(), Some("no answer in 2 s"));
    }
}

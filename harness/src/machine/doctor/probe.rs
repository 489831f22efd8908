//! Whether hosts reach each other. Each answers on two ephemeral ports, and then probes the others.

use std::io::{self, Read, Write};
use std::net::{IpAddr, SocketAddr, TcpListener, UdpSocket};
use std::thread;
use std::time::Duration;

use ringlab_engine::host;
use serde::{Deserialize, Serialize};
use socket2::{Domain, Socket, Type};

/// A datagram is sent at most this often, as one may be lost while an address is resolved.
const ATTEMPTS: u32 = 4;
const ATTEMPT: Duration = Duration::from_millis(500);
const TIMEOUT: Duration = ATTEMPT.saturating_mul(ATTEMPTS);

/// Each probe under way takes a thread and a socket.
const AT_ONCE: usize = 128;

/// Distinguishes a probe from other traffic, which gets no answer.
type Token = [u8; 8];

/// Where a host answers.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Ports {
    udp: SocketAddr,
    tcp: SocketAddr,
    token: Token,
}

/// Why each kind of probe to one host failed, if it did.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Reachability {
    pub udp: Option<String>,
    pub tcp: Option<String>,
    /// The size of a full packet's payload, if only smaller ones got through.
    pub too_large: Option<usize>,
}

/// Answers probes for as long as this process lives.
pub(super) fn listen(address: IpAddr) -> io::Result<Ports> {
    let (udp, tcp) = (UdpSocket::bind((address, 0))?, TcpListener::bind((address, 0))?);
    let token = fastrand::u64(..).to_le_bytes();
    let ports = Ports { udp: udp.local_addr()?, tcp: tcp.local_addr()?, token };
    // If an answer can't be sent, the probing host reports a timeout.
    thread::Builder::new().spawn(move || {
        let mut heard = Token::default();
        while let Ok((len, sender)) = udp.recv_from(&mut heard) {
            if heard[..len] == token {
                drop(udp.send_to(&token, sender));
            }
        }
    })?;
    thread::Builder::new().spawn(move || {
        tcp.incoming().map_while(Result::ok).for_each(|mut sender| drop(sender.write_all(b"!")));
    })?;
    Ok(ports)
}

/// Probes each of `others` from the address `own`.
pub(super) fn all(own: IpAddr, others: &[Ports]) -> io::Result<Vec<Reachability>> {
    let mut results = Vec::new();
    for batch in others.chunks(AT_ONCE) {
        thread::scope(|scope| {
            let start =
                |&other| thread::Builder::new().spawn_scoped(scope, move || probe(own, other));
            let probes = batch.iter().map(start).collect::<io::Result<Vec<_>>>()?;
            results.extend(probes.into_iter().map(|own| own.join().expect("it doesn't panic")));
            io::Result::Ok(())
        })?;
    }
    Ok(results)
}

fn probe(own: IpAddr, other: Ports) -> Reachability {
    let cause = |error: io::Error| match error.kind() {
        io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => {
            format!("no answer in {} s", TIMEOUT.as_secs())
        }
        _ => error.to_string(),
    };
    let udp = probe_udp(own, other, size_of::<Token>()).err().map(cause);
    let full = host::largest_whole_datagram(other.udp).map(|size| size.min(65_000));
    let too_large = full.filter(|&size| udp.is_none() && probe_udp(own, other, size).is_err());
    Reachability { udp, tcp: probe_tcp(own, other).err().map(cause), too_large }
}

fn probe_udp(own: IpAddr, other: Ports, size: usize) -> io::Result<()> {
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

fn probe_tcp(own: IpAddr, other: Ports) -> io::Result<()> {
    let mut socket = Socket::new(Domain::for_address(other.tcp), Type::STREAM, None)?;
    socket.bind(&SocketAddr::new(own, 0).into())?;
    socket.connect_timeout(&other.tcp.into(), TIMEOUT)?;
    socket.set_read_timeout(Some(TIMEOUT))?;
    socket.read_exact(&mut [0])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_answers_only_those_who_know_its_token() {
        let ports = listen([127, 0, 0, 2].into()).unwrap();
        let stranger = Ports { token: [1; 8], ..ports };
        let results = all([127, 0, 0, 3].into(), &[ports, stranger]).unwrap();
        assert!(matches!(results[0], Reachability { udp: None, tcp: None, too_large: None }));
        assert_eq!(results[1].udp.as_deref(), Some("no answer in 2 s"));
    }
}

//! Servers on loopback that behave as a test wants. They end with the test's process.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, UdpSocket};
use std::sync::Arc;
use std::thread;

/// Answers each read of each connection with what `answer` makes of it.
pub fn tcp(listen: &str, answer: impl Fn(&[u8]) -> Vec<u8> + Send + Sync + 'static) -> SocketAddr {
    let listener = TcpListener::bind(listen).unwrap();
    let (address, answer) = (listener.local_addr().unwrap(), Arc::new(answer));
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let answer = Arc::clone(&answer);
            thread::spawn(move || {
                stream.set_nodelay(true).unwrap();
                let mut buffer = vec![0; 1 << 16];
                while let Ok(length @ 1..) = stream.read(&mut buffer)
                    && stream.write_all(&answer(&buffer[..length])).is_ok()
                {}
            });
        }
    });
    address
}

/// Answers each datagram for which `answer` has something.
pub fn udp(
    listen: &str,
    mut answer: impl FnMut(&[u8]) -> Option<Vec<u8>> + Send + 'static,
) -> SocketAddr {
    let socket = UdpSocket::bind(listen).unwrap();
    let address = socket.local_addr().unwrap();
    thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok((length, from)) = socket.recv_from(&mut buffer) {
            if let Some(reply) = answer(&buffer[..length]) {
                socket.send_to(&reply, from).unwrap();
            }
        }
    });
    address
}

/// A server of either protocol that answers everything.
pub fn either(
    protocol: &str,
    listen: &str,
    answer: impl Fn(&[u8]) -> Vec<u8> + Send + Sync + 'static,
) -> SocketAddr {
    match protocol {
        "tcp" => tcp(listen, answer),
        _ => udp(listen, move |request| Some(answer(request))),
    }
}

/// A port that refuses both protocols, and that nobody else can take while this lives.
pub struct ClosedPort {
    pub address: SocketAddr,
    _holders: (socket2::Socket, UdpSocket),
}

impl ClosedPort {
    pub fn new() -> Self {
        loop {
            let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
            let address = udp.local_addr().unwrap();
            // Connected to itself, it takes no stranger's datagrams.
            udp.connect(address).unwrap();
            let tcp =
                socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
            if tcp.bind(&address.into()).is_ok() {
                return Self { address, _holders: (tcp, udp) };
            }
        }
    }
}

//! Servers on loopback that behave as a test wants. They end with the test's process.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream, UdpSocket};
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

/// Misses each `GET`, and says `OK` to any other command whose words are one line each.
pub fn empty_redis() -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let serve = |mut stream: TcpStream| {
        stream.set_nodelay(true).unwrap();
        let mut lines = BufReader::new(stream.try_clone().unwrap()).lines().map_while(Result::ok);
        while let Some(count) = lines.next() {
            let words: Vec<_> =
                lines.by_ref().take(2 * count[1..].parse::<usize>().unwrap()).collect();
            let reply =
                if words.get(1).is_some_and(|own| own == "GET") { b"$-1\r\n" } else { b"+OK\r\n" };
            if stream.write_all(reply).is_err() {
                break;
            }
        }
    };
    thread::spawn(move || {
        listener.incoming().flatten().for_each(|own| drop(thread::spawn(move || serve(own))));
    });
    address
}

/// Answers so many reads of each connection with `reply`, and closes it at the next. A reply of
/// HTTP/1.0 closes it at once.
pub fn closing(reply: &'static str, replies: usize) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            thread::spawn(move || {
                for nth in 0..=replies {
                    let is_open = matches!(stream.read(&mut [0; 4096]), Ok(1..));
                    if !is_open || nth == replies || stream.write_all(reply.as_bytes()).is_err() {
                        break;
                    }
                    if reply.starts_with("HTTP/1.0") {
                        break;
                    }
                }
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

//! `ringlab serve echo`, with clients that are polite and clients that are not.

mod kernel_errors;

use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::thread;
use std::time::Duration;

use rustix::process::{Pid, Signal};

use super::{WITH_THREADS, unless_refused};
use crate::support::{Lab, await_sleep, cpu_ticks, first_core, signal, status_field};

const PATIENCE: Option<Duration> = Some(Duration::from_secs(30));

/// Runs `test` against a server on each backend, which must then stop in good order.
fn on_each_backend(args: &str, test: impl Fn(SocketAddr, Pid)) {
    for (backend, how) in WITH_THREADS.into_iter().zip([Signal::INT, Signal::TERM].repeat(3)) {
        let lab = Lab::new();
        let server = lab.start(lab.command(&format!("serve echo --backend {backend} {args}")));
        if let Some(address) = server.address() {
            test(address, server.pid());
            signal(server.pid(), how);
        }
        if let Some(stopped) = unless_refused(server.finish()) {
            assert_eq!(stopped.exits(0).says("stopped: ").stdout.lines().count(), 1);
        }
    }
}

fn connect(address: SocketAddr) -> TcpStream {
    let stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(PATIENCE).unwrap();
    stream
}

fn assert_echoes(mut stream: &TcpStream) {
    let mut reply = [0; 5];
    stream.write_all(b"hello").unwrap();
    stream.read_exact(&mut reply).unwrap();
    assert_eq!(&reply, b"hello");
}

#[test]
fn a_client_that_half_closes_gets_all_its_bytes_and_then_the_end() {
    let sent: Vec<u8> = (0..1_000_000_u32).flat_map(u32::to_le_bytes).collect();
    on_each_backend("", |address, _| {
        let (stream, mut echoed) = (connect(address), Vec::new());
        thread::scope(|scope| {
            scope.spawn(|| {
                (&stream).write_all(&sent).unwrap();
                stream.shutdown(Shutdown::Write).unwrap();
            });
            (&stream).read_to_end(&mut echoed).unwrap();
        });
        assert!(echoed == sent, "{} of {} bytes came back", echoed.len(), sent.len());
    });
}

#[test]
fn datagrams_come_back_whole() {
    on_each_backend("--protocol udp", |address, _| {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        socket.set_read_timeout(PATIENCE).unwrap();
        for length in [0, 1, 1472, 65_507] {
            let (sent, mut reply) = (vec![length as u8; length], vec![0; 1 << 16]);
            socket.send_to(&sent, address).unwrap();
            let (echoed, from) = socket.recv_from(&mut reply).unwrap();
            assert!(from == address && reply[..echoed] == sent, "{echoed} of {length} bytes");
        }
    });
}

#[test]
fn the_largest_ipv6_datagrams_come_back_whole() {
    for listen in ["[::1]:0", "[::]:0"] {
        on_each_backend(&format!("--protocol udp --listen {listen}"), |address, _| {
            let socket = UdpSocket::bind("[::1]:0").unwrap();
            socket.connect(("::1", address.port())).unwrap();
            for length in [65_508, 65_527] {
                assert_echoes_datagram(&socket, length);
            }
        });
    }
}

fn assert_echoes_datagram(socket: &UdpSocket, length: usize) {
    let (sent, mut reply) = (vec![length as u8; length], vec![0; 1 << 16]);
    socket.set_read_timeout(PATIENCE).unwrap();
    socket.send(&sent).unwrap();
    let echoed = socket.recv(&mut reply).unwrap();
    assert!(reply[..echoed] == sent, "{echoed} of {length} bytes");
}

#[test]
fn a_server_on_a_wildcard_answers_from_the_address_that_was_asked() {
    for listen in ["0.0.0.0:0", "[::]:0"] {
        on_each_backend(&format!("--protocol udp --listen {listen}"), |address, _| {
            for asked in ["127.0.0.2", "127.0.0.1"] {
                let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
                socket.connect((asked, address.port())).unwrap();
                assert_echoes_datagram(&socket, 64);
            }
            // Nothing can leave from a broadcast address, so its interface's answers.
            let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
            socket.set_broadcast(true).unwrap();
            socket.set_read_timeout(PATIENCE).unwrap();
            socket.send_to(b"?", ("127.255.255.255", address.port())).unwrap();
            assert_eq!(
                socket.recv_from(&mut [0]).unwrap(),
                (1, ([127, 0, 0, 1], address.port()).into())
            );
        });
    }
}

#[test]
fn the_table_of_files_has_its_full_size_before_the_first_connection() {
    on_each_backend("--max-connections 600", |address, pid| {
        let before = status_field(pid, "FDSize").unwrap();
        let open: Vec<TcpStream> = (0..600).map(|_| connect(address)).collect();
        open.iter().for_each(assert_echoes);
        assert_eq!(status_field(pid, "FDSize").unwrap(), before);
    });
}

#[test]
fn a_client_that_never_reads_is_held_back_and_disturbs_nobody() {
    const MIB: usize = 1 << 20;
    let peak_bytes = |pid| {
        let kib = status_field(pid, "VmHWM").unwrap();
        kib.trim_end_matches(" kB").parse::<usize>().unwrap() * 1024
    };
    on_each_backend("", |address, pid| {
        let polite = connect(address);
        assert_echoes(&polite);
        let before = peak_bytes(pid);
        let (mut flood, chunk) = (connect(address), vec![7; MIB]);
        flood.set_write_timeout(Some(Duration::from_millis(500))).unwrap();
        let refusal = (0..256).find_map(|_| flood.write_all(&chunk).err());
        assert_eq!(refusal.map(|error| error.kind()), Some(ErrorKind::WouldBlock));
        assert_echoes(&polite);
        assert_echoes(&connect(address));
        assert!(peak_bytes(pid) < before + 32 * MIB, "{before} grew to {}", peak_bytes(pid));
    });
}

#[test]
fn idle_connections_cost_almost_no_cpu() {
    on_each_backend("", |address, pid| {
        let idle: Vec<TcpStream> = (0..200).map(|_| connect(address)).collect();
        idle.iter().for_each(assert_echoes);
        await_sleep(first_core(pid));
        // Nothing is awaited: a busy machine can only make it use less in this time.
        let before = cpu_ticks(pid);
        thread::sleep(Duration::from_secs(1));
        assert!(cpu_ticks(pid) - before <= 5, "{} ticks", cpu_ticks(pid) - before);
    });
}

#[test]
fn a_server_can_be_stopped_as_soon_as_it_listens() {
    on_each_backend("--cores 2 --oversubscribe", |address, _| assert_ne!(address.port(), 0));
}

#[test]
fn warnings_come_when_their_cause_does_and_only_once() {
    let lab = Lab::new();
    let args = "serve echo --backend epoll --max-connections 1 --cores 2 --oversubscribe";
    let mut command = lab.command(args);
    command.args(["--cpus", &rustix::thread::sched_getcpu().to_string()]);
    let server = lab.start(command);
    let address = server.address().unwrap();
    assert!(lab.read("stderr").contains("warning: oversubscribed"));
    let only = connect(address);
    assert_echoes(&only);
    for _ in 0..3 {
        assert_eq!(connect(address).read(&mut [0]).unwrap(), 0);
        server.await_words("warning: the server has all the connections");
    }
    signal(server.pid(), Signal::TERM);
    let said = server.finish().exits(0).says("all the connections it may have 3 times").stderr;
    assert_eq!(["oversubscribed", "has all"].map(|words| said.matches(words).count()), [1, 1]);
}

#[test]
fn a_server_warns_as_soon_as_it_drops_datagrams() {
    let lab = Lab::new();
    let server = lab.start(lab.command("serve echo --backend epoll --protocol udp"));
    let (address, socket) = (server.address().unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    signal(server.pid(), Signal::STOP);
    for _ in 0..400 {
        socket.send_to(&vec![0; 60_000], address).unwrap();
    }
    signal(server.pid(), Signal::CONT);
    server.await_words("warning: full sockets are dropping requests");
}

#[test]
fn a_busy_port_is_an_error_that_names_it() {
    let (tcp, udp) = (TcpListener::bind("127.0.0.1:0"), UdpSocket::bind("127.0.0.1:0"));
    let (tcp, udp) = (tcp.unwrap(), udp.unwrap());
    let lab = Lab::new();
    let own = lab.start(lab.command("serve echo --backend epoll --protocol udp"));
    let taken =
        [("tcp", tcp.local_addr().ok()), ("udp", udp.local_addr().ok()), ("udp", own.address())];
    for (protocol, address) in taken {
        let (lab, address) = (Lab::new(), address.unwrap().to_string());
        let args = format!("serve echo --backend epoll --protocol {protocol} --listen {address}");
        let second = lab.start(lab.command(&args));
        assert_eq!(second.address(), None, "two servers listen on {address}");
        second.finish().exits(1).says(&address).says("in use");
    }
}

#[test]
fn lists_and_options_without_effect_are_refused() {
    for (args, cause) in [
        ("--backend epoll,tokio", "a server takes one value"),
        ("--cores 1-2", "a server takes one value"),
        ("--backend epoll --uring-sqpoll", "an option of io_uring"),
        ("--rate 100", "--rate"),
        ("--duration 1s", "--duration"),
        ("--listen localhost", "a host and a port"),
    ] {
        Lab::new().run(&format!("serve echo {args}")).exits(2).says(cause);
    }
}

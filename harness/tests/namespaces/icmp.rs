//! A server whose host answers some requests with ICMP errors.

use std::net::{SocketAddr, UdpSocket};
use std::{env, thread};

use socket2::{Domain, Protocol, Socket, Type};

use crate::support::{Lab, finish};
use crate::{BACKENDS, metrics};

/// One type and code for each errno that a connected socket is given: unreachable protocol, port,
/// network, host, isolated host and filtered host, and a parameter problem.
const ERRORS: [[u8; 2]; 7] = [[3, 2], [3, 3], [3, 6], [3, 7], [3, 8], [3, 13], [12, 0]];

/// An ICMP error about a datagram between two ports of 127.0.0.1.
fn icmp(kind: [u8; 2], from: SocketAddr, to: SocketAddr) -> Vec<u8> {
    let ip = [0x45, 0, 0, 28, 0, 0, 0, 0, 64, 17, 0, 0, 127, 0, 0, 1, 127, 0, 0, 1];
    let udp = [from.port(), to.port(), 8, 0].map(u16::to_be_bytes).concat();
    let mut packet = [&kind[..], &[0; 6], &ip, &udp].concat();
    let sum: u32 = packet.chunks(2).map(|pair| u32::from(pair[0]) << 8 | u32::from(pair[1])).sum();
    packet[2..4].copy_from_slice(&(!((sum % 0xffff) as u16)).to_be_bytes());
    packet
}

/// Echoes until an empty datagram comes. Each error precedes one of the first replies, and then
/// the first error takes the place of one.
fn serve(socket: &UdpSocket) {
    let raw = Socket::new(Domain::IPV4, Type::RAW, Some(Protocol::ICMPV4)).unwrap();
    let (own, mut bytes) = (socket.local_addr().unwrap(), [0; 64]);
    for request in 0_usize.. {
        let (len @ 1.., client) = socket.recv_from(&mut bytes).unwrap() else { return };
        if (1..=ERRORS.len() + 1).contains(&request) {
            let kind = ERRORS[(request - 1) % ERRORS.len()];
            raw.send_to(&icmp(kind, client, own), &client.into()).unwrap();
        }
        if request != ERRORS.len() + 1 {
            socket.send_to(&bytes[..len], client).unwrap();
        }
    }
}

#[test]
fn an_icmp_error_costs_its_request_and_not_the_trial() {
    const INSIDE: &str = "RINGLAB_TEST_HAS_OWN_NETWORK";
    if env::var_os(INSIDE).is_none() {
        let mut again = Lab::new().program("unshare", "--net sh -c");
        again.arg("ip link set lo up && exec \"$0\" icmp::").arg(env::current_exe().unwrap());
        finish(again.env(INSIDE, "1").current_dir("/")).exits(0).prints("1 passed");
        return;
    }
    for backend in BACKENDS {
        let (lab, socket) = (Lab::new(), UdpSocket::bind("127.0.0.1:0").unwrap());
        let target = socket.local_addr().unwrap();
        let run = thread::scope(|scope| {
            scope.spawn(|| serve(&socket));
            let run = lab.run(&format!(
                "run echo --protocol udp --target {target} --client-backend {backend} --connections 1 \
                 --warmup 0 --duration 2s --request-timeout 1s --out run"
            ));
            socket.send_to(&[], target).unwrap();
            run
        });
        run.exits(0);
        let metrics = metrics(&lab);
        assert!(metrics["ok"].as_u64().unwrap() > ERRORS.len() as u64, "{backend}: {metrics}");
        assert_eq!(metrics["timed_out"], 1, "{backend}");
    }
}

//! socat as the server of `run echo --target`, and as a client of `serve echo`.

use std::fs::{self, File};
use std::net::{TcpListener, UdpSocket};

use rustix::process::{Signal, kill_process_group};

use crate::BACKENDS;
use crate::support::{Lab, await_some, finish, signal};

/// Loads a socat that listens as `listen` says, from each backend.
fn load_socat(protocol: &str, listen: &str, port: u16, load: &str) {
    let home = Lab::new();
    let args = format!("-d -d {listen}:{port},bind=127.0.0.1,reuseaddr,fork PIPE");
    let socat = home.start(home.program("socat", &args));
    let is_ready = |log: String| log.contains("listening on") || log.contains("receiving on");
    await_some("socat", || is_ready(home.read("stderr")).then_some(()));
    let runs = BACKENDS.map(|backend| {
        let target = format!("--target localhost:{port} --protocol {protocol}");
        let flags =
            format!("--client-backend {backend} --duration 1s --warmup 200ms --format json");
        Lab::new().run(&format!("run echo {target} {load} {flags}"))
    });
    // It has forked a child for each peer.
    kill_process_group(socat.pid(), Signal::KILL).unwrap();
    for run in runs {
        let metrics = &run.json()["points"][0]["metrics"];
        assert!(
            metrics["ok"].as_u64() > Some(0) && metrics["ok"] == metrics["offered"],
            "{metrics}"
        );
    }
}

/// Sends `length` bytes through each backend's server with socat, which must get them all back.
fn serve_socat(protocol: &str, length: usize) {
    let sent: Vec<u8> = std::iter::repeat_with(|| fastrand::u8(..)).take(length).collect();
    for backend in BACKENDS {
        let lab = Lab::new();
        lab.write("sent", &sent);
        let args = format!("serve echo --backend {backend} --protocol {protocol}");
        let server = lab.start(lab.command(&args));
        let address = server.address().unwrap_or_else(|| panic!("{}", lab.read("stderr")));
        let mut socat = lab.program("socat", &format!("-t 2 - {protocol}:{address}"));
        socat.stdin(File::open(lab.path("sent")).unwrap());
        finish(socat.stdout(File::create(lab.path("echoed")).unwrap())).exits(0);
        assert!(fs::read(lab.path("echoed")).unwrap() == sent, "{backend} changed the bytes");
        signal(server.pid(), Signal::TERM);
        server.finish().exits(0);
    }
}

#[test]
fn the_generator_loads_socat_over_tcp() {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    load_socat("tcp", "TCP4-LISTEN", port, "--connections 4 --pipeline 2 --payload-size 1k");
}

/// socat forks for each datagram, so it gets a rate that it can keep up with.
#[test]
fn the_generator_loads_socat_over_udp() {
    let port = UdpSocket::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    load_socat("udp", "UDP4-RECVFROM", port, "--connections 1 --pipeline 1 --rate 20");
}

#[test]
fn the_server_echoes_socat_over_tcp() {
    serve_socat("tcp", 8 << 20);
}

#[test]
fn the_server_echoes_socat_over_udp() {
    serve_socat("udp", 4000);
}

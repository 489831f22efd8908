//! Other people's servers, each in a folder of its own on loopback.

use std::net::{TcpListener, TcpStream};

use serde_json::Value;

use crate::support::{Lab, Running, await_some, finish, is_alive};

/// Ports that were free a moment ago.
pub fn free_ports<const N: usize>() -> [u16; N] {
    let listeners = [(); N].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    listeners.map(|own| own.local_addr().unwrap().port())
}

/// Starts a server, and waits until it listens on `port`.
pub fn start<'a>(home: &'a Lab, program: &str, args: &str, port: u16) -> Running<'a> {
    let server = home.start(home.program(program, args));
    await_some(program, || {
        assert!(is_alive(server.pid()), "{}{}", home.read("stdout"), home.read("stderr"));
        TcpStream::connect(("127.0.0.1", port)).ok()
    });
    server
}

/// Makes `cert.pem` and `key.pem` for `lab.example`, as manuals say to. Gives the first one's path.
pub fn self_sign(home: &Lab) -> String {
    let request = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=lab.example \
                   -addext subjectAltName=DNS:lab.example";
    finish(&mut home.program("openssl", request)).exits(0);
    home.path("cert.pem").display().to_string()
}

/// One trial that must go well. It has no warm-up, as the server would count that too.
pub fn trial(args: &str, verbatim: &[&str]) -> Value {
    let lab = Lab::new();
    let common = "--warmup 0 --duration 300ms --request-timeout 30s --out run";
    finish(lab.command(&format!("run {args} {common}")).args(verbatim)).exits(0);
    lab.records().remove(0)
}

#[track_caller]
pub fn count(record: &Value, name: &str) -> u64 {
    record["metrics"][name].as_u64().unwrap_or_else(|| panic!("no {name} in {record}"))
}

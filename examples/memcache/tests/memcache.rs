//! The example's protocol has open loops, searches, `--target` and `serve` without a line for them.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::thread;

use serde_json::Value;
use tempfile::TempDir;

const BINARY: &str = env!("CARGO_BIN_EXE_memcache");

/// The metrics of each point.
fn run(args: &str) -> Vec<Value> {
    let (folder, mut command) = (TempDir::new().unwrap(), Command::new(BINARY));
    let common = "run memcache --client-backend epoll --oversubscribe --connections 2 \
                  --warmup 0 --repeat 1 --request-timeout 1m --format json";
    command.args(common.split(' ')).args(args.split(' ')).current_dir(&folder);
    let output = command.output().unwrap();
    assert!(output.status.success(), "{args}: {}", String::from_utf8_lossy(&output.stderr));
    let results: Value = serde_json::from_slice(&output.stdout).unwrap();
    results["points"].as_array().unwrap().iter().map(|point| point["metrics"].clone()).collect()
}

fn counts(metrics: &Value) -> [u64; 3] {
    ["offered", "ok", "misses"].map(|name| metrics[name].as_f64().unwrap() as u64)
}

struct Served(Child);

impl Drop for Served {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

#[test]
fn replies_of_any_size_are_counted_at_a_set_rate() {
    let points = run("--backend epoll --value-size 0,100,1M --rate 100 --duration 200ms");
    assert_eq!(points.iter().map(counts).collect::<Vec<_>>(), [[20, 20, 0]; 3]);
}

#[test]
fn a_search_finds_a_rate() {
    let points = run("--backend epoll --slo p50=10s --duration 200ms --pipeline 1");
    let [offered, ok, _] = counts(&points[0]);
    assert!(ok >= 20 && ok >= offered, "{}", points[0]);
}

#[test]
fn its_server_serves_any_client_and_is_a_target() {
    let mut command = Command::new(BINARY);
    command.args("serve memcache --backend epoll --value-size 3".split(' '));
    let mut server = Served(command.stdout(Stdio::piped()).spawn().unwrap());
    let line = BufReader::new(server.0.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    let address = line.strip_prefix("listening on ").unwrap();

    let (mut client, mut replies) = (TcpStream::connect(address).unwrap(), String::new());
    client.write_all(b"get other\r\nget ringlab\r\nflush_all\r\nget ringlab\r\n").unwrap();
    client.read_to_string(&mut replies).unwrap();
    assert_eq!(replies, "END\r\nVALUE ringlab 0 3\r\nxxx\r\nEND\r\nERROR\r\n");

    let points = run(&format!("--target {address} --value-size 3 --rate 100 --duration 200ms"));
    assert_eq!(counts(&points[0]), [20, 20, 0]);
}

#[test]
fn a_target_without_the_key_gives_misses() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let mut gets = BufReader::new(stream.try_clone().unwrap()).lines();
            thread::spawn(move || {
                gets.try_for_each(|get| get.and((&stream).write_all(b"END\r\n")))
            });
        }
    });
    let points = run(&format!("--target {address} --rate 100 --duration 200ms"));
    assert_eq!(counts(&points[0]), [20; 3]);
}

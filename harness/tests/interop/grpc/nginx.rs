//! The generator's own HTTP/2 against nginx's, as a proxy in front of our server.

use super::serve;
use crate::daemons::{count, free_ports, start, trial};
use crate::support::{Lab, await_some};

#[test]
fn nginx_logs_every_call_that_we_count_though_it_sends_goaway_after_fifty() {
    let (home, ours) = (Lab::new(), Lab::new());
    let (_server, upstream) = serve(&ours, "");
    let [port] = free_ports();
    let config = include_str!("nginx.conf").replace("PORT", &port.to_string());
    home.write("nginx.conf", config.replace("UPSTREAM", &upstream.to_string()));
    let _nginx = start(&home, "nginx", "-p . -c nginx.conf -e stderr", port);
    // A field that Health/Check doesn't know, of 128 KiB: twice nginx's window.
    home.write("large", [&[0x12, 0x80, 0x80, 0x08][..], &vec![0; 128 << 10]].concat());
    home.write("empty", "");
    // It is under nginx's 8 KiB only in Huffman's code.
    let metadata = format!("--metadata x-token={}", "aceiost012".repeat(900));
    for (body, load) in [("empty", "--pipeline 8"), ("large", "--pipeline 2"), ("empty", &metadata)]
    {
        let args = format!(
            "grpc --target 127.0.0.1:{port} --method grpc.health.v1.Health/Check --request-body {} \
             --connections 2 {load}",
            home.path(body).display()
        );
        let record = trial(&args, &[]);
        let offered = count(&record, "offered");
        assert!(offered > 0 && count(&record, "ok") == offered, "{body}: {record}");
        let calls = || {
            home.read("access.log").lines().filter(|line| line.ends_with("/Check 200 0")).count()
                as u64
        };
        let logged = await_some("nginx's log", || Some(calls()).filter(|&own| own >= offered));
        assert_eq!(logged, offered, "{body}");
        home.write("access.log", "");
    }
}

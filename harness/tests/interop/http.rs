//! `http` against nginx, and `serve http` against curl, wrk and h2load.

use rustix::process::Signal;

use crate::BACKENDS;
use crate::daemons::{count, free_ports, self_sign, start, trial};
use crate::support::{Lab, Running, await_some, finish, signal};

/// With its plain port and its secure one.
fn nginx<'a>(home: &'a Lab, versions: &str) -> (Running<'a>, [u16; 2]) {
    let ports @ [plain, secure] = free_ports();
    let config = include_str!("nginx.conf").replace("PLAIN", &plain.to_string());
    home.write(
        "nginx.conf",
        config.replace("SECURE", &secure.to_string()).replace("VERSIONS", versions),
    );
    (start(home, "nginx", "-p . -c nginx.conf -e stderr", secure), ports)
}

/// Empties the log, once it has as many lines as `expected`. nginx writes one after its reply.
fn take_log(home: &Lab, expected: u64) -> String {
    let is_whole = |log: &String| log.lines().count() as u64 >= expected;
    let log = await_some("nginx's log", || Some(home.read("access.log")).filter(is_whole));
    home.write("access.log", "");
    log
}

#[test]
fn nginxs_log_equals_our_counts_though_it_closes_after_every_seventh_request() {
    let home = Lab::new();
    let trust = format!("--tls-ca {} --authority lab.example", self_sign(&home));
    let (_nginx, [plain, secure]) = nginx(&home, "TLSv1.3");
    let cases = [
        ("/", "--response-size 5", "ok", "200"),
        ("/", "--pipeline 5", "ok", "200"),
        ("/", "--method HEAD --rate 1k", "ok", "200"),
        ("/", "--method POST --payload-size 10k", "ok", "200"),
        ("/chunked", "--response-size 5 --pipeline 3", "ok", "200"),
        ("/until-close", "--response-size 5 --rate 500", "ok", "200"),
        ("/empty", "", "ok", "204"),
        ("/busy", "", "rejected", "503"),
        ("/missing", "", "failed", "404"),
    ];
    let origins = [
        (format!("http://127.0.0.1:{plain}"), ""),
        (format!("https://127.0.0.1:{secure}"), &trust),
    ];
    for ((path, load, result, status), backend) in cases.into_iter().zip(BACKENDS.iter().cycle()) {
        for (origin, tls) in &origins {
            let args = format!(
                "http --target {origin}{path} {tls} {load} --connections 3 --client-backend {backend}"
            );
            let record = trial(&args, &[]);
            let offered = count(&record, "offered");
            assert!(offered > 0 && count(&record, result) == offered, "{args}: {record}");
            let log = take_log(&home, offered);
            assert_eq!(log.lines().count() as u64, offered, "{args}");
            assert!(log.lines().all(|line| line.starts_with(status)), "{args}");
        }
    }
}

#[test]
fn nginx_agrees_on_which_sessions_were_resumed_and_its_certificate_is_verified() {
    for version in ["TLSv1.2", "TLSv1.3"] {
        let home = Lab::new();
        let certificate = self_sign(&home);
        let (_nginx, [_, secure]) = nginx(&home, version);
        let target = format!("http --target https://127.0.0.1:{secure} --connections 2");
        for (resumption, resumed) in [("off", 0), ("on", 28)] {
            let churn = "--requests-per-connection 1 --rate 100 --tls-insecure";
            let record = trial(&format!("{target} {churn} --tls-resumption {resumption}"), &[]);
            assert_eq!(record["effective"]["client_tls_version"], version);
            assert_eq!(take_log(&home, 30).matches("200 r").count(), resumed, "{version}");
            let ours = count(&record, "tls_resumed");
            assert_eq!(ours, if resumed == 0 { 0 } else { count(&record, "tls_handshakes") });
        }
        let run = |args: &str| Lab::new().run(&format!("run {args} --duration 100ms")).exits(1);
        run(&target).says("--tls-ca");
        run(&format!("{target} --tls-ca {certificate}")).says("--authority");
        run(&format!("http --target 127.0.0.1:{secure}")).says("add --tls");
    }
}

#[test]
fn nginx_is_started_for_each_trial_where_the_target_says() {
    let home = Lab::new();
    self_sign(&home);
    let [plain, _] = nginx(&home, "TLSv1.3").1;
    let server = format!("nginx=nginx -p '{}' -c nginx.conf -e stderr", home.path("").display());
    let record =
        trial(&format!("http --target 127.0.0.1:{plain} --rate 50%"), &["--server", &server]);
    assert!(count(&record, "ok") > 0 && record["metrics"]["cpu_per_op_ns"].as_f64() > Some(0.0));
}

/// Its certificate has only a common name, and it ends each reply by ending the session.
#[test]
fn openssls_own_server_is_trusted_and_read() {
    let (home, [port]) = (Lab::new(), free_ports());
    let request =
        "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=lab.example";
    finish(&mut home.program("openssl", request)).exits(0);
    let args = format!("s_server -accept 127.0.0.1:{port} -cert cert.pem -key key.pem -www");
    let _server = start(&home, "openssl", &args, port);
    let target = format!(
        "http --target https://127.0.0.1:{port} --connections 1 --tls-ca {}",
        home.path("cert.pem").display()
    );
    assert_eq!(count(&trial(&format!("{target} --authority lab.example --rate 20"), &[]), "ok"), 6);
    Lab::new().run(&format!("run {target} --authority lab.exampl")).exits(1).says("--authority");
}

#[test]
fn curl_wrk_and_h2load_are_served() {
    for scheme in ["http", "https"] {
        let (home, lab) = (Lab::new(), Lab::new());
        let certificate = self_sign(&home);
        let tls =
            if scheme == "https" { "--tls --tls-cert cert.pem --tls-key key.pem" } else { "" };
        let server = home.start(home.command(&format!("serve http --response-size 100k {tls}")));
        let address = server.address().unwrap();
        let (url, port) = (format!("{scheme}://{address}/"), address.port());
        lab.write("body", "x".repeat(2 << 20));
        for request in
            ["", "--http1.0", "--data-binary @body", "-T body -H Transfer-Encoding:chunked"]
        {
            let args = format!(
                "-sS --noproxy * --cacert {certificate} --resolve lab.example:{port}:127.0.0.1 -o reply \
                 -w %{{http_code}}:%{{size_download}} {request} {scheme}://lab.example:{port}/a"
            );
            finish(&mut lab.program("curl", &args)).exits(0).prints("200:102400");
        }
        let h2load = finish(&mut lab.program("h2load", &format!("--h1 -n 200 -c 4 -m 5 {url}")));
        h2load.exits(0).prints("200 succeeded, 0 failed");
        let wrk = finish(&mut lab.program("wrk", &format!("-t 1 -c 4 -d 1s --timeout 30s {url}")))
            .exits(0);
        assert!(
            wrk.stdout.contains("requests in") && !wrk.stdout.contains("errors"),
            "{}",
            wrk.stdout
        );
        signal(server.pid(), Signal::TERM);
        assert!(!server.finish().exits(0).stderr.contains("bad request"));
    }
}

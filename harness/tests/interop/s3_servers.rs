//! Real S3 servers on loopback, which check signatures: SeaweedFS, and rclone for TLS.

use std::fs;
use std::net::TcpListener;

use serde_json::json;

use crate::support::{BRIEF, Finished, Lab, await_some, finish};

const KEY: &str = "lab-key";
const SECRET: &str = "lab/secret+1";
/// Every kind of character that a signature must encode.
const ADDRESS: &str = "s3://lab/kernel=7.3+rc1/größe&100%";

/// SeaweedFS's servers, each of which has a port for HTTP and one for gRPC.
const PARTS: [&str; 4] = ["master", "volume", "filer", "s3"];

fn free_ports<const N: usize>() -> [u16; N] {
    let listeners = [(); N].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    listeners.map(|listener| listener.local_addr().unwrap().port())
}

fn run(lab: &Lab, endpoint: &str, more: &[(&str, &str)], args: &str) -> Finished {
    let keys = [
        ("AWS_ACCESS_KEY_ID", KEY),
        ("AWS_SECRET_ACCESS_KEY", SECRET),
        ("AWS_ENDPOINT_URL", endpoint),
    ];
    finish(lab.command(args).env_clear().envs(keys).envs(more.iter().copied()))
}

fn rclone(lab: &Lab, endpoint: &str, args: &str) -> Finished {
    let remote = format!(
        "--s3-provider SeaweedFS --s3-endpoint {endpoint} --s3-access-key-id {KEY} \
         --s3-secret-access-key {SECRET} --config /dev/null --retries 1 --low-level-retries 1"
    );
    let path = std::env::var_os("PATH").unwrap();
    finish(lab.program("rclone", &format!("{remote} {args}")).env_clear().env("PATH", path))
}

#[test]
fn a_run_goes_to_seaweedfs_and_back() {
    let (home, lab) = (Lab::new(), Lab::new());
    let ports = free_ports::<8>();
    let endpoint = format!("http://127.0.0.1:{}", ports[6]);
    let again = format!("run --resume run --upload {ADDRESS}");
    run(&lab, &endpoint, &[], &format!("{BRIEF} --upload {ADDRESS}"))
        .exits(1)
        .says("no whole answer");

    let credentials = json!([{"accessKey": KEY, "secretKey": SECRET}]);
    let identity = json!({"name": "lab", "credentials": credentials, "actions": ["Admin", "Read", "Write", "List"]});
    home.write("s3.json", json!({"identities": [identity]}).to_string());
    let flags = PARTS
        .iter()
        .zip(ports.chunks(2))
        .map(|(part, ports)| format!("-{part}.port={} -{part}.port.grpc={}", ports[0], ports[1]));
    let args = format!(
        "server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -s3 -s3.config=s3.json \
         -s3.port.iceberg=0 -s3.localSocket=s3.sock -filer.localSocket=filer.sock \
          -master.volumeSizeLimitMB=16 -volume.minFreeSpace=1MiB {}",
        flags.collect::<Vec<_>>().join(" ")
    );
    let server = home.start(home.program("weed", &args));
    await_some("SeaweedFS", || {
        (rclone(&lab, &endpoint, "mkdir :s3:lab").status == Some(0)).then_some(())
    });

    run(&lab, &endpoint, &[("AWS_SECRET_ACCESS_KEY", "wrong")], &again)
        .exits(1)
        .says("check the keys");
    run(&lab, &endpoint, &[], &again).exits(0);
    rclone(&lab, &endpoint, &format!("copy {} copy", ADDRESS.replace("s3://", ":s3:"))).exits(0);
    for name in ["run.json", "trials.jsonl"] {
        assert_eq!(lab.read(&format!("copy/{name}")), lab.read(&format!("run/{name}")));
    }
    let [remote, local] = [ADDRESS, "run"].map(|base| {
        run(&lab, &endpoint, &[], &format!("compare {base} run --format csv")).exits(0).stdout
    });
    assert_eq!(remote, local);
    run(&lab, &endpoint, &[], "compare s3://lab/none run").exits(2).says("it has no run.json");

    // No flag moves these sockets of SeaweedFS into the test's folder.
    drop(server);
    for (part, ports) in PARTS.iter().zip(ports.chunks(2)) {
        let socket = format!("/tmp/seaweedfs-{part}-grpc-{}.sock", ports[1]);
        if fs::exists(&socket).unwrap() {
            fs::remove_file(socket).unwrap();
        }
    }
}

#[test]
fn tls_trusts_only_the_certificates_that_it_is_given() {
    let (home, lab) = (Lab::new(), Lab::new());
    let certificate = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -days 1 -subj /CN=lab \
                       -addext subjectAltName=IP:127.0.0.1";
    finish(&mut home.program("openssl", certificate)).exits(0);
    fs::create_dir_all(home.path("buckets/lab")).unwrap();
    let [port] = free_ports();
    let args = format!(
        "serve s3 buckets --addr 127.0.0.1:{port} --auth-key {KEY},{SECRET} --cert cert.pem --key key.pem \
         --config /dev/null"
    );
    let _server = home.start(home.program("rclone", &args));
    await_some("rclone", || home.read("stderr").contains("Starting s3 server").then_some(()));

    let (endpoint, bundle) = (format!("https://127.0.0.1:{port}"), home.path("cert.pem"));
    run(&lab, &endpoint, &[], &format!("{BRIEF} --upload s3://lab/a")).exits(1).says("certificate");
    let trusting = [("AWS_CA_BUNDLE", bundle.to_str().unwrap())];
    run(&lab, &endpoint, &trusting, "run --resume run --upload s3://lab/a").exits(0);
    assert_eq!(home.read("buckets/lab/a/trials.jsonl"), lab.read("run/trials.jsonl"));
}

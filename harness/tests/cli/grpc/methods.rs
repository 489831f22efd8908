//! What the methods and paths answer.

use super::channel::{CALL, HEALTH, LIST, framed, text_field};
use super::{TWO_CORES, on_each_backend, on_epoll};
use crate::support::Lab;

const HEALTHZ: &str = "/ray.serve.RayServeAPIService/Healthz";

#[test]
fn every_method_answers_on_every_backend() {
    let stopped = on_each_backend(TWO_CORES, |server| {
        for channel in [server.connect(), server.connect()] {
            let request = [text_field("ada"), vec![0x18, 21]].concat();
            let reply = [text_field("ada"), vec![0x10, 42]].concat();
            channel.start(CALL, &[("application", "any")], &request).reply().is(&reply);
            channel.start(LIST, &[], &[]).reply().is(&text_field("default"));
            channel.start(HEALTHZ, &[], &[]).reply().is(&text_field("success"));
            channel.assert_healthy();
            assert_eq!(channel.get("/-/healthz").text(), (200, "success"));
            assert_eq!(channel.get("/-/routes").text(), (200, r#"{"/":"default"}"#));
            // Only a scenario's server can be steered.
            assert_eq!(
                channel.open("POST", "/-/hold", &[]).end(b"x").reply().text(),
                (200, "default")
            );
        }
    });
    for server in stopped {
        server.says("calls 14, ok 14, rejected 0").says("most ongoing 1, most queued 0");
    }
}

#[test]
fn the_largest_message_comes_back_however_it_is_cut() {
    let name = "n".repeat((4 << 20) - 5);
    on_each_backend("", |server| {
        let channel = server.connect();
        channel.greet(&name, &[]).reply().greets(&name);
        let mut call = channel.open_grpc(CALL, &[]);
        for byte in framed(&text_field("drop by drop")) {
            call.send(&[byte]);
            channel.assert_healthy();
        }
        call.end(&[]).reply().greets("drop by drop");
    });
}

#[test]
fn a_request_keeps_its_id_or_gets_one() {
    let is_uuid = |id: &str| {
        id.split('-').map(str::len).eq([8, 4, 4, 4, 12])
            && &id[14..15] == "4"
            && "89ab".contains(&id[19..20])
    };
    on_epoll("", |server| {
        let channel = server.connect();
        let id = |metadata| channel.greet("x", metadata).reply().trailers["request_id"].clone();
        assert_eq!(id(&[("request_id", "mine")]), "mine");
        let made = [id(&[]), id(&[("request_id", "")])];
        assert!(
            made[0] != made[1] && made.iter().all(|id| is_uuid(id.to_str().unwrap())),
            "{made:?}"
        );
        assert_eq!(channel.start("/no.Such/Method", &[], &[]).reply().header("request_id"), None);

        let plain = channel.open("HEAD", "/", &[("x-request-id", "mine")]).end(&[]).reply();
        assert_eq!((plain.header("x-request-id"), plain.text()), (Some("mine"), (200, "")));
        assert!(is_uuid(channel.get("/").header("x-request-id").unwrap()));
    });
}

#[test]
fn reflection_answers_each_question_of_a_stream() {
    on_epoll("", |server| {
        let channel = server.connect();
        for version in ["v1", "v1alpha"] {
            let path = format!("/grpc.reflection.{version}.ServerReflection/ServerReflectionInfo");
            let mut stream = channel.open_grpc(&path, &[]);
            for _ in 0..2 {
                stream.send(&framed(&[0x3a, 0]));
                let services = String::from_utf8_lossy(&stream.chunk().unwrap()).into_owned();
                assert!(services.contains("ray.serve.UserDefinedService"), "{services}");
            }
            assert_eq!(stream.end(&[]).reply().code(), 0);
        }
    });
}

#[test]
fn a_bad_call_gets_its_status_and_the_connection_goes_on() {
    let one = framed(&text_field("x"));
    on_epoll("", |server| {
        let channel = server.connect();
        for (body, code, words) in [
            (&[0, 0, 0x40, 0, 1][..], 8, "4194305 bytes, and the limit is 4194304"),
            (&[1, 0, 0, 0, 0], 13, "grpc-encoding names no compression"),
            (&[7, 0, 0, 0, 0], 13, "flag"),
            (&one[..6], 13, "in the middle"),
            (&[], 12, "exactly one"),
            (&one.repeat(2), 12, "exactly one"),
            (&framed(&[0x0a, 9]), 13, "not this method's"),
        ] {
            channel.open_grpc(CALL, &[]).end(body).reply().fails(code, words);
        }
        channel.greet(&"n".repeat(5 << 20), &[]).reply().fails(8, "the limit is");
        channel.start("/no.Such/Method", &[], &[]).reply().fails(12, "'/no.Such/Method'");
        channel.greet("x", &[("grpc-timeout", "1s")]).reply().fails(13, "grpc-timeout");
        channel.greet("x", &[("grpc-timeout", "0n")]).reply().fails(4, "timed out");
        channel.greet("x", &[("grpc-timeout", "99999999H")]).reply().greets("x");
        channel.start(HEALTH, &[], &text_field("n\u{f6}")).reply().fails(5, "'n%C3%B6'");
        channel.start(HEALTH, &[], &text_field("grpc.health.v1.Health")).reply().is(&[8, 1]);

        let status = |method, path, content_type, body: &[u8]| {
            channel.open(method, path, &[("content-type", content_type)]).end(body).reply().status
        };
        assert_eq!(status("POST", CALL, "application/json", &one), 415);
        assert_eq!(status("POST", CALL, "application/grpc-web", &one), 415);
        assert_eq!(status("GET", CALL, "application/grpc", &one), 405);
        assert_eq!(status("PUT", "/", "text/plain", &vec![0; 5 << 20]), 413);
        channel.assert_healthy();
    });
}

#[test]
fn a_compressed_message_is_unimplemented_only_if_its_call_names_a_compression() {
    on_epoll("", |server| {
        let channel = server.connect();
        let reflect = "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo";
        for path in [CALL, HEALTH, reflect] {
            let flagged = |encoding| {
                channel
                    .open_grpc(path, &[("grpc-encoding", encoding)])
                    .end(&[1, 0, 0, 0, 0])
                    .reply()
            };
            flagged("identity").fails(13, "grpc-encoding names no compression");
            let refused = flagged("gzip");
            refused.fails(12, "Send it uncompressed");
            assert_eq!(refused.header("grpc-accept-encoding"), Some("identity"));
        }
        // Clients leave a message uncompressed where that is shorter.
        channel.greet("x", &[("grpc-encoding", "gzip")]).reply().greets("x");
    });
}

#[test]
fn options_that_have_no_effect_or_no_meaning_are_refused() {
    for (args, cause) in [
        ("--state state --max-ongoing-requests 5", "--max-ongoing-requests and --state"),
        ("--state state --service-work burn", "--service-work and --state"),
        ("--max-queued-requests 0", "or -1 for no limit"),
        ("--max-queued-requests -2", "or -1 for no limit"),
        ("--max-ongoing-requests 0", "from 1 to"),
        ("--scenario backpressure", "--scenario"),
    ] {
        let lab = Lab::new();
        lab.run(&format!("serve grpc {args}")).exits(2).says(cause);
        assert!(lab.is_empty());
    }
}

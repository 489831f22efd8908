//! `grpcurl` as a client of `serve grpc`, with no proto file.

use serde_json::json;

use super::serve;
use crate::support::{Finished, Lab, finish};

const SERVICES: [&str; 5] = [
    "grpc.health.v1.Health",
    "grpc.reflection.v1.ServerReflection",
    "grpc.reflection.v1alpha.ServerReflection",
    "ray.serve.RayServeAPIService",
    "ray.serve.UserDefinedService",
];

fn grpcurl(lab: &Lab, args: &str) -> Finished {
    finish(&mut lab.program("grpcurl", &format!("-plaintext -max-time 30 {args}")))
}

#[test]
fn it_lists_and_describes_every_service() {
    let lab = Lab::new();
    let (_server, address) = serve(&lab, "--backend epoll");
    let ask = |words: &str| grpcurl(&lab, &format!("{address} {words}"));
    assert_eq!(ask("list").exits(0).stdout.lines().collect::<Vec<_>>(), SERVICES);
    for service in SERVICES {
        ask(&format!("describe {service}")).exits(0).prints(&format!("{service} is a service"));
        let methods = ask(&format!("list {service}")).exits(0).stdout;
        assert!(methods.starts_with(service), "{methods}");
        for method in methods.lines() {
            ask(&format!("describe {method}")).exits(0).prints(&format!("{method} is a method"));
        }
    }
    ask("describe ray.serve.UserDefinedMessage")
        .exits(0)
        .prints("{ string name = 1; string foo = 2; int64 num = 3; }");
    ask("describe ray.serve.Absent").exits(1).says("Symbol not found: ray.serve.Absent");
}

#[test]
fn it_calls_every_method() {
    let lab = Lab::new();
    let (_server, address) = serve(&lab, "--backend epoll");
    let call = |method, request| grpcurl(&lab, &format!("-d {request} {address} {method}")).json();
    assert_eq!(
        call("ray.serve.UserDefinedService/__call__", json!({"name": "hi", "num": -21})),
        json!({"greeting": "hi", "numX2": "-42"})
    );
    assert_eq!(
        call("ray.serve.RayServeAPIService/ListApplications", json!({})),
        json!({"applicationNames": ["default"]})
    );
    assert_eq!(
        call("ray.serve.RayServeAPIService/Healthz", json!({})),
        json!({"message": "success"})
    );
    assert_eq!(call("grpc.health.v1.Health/Check", json!({})), json!({"status": "SERVING"}));

    for reflection in [
        "grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
        "grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
    ] {
        let found = call(reflection, json!({"fileByFilename": "ray/serve/serve.proto"}));
        assert!(found["fileDescriptorResponse"]["fileDescriptorProto"][0].is_string(), "{found}");
        let question = json!({"fileByFilename": "absent.proto"});
        let missing = call(reflection, question.clone());
        assert_eq!(missing["originalRequest"], question);
        assert_eq!(missing["errorResponse"]["errorCode"], 5);
        assert_eq!(call(reflection, json!({}))["errorResponse"]["errorCode"], 3);
    }
}

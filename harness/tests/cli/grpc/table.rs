//! How calls find their endpoints.

use super::channel::{HEALTH, LIST, framed, text_field};
use super::{TWO_CORES, on_epoll};

const PING: &str =
    "Ping /ray.serve.RayServeAPIService/ListApplications for available applications.";

#[test]
fn the_application_picks_the_endpoint_unless_there_is_only_one() {
    on_epoll(&format!("--state state {TWO_CORES}"), |server| {
        let channels = [server.connect(), server.connect()];
        server.endpoints("set zoo --route /zoo");
        for channel in &channels {
            channel.greet("x", &[("application", "wrong")]).reply().greets("x");
            channel.start(LIST, &[], &[]).reply().is(&text_field("zoo"));
        }
        server.endpoints("set default --route /");
        server.endpoints("set zoo --route /moved");
        for channel in &channels {
            let names = [text_field("zoo"), text_field("default")].concat();
            channel.start(LIST, &[], &[]).reply().is(&names);
            let call = |metadata| channel.greet("x", metadata).reply();
            call(&[("application", "wrong"), ("application", "zoo")]).greets("x");
            call(&[("application", "Zoo")])
                .fails(5, &format!("Application 'Zoo' not found. {PING}"));
            call(&[]).fails(5, &format!("Application metadata not set. {PING}"));
            call(&[("application", "")]).fails(5, "Application metadata not set.");
        }
    });
}

#[test]
fn the_longest_route_wins() {
    on_epoll("--state state", |server| {
        let channel = server.connect();
        server.endpoints("set a --route /a");
        let lost = channel.get("/ab");
        let text = "Path '/ab' not found. Ping http://.../-/routes for available routes.";
        assert!(lost.text() == (404, text) && lost.header("x-request-id").is_some());
        server.endpoints("set ab --route /a/b");
        server.endpoints("set root --route /");
        for (paths, endpoint) in [
            (&["/a/b", "/a/b/c", "/a/b?c/d"][..], "ab"),
            (&["/a", "/a/", "/a/bc", "/a//b"], "a"),
            (&["/", "/ab", "/A", "//a"], "root"),
        ] {
            for path in paths {
                assert_eq!(channel.get(path).text(), (200, endpoint), "{path}");
            }
        }
        assert_eq!(channel.get("/-/routes").text().1, r#"{"/a":"a","/a/b":"ab","/":"root"}"#);
        server.endpoints("set usurper --route /a");
        server.endpoints("set ab --route /b");
        assert_eq!(channel.get("/a/b").text(), (200, "usurper"));
        assert_eq!(channel.get("/-/routes").text().1, r#"{"/b":"ab","/":"root","/a":"usurper"}"#);
    });
}

#[test]
fn the_server_is_healthy_from_its_first_endpoint_on() {
    const EMPTY: &str = "Route table is not populated yet.";
    on_epoll("--state state", |server| {
        let channel = server.connect();
        let mut watch = channel.start("/grpc.health.v1.Health/Watch", &[], &[]);
        assert_eq!(watch.chunk().unwrap(), framed(&[8, 2]));
        channel.start(HEALTH, &[], &[]).reply().is(&[8, 2]);
        channel.start(LIST, &[], &[]).reply().fails(14, EMPTY);
        assert_eq!(channel.get("/-/healthz").text(), (503, EMPTY));

        server.endpoints("set app --route /");
        assert_eq!(watch.chunk().unwrap(), framed(&[8, 1]));
        server.endpoints("delete app");
        channel.assert_healthy();
        channel.start(LIST, &[], &[]).reply().is(&[]);
    });
}

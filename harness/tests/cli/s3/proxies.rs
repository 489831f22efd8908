//! The proxy variables. The proxy is a second mock, which answers in the tunnel itself.

use super::{Fault, KEYS, Mock};
use crate::support::{Finished, Lab};

fn report(server: &Mock, variables: &[(&str, &str)]) -> Finished {
    server.run(&Lab::new(), &[&KEYS, variables].concat(), "report s3://lab/a").exits(2)
}

#[test]
fn a_proxy_serves_its_own_scheme_and_spares_the_hosts_of_no_proxy() {
    for (name, no_proxy, is_used) in [
        ("https_proxy", "", false),
        ("HTTPS_PROXY", "", false),
        ("http_proxy", "", true),
        ("HTTP_PROXY", "", true),
        ("ALL_PROXY", "localhost", true),
        ("http_proxy", "localhost, 127.0.0.1", false),
        ("all_proxy", "127.0.0.0/8", false),
    ] {
        let (server, proxy) = (Mock::start(), Mock::start());
        report(&server, &[(name, &proxy.url), ("no_proxy", no_proxy)]).says("it has no run.json");
        let reached = [&proxy, &server].map(|own| !own.requests().is_empty());
        assert_eq!(reached, [is_used, !is_used], "{name}, {no_proxy}");
    }
}

#[test]
fn a_schemes_own_proxy_comes_before_all_proxy() {
    let [server, own, general] = [(); 3].map(|()| Mock::start());
    report(&server, &[("http_proxy", &own.url), ("ALL_PROXY", &general.url)]);
    assert!(!own.requests().is_empty() && general.requests().is_empty());
}

#[test]
fn an_error_names_the_proxy_and_not_its_password() {
    let (server, proxy) = (Mock::start(), Mock::start());
    proxy.refuse(Some("403 Forbidden"));
    let address = proxy.url.strip_prefix("http://").unwrap();
    report(&server, &[("http_proxy", &format!("http://me:hush@{address}"))])
        .says(&format!("through the proxy {address} of http_proxy"))
        .says("no_proxy");
    report(&server, &[("ALL_PROXY", &format!("socks5://me:hush@{address}"))])
        .says("ALL_PROXY names no HTTP proxy")
        .says("it has no run.json");
    server.store.lock().unwrap().faults = [Some(Fault::Hangup); 3].into();
    report(&server, &[("https_proxy", &proxy.url)]).says("set http_proxy if it needs a proxy");
}

#[test]
fn http_proxy_is_the_last_resort_of_an_https_endpoint() {
    let [server, plain, other] = [(); 3].map(|()| Mock::start());
    plain.refuse(Some("403 Forbidden"));
    other.refuse(Some("403 Forbidden"));
    let endpoint = server.url.replace("http://", "https://");
    let alone = [("AWS_ENDPOINT_URL_S3", endpoint.as_str()), ("HTTP_PROXY", plain.url.as_str())];
    let address = plain.url.strip_prefix("http://").unwrap();
    report(&server, &alone).says(&format!("through the proxy {address} of HTTP_PROXY"));
    for name in ["HTTPS_PROXY", "ALL_PROXY"] {
        report(&server, &[alone[0], alone[1], (name, &other.url)]).says(&format!("of {name}"));
    }
}

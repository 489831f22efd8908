//! Whether requests go through a proxy, by the variables that curl and boto3 read.

use std::env;
use std::net::IpAddr;
use std::sync::Once;

use rusty_s3::Bucket;
use ureq::{Proxy, ProxyProtocol};

use crate::store::Warn;

/// A command may make several clients, and warns for the first.
static WARNED: Once = Once::new();

pub(super) enum Route {
    Direct,
    /// Direct to an `http://` server, though this variable names a proxy for `https://`.
    OtherScheme(String),
    /// Through the proxy that this variable names.
    Through(String, Proxy),
}

impl Route {
    pub(super) fn from_environment(bucket: &Bucket, warn: Warn) -> Self {
        let url = bucket.base_url();
        let (host, port) = (url.host_str().unwrap_or_default(), url.port_or_known_default());
        if variable("no").is_some_and(|(_, list)| is_exempt(&list, host, port)) {
            return Self::Direct;
        }
        // Unlike in curl, `http_proxy` alone serves `https://` too, which labs rely on.
        let Some((name, value)) = [url.scheme(), "all", "http"].into_iter().find_map(variable)
        else {
            return variable("https").map_or(Self::Direct, |(name, _)| Self::OtherScheme(name));
        };
        let is_http =
            |own: &Proxy| matches!(own.protocol(), ProxyProtocol::Http | ProxyProtocol::Https);
        if let Some(proxy) = Proxy::new(&value).ok().filter(is_http) {
            return Self::Through(name, proxy);
        }
        // The value may hold a password, so it is never quoted.
        let warning =
            "names no HTTP proxy, so S3 is reached directly; write it as http://HOST:PORT";
        WARNED.call_once(|| warn(&format!("{name} {warning}")));
        Self::Direct
    }

    pub(super) fn proxy(&self) -> Option<Proxy> {
        if let Self::Through(_, proxy) = self { Some(proxy.clone()) } else { None }
    }

    /// Words to follow the server's name.
    pub(super) fn describe(&self) -> String {
        let Self::Through(name, proxy) = self else { return String::new() };
        format!(" through the proxy {}:{} of {name}", proxy.host(), proxy.port())
    }

    /// What to do when no answer comes.
    pub(super) fn remedy(&self) -> String {
        const DIRECT: &str = "check the network and AWS_ENDPOINT_URL";
        match self {
            Self::Direct => DIRECT.to_owned(),
            Self::OtherScheme(set) => {
                format!("{DIRECT}, or set http_proxy if it needs a proxy, as {set} doesn't apply to it")
            }
            Self::Through(..) => {
                "check the proxy and that it allows CONNECT to that port, or add the server to no_proxy"
                    .to_owned()
            }
        }
    }
}

/// The name and the value of `KIND_proxy`, in lower case or else in upper case.
fn variable(kind: &str) -> Option<(String, String)> {
    let lower = format!("{kind}_proxy");
    [lower.clone(), lower.to_uppercase()].into_iter().find_map(|name| {
        let value = env::var(&name).ok()?.trim().to_owned();
        (!value.is_empty()).then_some((name, value))
    })
}

/// Whether a `no_proxy` list has the server. `host` is as in a URL, so IPv6 is in brackets.
fn is_exempt(list: &str, host: &str, port: Option<u16>) -> bool {
    let host = host.trim_matches(['[', ']']).trim_end_matches('.');
    let list = list.to_lowercase();
    let mut entries =
        list.split(|c: char| c == ',' || c.is_whitespace()).filter(|own| !own.is_empty());
    entries.any(|entry| {
        // A bare IPv6 address has colons too.
        let with_port =
            entry.rsplit_once(':').filter(|(name, _)| name.ends_with(']') || !name.contains(':'));
        let (pattern, own_port) =
            with_port.map_or((entry, port), |(name, own)| (name, own.parse().ok()));
        own_port == port && matches(pattern.trim_matches(['[', ']']), host)
    })
}

fn matches(pattern: &str, host: &str) -> bool {
    if let Some(end) = pattern.strip_prefix('*') {
        return host.ends_with(end);
    }
    // As in `192.168.*` and `192.168.`.
    let start = pattern.strip_suffix('*').or(pattern.ends_with('.').then_some(pattern));
    if start.is_some_and(|start| host.starts_with(start)) {
        return true;
    }
    if let Ok(address) = host.parse() {
        return is_in_network(address, pattern) == Some(true);
    }
    let subdomain = host.strip_suffix(pattern.trim_matches('.'));
    subdomain.is_some_and(|subdomain| subdomain.is_empty() || subdomain.ends_with('.'))
}

/// `None` unless `network` is an address or a CIDR range of the same family.
fn is_in_network(address: IpAddr, network: &str) -> Option<bool> {
    let (first, length) = network.split_once('/').map_or((network, None), |(a, b)| (a, Some(b)));
    let (differing, bits) = match (address, first.parse().ok()?) {
        (IpAddr::V4(one), IpAddr::V4(other)) => {
            (u128::from(one.to_bits() ^ other.to_bits()), 32_u32)
        }
        (IpAddr::V6(one), IpAddr::V6(other)) => (one.to_bits() ^ other.to_bits(), 128),
        _ => return None,
    };
    let length = length.map_or(Some(bits), |length| length.parse().ok())?;
    Some(differing.checked_shr(bits.checked_sub(length)?).unwrap_or(0) == 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// This compares texts, and opens no socket.
    #[test]
    fn no_proxy_has_domains_addresses_ranges_and_ports() {
        for (list, host, expected) in [
            ("localhost, 127.0.0.1", "127.0.0.1", true),
            ("localhost 127.0.0.1", "127.0.0.1", true),
            ("*", "s3.lab.example", true),
            ("LAB.example", "s3.lab.example", true),
            (".lab.example", "lab.example", true),
            ("*.lab.example", "s3.lab.example", true),
            ("lab.example.", "s3.lab.example", true),
            ("lab.example", "biolab.example", false),
            ("lab.example:9000", "lab.example", true),
            ("lab.example:9001", "lab.example", false),
            ("10.0.0.0/8", "10.1.2.3", true),
            ("10.0.0.0/16", "10.1.2.3", false),
            ("10.0.0.0/33", "10.0.0.0", false),
            ("10.1.*", "10.1.2.3", true),
            ("2.3", "10.1.2.3", false),
            ("::1", "[::1]", true),
            ("[::1]:9000", "[::1]", true),
            ("fd00::/8", "[fd12::1]", true),
            ("::/0", "[fd12::1]", true),
            ("::/0", "10.1.2.3", false),
            (" , ", "lab.example", false),
        ] {
            assert_eq!(is_exempt(list, host, Some(9000)), expected, "{host} in {list}");
        }
    }
}

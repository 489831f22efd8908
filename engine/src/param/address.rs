//! Addresses as users write them.

use std::collections::BTreeMap;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::{Mutex, PoisonError};

use crate::{Error, Result};

pub(super) fn is_valid(text: &str) -> bool {
    let in_name = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
    let is_named = |(host, port): (&str, &str)| {
        !host.is_empty() && host.chars().all(in_name) && port.parse::<u16>().is_ok()
    };
    text.parse::<SocketAddr>().is_ok() || text.split_once(':').is_some_and(is_named)
}

/// Asks once for each name, as a plan may check it for thousands of points.
pub(super) fn resolve(text: &str) -> Result<Vec<SocketAddr>> {
    static KNOWN: Mutex<BTreeMap<String, Result<Vec<SocketAddr>>>> = Mutex::new(BTreeMap::new());
    let look_up = || {
        let unknown = |error| {
            Error::Unavailable(format!(
                "could not resolve {text}: {error}; check the name, or give an IP address"
            ))
        };
        let mut addresses: Vec<_> = text.to_socket_addrs().map_err(unknown)?.collect();
        addresses.sort_by_key(SocketAddr::is_ipv6);
        Ok(addresses)
    };
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    known.entry(text.to_owned()).or_insert_with(look_up).clone()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_has_a_host_and_a_port() {
        assert!(["127.0.0.1:7", "[::1]:7", "lab-2.example:65535"].into_iter().all(is_valid));
        for text in ["127.0.0.1", "::1:7", ":7", "lab:70000", "a:1,b:2", "tcp://lab:7", "a b:7"] {
            assert!(!is_valid(text), "{text}");
        }
    }
}

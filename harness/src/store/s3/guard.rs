//! Keeps requests away from the addresses at which clouds hand out an instance's keys.

use std::io;
use std::net::{IpAddr, Ipv4Addr};

use ureq::config::Config;
use ureq::http::Uri;
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::NextTimeout;

const ALIBABA: Ipv4Addr = Ipv4Addr::new(100, 100, 100, 200);
/// The first 32 bits of Amazon's and Google's addresses on IPv6.
const PREFIXES: [[u16; 2]; 2] = [[0xfd00, 0xec2], [0xfd20, 0xce]];

/// It checks every resolved address, so that a host name can't lead to a metadata service either.
#[derive(Debug, Default)]
pub(super) struct GuardedResolver(DefaultResolver);

impl Resolver for GuardedResolver {
    fn resolve(
        &self,
        uri: &Uri,
        config: &Config,
        timeout: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, ureq::Error> {
        let addresses = self.0.resolve(uri, config, timeout)?;
        let checked = addresses.iter().try_for_each(|address| check(address.ip()));
        checked.map_err(|refusal| io::Error::new(io::ErrorKind::PermissionDenied, refusal))?;
        Ok(addresses)
    }
}

/// Checks a literal address. A request through a proxy would not pass it to the resolver.
pub(super) fn check_host(host: &str) -> Result<(), String> {
    host.trim_matches(['[', ']']).parse().map_or(Ok(()), check)
}

fn check(address: IpAddr) -> Result<(), String> {
    let is_metadata = match address.to_canonical() {
        IpAddr::V4(v4) => v4.is_link_local() || v4 == ALIBABA,
        IpAddr::V6(v6) => {
            v6.is_unicast_link_local() || PREFIXES.iter().any(|own| v6.segments().starts_with(own))
        }
    };
    if is_metadata {
        return Err(format!(
            "{address} is link-local or serves instance metadata; set AWS_ENDPOINT_URL to an S3 server"
        ));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// This compares texts, and opens no socket.
    #[test]
    fn metadata_addresses_are_told_from_others() {
        for host in
            ["169.254.169.254", "[::ffff:169.254.170.2]", "[fd00:ec2::254]", "100.100.100.200"]
        {
            assert!(check_host(host).is_err(), "{host}");
        }
        for host in ["127.0.0.1", "10.0.0.7", "[::1]", "[fd00:1::2]", "s3.example.org"] {
            assert_eq!(check_host(host), Ok(()), "{host}");
        }
    }
}

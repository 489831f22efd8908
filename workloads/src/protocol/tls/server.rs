//! A server's side of TLS: its certificate and its tickets.

use std::fmt::Display;
use std::sync::Arc;

use ringlab_engine::param::Params;
use ringlab_engine::{Error, Result};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::server::NoServerSessionStorage;
use rustls::{NamedGroup, ServerConfig};

use super::verifier::crypto_provider;
use super::{CERTIFICATE, KEY, RESUMPTION, certificates, is_on, pem};
use crate::server::is_trial;

/// What the cores of a server share.
#[derive(Debug, Clone)]
pub(crate) struct ServerTls(pub(super) ServerConfig);

fn refusal(cause: impl Display) -> Error {
    Error::Usage(format!(
        "TLS can't use the key: {cause}; give --tls-cert a certificate, and --tls-key its RSA, ECDSA \
         or Ed25519 key as PEM without a passphrase"
    ))
}

impl ServerTls {
    /// `None` if the point has no TLS.
    pub fn read(point: &Params, alpn: Option<&str>) -> Result<Option<Self>> {
        if !is_on(point, &[CERTIFICATE, KEY])? {
            return Ok(None);
        }
        let (chain, key) = match (certificates(point, &CERTIFICATE)?, pem(point, &KEY)?) {
            (Some(chain), key) => {
                let text = key.or(pem(point, &CERTIFICATE)?).unwrap_or_default();
                (chain, PrivateKeyDer::from_pem_slice(&text).map_err(refusal)?)
            }
            (None, Some(_)) => return Err(refusal("it has no certificate")),
            (None, None) => {
                let own = rcgen::generate_simple_self_signed(["localhost".to_owned()])
                    .map_err(refusal)?;
                (
                    vec![own.cert.der().clone()],
                    PrivateKeyDer::Pkcs8(own.signing_key.serialize_der().into()),
                )
            }
        };
        // rustls would ask each client for P-384, at a further round trip, whatever it offered first.
        let mut provider = Arc::unwrap_or_clone(crypto_provider());
        provider.kx_groups.retain(|group| group.name() != NamedGroup::secp384r1);
        let mut config = ServerConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .expect("the provider has TLS 1.2 and 1.3")
            .with_no_client_auth()
            .with_single_cert(chain, key)
            .map_err(refusal)?;
        config.alpn_protocols.extend(alpn.map(Vec::from));
        // A server of HTTP/1.1 serves these clients too.
        config.alpn_protocols.extend((alpn == Some("http/1.1")).then(|| "http/1.0".into()));
        // A ticket holds its own session, so the cores share no table.
        config.session_storage = Arc::new(NoServerSessionStorage {});
        if is_trial(point) && point.switch(&RESUMPTION) != Some(true) {
            config.send_tls13_tickets = 0;
        } else {
            let ticketer = rustls::crypto::ring::Ticketer::new();
            config.ticketer = ticketer.map_err(|error| Error::Failed(format!("TLS: {error}")))?;
        }
        Ok(Some(Self(config)))
    }
}

//! TLS that trusts `AWS_CA_BUNDLE`.
//!
//! ureq takes no verifier, hence the connector.

use std::fmt;
use std::io::{Read, Write};
use std::sync::Arc;

use ringlab_workloads::verifier::{Verifier, crypto_provider};
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{CertificateError, ClientConfig, ClientConnection, StreamOwned};
use ureq::tls::TlsConfig;
use ureq::unversioned::transport::{
    Buffers, ConnectProxyConnector, ConnectionDetails, Connector, Either, LazyBuffers, NextTimeout,
    TcpConnector, Transport, TransportAdapter,
};

/// Trusts Mozilla's certificates.
pub(super) fn default_config() -> TlsConfig {
    TlsConfig::builder().unversioned_rustls_crypto_provider(crypto_provider()).build()
}

pub(super) fn connector_trusting(
    bundle: Vec<CertificateDer<'static>>,
) -> Result<impl Connector, String> {
    let verifier = Verifier::trusting(bundle)
        .ok_or("AWS_CA_BUNDLE has no certificate that can be read; name a PEM file")?;
    let config = ClientConfig::builder_with_provider(crypto_provider())
        .with_safe_default_protocol_versions()
        .expect("the provider has TLS 1.2 and 1.3")
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth();
    let plain = ().chain(ConnectProxyConnector::default()).chain(TcpConnector::default());
    Ok(plain.chain(TlsConnector(Arc::new(config))))
}

/// What to do about a failed handshake. `None` for any other error.
pub(super) fn remedy(error: &ureq::Error) -> Option<&'static str> {
    use CertificateError::{
        ExpiredContext, NotValidForName, NotValidForNameContext, NotValidYetContext,
    };
    let error = match error {
        ureq::Error::Rustls(error) => error,
        ureq::Error::Io(error) => error.get_ref()?.downcast_ref()?,
        _ => return None,
    };
    Some(match error {
        rustls::Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. }) => {
            "its certificate needs the endpoint's name or address as a subjectAltName, and a common \
             name doesn't count; with openssl req, add -addext subjectAltName=DNS:NAME or IP:ADDRESS"
        }
        rustls::Error::InvalidCertificate(ExpiredContext { .. } | NotValidYetContext { .. }) => {
            "renew its certificate, or set this machine's clock"
        }
        rustls::Error::InvalidCertificate(_) => {
            "set AWS_CA_BUNDLE to a PEM file with its certificate's issuer, or with that certificate \
             if it is self-signed"
        }
        _ => "check that it speaks TLS 1.2 or later, or begin AWS_ENDPOINT_URL with http://",
    })
}

#[derive(Debug)]
struct TlsConnector(Arc<ClientConfig>);

impl<In: Transport> Connector<In> for TlsConnector {
    type Out = Either<In, TlsTransport>;

    fn connect(
        &self,
        details: &ConnectionDetails<'_>,
        plain: Option<In>,
    ) -> Result<Option<Self::Out>, ureq::Error> {
        let plain = match plain {
            Some(plain) if details.needs_tls() => plain,
            other => return Ok(other.map(Either::A)),
        };
        let host = details.uri.host().unwrap_or_default().trim_matches(['[', ']']);
        let name = ServerName::try_from(host.to_owned())
            .map_err(|_| ureq::Error::Tls("no certificate can have this host's name"))?;
        let mut socket = TransportAdapter::new(plain.boxed(), Arc::clone(&details.current_time));
        socket.set_timeout(details.timeout);
        let mut session = ClientConnection::new(Arc::clone(&self.0), name)?;
        session.complete_io(&mut socket)?;
        let config = details.config;
        let buffers = LazyBuffers::new(config.input_buffer_size(), config.output_buffer_size());
        Ok(Some(Either::B(TlsTransport { stream: StreamOwned::new(session, socket), buffers })))
    }
}

struct TlsTransport {
    stream: StreamOwned<ClientConnection, TransportAdapter>,
    buffers: LazyBuffers,
}

impl Transport for TlsTransport {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), ureq::Error> {
        self.stream.sock.set_timeout(timeout);
        self.stream.write_all(&self.buffers.output()[..amount])?;
        Ok(self.stream.flush()?)
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, ureq::Error> {
        self.stream.sock.set_timeout(timeout);
        let amount = self.stream.read(self.buffers.input_append_buf())?;
        self.buffers.input_appended(amount);
        Ok(amount > 0)
    }

    fn is_open(&mut self) -> bool {
        self.stream.sock.get_mut().is_open()
    }

    fn is_tls(&self) -> bool {
        true
    }
}

impl fmt::Debug for TlsTransport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TlsTransport").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use rustls::client::danger::ServerCertVerifier;
    use rustls::pki_types::UnixTime;
    use rustls::pki_types::pem::PemObject;

    use super::*;

    /// Two certificates of `openssl req -x509 -days 30`, each for 127.0.0.1.
    const SELF_SIGNED: &str = include_str!("../../../tests/fixtures/self-signed.pem");
    /// The day after they were made, counted from 1970.
    const VALID_DAY: u64 = 20_817;

    #[test]
    fn a_self_signed_certificate_needs_its_name_its_dates_and_a_place_in_the_bundle() {
        let all: Vec<_> =
            CertificateDer::pem_slice_iter(SELF_SIGNED.as_bytes()).map(Result::unwrap).collect();
        let verifier = Verifier::trusting(all[..1].to_vec()).unwrap();
        let accepts = |index: usize, name: &'static str, day: u64| {
            let now = UnixTime::since_unix_epoch(Duration::from_secs(day * 86_400));
            verifier
                .verify_server_cert(&all[index], &[], &name.try_into().unwrap(), &[], now)
                .is_ok()
        };
        assert!(accepts(0, "127.0.0.1", VALID_DAY));
        assert!(!accepts(1, "127.0.0.1", VALID_DAY));
        assert!(!accepts(0, "127.0.0.2", VALID_DAY));
        assert!(!accepts(0, "127.0.0.1", VALID_DAY + 40));
        assert!(!accepts(0, "127.0.0.1", VALID_DAY - 2));
    }
}

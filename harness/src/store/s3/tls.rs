//! TLS that trusts `AWS_CA_BUNDLE`.
//!
//! `openssl req -x509` marks its certificate as an authority's, and webpki refuses such a one as a
//! server's own. OpenSSL's clients accept it if it is in the bundle, and so does this. ureq takes
//! no verifier, hence the connector.

use std::fmt;
use std::io::{Read, Write};
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, ClientConnection, DigitallySignedStruct, RootCertStore,
    SignatureScheme, StreamOwned,
};
use ureq::tls::TlsConfig;
use ureq::unversioned::transport::{
    Buffers, ConnectProxyConnector, ConnectionDetails, Connector, Either, LazyBuffers, NextTimeout,
    TcpConnector, Transport, TransportAdapter,
};

fn crypto_provider() -> Arc<CryptoProvider> {
    #[expect(deprecated, reason = "its successor takes minutes to build")]
    Arc::new(rustls::crypto::ring::default_provider())
}

/// Trusts Mozilla's certificates.
pub(super) fn default_config() -> TlsConfig {
    TlsConfig::builder().unversioned_rustls_crypto_provider(crypto_provider()).build()
}

pub(super) fn connector_trusting(
    bundle: Vec<CertificateDer<'static>>,
) -> Result<impl Connector, String> {
    let config = ClientConfig::builder_with_provider(crypto_provider())
        .with_safe_default_protocol_versions()
        .expect("the provider has TLS 1.2 and 1.3")
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(BundleVerifier::new(bundle)?))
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
struct BundleVerifier {
    bundle: Vec<CertificateDer<'static>>,
    standard: Arc<WebPkiServerVerifier>,
}

impl BundleVerifier {
    fn new(bundle: Vec<CertificateDer<'static>>) -> Result<Self, String> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(bundle.iter().cloned());
        let standard = WebPkiServerVerifier::builder_with_provider(roots.into(), crypto_provider())
            .build()
            .map_err(|_| "AWS_CA_BUNDLE has no certificate that can be read; name a PEM file")?;
        Ok(Self { bundle, standard })
    }
}

impl ServerCertVerifier for BundleVerifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        match self.standard.verify_server_cert(own, intermediates, name, ocsp, now) {
            // webpki checks the dates before it gives this error. A test pins that order.
            Err(rustls::Error::InvalidCertificate(CertificateError::Other(error)))
                if matches!(error.0.downcast_ref(), Some(webpki::Error::CaUsedAsEndEntity))
                    && self.bundle.iter().any(|trusted| trusted == own) =>
            {
                verify_server_name(&ParsedCertificate::try_from(own)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            result => result,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.standard.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.standard.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.standard.supported_verify_schemes()
    }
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
        let verifier = BundleVerifier::new(all[..1].to_vec()).unwrap();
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

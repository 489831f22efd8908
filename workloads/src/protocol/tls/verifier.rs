//! Whose certificates a client accepts.
//!
//! `openssl req -x509` marks its certificate as an authority's, and webpki refuses such a one as a
//! server's own. OpenSSL's clients accept it if they were told to trust it, and so does this.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, NamedGroup, RootCertStore, SignatureScheme};

/// The ciphers of all TLS in ringlab.
pub fn crypto_provider() -> Arc<CryptoProvider> {
    #[expect(deprecated, reason = "its successor takes minutes to build")]
    let mut provider = rustls::crypto::ring::default_provider();
    // The order of browsers and OpenSSL. A handshake with P-384 costs four times as much.
    let rank =
        |name| [NamedGroup::X25519, NamedGroup::secp256r1].iter().position(|own| *own == name);
    provider.kx_groups.sort_by_key(|group| rank(group.name()).unwrap_or(usize::MAX));
    Arc::new(provider)
}

/// Checks a server's certificate. It always checks that the server has the key of that.
#[derive(Debug)]
pub struct Verifier {
    bundle: Vec<CertificateDer<'static>>,
    standard: Arc<WebPkiServerVerifier>,
    accepts_any: bool,
    /// Whether a certificate of the bundle may have its name only as its common name, as for curl.
    pub(super) takes_common_name: bool,
}

impl Verifier {
    /// Trusts these, as issuers or as a server's own. `None` if none of them can be read.
    pub fn trusting(bundle: Vec<CertificateDer<'static>>) -> Option<Self> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(bundle.iter().cloned());
        Self::new(roots, bundle, false)
    }

    /// Trusts Mozilla's roots, or any certificate at all.
    pub(super) fn usual(accepts_any: bool) -> Self {
        let roots = RootCertStore { roots: webpki_roots::TLS_SERVER_ROOTS.to_vec() };
        Self::new(roots, Vec::new(), accepts_any).expect("there are roots")
    }

    fn new(
        roots: RootCertStore,
        bundle: Vec<CertificateDer<'static>>,
        accepts_any: bool,
    ) -> Option<Self> {
        let standard = WebPkiServerVerifier::builder_with_provider(roots.into(), crypto_provider());
        Some(Self {
            bundle,
            standard: standard.build().ok()?,
            accepts_any,
            takes_common_name: false,
        })
    }
}

fn has_common_name(certificate: &CertificateDer<'_>, name: &str) -> bool {
    // The attribute's identifier, and a string of any type.
    let is_it = |part: &[u8]| {
        matches!(part, [6, 3, 0x55, 4, 3, _, len, text @ ..]
            if usize::from(*len) == name.len() && text.eq_ignore_ascii_case(name.as_bytes()))
    };
    webpki::EndEntityCert::try_from(certificate)
        .is_ok_and(|own| own.subject().windows(7 + name.len()).any(is_it))
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if self.accepts_any {
            return Ok(ServerCertVerified::assertion());
        }
        let is_trusted = self.bundle.iter().any(|trusted| trusted == own);
        let result = match self.standard.verify_server_cert(own, intermediates, name, ocsp, now) {
            // webpki checks the dates before it gives this error. A test pins that order.
            Err(rustls::Error::InvalidCertificate(CertificateError::Other(error)))
                if matches!(error.0.downcast_ref(), Some(webpki::Error::CaUsedAsEndEntity))
                    && is_trusted =>
            {
                verify_server_name(&ParsedCertificate::try_from(own)?, name)
                    .map(|()| ServerCertVerified::assertion())
            }
            result => result,
        };
        match result {
            Err(rustls::Error::InvalidCertificate(CertificateError::NotValidForNameContext {
                presented,
                ..
            })) if presented.is_empty()
                && self.takes_common_name
                && is_trusted
                && has_common_name(own, &name.to_str()) =>
            {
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

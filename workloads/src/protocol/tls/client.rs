//! A generator's side of TLS: whom it trusts, and what it reports.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use ringlab_engine::metric::Metric;
use ringlab_engine::param::Params;
use ringlab_engine::{Error, Limits, Nanos, Report, Result, Trial, WarningKind};
use rustls::client::Resumption;
use rustls::pki_types::ServerName;
use rustls::{AlertDescription, CertificateError, ClientConfig, ClientConnection, StreamOwned};

use super::requester::TlsRequester;
use super::tickets::Tickets;
use super::verifier::{Verifier, crypto_provider};
use super::{CA, HANDSHAKES, INSECURE, RESUMED, RESUMPTION, certificates, is_on};
use crate::client::Dialer;
use crate::client::settings::{CONNECTIONS, REQUEST_TIMEOUT};
use crate::connection::Link;
use crate::protocol::inputs::{self, AUTHORITY};

pub(super) const IF_PLAIN: &str = "check that its port speaks TLS, or leave out --tls";

/// What the cores of a generator share.
pub(crate) struct ClientTls {
    config: ClientConfig,
    pub(super) name: ServerName<'static>,
    is_verified: bool,
    /// How long a handshake under load may take.
    pub(super) patience: Nanos,
    /// How many sessions a core keeps, if it resumes any.
    tickets: Option<usize>,
}

impl ClientTls {
    /// `None` if the point has no TLS. A protocol that `names_server` has a use of its own for
    /// `--authority`.
    pub fn read(
        point: &Params,
        trial: &Trial<'_>,
        alpn: Option<&str>,
        names_server: bool,
    ) -> Result<Option<Self>> {
        let others = [CA, INSECURE, RESUMPTION, AUTHORITY];
        if !is_on(point, &others[..others.len() - usize::from(names_server)])? {
            return Ok(None);
        }
        let refuse = |problem: &str| Error::Usage(problem.to_owned());
        // Our own server makes a certificate for each trial, which nobody could have been told of.
        let is_own = !inputs::is_foreign(point);
        let is_insecure = point.switch(&INSECURE) == Some(true);
        let mut verifier = match certificates(point, &CA)? {
            Some(_) if is_insecure => {
                return Err(refuse(
                    "--tls-ca and --tls-insecure are alternatives; give only one of them",
                ));
            }
            Some(_) if is_own => {
                return Err(refuse(
                    "--tls-ca is for --target or --server, as ringlab's own server makes its \
                     certificate; leave it out, or use --tls-insecure",
                ));
            }
            Some(bundle) => Verifier::trusting(bundle).ok_or_else(|| {
                refuse("--tls-ca has no certificate that can be read; name a PEM file")
            })?,
            None => Verifier::usual(is_own || is_insecure),
        };
        verifier.takes_common_name = true;
        let mut config = ClientConfig::builder_with_provider(crypto_provider())
            .with_safe_default_protocol_versions()
            .expect("the provider has TLS 1.2 and 1.3")
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier))
            .with_no_client_auth();
        config.alpn_protocols.extend(alpn.map(Vec::from));
        config.resumption = Resumption::disabled();
        let each_core = (point.number(&CONNECTIONS).unwrap_or(1) as usize).div_ceil(trial.cores);
        Ok(Some(Self {
            config,
            name: server_name(&inputs::authority(point, trial)?)?,
            patience: point
                .duration(&REQUEST_TIMEOUT)
                .unwrap_or_default()
                .max(Duration::from_secs(1))
                .as_nanos() as Nanos,
            is_verified: !is_own && !is_insecure,
            tickets: (point.switch(&RESUMPTION) == Some(true)).then_some(2 * each_core),
        }))
    }

    /// The first handshakes come before the warm-up.
    pub fn widen(limits: &mut Limits) {
        super::widen(limits);
        limits.prepares = true;
    }

    /// One for each core, so that they share no lock and no count of references.
    pub(super) fn config(&self) -> Arc<ClientConfig> {
        let mut config = self.config.clone();
        if let Some(most) = self.tickets {
            config.resumption = Resumption::store(Arc::new(Tickets::new(most)));
        }
        Arc::new(config)
    }

    /// Leaves alone the metrics whose names are among the protocol's `own`.
    pub fn report<'a, R: 'a>(
        &self,
        cores: impl Iterator<Item = &'a TlsRequester<R>>,
        own: &[Metric],
        report: &mut Report,
    ) {
        let cores: Vec<_> = cores.map(|core| &core.handshakes).collect();
        let all: u64 = cores.iter().map(|core| core.in_window).sum();
        let resumed: u64 = cores.iter().map(|core| core.resumed).sum();
        for (metric, count) in [(HANDSHAKES, all), (RESUMED, resumed)] {
            if own.iter().all(|own| own.name != metric.name) {
                report.set(&metric, count);
            }
        }
        if let Some(agreed) = cores.iter().find_map(|core| core.agreed.as_ref()) {
            for (name, value) in agreed {
                report.set_effective(name, value.clone());
            }
            report.set_effective("tls_verified", self.is_verified);
        } else if let Some(cause) = cores.iter().find_map(|core| core.first_failure.as_ref()) {
            report.fail(cause);
        }
        let Some(tickets) = self.tickets else { return };
        if all == 0 {
            report.warn_as(
                WarningKind::OptionIneffective,
                "--tls-resumption had no effect, as no connection was made in the window; add \
                 --requests-per-connection",
            );
        } else if resumed + ((tickets * cores.len()) as u64) < all / 2 {
            report.warn_as(WarningKind::OptionIneffective, format!(
                "only {resumed} of {all} handshakes resumed a session; let the server give tickets, \
                 or keep a cache of sessions"
            ));
        }
    }
}

/// The host of an authority.
fn server_name(authority: &str) -> Result<ServerName<'static>> {
    let host = match authority.strip_prefix('[') {
        Some(rest) => rest.split([']', '%']).next(),
        None => authority.split(':').next(),
    };
    ServerName::try_from(host.unwrap_or_default().to_owned()).map_err(|_| {
        Error::Usage(format!("TLS can't name the server '{authority}'; give --authority its name"))
    })
}

/// A blocking connection, with its handshake done if there is `tls`.
pub(crate) fn link(
    dialer: &Dialer,
    tls: Option<&ClientTls>,
    patience: Duration,
) -> Result<Box<dyn Link>> {
    let mut socket = dialer.open(patience)?;
    let Some(tls) = tls else { return Ok(Box::new(socket)) };
    let mut session = ClientConnection::new(tls.config(), tls.name.clone())
        .map_err(|error| Error::Failed(explain(&error)))?;
    session.complete_io(&mut socket).map_err(|error| {
        Error::Failed(match error.get_ref().and_then(|inner| inner.downcast_ref()) {
            Some(error) => explain(error),
            None if error.kind() == io::ErrorKind::WouldBlock => {
                format!("the server answered no TLS handshake for {patience:?}; {IF_PLAIN}")
            }
            None => format!("the server did not finish a TLS handshake ({error}); {IF_PLAIN}"),
        })
    })?;
    Ok(Box::new(StreamOwned::new(session, socket)))
}

/// Why a handshake failed, and what to do.
#[cold]
pub(super) fn explain(error: &rustls::Error) -> String {
    use CertificateError::{
        ExpiredContext, NotValidForName, NotValidForNameContext, NotValidYetContext,
    };
    use rustls::Error::{
        AlertReceived, InappropriateHandshakeMessage, InvalidCertificate, InvalidMessage,
    };
    let remedy = match error {
        InvalidCertificate(NotValidForName | NotValidForNameContext { .. }) => {
            "give --authority a name that the certificate has, or use --tls-insecure"
        }
        InvalidCertificate(ExpiredContext { .. } | NotValidYetContext { .. }) => {
            "renew the certificate, set this machine's clock, or use --tls-insecure"
        }
        InvalidCertificate(_) => {
            "give --tls-ca its issuer's certificate, or its own if it is self-signed, or use --tls-insecure"
        }
        AlertReceived(AlertDescription::NoApplicationProtocol) => {
            "the server has not this protocol among those of its ALPN, so check the workload and the port"
        }
        AlertReceived(AlertDescription::UnrecognisedName) => {
            "give --authority a name that it serves"
        }
        AlertReceived(AlertDescription::CertificateRequired) => {
            "ringlab has no client certificates, so let the server do without"
        }
        InvalidMessage(_) | InappropriateHandshakeMessage { .. } => {
            return format!("the server answered a TLS handshake in plain text; {IF_PLAIN}");
        }
        _ => "check that the server speaks TLS 1.2 or 1.3",
    };
    format!("the TLS handshake failed: {error}; {remedy}")
}

//! Signed requests for the objects under one prefix.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use rusty_s3::{Bucket, Credentials, S3Action};
use ureq::http::{Response, StatusCode};
use ureq::tls::TlsConfig;
use ureq::unversioned::transport::DefaultConnector;
use ureq::{Agent, Body};

use super::guard::GuardedResolver;
use super::{Address, settings};

const SIGNATURE_LIFE: Duration = Duration::from_secs(900);
const CONNECT_PATIENCE: Duration = Duration::from_secs(10);
const SILENCE_PATIENCE: Duration = Duration::from_secs(30);
/// The waits before a request is sent again to a server that is busy.
const PAUSES: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];

pub(super) struct Client {
    agent: Agent,
    bucket: Bucket,
    credentials: Credentials,
    prefix: String,
}

impl Client {
    pub(super) fn new(address: &Address) -> Result<Self, String> {
        let (credentials, bucket) = (settings::credentials()?, settings::bucket(&address.bucket)?);
        #[expect(deprecated, reason = "its successor takes minutes to build")]
        let cryptography = Arc::new(rustls::crypto::ring::default_provider());
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(cryptography)
            .root_certs(settings::root_certificates()?);
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .http_status_as_error(false)
            // A server must not be able to send a request elsewhere.
            .max_redirects(0)
            .timeout_resolve(Some(CONNECT_PATIENCE))
            .timeout_connect(Some(CONNECT_PATIENCE))
            .timeout_per_read(Some(SILENCE_PATIENCE))
            .timeout_per_write(Some(SILENCE_PATIENCE));
        let agent =
            Agent::with_parts(config.build(), DefaultConnector::new(), GuardedResolver::default());
        Ok(Self { agent, bucket, credentials, prefix: address.prefix.clone() })
    }

    /// `None` if the bucket has no such object.
    pub(super) fn get(&self, name: &str) -> Result<Option<Vec<u8>>, String> {
        let key = format!("{}{name}", self.prefix);
        let url = self.bucket.get_object(Some(&self.credentials), &key).sign(SIGNATURE_LIFE);
        match self.exchange(|| self.agent.get(url.as_str()).call())? {
            (StatusCode::OK, body) => Ok(Some(body)),
            (StatusCode::NOT_FOUND, body) if code(&body).as_deref() != Some("NoSuchBucket") => {
                Ok(None)
            }
            (status, body) => Err(refusal(status, &body)),
        }
    }

    pub(super) fn put(&self, name: &str, bytes: &[u8]) -> Result<(), String> {
        let key = format!("{}{name}", self.prefix);
        let url = self.bucket.put_object(Some(&self.credentials), &key).sign(SIGNATURE_LIFE);
        let (status, body) = self.exchange(|| self.agent.put(url.as_str()).send(bytes))?;
        if status.is_success() { Ok(()) } else { Err(refusal(status, &body)) }
    }

    fn exchange(
        &self,
        send: impl Fn() -> Result<Response<Body>, ureq::Error>,
    ) -> Result<(StatusCode, Vec<u8>), String> {
        let attempt = || -> Result<_, ureq::Error> {
            let mut response = send()?;
            Ok((response.status(), response.body_mut().with_config().read_to_vec()?))
        };
        let mut pauses = PAUSES.into_iter();
        loop {
            let (status, body) = attempt().map_err(|error| {
                // A signed URL is as good as a key for a while, so no message may quote one.
                let cause = error.to_string();
                let cause = cause.split('?').next().unwrap_or_default();
                let server = self.bucket.base_url().origin().ascii_serialization();
                format!("no whole answer from {server} ({cause}); check the network and AWS_ENDPOINT_URL")
            })?;
            match pauses.next().filter(|_| status.is_server_error()) {
                Some(pause) => thread::sleep(pause),
                None => return Ok((status, body)),
            }
        }
    }
}

/// S3's word for an error. The rest of its answer may repeat the request's token.
fn code(body: &[u8]) -> Option<String> {
    let body = String::from_utf8_lossy(body);
    let (code, _) = body.split_once("<Code>")?.1.split_once("</Code>")?;
    Some(code.chars().take(64).collect())
}

fn refusal(status: StatusCode, body: &[u8]) -> String {
    let remedy = match status.as_u16() {
        300..=400 => "check AWS_REGION and AWS_ENDPOINT_URL",
        401 | 403 => "check the keys, and that they may get, put and list in this bucket",
        404 => "check the bucket's name, or create it",
        _ => "try again later",
    };
    let code = code(body).map(|code| format!(" ({code})")).unwrap_or_default();
    format!("the server answered {status}{code}; {remedy}")
}

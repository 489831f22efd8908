//! Signed requests for the objects under one prefix.

use std::thread;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use md5::{Digest, Md5};
use rusty_s3::{Bucket, Credentials, S3Action};
use ureq::http::{Response, StatusCode};
use ureq::unversioned::transport::DefaultConnector;
use ureq::{Agent, Body};

use super::guard::GuardedResolver;
use super::proxy::Route;
use super::{Address, failure, settings, tls};
use crate::store::Warn;

const CHECKSUM: &str = "content-md5";
const SIGNATURE_TTL: Duration = Duration::from_mins(15);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
/// The waits before a request is sent again.
const BACKOFF: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];

pub(super) struct Client {
    agent: Agent,
    bucket: Bucket,
    credentials: Credentials,
    prefix: String,
    route: Route,
}

impl Client {
    pub(super) fn new(address: &Address, warn: Warn) -> Result<Self, String> {
        let (credentials, bucket) = (settings::credentials()?, settings::bucket(&address.bucket)?);
        let route = Route::from_environment(&bucket, warn);
        let config = Agent::config_builder()
            .tls_config(tls::default_config())
            .proxy(route.proxy())
            .http_status_as_error(false)
            // A server must not be able to send a request elsewhere.
            .max_redirects(0)
            .timeout_resolve(Some(CONNECT_TIMEOUT))
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_per_read(Some(IDLE_TIMEOUT))
            .timeout_per_write(Some(IDLE_TIMEOUT));
        let (config, resolver) = (config.build(), GuardedResolver::default());
        let agent = match settings::ca_bundle()? {
            Some(bundle) => Agent::with_parts(config, tls::connector_trusting(bundle)?, resolver),
            None => Agent::with_parts(config, DefaultConnector::new(), resolver),
        };
        Ok(Self { agent, bucket, credentials, prefix: address.prefix.clone(), route })
    }

    /// `None` if the bucket has no such object.
    pub(super) fn get(&self, name: &str) -> Result<Option<Vec<u8>>, String> {
        let key = format!("{}{name}", self.prefix);
        let url = self.bucket.get_object(Some(&self.credentials), &key).sign(SIGNATURE_TTL);
        match self.send_with_retries(|| self.agent.get(url.as_str()).call())? {
            (StatusCode::OK, body) => Ok(Some(body)),
            (StatusCode::NOT_FOUND, body)
                if failure::code(&body).as_deref() != Some("NoSuchBucket") =>
            {
                Ok(None)
            }
            (status, body) => Err(failure::refusal(&self.route, status, &body)),
        }
    }

    pub(super) fn put(&self, name: &str, bytes: &[u8]) -> Result<(), String> {
        let key = format!("{}{name}", self.prefix);
        // A bucket with Object Lock takes nothing without a checksum, and every server knows this one.
        let checksum = BASE64_STANDARD.encode(Md5::digest(bytes));
        let mut action = self.bucket.put_object(Some(&self.credentials), &key);
        action.headers_mut().insert(CHECKSUM, checksum.as_str());
        let url = action.sign(SIGNATURE_TTL);
        let send = || self.agent.put(url.as_str()).header(CHECKSUM, &checksum).send(bytes);
        let (status, body) = self.send_with_retries(send)?;
        if status.is_success() { Ok(()) } else { Err(failure::refusal(&self.route, status, &body)) }
    }

    fn send_with_retries(
        &self,
        send: impl Fn() -> Result<Response<Body>, ureq::Error>,
    ) -> Result<(StatusCode, Vec<u8>), String> {
        let attempt = || -> Result<_, ureq::Error> {
            let mut response = send()?;
            Ok((response.status(), response.body_mut().with_config().read_to_vec()?))
        };
        let mut answer = attempt();
        for pause in BACKOFF {
            let is_transient = match &answer {
                Ok((status, body)) => failure::is_transient(*status, body),
                Err(error) => failure::is_dropped(error),
            };
            if !is_transient {
                break;
            }
            thread::sleep(pause);
            answer = attempt();
        }
        let server = self.bucket.base_url().origin().ascii_serialization();
        answer.map_err(|error| failure::unanswered(&server, &self.route, &error))
    }
}

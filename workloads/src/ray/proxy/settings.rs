//! The server's parameters.

use std::net::SocketAddr;
use std::path::PathBuf;

use ringlab_engine::options::LISTEN;
use ringlab_engine::param::{Kind, Param, Params};
use ringlab_engine::{Limits, Result, Trial};

use crate::client::settings::CONNECTIONS;
use crate::lists::joined;
use crate::protocol::grpc::ALPN;
use crate::protocol::tls::{self, ServerTls};
use crate::ray::endpoints::{DeploymentConfig, STATE, deployment};
use crate::server::{self, DRAIN_TIMEOUT, MAX_CONNECTIONS};

const CALL_MEMORY: Param = Param::new(
    "call_memory",
    Kind::Size(32 << 20, 1 << 40),
    "What each core may hold of unfinished requests, waiting calls and unread replies",
)
.default("256M");

/// A client that is silent for half of this gets a ping.
const IDLE_TIMEOUT: Param = server::IDLE_TIMEOUT.default("2m");

pub(super) const PARAMS: &[Param] = joined![
    &[
        deployment::MAX_ONGOING.instead_of(&STATE),
        deployment::MAX_QUEUED.instead_of(&STATE),
        deployment::QUEUE_POLICY.instead_of(&STATE),
        deployment::SERVICE_TIME.instead_of(&STATE),
        deployment::SERVICE_DISTRIBUTION.instead_of(&STATE),
        deployment::SERVICE_WORK.instead_of(&STATE),
        STATE,
        MAX_CONNECTIONS,
        CALL_MEMORY,
        IDLE_TIMEOUT,
        DRAIN_TIMEOUT,
    ],
    tls::SERVER_PARAMS
];

/// Where the endpoints come from.
#[derive(Debug, Clone)]
pub(crate) enum Source {
    /// The one endpoint `default`, on the route `/`.
    Default(DeploymentConfig),
    /// A folder with a store.
    State(PathBuf),
}

#[derive(Debug, Clone)]
pub(crate) struct Settings {
    pub listen: SocketAddr,
    pub source: Source,
    /// On all cores together.
    pub connections: usize,
    /// For each core.
    pub call_memory: usize,
    pub server: server::Settings,
    /// Whether clients may hold and release the one endpoint, as the backpressure scenario does.
    pub is_steered: bool,
    pub tls: Option<ServerTls>,
    pub seed: u64,
}

impl Settings {
    pub(super) fn read(trial: &Trial<'_>) -> Result<Self> {
        let source = match trial.params.text(&STATE) {
            Some(folder) => Source::State(folder.into()),
            None => Source::Default(DeploymentConfig::read(trial.params)?),
        };
        Self::new(trial, source)
    }

    /// For the point of `ringlab serve`, or of a generator, which has none of the server's own.
    pub fn new(trial: &Trial<'_>, source: Source) -> Result<Self> {
        let &Trial { params, files_left, seed, .. } = trial;
        let own = server::with_defaults(params, &[CALL_MEMORY, IDLE_TIMEOUT])?;
        let is_steered = params.get("scenario") == Some(&"backpressure".into());
        // The scenario has a connection for each call and one to steer, whatever the limit on files.
        let calls = ["burst", deployment::MAX_ONGOING.name].map(|name| params.get(name)?.as_f64());
        let least = if is_steered { calls.iter().flatten().sum::<f64>() as usize + 1 } else { 0 };
        let most = server::most_connections(params, files_left).max(least);
        // A core that falls behind still holds connections that were replaced.
        let of_generator = |count| (5 * count as usize + 64).min(most).max(count as usize);
        let listen = trial.addresses(&LISTEN)?.first().copied();
        Ok(Self {
            listen: listen.unwrap_or((trial.ip(), 0).into()),
            source,
            connections: params
                .number(&CONNECTIONS)
                .filter(|_| !is_steered)
                .map_or(most, of_generator),
            call_memory: own.required(&CALL_MEMORY, Params::number)? as usize,
            server: server::Settings::read(&own, 0),
            is_steered,
            tls: ServerTls::read(params, ALPN)?,
            seed,
        })
    }

    pub(super) fn limits(&self) -> Limits {
        self.server.limits(self.connections, 128 << 10)
    }
}

//! A protocol's server over TCP, as a workload: in a trial, or for anyone under `ringlab serve`.

use std::net::SocketAddr;

use ringlab_engine::metric::Metric;
use ringlab_engine::param::Param;
use ringlab_engine::{
    Info, Limits, Outcome, Report, Result, Setup, StreamKind, Threading, Trial, Workload,
};

use super::generator::load_of;
use super::tls::{self, ServerTls, TlsResponder};
use super::{Protocol, limits};
use crate::lists::Joined;
use crate::server::{self, Connections, Listener, Settings};

/// The server of a protocol.
pub struct Server<P> {
    pub(super) protocol: P,
    pub(super) listener: Listener,
    pub(super) is_trial: bool,
    pub(super) tls: Option<ServerTls>,
    limits: Limits,
    settings: Settings,
}

impl<P: Protocol> Server<P> {
    const PARAMS: &Joined<Param> = &Joined::of(P::SERVER_INFO.params, server::PARAMS)
        .unless_taken(tls::SERVER_PARAMS, &[P::INFO.params, P::SERVER_INFO.params]);
    const METRICS: &Joined<Metric> = &Joined::of(&[server::REQUESTS], P::SERVER_INFO.metrics);

    pub(super) fn over(kind: StreamKind, trial: &Trial<'_>) -> Result<Self> {
        let &Trial { params, cores, files_left, .. } = trial;
        let (listener, is_trial) = (Listener::new(kind, trial)?, server::is_trial(params));
        let (protocol, settings, mut limits);
        if is_trial {
            protocol = P::new(trial)?;
            let (sizes, idle) = (protocol.sizes(), protocol.idle_connections());
            let files_left = files_left.saturating_sub(idle);
            limits = limits::tcp_server(&load_of::<P>(params)?, sizes, cores, files_left);
            limits.streams += idle;
            settings =
                Settings { idle_timeout: None, drain_timeout: None, request_size: sizes.request };
        } else {
            let (mut trial, complete) = (*trial, server::with_defaults(params, P::INFO.params)?);
            trial.params = &complete;
            protocol = P::new(&trial)?;
            settings = Settings::read(params, protocol.sizes().request);
            limits = settings.limits(server::most_connections(params, files_left), 256 << 10);
        }
        limits.stream_kind = kind;
        let tls = ServerTls::read(&tls::without_own::<P>(params), P::ALPN)?;
        if tls.is_some() {
            tls::widen(&mut limits);
        }
        Ok(Self { protocol, listener, is_trial, tls, limits, settings })
    }

    pub(super) fn report_cores(
        &self,
        cores: &[&Connections<TlsResponder<P::Responder>>],
        report: &mut Report,
    ) {
        let responders: Vec<_> = cores.iter().map(|core| &core.responder.inner).collect();
        self.protocol.report_server(&responders, report);
        server::report(cores, self.is_trial, report);
    }
}

impl<P: Protocol> Workload for Server<P> {
    type Worker = Connections<TlsResponder<P::Responder>>;

    const INFO: Info = P::SERVER_INFO.params(Self::PARAMS.as_slice()).metrics(if P::LISTS_ALL {
        P::SERVER_INFO.metrics
    } else {
        Self::METRICS.as_slice()
    });

    const EXAMPLES: &'static [&'static str] = P::SERVER_EXAMPLES;

    fn threading(trial: &Trial<'_>) -> Result<Threading> {
        Ok(server::threading(trial.params))
    }

    fn new(trial: &Trial<'_>) -> Result<Self> {
        Self::over(StreamKind::Tcp, trial)
    }

    fn limits(&self) -> Limits {
        self.limits
    }

    fn worker(&self, setup: &mut Setup<'_>) -> Result<Self::Worker> {
        self.listener.open(setup)?;
        let (inner, size) = (self.protocol.responder(setup.core())?, self.settings.request_size);
        Ok(Connections::new(
            TlsResponder::new(inner, self.tls.as_ref(), size),
            self.settings,
            setup,
        ))
    }

    fn addresses(&self) -> Vec<SocketAddr> {
        self.listener.addresses()
    }

    fn unix_address(&self) -> Option<&str> {
        self.listener.unix_address()
    }

    fn report(&self, cores: &[Self::Worker], outcome: &Outcome, report: &mut Report) {
        report.set(&server::REQUESTS, outcome.operations);
        self.report_cores(&Vec::from_iter(cores), report);
    }
}

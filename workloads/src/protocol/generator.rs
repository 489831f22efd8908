//! A protocol's load generator over TCP, as a workload.

use std::convert::Infallible;
use std::io::{Read, Write};
use std::time::Duration;

use ringlab_engine::metric::Metric;
use ringlab_engine::param::{Param, Params};
use ringlab_engine::{
    Client, Error, FirstRequest, GeneratorHooks, Info, Limits, Mailer, Outcome, Report, Result,
    Setup, StreamKind, Threading, Trial, Workload,
};

use super::tls::{self, ClientTls, TlsRequester};
use super::{Protocol, Server, limits};
use crate::client::settings::{CONNECTIONS, PACING, Settings};
use crate::client::{self, Dialer, IdlePlan, Load, Plan, Pool, first_request, plan, stats};
use crate::lists::{Joined, joined};

const PARAMS: &[Param] = joined![&[CONNECTIONS], PACING];

/// The headline comes first.
const METRICS: &[Metric] = joined![
    &[stats::OK_RATE, stats::OFFERED, stats::OK],
    stats::RESULTS,
    &[stats::MISMATCHED, stats::LATE_REPLIES],
    stats::STEADINESS,
];

/// How long a server gets to answer a question, and each step of its preparation.
const TO_ANSWER: Duration = Duration::from_secs(2);
const TO_PREPARE: Duration = Duration::from_secs(10);

/// The load generator of a protocol.
pub struct Generator<P> {
    pub(super) protocol: P,
    pub(super) plan: Plan,
    pub(super) dialer: Dialer,
    pub(super) tls: Option<ClientTls>,
    idle: IdlePlan,
}

/// The load that a point of this protocol asks for.
pub(super) fn load_of<P: Protocol>(point: &Params) -> Result<Settings> {
    Settings::read(point, P::INFO.count.and_then(|count| point.number(count)))
}

impl<P: Protocol> Generator<P> {
    const PARAMS: &Joined<Param> =
        &Joined::of(P::INFO.params, if P::LISTS_ALL { &[] } else { PARAMS })
            .unless_taken(tls::PARAMS, &[P::INFO.params, P::SERVER_INFO.params]);
    const METRICS: &Joined<Metric> =
        &Joined::of(if P::LISTS_ALL { &[] } else { METRICS }, P::INFO.metrics)
            .unless_taken(tls::METRICS, &[P::INFO.metrics]);

    pub(super) fn over(kind: StreamKind, trial: &Trial<'_>) -> Result<Self> {
        let (plan, protocol) = (Plan::new(load_of::<P>(trial.params)?, trial), P::new(trial)?);
        let idle = IdlePlan::new(protocol.idle_connections());
        let dialer = Dialer::over(kind, trial)?;
        let point = tls::without_own::<P>(trial.params);
        let tls = ClientTls::read(&point, trial, P::ALPN, P::NAMES_SERVER)?;
        if tls.is_some() && idle.total > 0 {
            let problem = "--idle-connections make no TLS handshake; leave them out, or --tls";
            return Err(Error::Usage(problem.to_owned()));
        }
        Ok(Self { protocol, plan, dialer, tls, idle })
    }

    fn requester(&self, core: usize) -> Result<TlsRequester<P::Requester>> {
        let reply_size = self.protocol.sizes().reply;
        Ok(TlsRequester::new(self.protocol.requester(core)?, self.tls.as_ref(), reply_size))
    }

    /// Sends `question` on a connection of its own, and gives as many bytes of the answer. There is
    /// none from a server that can't be reached or is silent, which the load then finds too.
    fn ask(&self, question: &[u8]) -> Option<Vec<u8>> {
        let mut link = tls::link(&self.dialer, self.tls.as_ref(), TO_ANSWER).ok()?;
        let mut answer = vec![0; question.len()];
        link.write_all(question).and_then(|()| link.read_exact(&mut answer)).ok()?;
        Some(answer)
    }

    pub(super) fn report_load<'a>(
        &self,
        loads: impl Iterator<Item = &'a Load>,
        outcome: &Outcome,
        report: &mut Report,
    ) {
        self.plan.report(loads, outcome, report);
        self.dialer.report(report);
    }

    pub(super) fn report_pools(
        &self,
        pools: &[&Pool<TlsRequester<P::Requester>>],
        outcome: &Outcome,
        report: &mut Report,
    ) {
        if let Some(tls) = &self.tls {
            tls.report(pools.iter().map(|pool| &pool.requester), P::INFO.metrics, report);
        }
        self.report_load(pools.iter().map(|pool| pool.load()), outcome, report);
        self.idle.report(pools.iter().map(|pool| &pool.idle), report);
        let requesters: Vec<_> = pools.iter().map(|pool| &pool.requester.inner).collect();
        self.protocol.report(&requesters, outcome, report);
    }
}

impl<P: Protocol> Workload for Generator<P> {
    type Worker = Pool<TlsRequester<P::Requester>>;

    const INFO: Info = P::INFO.params(Self::PARAMS.as_slice()).metrics(Self::METRICS.as_slice());

    const EXAMPLES: &'static [&'static str] = P::EXAMPLES;

    fn threading(trial: &Trial<'_>) -> Result<Threading> {
        if P::new(trial)?.idle_connections() > 0 {
            return Ok(Threading::Refused(
                "a generator's thread has only one connection, and no idle ones",
            ));
        }
        Ok(plan::threading(&load_of::<P>(trial.params)?, trial))
    }

    fn new(trial: &Trial<'_>) -> Result<Self> {
        Self::over(StreamKind::Tcp, trial)
    }

    fn limits(&self) -> Limits {
        let Plan { settings, split, .. } = &self.plan;
        let mut limits = limits::tcp_client(settings, self.protocol.sizes(), split.cores);
        limits.streams += split.cores * split.part_of(self.idle.total, 0);
        limits.stream_kind = self.dialer.stream_kind();
        if self.tls.is_some() {
            ClientTls::widen(&mut limits);
        }
        limits
    }

    fn start(&mut self, _: Mailer<Infallible>) -> Result<()> {
        self.protocol.check_server(|question| self.ask(question))?;
        self.protocol.prepare(|| tls::link(&self.dialer, self.tls.as_ref(), TO_PREPARE))
    }

    fn first_request(&self) -> Result<Option<FirstRequest>> {
        first_request::over_tcp(self.requester(0)?).map(Some)
    }

    fn worker(&self, setup: &mut Setup<'_>) -> Result<Self::Worker> {
        let (requester, sizes) = (self.requester(setup.core())?, self.protocol.sizes());
        let mut pool = Pool::connect(requester, sizes.reply, (&self.plan, &self.dialer), setup)?;
        pool.idle = self.idle.connect(&self.plan.split, &self.dialer, setup)?;
        Ok(pool)
    }

    fn report(&self, pools: &[Self::Worker], outcome: &Outcome, report: &mut Report) {
        self.report_pools(&Vec::from_iter(pools), outcome, report);
    }

    fn conclude(point: &Params, _: &[Report], report: &mut Report) {
        stats::conclude(&load_of::<P>(point).expect("the generators ran it"), report);
        P::conclude(point, report);
    }
}

impl<P: Protocol> Client for Generator<P> {
    type Server = Server<P>;

    const HOOKS: GeneratorHooks = GeneratorHooks {
        check_split: |point, generators| plan::check_split(point, P::INFO.count, generators),
        ..client::HOOKS
    };

    fn judge(report: &mut Report, client: &Report, server: Option<&Report>) {
        plan::judge(report, client, server);
        P::judge(report, client, server);
    }
}

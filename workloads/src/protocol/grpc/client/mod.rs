//! A load generator of gRPC calls, built from a plain description of them.

mod call;
pub(crate) mod metrics;
mod reply;
mod requester;
mod stats;
pub(crate) mod streaming;
mod unary;

pub(crate) use call::{Call, Template, pseudo_headers};
pub(crate) use reply::{CallEnd, Reply, Source};
use requester::GrpcRequester;
use ringlab_engine::param::Params;
use ringlab_engine::{FirstRequest, Limits, Outcome, Report, Result, Setup, Threading, Trial};
use stats::CallStats;
use streaming::MessageTimes;
pub(crate) use unary::{Caller, SingleCall};

use super::ALPN;
use super::wire::{Code, LARGEST_MESSAGE};
use crate::client::settings::Settings;
use crate::client::{self, Dialer, Plan, Pool};
use crate::connection::Sizes;
use crate::protocol::tls::{self, ClientTls, TlsRequester};
use crate::protocol::{inputs, limits};

/// One core of the generator.
pub(crate) type GrpcPool = Pool<TlsRequester<GrpcRequester>>;

/// About what a call's headers take, once they are compressed.
const HEADERS: usize = 128;

/// The connections of a core that may be finishing their calls after a GOAWAY, files permitting.
const MOST_RETIRING: usize = 64;

/// What the cores of a generator share. A workload passes its own duties on to it.
pub(crate) struct GrpcClient {
    plan: Plan,
    dialer: Dialer,
    /// The server's name in calls.
    authority: String,
    tls: Option<ClientTls>,
    pub calls: Vec<Call>,
    pub largest_reply: usize,
    refusals: Vec<Code>,
    files_left: usize,
}

fn settings_of(point: &Params) -> Result<Settings> {
    Ok(Settings { expects_overload: true, ..Settings::read(point, None)? })
}

impl GrpcClient {
    /// Each core makes `calls` in turn, of which there must be one or more. A server that ends one
    /// with a status among `refusals` has turned it away. The point has the load's parameters.
    pub fn new(trial: &Trial<'_>, calls: Vec<Call>, refusals: Vec<Code>) -> Result<Self> {
        Self::with_load(settings_of(trial.params)?, trial, calls, refusals)
    }

    /// The same for a load that need not expect overload.
    pub fn with_load(
        load: Settings,
        trial: &Trial<'_>,
        calls: Vec<Call>,
        refusals: Vec<Code>,
    ) -> Result<Self> {
        Ok(Self {
            plan: Plan::new(load, trial),
            dialer: Dialer::of(trial)?,
            authority: inputs::authority(trial.params, trial)?,
            tls: ClientTls::read(trial.params, trial, ALPN, true)?,
            calls,
            largest_reply: LARGEST_MESSAGE,
            refusals,
            files_left: trial.files_left,
        })
    }

    pub fn threading(trial: &Trial<'_>) -> Result<Threading> {
        Ok(client::plan::threading(&settings_of(trial.params)?, trial))
    }

    fn origin(&self) -> String {
        format!("{}://{}", if self.tls.is_some() { "https" } else { "http" }, self.authority)
    }

    /// A connection for calls before the load.
    pub fn caller(&self) -> Result<Caller> {
        Ok(Caller::new(tls::link(&self.dialer, self.tls.as_ref(), unary::PATIENCE)?, self.origin()))
    }

    pub fn limits(&self) -> Limits {
        let largest = self.calls.iter().map(|call| call.request.len()).max().unwrap_or(0);
        let (settings, cores, size) =
            (&self.plan.settings, &self.plan.split.cores, HEADERS + largest);
        let mut limits = limits::tcp_client(settings, Sizes { request: size, reply: size }, *cores);
        let wanted = cores * (settings.connections.div_ceil(*cores) + MOST_RETIRING);
        limits.streams = limits.streams.max(wanted.min(self.files_left / 2));
        // A reply's size is unknown, and may be far more than its request's.
        limits.stream_read = limits.stream_read.max(16 << 10);
        limits.reads_per_turn = limits.reads_per_turn.min(1023);
        if self.tls.is_some() {
            ClientTls::widen(&mut limits);
        }
        limits
    }

    /// Connects one core's part of the load.
    pub fn worker(&self, setup: &mut Setup<'_>) -> Result<GrpcPool> {
        Pool::connect(self.requester()?, 0, (&self.plan, &self.dialer), setup)
    }

    pub fn first_request(&self) -> Result<FirstRequest> {
        client::first_request::over_tcp(self.requester()?)
    }

    fn requester(&self) -> Result<TlsRequester<GrpcRequester>> {
        let templates = self.calls.iter().map(|call| call.template(&self.origin()));
        let inner =
            GrpcRequester::new(templates.collect::<Result<_>>()?, self.stats(), self.largest_reply);
        let mut requester = TlsRequester::new(inner, self.tls.as_ref(), 0);
        requester.looks_for_tls = false;
        Ok(requester)
    }

    fn stats(&self) -> CallStats {
        CallStats::new(&self.refusals, self.plan.settings.timeout)
    }

    /// Sets [`metrics::ALL`], apart from those of [`judge`](crate::client::plan::judge).
    pub fn report(&self, pools: &[&GrpcPool], outcome: &Outcome, report: &mut Report) {
        if let Some(tls) = &self.tls {
            tls.report(pools.iter().map(|pool| &pool.requester), &[], report);
        }
        let mut stats = self.stats();
        for pool in pools {
            stats.add(&pool.requester.inner.stats, pool.waits());
        }
        let has_failed = report.failure.is_some()
            || pools.iter().any(|pool| self.tls.is_some() && pool.load().stats.fatal.is_some());
        if let Some(cause) = stats
            .failure(&self.authority)
            .filter(|_| self.plan.settings.connections > 0 && !has_failed)
        {
            report.fail(cause);
        }
        self.plan.report(pools.iter().map(|pool| pool.load()), outcome, report);
        stats.report(report);
        if self.calls.iter().any(|call| call.streaming.is_some()) {
            MessageTimes::report(
                pools.iter().map(|pool| &pool.requester.inner.times),
                outcome,
                report,
            );
        }
        self.dialer.report(report);
    }

    /// Completes the merged report of several generators.
    pub fn conclude(point: &Params, report: &mut Report) {
        client::stats::conclude(&settings_of(point).expect("the generators ran it"), report);
    }
}

//! A load generator of unary gRPC calls, built from a plain description of them.

mod call;
mod goaway;
pub(crate) mod metrics;
mod reply;
mod requester;
mod session;
mod stats;

pub(crate) use call::{Call, Template};
pub(crate) use reply::{CallEnd, Reply, Source};
use requester::GrpcRequester;
use ringlab_engine::param::Params;
use ringlab_engine::{FirstRequest, Limits, Outcome, Report, Result, Setup, Trial};
pub(crate) use session::ClientSession;
use stats::CallStats;

use super::wire::Code;
use crate::client::settings::Settings;
use crate::client::{self, Dialer, Plan, Pool};
use crate::connection::Sizes;
use crate::protocol::limits;

/// One core of the generator.
pub(crate) type GrpcPool = Pool<GrpcRequester>;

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
    calls: Vec<Call>,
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
        let settings = settings_of(trial.params)?;
        let elsewhere = trial.site.address.and(trial.peers.first()).map(ToString::to_string);
        let (plan, dialer) = (Plan::new(settings, trial), Dialer::of(trial)?);
        let authority =
            dialer.target.clone().or(elsewhere).unwrap_or_else(|| "localhost".to_owned());
        Ok(Self { plan, dialer, authority, calls, refusals, files_left: trial.files_left })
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
        limits
    }

    /// Connects one core's part of the load.
    pub fn worker(&self, setup: &mut Setup<'_>) -> Result<GrpcPool> {
        Pool::connect(self.requester()?, 0, (&self.plan, &self.dialer), setup)
    }

    pub fn first_request(&self) -> Result<FirstRequest> {
        client::first_request::over_tcp(self.requester()?)
    }

    fn requester(&self) -> Result<GrpcRequester> {
        let templates = self.calls.iter().map(|call| call.template(&self.authority));
        Ok(GrpcRequester::new(templates.collect::<Result<_>>()?, self.stats()))
    }

    fn stats(&self) -> CallStats {
        CallStats::new(&self.refusals, self.plan.settings.timeout)
    }

    /// Sets [`metrics::ALL`], apart from those of [`judge`](crate::client::plan::judge).
    pub fn report(&self, pools: &[&GrpcPool], outcome: &Outcome, report: &mut Report) {
        let mut stats = self.stats();
        for pool in pools {
            stats.add(&pool.requester.stats, pool.waits());
        }
        if let Some(cause) =
            stats.failure(&self.authority).filter(|_| self.plan.settings.connections > 0)
        {
            report.fail(cause);
        }
        self.plan.report(pools.iter().map(|pool| pool.load()), outcome, report);
        stats.report(report);
        self.dialer.report(report);
    }

    /// Completes the merged report of several generators.
    pub fn conclude(point: &Params, report: &mut Report) {
        client::stats::conclude(&settings_of(point).expect("the generators ran it"), report);
    }
}

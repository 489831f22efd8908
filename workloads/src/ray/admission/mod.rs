//! Admission: what an overloaded gRPC service refuses, and what becomes of the calls that it takes.

mod capacity;
mod scenario;
mod settings;
mod target;

use ringlab_engine::metric::Metric;
use ringlab_engine::param::Params;
use ringlab_engine::{
    Client, Entry, Error, FirstRequest, GeneratorHooks, Info, Limits, Outcome, PointRules, Report,
    Result, Setup, Threading, Trial, Workload,
};

use scenario::{Backpressure, Script};
use target::Request;

use super::proxy::{GrpcServer, greetings};
use crate::client::{self, plan, stats};
use crate::either::Either;
use crate::lists::joined;
use crate::protocol::grpc::client::{GrpcClient, GrpcPool, metrics};
use crate::protocol::grpc::wire::Code;
use crate::protocol::{inputs, tls};

const METRICS: &[Metric] = joined![metrics::ALL, &[scenario::STEPS], tls::METRICS];

pub(crate) const ENTRY: Entry =
    Entry::of_pair::<Admission>().with_rules(PointRules { rule_for: settings::rule_for, shows });

/// The client of admission.
pub struct Admission(Scenario);

enum Scenario {
    /// With what the user asked to send, if the server is a target.
    Load(Box<GrpcClient>, Option<Request>),
    Backpressure(Backpressure),
}

fn shows(metric: &Metric, point: &Params) -> bool {
    if settings::is_backpressure(point) {
        let counts = [stats::OFFERED, stats::OK, stats::REJECTED];
        return counts.iter().any(|own| own.name == metric.name);
    }
    metric.shown
}

impl Workload for Admission {
    type Worker = Either<GrpcPool, Script>;

    const INFO: Info = Info::new(
        "admission",
        "A load generator overloads a gRPC server, which admits, queues or refuses each call",
    )
    .params(settings::PARAMS)
    .metrics(METRICS);

    const EXAMPLES: &'static [&'static str] = &[
        "ringlab run admission --service-time 5ms --max-queued-requests 10 --rate 50%,300%",
        "ringlab run admission --scenario backpressure",
        "ringlab run admission --target 127.0.0.1:9000 --rate 1k",
    ];

    fn threading(trial: &Trial<'_>) -> Result<Threading> {
        if settings::is_backpressure(trial.params) {
            return Ok(Threading::Refused("one script makes all calls of its scenario"));
        }
        GrpcClient::threading(trial)
    }

    fn new(trial: &Trial<'_>) -> Result<Self> {
        if settings::is_backpressure(trial.params) {
            return Ok(Self(Scenario::Backpressure(Backpressure::new(trial)?)));
        }
        let request =
            inputs::is_foreign(trial.params).then(|| Request::read(trial.params)).transpose()?;
        let (calls, refusals) = if let Some(Request { call, refusals, .. }) = &request {
            (vec![call.clone()], refusals.clone())
        } else {
            (greetings(), vec![Code::ResourceExhausted])
        };
        Ok(Self(Scenario::Load(Box::new(GrpcClient::new(trial, calls, refusals)?), request)))
    }

    fn limits(&self) -> Limits {
        match &self.0 {
            Scenario::Load(client, _) => client.limits(),
            Scenario::Backpressure(scenario) => scenario.limits(),
        }
    }

    fn first_request(&self) -> Result<Option<FirstRequest>> {
        match &self.0 {
            Scenario::Load(client, _) => client.first_request().map(Some),
            Scenario::Backpressure(_) => Ok(None),
        }
    }

    fn worker(&self, setup: &mut Setup<'_>) -> Result<Self::Worker> {
        match &self.0 {
            Scenario::Load(client, _) => client.worker(setup).map(Either::Left),
            Scenario::Backpressure(scenario) => scenario.script(setup).map(Either::Right),
        }
    }

    fn report(&self, workers: &[Self::Worker], outcome: &Outcome, report: &mut Report) {
        let Scenario::Load(client, request) = &self.0 else {
            return workers
                .iter()
                .filter_map(Either::right)
                .for_each(|script| script.report(report));
        };
        let pools: Vec<_> = workers.iter().filter_map(Either::left).collect();
        client.report(&pools, outcome, report);
        if let Some(request) = request {
            request.report(report);
        }
    }

    fn conclude(point: &Params, _: &[Report], report: &mut Report) {
        GrpcClient::conclude(point, report);
    }
}

impl Client for Admission {
    type Server = GrpcServer;

    const HOOKS: GeneratorHooks =
        GeneratorHooks { check_split, calibrate: capacity::calibrate, ..client::HOOKS };

    fn judge(report: &mut Report, client: &Report, server: Option<&Report>) {
        if client.get(&scenario::STEPS).is_some() {
            // Its checks are exact, so nothing that distorts a measurement matters to them.
            report.warnings.clear();
        } else {
            plan::judge(report, client, server);
        }
    }
}

fn check_split(point: &Params, generators: usize) -> Result<()> {
    if settings::is_backpressure(point) {
        return Err(Error::Usage(
            "--scenario backpressure is one client's script; give two --hosts, for the server and for it".to_owned(),
        ));
    }
    plan::check_split(point, None, generators)
}

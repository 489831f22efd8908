//! Admission: what an overloaded gRPC service refuses, and what becomes of the calls that it takes.

mod capacity;
mod scenario;
mod settings;
mod target;
mod worker;

use ringlab_engine::metric::Metric;
use ringlab_engine::options::TARGET;
use ringlab_engine::param::Params;
use ringlab_engine::{
    Client, Entry, Error, GeneratorHooks, Info, Limits, Outcome, PointRules, Report, Result, Setup,
    Trial, Workload,
};

use scenario::Backpressure;
use target::Request;
use worker::Player;

use crate::GrpcServer;
use crate::client::{self, accounts, plan};
use crate::lists::joined;
use crate::protocol::grpc::client::{Call, Caller, metrics};
use crate::protocol::grpc::wire::Code;

/// Our own server gets this many different calls in turn, so that a reply to the wrong one shows.
const DIFFERENT_CALLS: i64 = 251;

const METRICS: &[Metric] = joined![metrics::ALL, &[scenario::STEPS]];

pub(crate) const ENTRY: Entry =
    Entry::of_pair::<Admission>().with_rules(PointRules { rule_for: settings::rule_for, shows });

/// The client of admission.
pub struct Admission(Plot);

enum Plot {
    /// With what the user asked to send, if the server is a target.
    Load(Box<Caller>, Option<Request>),
    Backpressure(Backpressure),
}

fn shows(metric: &Metric, point: &Params) -> bool {
    if settings::is_backpressure(point) {
        let counts = [accounts::OFFERED, accounts::OK, accounts::REJECTED];
        return counts.iter().any(|own| own.name == metric.name);
    }
    metric.shown
}

impl Workload for Admission {
    type Worker = Player;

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

    fn new(trial: &Trial<'_>) -> Result<Self> {
        if settings::is_backpressure(trial.params) {
            return Ok(Self(Plot::Backpressure(Backpressure::new(trial)?)));
        }
        let request =
            trial.params.get(TARGET.name).map(|_| Request::read(trial.params)).transpose()?;
        let (calls, refusals) = if let Some(Request { call, refusals, .. }) = &request {
            (vec![call.clone()], refusals.clone())
        } else {
            let calls = (1..=DIFFERENT_CALLS).map(|num| Call::greeting("ringlab", num));
            (calls.collect(), vec![Code::ResourceExhausted])
        };
        Ok(Self(Plot::Load(Box::new(Caller::new(trial, calls, refusals)?), request)))
    }

    fn limits(&self) -> Limits {
        match &self.0 {
            Plot::Load(caller, _) => caller.limits(),
            Plot::Backpressure(scenario) => scenario.limits(),
        }
    }

    fn worker(&self, setup: &mut Setup<'_>) -> Result<Player> {
        Ok(match &self.0 {
            Plot::Load(caller, _) => Player::Load(Box::new(caller.worker(setup)?)),
            Plot::Backpressure(scenario) => Player::Script(Box::new(scenario.script(setup)?)),
        })
    }

    fn report(&self, players: &[Player], outcome: &Outcome, report: &mut Report) {
        let mut generators = Vec::new();
        for player in players {
            match player {
                Player::Load(generator) => generators.push(&**generator),
                Player::Script(script) => script.report(report),
            }
        }
        if let Plot::Load(caller, request) = &self.0 {
            caller.report(generators.into_iter(), outcome, report);
            if let Some(request) = request {
                request.report(report);
            }
        }
    }

    fn conclude(point: &Params, _: &[Report], report: &mut Report) {
        Caller::conclude(point, report);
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

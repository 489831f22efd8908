//! Serialize: what encoding and decoding a batch of Ray Serve's records costs, alone and as a part
//! of a request.

mod alone;
mod batches;
mod frame;
mod metrics;
mod server;
mod settings;
mod stopwatch;

use alone::Alone;
use batches::Batches;
use ringlab_engine::param::Params;
use ringlab_engine::{
    Client, Entry, Error, GeneratorHooks, Info, Limits, Outcome, Report, Result, Setup, Trial,
    WarningKind, Workload,
};
use settings::Settings;
use stopwatch::Times;

use crate::client::pipelines::{Dialer, Pipelines};
use crate::client::{self, Plan, accounts, plan};

const NAME: &str = "serialize";
const ABOUT: &str =
    "Ray's serializers and their rivals encode and decode batches, alone or over TCP";

const MOST_MEMORY: usize = 8 << 30;

pub(crate) const ENTRY: Entry = Entry::of_pair::<RoundTrip>()
    .or_alone::<Alone>(&settings::MODE, settings::ROUND_TRIP)
    .with_dump(|point| Settings::read(point)?.encoded());

/// The load generator of serialize's round trip.
struct RoundTrip {
    settings: Settings,
    plan: Plan,
    dialer: Dialer,
}

impl Workload for RoundTrip {
    type Worker = Pipelines<Batches>;

    const INFO: Info = Info::new(NAME, ABOUT)
        .params(settings::ALL)
        .count(&settings::BATCHES)
        .metrics(metrics::ALL);

    const EXAMPLES: &'static [&'static str] = &[
        "ringlab run serialize --serializer ray,pickle,protobuf",
        "ringlab run serialize --mode round-trip --backend epoll,io_uring",
        "ringlab run serialize --serializer pickle --dump batch.pickle",
    ];

    fn new(trial: &Trial<'_>) -> Result<Self> {
        let settings = Settings::read(trial.params)?;
        let plan =
            Plan::new(client::settings::Settings::read(trial.params, settings.batches)?, trial);
        // A connection may hold a part of a request, of its reply, and of that again on arrival.
        let memory = 3 * plan.settings.connections * settings.size_bound();
        if memory > MOST_MEMORY {
            return Err(Error::Usage(format!(
                "the connections' batches could take {} GiB, and {} are allowed; lower --connections or --batch-size",
                memory.div_ceil(1 << 30),
                MOST_MEMORY >> 30
            )));
        }
        Ok(Self { settings, plan, dialer: Dialer::of(trial)? })
    }

    fn limits(&self) -> Limits {
        self.plan.settings.tcp_client_limits(self.settings.size_bound(), self.plan.cores)
    }

    fn worker(&self, setup: &mut Setup<'_>) -> Result<Self::Worker> {
        let connections = self.plan.connections_of(setup.core()).len();
        self.dialer.worker(
            &self.plan,
            Batches::new(&self.settings, connections, self.plan.cores)?,
            setup,
        )
    }

    fn report(&self, workers: &[Self::Worker], outcome: &Outcome, report: &mut Report) {
        self.plan.report(workers.iter().map(|worker| &worker.load), outcome, report);
        metrics::summarise(outcome, report);
        Times::gather(workers.iter().map(|worker| &worker.messages.stopwatch), report)
            .report(report);
        report.set(&metrics::BYTES, workers[0].messages.encoded.len());
        report.set(&metrics::CLOCK, workers[0].messages.clock_cost);
    }

    fn conclude(point: &Params, _: &[Report], report: &mut Report) {
        let load = client::settings::Settings::read(point, point.number(&settings::BATCHES));
        accounts::conclude(&load.expect("the generators ran it"), report);
        metrics::conclude(report);
    }
}

impl Client for RoundTrip {
    type Server = server::Server;

    const HOOKS: GeneratorHooks = GeneratorHooks {
        stands_alone: false,
        check_split: |point, generators| {
            plan::check_split(point, Some(&settings::BATCHES), generators)
        },
        ..client::HOOKS
    };

    /// CPU time is what can be divided up, as under load most of a latency is waiting for others.
    fn judge(report: &mut Report, client: &Report, server: Option<&Report>) {
        plan::judge(report, client, server);
        let of_server = |metric| server?.get(metric);
        let of_both = |metric| Some(client.get(metric)? + of_server(metric)?);
        let codec = of_both(&metrics::ENCODE)
            .zip(of_both(&metrics::DECODE))
            .map(|(one, other)| one + other);
        let all = report
            .metrics
            .get("total_cpu_per_op_ns")
            .and_then(|all| all.as_f64().filter(|&all| Some(all) >= codec));
        if codec.is_some() && all.is_none() {
            report.warn_as(WarningKind::Imprecise, "the codec's calls took longer than all CPU time, so none is left to call network; they lost their CPU, or the window is too short");
        } else if metrics::is_short(report) {
            report.warn_as(WarningKind::ShortWindow, "the window is under 20 round trips long, so its start and end count as network; use a longer --duration");
        }
        report.set(&metrics::SERVER_ENCODE, of_server(&metrics::ENCODE));
        report.set(&metrics::SERVER_DECODE, of_server(&metrics::DECODE));
        report.set(&metrics::ALLOCATIONS, of_both(&metrics::ALLOCATIONS));
        report.set(&metrics::CODEC, codec);
        report.set(&metrics::NETWORK, codec.zip(all).map(|(codec, all)| all - codec));
        report.set(&metrics::CODEC_SHARE, codec.zip(all).map(|(codec, all)| codec / all));
    }
}

//! Routes: endpoints change while a generator calls others that stay as they are.

mod churn;
mod metrics;
mod propagation;
mod server;
mod settings;
mod state_folder;
mod threads;
mod updates;

use std::collections::BTreeSet;

use http::HeaderValue;
use ringlab_engine::cpu::{parse_list, spell_list};
use ringlab_engine::param::Params;
use ringlab_engine::{
    Client, Entry, GeneratorHooks, Info, Limits, Outcome, Report, Result, Role, Setup, Trial,
    WarningKind, Workload,
};
use server::{CONTROL_CPUS, RoutesServer};
use settings::Settings;

use crate::client::{self, plan, stats};
use crate::protocol::grpc::client::{Call, GrpcClient, GrpcPool};
use crate::protocol::grpc::wire::{Code, header};
use crate::ray::endpoints;
use crate::ray::proxy::greeting;

pub(crate) const ENTRY: Entry = Entry::of_pair::<Routes>().with_commands(&[endpoints::COMMAND]);

/// The load generator, which calls each untouched endpoint in turn.
struct Routes(GrpcClient);

impl Workload for Routes {
    type Worker = GrpcPool;

    const INFO: Info =
        Info::new("routes", "Endpoints change, durably, while gRPC calls go to others")
            .params(settings::PARAMS)
            .metrics(metrics::ALL);

    const EXAMPLES: &'static [&'static str] = &[
        "ringlab run routes --update-rate 0,100,max",
        "ringlab run routes --endpoints 10,1k --rate 2k",
    ];

    fn new(trial: &Trial<'_>) -> Result<Self> {
        let call = |name: String| {
            let application = HeaderValue::from_str(&name).expect("the name is plain ASCII");
            let metadata = vec![(header::APPLICATION.clone(), application)];
            Call { metadata, ..greeting(&name, 1) }
        };
        let calls = churn::untouched(Settings::read(trial.params)?.endpoints).map(call).collect();
        GrpcClient::new(trial, calls, vec![Code::ResourceExhausted]).map(Self)
    }

    fn limits(&self) -> Limits {
        self.0.limits()
    }

    fn worker(&self, setup: &mut Setup<'_>) -> Result<GrpcPool> {
        self.0.worker(setup)
    }

    fn report(&self, pools: &[GrpcPool], outcome: &Outcome, report: &mut Report) {
        self.0.report(&Vec::from_iter(pools), outcome, report);
        let bad = [stats::REJECTED, stats::FAILED, stats::TIMED_OUT, stats::STALLED];
        if let bad @ 1.. = bad.iter().filter_map(|own| report.count(own)).sum::<u64>() {
            report.fail(format!(
                "{bad} calls to endpoints that no update touched did not succeed; if they do so \
                 with --update-rate 0 too, lower the load or raise --request-timeout"
            ));
        }
    }

    fn conclude(point: &Params, _: &[Report], report: &mut Report) {
        GrpcClient::conclude(point, report);
    }
}

impl Client for Routes {
    type Server = RoutesServer;

    const HOOKS: GeneratorHooks = GeneratorHooks { stands_alone: false, ..client::HOOKS };

    fn judge(report: &mut Report, client: &Report, server: Option<&Report>) {
        plan::judge(report, client, server);
        let Some(server) = server else { return };
        for metric in metrics::OF_UPDATES {
            report.copy(metric, server);
        }
        report.histograms.extend(
            server
                .histograms
                .clone()
                .into_iter()
                .filter(|(name, _)| metrics::STAGES.contains(&name.as_str())),
        );
        if let Some(spare) = spare_cpus(report) {
            let updates = report.count(&metrics::UPDATES);
            if spare.is_empty() && updates != Some(0) {
                report.warn_as(
                    WarningKind::Configuration,
                    "no CPU is left for the control threads, so they took time from pinned cores, \
                     and both updates and calls are slower for it; leave a CPU free",
                );
            }
            report.set_effective("spare_cpus", spell_list(&spare));
        }
    }
}

/// The CPUs that control threads may use, and to which nothing on their host is pinned.
fn spare_cpus(report: &Report) -> Option<Vec<usize>> {
    let allowed = parse_list(report.effective.get(CONTROL_CPUS)?.as_str()?).ok()?;
    let on_servers_host =
        report.threads.iter().filter(|own| own.role == Some(Role::Server) || own.host.is_none());
    let pinned: BTreeSet<usize> = on_servers_host.map(|thread| thread.cpu).collect();
    Some(allowed.into_iter().filter(|cpu| !pinned.contains(cpu)).collect())
}

//! The gRPC server on a fresh state folder, with the threads that change and watch its table.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use ringlab_engine::cpu::{Topology, spell_list};
use ringlab_engine::{
    Error, Info, Limits, Mailer, Outcome, Report, Result, Setup, Trial, WarningKind, Workload,
};
use rustix::process::{Resource, getrlimit};

use super::churn::Churn;
use super::metrics::{self, RESYNCS, UPDATE_RATE, UPDATES};
use super::settings::Settings;
use super::state_folder::StateFolder;
use super::threads::{UpdateResults, UpdateThreads};
use super::updates::{Timed, UpdateTracker};
use crate::ray::endpoints::{self, Store, Table};
use crate::ray::proxy::{self as grpc, GrpcServer, Mail, Proxy, Source};

/// The key in `effective` of the CPUs that the control threads may run on.
pub(super) const CONTROL_CPUS: &str = "control_cpus";

/// With fewer in the window, one more or less moves their rate by over a fifth.
const FEWEST_UPDATES: f64 = 5.0;

/// Both ends of its socket, and a handle to shut it with.
const FILES_PER_WATCHER: usize = 3;

/// The standard streams, the store and its lock, the admin socket, the updater's connection, the
/// cleaner's pipe, and those that are open for a moment.
const OWN_FILES: usize = 16;

/// A listener, and what the backend that takes the most holds open.
const FILES_PER_CORE: usize = 7;

/// Its parts end in the order of its fields.
pub(super) struct RoutesServer {
    threads: Mutex<Option<UpdateThreads>>,
    grpc: GrpcServer,
    folder: Option<StateFolder>,
    serving: grpc::Settings,
    settings: Settings,
}

impl Workload for RoutesServer {
    type Worker = Proxy;

    const INFO: Info =
        Info::new("routes", "Serves gRPC while its endpoints change").metrics(metrics::OF_UPDATES);

    fn new(trial: &Trial<'_>) -> Result<Self> {
        let settings = Settings::read(trial.params)?;
        if !settings.parent.is_dir() {
            let parent = settings.parent.display();
            return Err(Error::Usage(format!(
                "--state-parent: {parent} is no folder; make it first"
            )));
        }
        // Until there is a state folder, the server only has to name its limits.
        let files = OWN_FILES + FILES_PER_WATCHER * settings.watchers;
        let mut for_calls = *trial;
        for_calls.files_left = trial.files_left.saturating_sub(files);
        let serving = grpc::Settings::new(&for_calls, Source::State(settings.parent.clone()))?;
        let grpc = GrpcServer::with(serving.clone());
        // Counted closely, as the engine's margin would refuse trials that fit.
        let needed = grpc.limits().streams + files + FILES_PER_CORE * trial.cores;
        if let Some(hard) = getrlimit(Resource::Nofile).maximum.filter(|&hard| hard < needed as u64)
        {
            return Err(Error::Unavailable(format!(
                "this trial needs {needed} open files, and the hard limit is {hard}; raise it \
                 (ulimit -Hn, nofile in limits.conf, or a container's --ulimit), or use fewer \
                 sockets: each of --watchers takes {FILES_PER_WATCHER}"
            )));
        }
        Ok(Self { threads: Mutex::new(None), grpc, folder: None, serving, settings })
    }

    fn limits(&self) -> Limits {
        self.grpc.limits()
    }

    fn start(&mut self, mailer: Mailer<Mail>) -> Result<()> {
        let dir = self.folder.insert(StateFolder::new(&self.settings.parent)?).path();
        let (churn, first) = Churn::new(self.settings.endpoints, self.serving.seed);
        Store::open(dir)?.preload(first.clone())?;

        self.serving.source = Source::State(dir.to_owned());
        self.grpc = GrpcServer::with(self.serving.clone());
        let tracker = UpdateTracker::new(mailer.clone(), self.settings.watchers);
        self.grpc.start_through(mailer, |live| Box::new(Timed(live, Arc::clone(&tracker))))?;
        let threads =
            UpdateThreads::start(tracker, dir, &self.settings, (churn, Table::in_order(first)?))?;
        self.threads = Mutex::new(Some(threads));
        Ok(())
    }

    fn worker(&self, setup: &mut Setup<'_>) -> Result<Proxy> {
        self.grpc.worker(setup)
    }

    fn addresses(&self) -> Vec<SocketAddr> {
        self.grpc.addresses()
    }

    fn report(&self, proxies: &[Proxy], outcome: &Outcome, report: &mut Report) {
        self.grpc.report(proxies, outcome, report);
        if let Err(error) = self.report_updates(outcome, report) {
            report.fail(error.to_string());
        }
    }
}

impl RoutesServer {
    fn report_updates(&self, outcome: &Outcome, report: &mut Report) -> Result<()> {
        let threads = self.threads.lock().ok().and_then(|mut threads| threads.take());
        let (threads, folder) = threads.zip(self.folder.as_ref()).expect("the trial has started");
        folder.report(report);
        let allowed: Vec<usize> = Topology::detect()?.cpus.iter().map(|cpu| cpu.id).collect();
        report.set_effective(CONTROL_CPUS, spell_list(&allowed));

        let UpdateResults { updates, watched, resyncs } = threads.finish()?;
        let rate = outcome.rate_of(updates.count);
        report.set(&UPDATE_RATE, rate);
        report.set(&UPDATES, updates.count);
        report.set(&RESYNCS, (self.settings.watchers > 0).then_some(resyncs));
        let times = [&updates.stored, &updates.on_cores, &updates.acknowledged, &watched];
        for (stage, times) in metrics::STAGES.into_iter().zip(times) {
            report.set_histogram(stage, times, metrics::OF_UPDATES);
        }
        if let Some((asked, rate)) = self.settings.update_rate.zip(rate) {
            let (made, due) = (updates.count as f64, asked * outcome.elapsed as f64 / 1e9);
            if made + 1.0 < 0.95 * due {
                report.warn_as(WarningKind::Configuration, format!(
                    "only {rate:.1} of the {asked} updates a second were made, as each waits for \
                     the last; lower --update-rate"
                ));
            } else if asked > 0.0 && due < FEWEST_UPDATES {
                report.warn_as(WarningKind::ShortWindow, format!(
                    "at {asked} updates a second the window had {made}, too few for a rate; raise \
                     --duration or --update-rate"
                ));
            }
        }
        if !endpoints::stored(folder.path())?.endpoints().eq(updates.table.endpoints()) {
            return Err(Error::Failed(
                "the reopened store differs from the updater's table".into(),
            ));
        }
        Ok(())
    }
}

//! `ringlab serve`: a workload's server alone, for any client.

use std::sync::mpsc;
use std::thread;

use clap::{ArgMatches, Command};
use indexmap::IndexMap;
use ringlab_engine::param::Params;
use ringlab_engine::{Entry, Error, Info, Nanos, Ready, Report, Result, Role, Site};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::{Exit, help, params};
use crate::console;
use crate::model::Metric;
use crate::plan::{Owner, Setting};
use crate::report::units;

/// The engine's figures that the summary has.
const COSTS: [&str; 3] = ["elapsed_ns", "cpu_ns", "max_rss_bytes"];

pub(super) fn command(workloads: &[Entry]) -> Command {
    let servers = servers(workloads);
    let examples =
        |&(info, own): &(&Info, &Entry)| help::or_bare(own.server_examples(), "serve", info.name);
    let subcommand = |server @ &(info, workload): &(&Info, &Entry)| {
        Command::new(info.name)
            .about(info.about)
            .after_help(help::footer("", examples(server)))
            .args(params::args(params::of_serve(workload)))
    };
    Command::new("serve")
        .about("Run a workload's server for any client, until SIGINT or SIGTERM")
        .after_help(help::footer("", servers.values().map(|own| examples(own).remove(0))))
        .subcommand_value_name("SERVER")
        .subcommand_help_heading("Servers")
        .disable_help_subcommand(true)
        .subcommand_required(true)
        .arg_required_else_help(true)
        .hide(servers.is_empty())
        .subcommands(servers.values().map(subcommand))
}

/// By name, as several workloads may load one server.
fn servers(workloads: &[Entry]) -> IndexMap<&str, (&Info, &Entry)> {
    let served = workloads.iter().filter(|entry| entry.serves());
    let served = served.filter_map(|entry| Some((entry.server_info()?, entry)));
    served.map(|server| (server.0.name, server)).collect()
}

pub(super) fn run(workloads: &[Entry], args: &ArgMatches) -> Result<Exit> {
    let (name, args) = args.subcommand().expect("clap requires a server");
    let (_, workload) = servers(workloads)[name];
    let point = point(workload, &params::settings(args, params::of_serve(workload)))?;
    let report = serve_until_signal(workload, &point)?;
    console::note(&summary(workload, &report));
    report.failure.map_or(Ok(Exit::Done), |cause| Err(Error::Failed(cause)))
}

/// Refuses a list, and an option that would have no effect.
fn point(workload: &Entry, settings: &[Setting]) -> Result<Params> {
    const NO_LIST: &str =
        "a server takes one value, with a point in a fraction; only `ringlab run` sweeps";
    let mut given = Params::default();
    for param in workload.serve_params() {
        let Some(setting) = settings.iter().find(|own| own.name == param.name) else { continue };
        let [value] = &setting.values(param)?[..] else { return Err(setting.error(NO_LIST)) };
        given.set(param.name, value.clone());
    }
    let point = workload.serve_point(&given)?;
    match settings.iter().find(|setting| point.get(&setting.name).is_none()) {
        None => Ok(point),
        Some(unused) => Err(unused.error(match Owner::of(&unused.name) {
            Some(Owner { backend, .. }) => format!(
                "this is an option of {backend}; serve with --backend {backend}, or leave it out"
            ),
            None => "this server has no use for it; leave it out".to_owned(),
        })),
    }
}

/// Prints each warning as early as it is known.
fn serve_until_signal(workload: &Entry, point: &Params) -> Result<Report> {
    let (to_stopper, for_stopper) = mpsc::channel::<Ready>();
    let (to_announcer, for_announcer) = mpsc::channel::<(Ready, Nanos)>();
    let (report_error, errors) = mpsc::channel();
    let watch = || {
        thread::Builder::new().spawn(move || {
            let Ok((server, start)) = for_announcer.recv() else { return };
            // A client that came before the window would be missing from the summary.
            Ready::await_time(start);
            if let Err(error) = announce(&server) {
                report_error.send(error).ok();
                server.stop();
            }
            server.alerts().for_each(console::warning);
        })?;
        // A signal that comes during the set-up waits here until there is a server to stop.
        let mut signals = Signals::new([SIGINT, SIGTERM])?;
        thread::Builder::new().spawn(move || {
            if let Ok(server) = for_stopper.recv() {
                signals.forever().for_each(|_| server.stop());
            }
        })
    };
    watch().map_err(Error::os("watch the server"))?;

    let mut printed = 0;
    let report = workload.run_role(point, 0, Site::local(Role::Server), None, |server| {
        let start = Ready::start_time();
        server.start_at(start);
        server.warnings.iter().for_each(|warning| console::warning(&warning.message));
        printed = server.warnings.len();
        to_stopper.send(server.clone()).expect("the thread waits for it");
        to_announcer.send((server, start)).expect("the thread waits for it");
    });
    let report = errors.try_recv().map_or(report, Err)?;
    report.warnings.iter().skip(printed).for_each(|warning| console::warning(&warning.message));
    Ok(report)
}

fn announce(server: &Ready) -> Result<()> {
    let of_unix = server.unix_address.iter().map(|path| format!("unix:{path}"));
    let mut addresses = server.addresses.iter().map(ToString::to_string).chain(of_unix);
    addresses.try_for_each(|address| console::print(&format!("listening on {address}\n")))
}

/// The server's own figures, and what they cost.
fn summary(workload: &Entry, report: &Report) -> String {
    let spell = |declared: ringlab_engine::Metric| {
        let (figure, metric) = (report.get(&declared)?, Metric::from(declared));
        Some(format!("{} {}", metric.heading(), units::figure(Some(figure), metric.unit)))
    };
    let own = workload.server_info().into_iter().flat_map(|info| info.metrics).copied();
    let costs = workload.metrics().filter(|metric| COSTS.contains(&metric.name));
    let figures: Vec<String> = own.chain(costs).filter_map(spell).collect();
    format!("stopped: {}", figures.join(", "))
}

//! `ringlab serve`: a workload's server alone, for any client.

use std::sync::mpsc;
use std::thread;

use ringlab_engine::param::Params;
use ringlab_engine::{Entry, Error, Nanos, Ready, Report, Result, Role, Site};
use serde_json::Value;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::model::Metric;
use crate::plan::{self, Setting};
use crate::report::units;
use crate::{Exit, console};

/// The engine's figures that the summary has.
const COSTS: [&str; 3] = ["elapsed_ns", "cpu_ns", "max_rss_bytes"];

pub(crate) fn serve(workload: &Entry, settings: &[Setting]) -> Result<Exit> {
    let point = plan::serve_point(workload, settings)?;
    let report = serve_until_signal(workload, &point)?;
    console::note(&summary(workload, &report));
    report.failure.map_or(Ok(Exit::Done), |cause| Err(Error::Failed(cause)))
}

/// Prints each warning as early as it is known.
fn serve_until_signal(workload: &Entry, point: &Params) -> Result<Report> {
    let (hand_over, handed) = mpsc::channel::<Ready>();
    let (hand_over_too, handed_too) = mpsc::channel::<(Ready, Nanos)>();
    let (complain, complaints) = mpsc::channel();
    let watch = || {
        thread::Builder::new().spawn(move || {
            let Ok((server, start)) = handed_too.recv() else { return };
            // A client that came before the window would be missing from the summary.
            Ready::await_time(start);
            if let Err(error) = announce(&server) {
                complain.send(error).ok();
                server.stop();
            }
            server.alerts().for_each(console::warning);
        })?;
        // A signal that comes during the set-up waits here until there is a server to stop.
        let mut signals = Signals::new([SIGINT, SIGTERM])?;
        thread::Builder::new().spawn(move || {
            if let Ok(server) = handed.recv() {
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
        hand_over.send(server.clone()).expect("the thread waits for it");
        hand_over_too.send((server, start)).expect("the thread waits for it");
    });
    let report = complaints.try_recv().map_or(report, Err)?;
    report.warnings.iter().skip(printed).for_each(|warning| console::warning(&warning.message));
    Ok(report)
}

fn announce(server: &Ready) -> Result<()> {
    let mut lines = server.addresses.iter().map(|address| format!("listening on {address}\n"));
    lines.try_for_each(|line| console::print(&line))
}

/// The server's own figures, and what they cost.
fn summary(workload: &Entry, report: &Report) -> String {
    let spell = |metric: Metric| {
        let figure = report.metrics.get(&metric.name).and_then(Value::as_f64)?;
        Some(format!("{} {}", units::heading(&metric), units::figure(Some(figure), metric.unit)))
    };
    let own = workload.server_info().into_iter().flat_map(|info| info.metrics).copied();
    let costs = workload.metrics().filter(|metric| COSTS.contains(&metric.name));
    let figures: Vec<String> = own.chain(costs).map(Metric::from).filter_map(spell).collect();
    format!("stopped: {}", figures.join(", "))
}

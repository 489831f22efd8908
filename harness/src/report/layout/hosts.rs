//! The table of each host's share, for a run across several.

use ringlab_engine::metric::Unit;

use super::rows::Rows;
use crate::analysis::Findings;
use crate::model::HostFigures;
use crate::report::document::Align::{Left, Right};
use crate::report::document::{Column, Table};
use crate::report::units;

/// A row for each host of each point.
pub(super) fn table(findings: &Findings<'_>, rows: &Rows) -> Option<Table> {
    let (rows, hosts) = rows.spread(|point| &findings.summaries[point].hosts);
    let text = |heading, text: fn(&HostFigures) -> &String| {
        Column::new(heading, Left, hosts.iter().map(|host| text(host).clone()))
    };
    let figures = |heading, unit, figure: fn(&HostFigures) -> Option<f64>| {
        let cells = hosts.iter().map(|host| units::figure(figure(host), unit));
        hosts.iter().any(|host| figure(host).is_some()).then(|| Column::new(heading, Right, cells))
    };
    // Unlike the other tables' percentiles, it is not of all rounds together.
    let p99 = if findings.summaries.iter().any(|own| own.ok > 1) { "median p99" } else { "p99" };
    let columns = [
        hosts.iter().any(|host| host.role != "main").then(|| text("role", |host| &host.role)),
        figures("operations", Unit::Count, |host| host.operations),
        figures("share", Unit::Share, |host| host.work_share),
        figures("elapsed", Unit::Ns, |host| host.own.elapsed_ns),
        figures(p99, Unit::Ns, |host| host.own.latency_p99_ns),
        figures("CPU/op", Unit::Ns, |host| host.own.cpu_per_op_ns),
        figures("idle", Unit::Share, |host| host.own.idle_share),
    ];
    let groups = columns.into_iter().flatten().map(|column| vec![column]).collect();
    let mut table = rows.table(Some("Hosts"), groups);
    table.keys.push(text("host", |host| &host.host));
    (!hosts.is_empty()).then_some(table)
}

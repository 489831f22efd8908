//! The ratios and intervals of the shown metrics other than the judged one.

use super::names::Names;
use super::rows::Rows;
use crate::analysis::{Findings, GeneratorCosts, MetricComparison, PairedChange};
use crate::report::document::{Cell, Column, Table};
use crate::report::units::{self, NONE};

/// Up to this many compared points get a table each. More share one, which has less room for words.
const TABLES_OF_THEIR_OWN: usize = 3;

pub(super) fn tables(findings: &Findings<'_>, rows: &Rows) -> Vec<Table> {
    let has_ratio = |own: &&MetricComparison<'_>| own.compared().next().is_some();
    let others = findings.by_metric.iter().filter(|own| own.metric != findings.judged);
    let others: Vec<&MetricComparison<'_>> = others.filter(has_ratio).collect();
    let rows = rows
        .repeated(|point| usize::from(others.iter().any(|own| own.comparisons[point].is_some())));
    if rows.points.len() <= TABLES_OF_THEIR_OWN {
        return rows.points.iter().map(|&point| of_point(findings, &others, point)).collect();
    }
    let column = |of_metric: &&MetricComparison<'_>| {
        let metric = &findings.experiment.metrics[of_metric.metric];
        let heading = units::owned_heading(metric, GeneratorCosts::of(findings.experiment, metric));
        rows.left(&heading, |point| {
            of_metric.comparisons[point].as_ref().map_or(NONE.to_owned().into(), with_interval)
        })
    };
    vec![rows.table(others.iter().map(column)).titled("Ratios to the baseline (95% interval)")]
}

/// A row for each metric.
fn of_point(findings: &Findings<'_>, metrics: &[&MetricComparison<'_>], point: usize) -> Table {
    let all: Vec<&PairedChange<'_>> =
        metrics.iter().filter_map(|own| own.comparisons[point].as_ref()).collect();
    let cells = |cell: fn(&PairedChange<'_>) -> Cell| all.iter().map(move |own| cell(own));
    let metric = cells(|own| {
        units::owned_heading(own.change.metric, GeneratorCosts::among(own.change.owners)).into()
    });
    let means =
        cells(|own| units::change(own.ratio.geometric_means(), own.change.metric.unit).into());
    let ratios = [
        Column::right("ratio", cells(|own| units::ratio(own.ratio.value()).into())),
        Column::right("95% interval", cells(|own| own.interval().map(units::interval).into())),
        Column::left("conclusion", cells(|own| Cell::from(&own.change))),
    ];
    Table::new(vec![Column::left("metric", metric)], [Column::right("geometric means", means)])
        .with_group(ratios.into_iter().filter_map(Column::if_used).collect())
        .titled(&Names::of(findings.experiment, point, all[0].base).title())
}

/// Such as `0.950 (0.930–0.970)`, in the colour of its conclusion.
fn with_interval(own: &PairedChange<'_>) -> Cell {
    let Cell(_, tone) = Cell::from(&own.change);
    let interval = own.interval().map(|ends| format!(" ({})", units::interval(ends)));
    Cell(units::ratio(own.ratio.value()) + &interval.unwrap_or_default(), tone)
}

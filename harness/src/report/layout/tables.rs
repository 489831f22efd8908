//! The tables of one experiment.

use indexmap::IndexMap;
use ringlab_engine::metric::Unit;
use ringlab_engine::param::Value;

use super::notes::Footnotes;
use super::rows::Rows;
use crate::analysis::{
    Comparison, Contest, CostOwner, Findings, GeneratorCosts, Judgement, Scaling, Verdict, Withheld,
};
use crate::console::Tone;
use crate::model::{CoreFigures, RATE, Status};
use crate::report::document::Align::{Left, Right};
use crate::report::document::{Cell, Column, Table};
use crate::report::units::{self, NONE};
use crate::stats::Sample;

/// With more cores than this, a cell gives the least, the median and the most.
const LISTED_CORES: usize = 4;
/// A ratio that is further than this from that of its figures gets the means that it is of.
const LARGE_MISMATCH: f64 = 0.05;

/// The first shown metric, with its spread and its ratio to the baseline.
pub(super) fn verdicts(
    findings: &Findings<'_>,
    contest: &Contest,
    rows: &Rows,
    footnotes: &Footnotes,
) -> Table {
    let summary = |point: usize| &findings.summaries[point];
    let metric = &findings.experiment.metrics[contest.metric];
    let rounds = findings.experiment.rounds;
    let (heading, cell) = metric_cells(findings, contest.metric);
    let figure = rows.column(&heading, Right, |point| match summary(point).status {
        Some(Status::Ok) => cell(point).into(),
        Some(Status::Failed) => Cell::toned("failed", Tone::Bad),
        Some(Status::Skipped) => Cell::toned("skipped", Tone::Doubtful),
        None => Cell::toned("not run", Tone::Doubtful),
    });
    let spread = rows.column("spread", Right, |point| {
        let spread = summary(point).samples[contest.metric].and_then(|sample| sample.spread);
        spread.map(|spread| format!("±{:.1}%", spread * 100.0)).unwrap_or_default()
    });
    let is_short = |point| ![0, rounds].contains(&summary(point).ok);
    let trials = rows
        .any(is_short)
        .then(|| rows.column("trials", Right, |point| summary(point).ok.to_string()));
    let marks =
        rows.column("notes", Left, |point| Cell::toned(&footnotes.marks(point), Tone::Doubtful));
    let has_failures = |&failure: &usize| {
        let has_any = |point| summary(point).figures[failure].is_some_and(|share| share > 0.0);
        failure != contest.metric && (metric.quantile.is_some() || rows.any(has_any))
    };
    let failures = findings.experiment.failure_metric().filter(has_failures);
    let failures = failures.map(|metric| figures(findings, rows, metric));
    let rate = settled_rates(findings, rows);
    let others =
        findings.experiment.shown_metrics().skip(1).filter(|_| findings.experiment.is_check);
    let others = others.map(|metric| Some(figures(findings, rows, metric)));
    let spread = spread.if_used().filter(|_| !findings.experiment.is_check);
    let own = [rate, Some(figure), spread].into_iter().chain(others);
    let own = own.chain([failures, trials, marks.if_used()]).flatten().map(|column| vec![column]);
    rows.table(None, own.chain([ratios(findings, contest, rows)]).collect())
}

fn figures(findings: &Findings<'_>, rows: &Rows, index: usize) -> Column {
    let (heading, cell) = metric_cells(findings, index);
    rows.column(&heading, Right, cell)
}

/// A metric's heading, and each point's cell. One of the two says whose a cost is, with `--target`.
fn metric_cells(findings: &Findings<'_>, index: usize) -> (String, impl Fn(usize) -> String) {
    let experiment = findings.experiment;
    let metric = &experiment.metrics[index];
    let generators = GeneratorCosts::of(experiment, metric);
    let is_mixed = generators == GeneratorCosts::Some;
    let cell = move |point: usize| {
        let figure = findings.summaries[point].figures[index];
        let text = units::figure(figure, metric.unit);
        match CostOwner::of(experiment, &experiment.points[point], metric) {
            Some(owner) if is_mixed && figure.is_some() => format!("{text} ({})", owner.word()),
            _ => text,
        }
    };
    (if is_mixed { units::heading(metric) } else { units::owned_heading(metric, generators) }, cell)
}

/// Whether a reader would take the ratio for a mistake, given only the figures beside it.
pub(in crate::report) fn needs_means(comparison: &Comparison) -> bool {
    comparison.mismatch > LARGE_MISMATCH
}

/// The rates of open loops, if any was not given as a number.
fn settled_rates(findings: &Findings<'_>, rows: &Rows) -> Option<Column> {
    let rate = |point: usize| findings.summaries[point].rate;
    let was_found = |point: usize| {
        let asked = findings.experiment.points[point].value(RATE);
        rate(point).is_some() && asked.and_then(Value::as_f64).is_none()
    };
    let cell = |point| units::figure(rate(point), Unit::PerS);
    rows.any(was_found).then(|| rows.column("settled rate", Right, cell))
}

fn ratios(findings: &Findings<'_>, contest: &Contest, rows: &Rows) -> Vec<Column> {
    let comparison = |point: usize| contest.comparisons[point];
    if !rows.any(|point| comparison(point).is_some()) {
        return Vec::new();
    }
    let has_means = rows.any(|point| comparison(point).as_ref().is_some_and(needs_means));
    let means = rows.column("geometric means", Right, |point| {
        let unit = findings.experiment.metrics[contest.metric].unit;
        let means = comparison(point).filter(|_| has_means).map(|own| own.means);
        means.map(|means| units::change(means, unit)).unwrap_or_default()
    });
    let ratio = rows.column("ratio", Right, |point| match comparison(point) {
        Some(comparison) => units::ratio(comparison.ratio),
        None if findings.baselines[point] == Some(point) => "baseline".to_owned(),
        None if findings.summaries[point].ok > 0 => NONE.to_owned(),
        None => String::new(),
    });
    let interval = rows.column("95% interval", Right, |point| {
        let interval = comparison(point).and_then(|comparison| comparison.interval);
        let spell = |(low, high)| format!("{}–{}", units::bound(low), units::bound(high));
        interval.map(spell).unwrap_or_default()
    });
    let verdict = rows.column("verdict", Left, |point| {
        verdict_cell(comparison(point).map(|own| own.judgement).unwrap_or_default())
    });
    [means, ratio, interval, verdict].into_iter().filter_map(Column::if_used).collect()
}

pub(in crate::report) fn verdict_cell(judgement: Judgement) -> Cell {
    match judgement.verdict {
        _ if judgement.vetoed => Cell::toned("more failures", Tone::Doubtful),
        Some(Verdict::Better) => Cell::toned("better", Tone::Good),
        Some(Verdict::Worse) => Cell::toned("worse", Tone::Bad),
        Some(Verdict::NoDifferenceShown) => Cell::toned("no difference shown", Tone::Plain),
        None => match judgement.withheld {
            Some(Withheld::NothingSucceeded) => Cell::toned("nothing succeeded", Tone::Bad),
            Some(Withheld::GeneratorAgainstServer) => Cell::toned("not comparable", Tone::Doubtful),
            None => Cell::default(),
        },
    }
}

/// The other shown metrics, and the cores. A table that would be empty is left out.
pub(super) fn details(findings: &Findings<'_>, rows: &Rows) -> impl Iterator<Item = Table> {
    let metrics = &findings.experiment.metrics;
    let others =
        findings.experiment.shown_metrics().skip(1).filter(|_| !findings.experiment.is_check);
    let (mut latencies, mut rest): (Vec<usize>, Vec<usize>) =
        others.partition(|&metric| metrics[metric].quantile.is_some());
    let is_known =
        |&metric: &usize| rows.any(|point| findings.summaries[point].figures[metric].is_some());
    latencies.retain(is_known);
    let has_place = |failures: &usize| !latencies.is_empty() && is_known(failures);
    // Percentiles are of good replies alone, so they never stand without the failures.
    if let Some(failures) = findings.experiment.failure_metric().filter(has_place) {
        rest.retain(|&metric| metric != failures);
        latencies.push(failures);
    }
    let columns = |chosen: Vec<usize>| {
        chosen.into_iter().map(|metric| vec![figures(findings, rows, metric)]).collect()
    };
    let mut own: IndexMap<&str, Vec<usize>> = IndexMap::new();
    for (index, metric) in metrics.iter().enumerate() {
        let is_seen = |point: usize| {
            findings.summaries[point].samples[index].is_some_and(|sample| sample.max > 0.0)
        };
        if let Some(title) = metric.table.as_deref().filter(|_| rows.any(is_seen)) {
            rest.retain(|&other| other != index);
            own.entry(title).or_default().push(index);
        }
    }
    let mut tables = vec![rows.table(Some("Latency"), columns(latencies))];
    // A wide table is never broken between a count and the percentiles of what it counts.
    let belong_together = |&one: &usize, &next: &usize| {
        let source = |index: usize| metrics[index].percentile.as_ref().map(|(name, _)| name);
        source(next) == source(one).or(Some(&metrics[one].name))
    };
    for (title, chosen) in own {
        let group = |all: &[usize]| all.iter().map(|&own| figures(findings, rows, own)).collect();
        tables.push(rows.table(Some(title), chosen.chunk_by(belong_together).map(group).collect()));
    }
    let owners =
        findings.experiment.points.iter().map(|own| CostOwner::of_point(findings.experiment, own));
    let of_cores = match GeneratorCosts::among(owners) {
        GeneratorCosts::None => "Cores",
        GeneratorCosts::Some => "Cores (the generator's with --target)",
        GeneratorCosts::All => "Cores of the generator",
    };
    tables.extend([
        rows.table(Some("Costs and counts"), columns(rest)),
        rows.table(Some(of_cores), [scaling(findings, rows), cores(findings, rows)].concat()),
    ]);
    tables.into_iter().filter(|table| !table.groups.is_empty())
}

fn scaling(findings: &Findings<'_>, rows: &Rows) -> Vec<Vec<Column>> {
    if !rows.any(|point| findings.scaling[point].is_some()) {
        return Vec::new();
    }
    let column = |heading, spell: fn(Scaling) -> String| {
        rows.column(heading, Right, |point| findings.scaling[point].map_or(NONE.to_owned(), spell))
    };
    vec![vec![
        column("speed-up", |scaling| format!("{:.2}×", scaling.speedup)),
        column("efficiency", |scaling| units::percent(scaling.efficiency)),
    ]]
}

fn cores(findings: &Findings<'_>, rows: &Rows) -> Vec<Vec<Column>> {
    let cores = |point: usize| findings.summaries[point].cores.as_slice();
    if !rows.any(|point| cores(point).len() > 1) {
        return Vec::new();
    }
    let column = |heading, unit, figure: fn(&CoreFigures) -> Option<f64>| {
        vec![rows.column(heading, Left, |point| {
            by_core(&cores(point).iter().map(figure).collect::<Vec<_>>(), unit)
        })]
    };
    let mut columns = vec![
        column("work by core", Unit::Share, |core| core.work_share),
        column("idle by core", Unit::Share, |core| core.idle_share),
    ];
    if rows.any(|point| cores(point).iter().any(|core| core.connections > Some(0.0))) {
        columns.push(column("connections by core", Unit::Count, |core| core.connections));
    }
    columns
}

fn by_core(figures: &[Option<f64>], unit: Unit) -> String {
    match Sample::of(figures.iter().flatten().copied()) {
        None => NONE.to_owned(),
        Some(Sample { min, median, max, .. }) if figures.len() > LISTED_CORES => {
            let [min, median, max] = [min, median, max].map(|each| units::figure(Some(each), unit));
            format!("{min}–{max}, median {median}")
        }
        Some(_) => {
            let each = figures.iter().map(|&figure| units::figure(figure, unit));
            each.collect::<Vec<_>>().join(" ")
        }
    }
}

//! How to read the first table.

use indexmap::IndexSet;
use ringlab_engine::metric::{CLIENT_IDLE, LATENCIES};
use ringlab_engine::options::CLIENT_PREFIX;
use ringlab_engine::param::Value;

use crate::analysis::{Findings, GeneratorCosts, MetricComparison, Summary};
use crate::model::Point;
use crate::report::{prose, units};
use crate::stats::FEWEST_ROUNDS;

/// A note explains a ratio that differs by more than this from the ratio of the figures shown.
const NOTABLE_MISMATCH: f64 = 0.01;

fn has_generator_costs(findings: &Findings<'_>) -> bool {
    let experiment = findings.experiment;
    let mut shown = experiment.shown_metrics().map(|metric| &experiment.metrics[metric]);
    shown.any(|metric| GeneratorCosts::of(experiment, metric) != GeneratorCosts::None)
}

/// Waking takes 5 to 25 µs, which is a tenth or more of a latency up to this.
const SHORT_LATENCY_NS: f64 = 200_000.0;

/// A generator that is idle for so much of the window sleeps before most replies, unless it spins.
const OFTEN_IDLE: f64 = 0.25;

const WAKING: &str = "These latencies include the load generator's own waking, which can be half of a \
    short round trip; --client-backend epoll with --client-epoll-spin leaves it out.";

/// Whether a latency is shown of which a good part is the generator's waking.
fn shows_waking(findings: &Findings<'_>) -> bool {
    let experiment = findings.experiment;
    let [median, idle] = [LATENCIES[0].0, CLIENT_IDLE]
        .map(|metric| experiment.metrics.iter().position(|own| own.name == metric.name));
    let is_latency =
        |at: usize| LATENCIES.iter().any(|own| own.0.name == experiment.metrics[at].name);
    let wakes = |(point, summary): (&Point, &Summary)| {
        let is_on = |name: String| point.value(&name) == Some(&Value::Switch(true));
        let spins = ["epoll_spin", "epoll_scan", "uring_spin", "uring_scan"]
            .into_iter()
            .any(|name| is_on(format!("{CLIENT_PREFIX}{name}")));
        let figure = |at: Option<usize>| summary.figures[at?];
        !spins
            && figure(median).is_some_and(|median| median < SHORT_LATENCY_NS)
            && figure(idle).is_some_and(|idle| idle > OFTEN_IDLE)
    };
    experiment.shown_metrics().any(is_latency)
        && experiment.points.iter().zip(&findings.summaries).any(wakes)
}

pub(super) fn of(findings: &Findings<'_>) -> Vec<String> {
    let (summaries, of_metric) = (&findings.summaries, findings.of_judged());
    let comparisons = || of_metric.comparisons.iter().flatten();
    let mut lines = Vec::new();
    let mut add = |applies: bool, line: &str| lines.extend(applies.then(|| line.to_owned()));

    let failures = findings.experiment.failure_metric().map_or("", |_| " and failures");
    add(
        summaries.iter().any(|summary| summary.ok > 1),
        &format!(
            "Figures are medians over the rounds; percentiles{failures} are of all rounds together."
        ),
    );
    add(
        comparisons().any(|comparison| comparison.mismatch() > NOTABLE_MISMATCH),
        "A ratio is of the geometric means of the rounds, not of the figures shown.",
    );
    let mut all = findings.by_metric.iter().flat_map(MetricComparison::compared);
    add(
        all.any(|(_, own)| !own.change.judgement.conclusion.is_difference()),
        &prose::margin_note(findings.experiment.margin()),
    );
    add(has_generator_costs(findings), units::GENERATOR_COSTS);
    add(shows_waking(findings), WAKING);
    let reasons = comparisons().filter_map(|own| Some(own.change.judgement.withheld?.reason()));
    for reason in reasons.collect::<IndexSet<_>>() {
        add(true, &format!("There is no verdict where {reason}."));
    }
    add(
        comparisons().any(|comparison| comparison.change.judgement.vetoed),
        "A point with more failures than its baseline is never called better.",
    );
    add(
        comparisons().any(|comparison| comparison.interval().is_none()),
        &format!(
            "A verdict needs {FEWEST_ROUNDS} rounds or more in which both points have a figure."
        ),
    );
    let mut with_baselines = summaries.iter().zip(&findings.baselines);
    add(
        with_baselines
            .any(|(own, base)| own.ok > 0 && base.is_some_and(|at| summaries[at].ok == 0)),
        "Where the baseline has no figure there is no ratio. The baseline is the value listed first.",
    );
    let what = if has_generator_costs(findings) { "latency" } else { "latency or cost" };
    add(
        of_metric.metric == 0
            && findings.is_throughput_set
            && findings.experiment.one_way_operation().is_none(),
        &format!("With --rate the throughput is set, so compare {what}: --metrics latency_p99_ns."),
    );
    let mut samples = summaries.iter().filter_map(|summary| summary.samples[of_metric.metric]);
    add(
        summaries.len() > 1 && samples.any(|sample| sample.min == 0.0),
        "A figure that is 0 in any round has no ratio.",
    );
    lines
}

//! A run in a sentence, and what must be said next to it.

use ringlab_engine::metric::Better;
use ringlab_engine::options::BACKEND;

use crate::analysis::{CostOwner, Findings, GeneratorCosts, Results, Summary, Verdict};
use crate::report::{layout, units};
use crate::stats::FEWEST_ROUNDS;
use crate::text::counted;

/// One sentence for each experiment.
pub(super) fn of_run(results: &Results<'_>) -> Vec<String> {
    let sentence = |findings: &Findings<'_>| match results.experiments.len() {
        1 => sentence(findings) + &caveats(findings),
        _ => format!("{}: {}", findings.experiment.name, sentence(findings) + &caveats(findings)),
    };
    results.experiments.iter().map(sentence).collect()
}

/// What would make that sentence mislead on its own.
fn caveats(findings: &Findings<'_>) -> String {
    let experiment = findings.experiment;
    let failures =
        findings.summaries.iter().filter_map(|own| own.figures[experiment.failure_metric()?]);
    let worst = failures.reduce(f64::max).filter(|&share| share > 0.0);
    let failed = worst
        .map(|share| format!(" Up to {} of a point's requests failed.", units::percent(share)));
    let is_of_rate = findings.contests.first().is_some_and(|contest| contest.metric == 0);
    let is_set = is_of_rate && findings.is_throughput_set();
    let costs =
        layout::has_generator_costs(findings).then(|| format!(" {}", units::GENERATOR_COSTS));
    failed.unwrap_or_default()
        + if is_set { " That throughput was set by --rate, so see the latencies." } else { "" }
        + &costs.unwrap_or_default()
}

fn sentence(findings: &Findings<'_>) -> String {
    let experiment = findings.experiment;
    if experiment.is_check {
        let passed: usize = findings.summaries.iter().map(|summary| summary.ok).sum();
        let all = findings.summaries.iter().map(Summary::trials).sum();
        return format!("{passed} of {} passed.", counted(all, "trial"));
    }
    let Some(contest) = findings.contests.first() else { return "No metric is shown.".to_owned() };
    let metric = &experiment.metrics[contest.metric];
    let heading = units::owned_heading(metric, GeneratorCosts::of(experiment, metric));
    let label = |point: usize| match experiment.points[point].params.text(&BACKEND) {
        Some(backend) if experiment.swept.is_empty() => backend.to_owned(),
        _ => experiment.label(&experiment.points[point]),
    };
    let comparisons = contest.comparisons.iter().enumerate();
    let judged: Vec<_> = comparisons
        .filter_map(|(point, own)| {
            Some((point, own.filter(|own| own.judgement.verdict.is_some())?))
        })
        .collect();
    let vetoed = judged.iter().filter(|(_, own)| own.judgement.vetoed).count();
    let shown =
        judged.iter().filter(|(_, own)| own.judgement.verdict != Some(Verdict::NoDifferenceShown));
    let size = |ratio: f64| ratio.ln().abs();
    if let Some((point, largest)) =
        shown.clone().max_by(|a, b| size(a.1.ratio).total_cmp(&size(b.1.ratio)))
    {
        let word =
            if largest.judgement.verdict == Some(Verdict::Better) { "better" } else { "worse" };
        let interval = largest.interval.map(|(low, high)| {
            format!(" (95% interval {}–{})", units::bound(low), units::bound(high))
        });
        let owner = CostOwner::of(experiment, &experiment.points[*point], metric);
        let heading = units::owned_heading(metric, GeneratorCosts::among([owner]));
        let estimator =
            if layout::needs_means(largest) { " in the geometric mean of the rounds" } else { "" };
        let claim = format!(
            "{} is {word} than {}, with {} times the {heading}{estimator}{}",
            label(*point),
            label(largest.base),
            units::ratio(largest.ratio),
            interval.unwrap_or_default()
        );
        return match judged.len() {
            1 => format!("The point with {claim}."),
            all => format!(
                "A difference is shown in {} of {all} comparisons; in the largest, {claim}.",
                shown.count()
            ),
        };
    }
    let figures = findings.summaries.iter().filter_map(|own| own.figures[contest.metric]);
    let spell = |figure| units::figure(figure, metric.unit);
    let (least, most) = (figures.clone().reduce(f64::min), figures.clone().reduce(f64::max));
    let range = format!("from {} to {} {heading}", spell(least), spell(most));
    let withheld = contest.comparisons.iter().flatten().find_map(|own| own.judgement.withheld);
    if let Some(withheld) = withheld.filter(|_| judged.is_empty()) {
        return format!("There is no verdict, as {}.", withheld.reason());
    }
    if findings.summaries.iter().any(|own| own.ok > 0)
        && findings.summaries.iter().all(|own| own.ok == 0 || own.failures.is_total)
    {
        return "Nothing succeeded at any point.".to_owned();
    }
    match figures.count() {
        0 => format!("No point has a figure for {heading}."),
        1 => {
            let point =
                findings.summaries.iter().position(|own| own.figures[contest.metric].is_some());
            let point = point.unwrap_or_default();
            let trials = counted(findings.summaries[point].ok, "trial");
            format!("{} reached {} {heading} over {trials}.", label(point), spell(most))
        }
        _ if vetoed > 0 => {
            format!("The points range {range}; those that look better also have more failures.")
        }
        _ if !judged.is_empty() => {
            format!(
                "No difference is shown in {}; the points range {range}.",
                counted(judged.len(), "comparison")
            )
        }
        _ if metric.better == Better::Neither => format!("The points range {range}."),
        _ => format!(
            "The points range {range}; a verdict needs {FEWEST_ROUNDS} good rounds of a point and its baseline."
        ),
    }
}

/// Every kind of warning, failure and skip in the run.
pub(super) fn alerts(results: &Results<'_>) -> Vec<String> {
    let of_experiment = |findings: &Findings<'_>| {
        let mut troubles = layout::troubles(findings);
        if results.experiments.len() > 1 {
            for trouble in &mut troubles {
                *trouble = format!("{}: {trouble}", findings.experiment.name);
            }
        }
        troubles
    };
    let unfinished = (results.missing > 0)
        .then(|| format!("The run is unfinished: it lacks {}.", counted(results.missing, "trial")));
    let of_run = unfinished.into_iter().chain(layout::debug_note(&results.run.manifest, "The run"));
    of_run.chain(results.experiments.iter().flat_map(of_experiment)).collect()
}

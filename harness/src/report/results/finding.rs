//! A run in a sentence, and what must be said next to it.

use ringlab_engine::metric::Better;
use ringlab_engine::options::BACKEND;

use super::notes::{Footnotes, has_generator_costs};
use super::tables::LARGE_MISMATCH;
use crate::analysis::{CostOwner, Findings, GeneratorCosts, Results, Summary, Verdict};
use crate::report::units;
use crate::stats::FEWEST_ROUNDS;
use crate::text::counted;

/// One for each experiment.
pub(in crate::report) fn sentences(results: &Results<'_>) -> Vec<String> {
    let all = results.experiments.iter();
    all.map(|own| prefix(results, own) + &sentence(own) + &caveats(own)).collect()
}

/// Every kind of warning, failure and skip in the run.
pub(in crate::report) fn alerts(results: &Results<'_>) -> Vec<String> {
    let mut alerts: Vec<String> = super::caveats(results).collect();
    for own in &results.experiments {
        alerts.extend(Footnotes::new(own).sentences().map(|text| prefix(results, own) + &text));
    }
    alerts
}

/// The experiment's name, if the run has several.
fn prefix(results: &Results<'_>, findings: &Findings<'_>) -> String {
    let name = &findings.experiment.name;
    if results.experiments.len() > 1 { format!("{name}: ") } else { String::new() }
}

/// What would make the sentence mislead on its own.
fn caveats(findings: &Findings<'_>) -> String {
    let mut caveats = vec![String::new()];
    let failures = findings.experiment.failure_metric();
    let failures = findings.summaries.iter().filter_map(|own| own.figures[failures?]);
    if let Some(worst) = failures.reduce(f64::max).filter(|&share| share > 0.0) {
        caveats.push(format!("Up to {} of a point's requests failed.", units::percent(worst)));
    }
    if findings.by_metric.first().is_some_and(|own| own.metric == 0) && findings.is_throughput_set {
        caveats.push("That throughput was set by --rate, so see the latencies.".to_owned());
    }
    caveats.extend(has_generator_costs(findings).then(|| units::GENERATOR_COSTS.to_owned()));
    caveats.join(" ")
}

fn sentence(findings: &Findings<'_>) -> String {
    let experiment = findings.experiment;
    if experiment.is_check {
        let passed: usize = findings.summaries.iter().map(|summary| summary.ok).sum();
        let all = findings.summaries.iter().map(Summary::trials).sum();
        return format!("{passed} of {} passed.", counted(all, "trial"));
    }
    let Some(of_metric) = findings.by_metric.first() else {
        return "No metric is shown.".to_owned();
    };
    let metric = &experiment.metrics[of_metric.metric];
    let heading = units::owned_heading(metric, GeneratorCosts::of(experiment, metric));
    let label = |point: usize| match experiment.points[point].params.text(&BACKEND) {
        Some(backend) if experiment.swept.is_empty() => backend.to_owned(),
        _ => experiment.label(&experiment.points[point]),
    };
    let compared =
        (0..).zip(&of_metric.comparisons).filter_map(|(point, own)| Some((point, (*own)?)));
    let judged: Vec<_> =
        compared.filter(|(_, own)| own.change.judgement.verdict.is_some()).collect();
    let differing = judged
        .iter()
        .filter(|(_, own)| own.change.judgement.verdict != Some(Verdict::NoDifferenceShown));
    let size = |ratio: f64| ratio.ln().abs();
    let largest = differing
        .clone()
        .max_by(|a, b| size(a.1.ratio.value()).total_cmp(&size(b.1.ratio.value())));
    if let Some(&(point, own)) = largest {
        let word =
            if own.change.judgement.verdict == Some(Verdict::Better) { "better" } else { "worse" };
        let owner = CostOwner::of(experiment, &experiment.points[point], metric);
        let heading = units::owned_heading(metric, GeneratorCosts::among([owner]));
        let estimator = if own.mismatch() > LARGE_MISMATCH {
            " in the geometric mean of the rounds"
        } else {
            ""
        };
        let claim = format!(
            "{} is {word} than {}, with {} times the {heading}{estimator} (95% interval {})",
            label(point),
            label(own.base),
            units::ratio(own.ratio.value()),
            units::interval(own.interval().expect("a verdict comes from an interval"))
        );
        return match (differing.count(), judged.len()) {
            (_, 1) => format!("The point with {claim}."),
            (some, all) => format!(
                "A difference is shown in {some} of {all} comparisons; in the largest, {claim}."
            ),
        };
    }
    let withheld =
        of_metric.comparisons.iter().flatten().find_map(|own| own.change.judgement.withheld);
    if let Some(withheld) = withheld.filter(|_| judged.is_empty()) {
        return format!("There is no verdict, as {}.", withheld.reason());
    }
    let mut measured = findings.summaries.iter().filter(|own| own.ok > 0).peekable();
    if measured.peek().is_some() && measured.all(|own| own.failures.is_total) {
        return "Nothing succeeded at any point.".to_owned();
    }
    let figure = |point: usize| findings.summaries[point].figures[of_metric.metric];
    let known: Vec<_> =
        (0..findings.summaries.len()).filter(|&own| figure(own).is_some()).collect();
    let [least, most] = [f64::min, f64::max].map(|pick| {
        units::figure(known.iter().filter_map(|&own| figure(own)).reduce(pick), metric.unit)
    });
    let range = format!("range from {least} to {most} {heading}");
    match known[..] {
        [] => format!("No point has a figure for {heading}."),
        [point] => {
            let trials = counted(findings.summaries[point].ok, "trial");
            format!("{} reached {most} {heading} over {trials}.", label(point))
        }
        _ if judged.iter().any(|(_, own)| own.change.judgement.vetoed) => {
            format!("The points {range}; those that look better also have more failures.")
        }
        _ if !judged.is_empty() => {
            let comparisons = counted(judged.len(), "comparison");
            format!("No difference is shown in {comparisons}; the points {range}.")
        }
        _ if metric.better == Better::Neither => format!("The points {range}."),
        _ => format!(
            "The points {range}; a verdict needs {FEWEST_ROUNDS} good rounds of a point and its baseline."
        ),
    }
}

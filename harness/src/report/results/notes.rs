//! What is said under the first table: warnings and failures, and how to read the figures.

use indexmap::{IndexMap, IndexSet};

use crate::analysis::{Findings, GeneratorCosts, MetricComparison, Note, NoteKey};
use crate::report::units;
use crate::stats::{FEWEST_ROUNDS, WANTED_DIFFERENCE};

/// A note explains a ratio that differs by more than this from the ratio of the figures shown.
const NOTABLE_MISMATCH: f64 = 0.01;

/// The notes of an experiment, numbered from the top of its table.
pub(super) struct Footnotes {
    /// Each note, and how many trials the points that have it ran.
    notes: IndexMap<NoteKey, (Note, usize)>,
    numbers_by_point: Vec<Vec<usize>>,
}

impl Footnotes {
    pub(super) fn new(findings: &Findings<'_>) -> Self {
        let mut notes: IndexMap<_, (Note, usize)> = IndexMap::new();
        let mut numbers_by_point = vec![Vec::new(); findings.summaries.len()];
        for point in super::row_order(findings) {
            let summary = &findings.summaries[point];
            for note in &summary.notes {
                let entry = notes.entry(note.key.clone());
                numbers_by_point[point].push(entry.index() + 1);
                let entry = entry.and_modify(|(first, _)| first.absorb(note));
                entry.or_insert_with(|| (note.clone(), 0)).1 += summary.trials();
            }
            numbers_by_point[point].sort_unstable();
        }
        Self { notes, numbers_by_point }
    }

    /// A point's references, such as `[1,3]`.
    pub(super) fn marks(&self, point: usize) -> String {
        let numbers: Vec<String> =
            self.numbers_by_point[point].iter().map(usize::to_string).collect();
        if numbers.is_empty() { String::new() } else { format!("[{}]", numbers.join(",")) }
    }

    pub(super) fn sentences(&self) -> impl Iterator<Item = String> {
        self.notes.values().map(|(note, out_of)| note.describe(*out_of))
    }
}

pub(super) fn has_generator_costs(findings: &Findings<'_>) -> bool {
    let experiment = findings.experiment;
    let mut shown = experiment.shown_metrics().map(|metric| &experiment.metrics[metric]);
    shown.any(|metric| GeneratorCosts::of(experiment, metric) != GeneratorCosts::None)
}

pub(super) fn reading_aids(
    findings: &Findings<'_>,
    of_metric: &MetricComparison<'_>,
) -> Vec<String> {
    let summaries = &findings.summaries;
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
        "A ratio is of the geometric means of the rounds' own figures, so it differs from that of \
         the figures shown.",
    );
    add(has_generator_costs(findings), units::GENERATOR_COSTS);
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
        of_metric.metric == 0 && findings.is_throughput_set,
        &format!("With --rate the throughput is set, so compare {what}: --metrics latency_p99_ns."),
    );
    let mut samples = summaries.iter().filter_map(|summary| summary.samples[of_metric.metric]);
    add(
        summaries.len() > 1 && samples.any(|sample| sample.min == 0.0),
        "A figure that is 0 in any round has no ratio.",
    );
    if let Some(rounds) = of_metric.rounds_needed {
        lines.push(format!(
            "Some intervals are wide: about {rounds} rounds would show a {:.0}% difference \
             (--repeat {rounds}).",
            WANTED_DIFFERENCE * 100.0
        ));
    }
    lines
}

//! What is said under the first table: troubles, and how to read the figures.

use indexmap::{IndexMap, IndexSet};

use crate::analysis::{Contest, Findings, GeneratorCosts, Kind, Summary, Trouble};
use crate::report::units;
use crate::stats::{FEWEST_ROUNDS, WANTED_DIFFERENCE};

/// A ratio that is further than this from that of its figures is explained.
const NOTABLE_MISMATCH: f64 = 0.01;

/// The troubles of an experiment, numbered from the top of its table.
pub(super) struct Footnotes {
    /// Each trouble, and how many trials the points that have it ran.
    notes: IndexMap<(Kind, String), (Trouble, usize)>,
    numbers_by_point: Vec<Vec<usize>>,
}

impl Footnotes {
    pub(super) fn new(findings: &Findings<'_>, order: &[usize]) -> Self {
        let mut notes: IndexMap<_, (Trouble, usize)> = IndexMap::new();
        let mut numbers_by_point = vec![Vec::new(); order.len()];
        for &point in order {
            let summary = &findings.summaries[point];
            for trouble in &summary.troubles {
                let entry = notes.entry(trouble.key());
                numbers_by_point[point].push(entry.index() + 1);
                let entry = entry.and_modify(|(first, _)| first.absorb(trouble));
                entry.or_insert_with(|| (trouble.clone(), 0)).1 += summary.trials();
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
        self.notes.values().map(|(trouble, out_of)| trouble.describe(*out_of))
    }

    pub(super) fn lines(&self) -> Vec<String> {
        self.sentences().zip(1..).map(|(text, number)| format!("[{number}] {text}")).collect()
    }
}

pub(in crate::report) fn has_generator_costs(findings: &Findings<'_>) -> bool {
    let experiment = findings.experiment;
    let is_generators = |metric: usize| {
        GeneratorCosts::of(experiment, &experiment.metrics[metric]) != GeneratorCosts::None
    };
    experiment.shown_metrics().any(is_generators)
}

pub(super) fn reading_aids(findings: &Findings<'_>, contest: &Contest) -> Vec<String> {
    let summaries = &findings.summaries;
    let mut lines = Vec::new();
    if summaries.iter().any(|summary| summary.ok > 1) {
        let failures = findings.experiment.failure_metric().map_or("", |_| " and failures");
        lines.push(format!(
            "Figures are medians over the rounds; percentiles{failures} are of all rounds together."
        ));
    }
    let comparisons = || contest.comparisons.iter().flatten();
    if comparisons().any(|comparison| comparison.mismatch > NOTABLE_MISMATCH) {
        lines.push(
            "A ratio is of the geometric means of the rounds' own figures, so it differs from that \
             of the figures shown."
                .to_owned(),
        );
    }
    if has_generator_costs(findings) {
        lines.push(units::GENERATOR_COSTS.to_owned());
    }
    let withheld: IndexSet<&str> =
        comparisons().filter_map(|own| Some(own.judgement.withheld?.reason())).collect();
    lines.extend(withheld.iter().map(|reason| format!("There is no verdict where {reason}.")));
    if comparisons().any(|comparison| comparison.judgement.vetoed) {
        lines.push("A point with more failures than its baseline is never called better.".into());
    }
    if comparisons().any(|comparison| comparison.interval.is_none()) {
        lines.push(format!(
            "A verdict needs {FEWEST_ROUNDS} rounds or more in which both points have a figure."
        ));
    }
    let lacks_baseline = |(point, base): (usize, &Option<usize>)| {
        summaries[point].ok > 0 && base.is_some_and(|base| summaries[base].ok == 0)
    };
    if findings.baselines.iter().enumerate().any(lacks_baseline) {
        lines.push("Where the baseline has no figure there is no ratio. The baseline is the value listed first.".to_owned());
    }
    if contest.metric == 0 && findings.is_throughput_set() {
        let what = if has_generator_costs(findings) { "latency" } else { "latency or cost" };
        lines.push(format!(
            "With --rate the throughput is set, so compare {what}: --metrics latency_p99_ns."
        ));
    }
    let has_zero =
        |summary: &Summary| summary.samples[contest.metric].is_some_and(|sample| sample.min == 0.0);
    if summaries.len() > 1 && summaries.iter().any(has_zero) {
        lines.push("A figure that is 0 in any round has no ratio.".to_owned());
    }
    lines.extend(contest.rounds_needed.map(|rounds| {
        let difference = WANTED_DIFFERENCE * 100.0;
        format!(
            "Some intervals are wide: about {rounds} rounds would show a {difference:.0}% \
             difference (--repeat {rounds})."
        )
    }));
    lines
}

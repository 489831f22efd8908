//! What people read of a comparison.

use ringlab_engine::metric::MAX_RSS;

use super::figures;
use crate::analysis::comparison::{
    Change, Comparison, Decision, Difference, Input, Measured, Outcome, Pair, Side, State,
    Unmatched,
};
use crate::analysis::{CostOwner, GeneratorCosts, Verdict};
use crate::console::Tone;
use crate::report::document::Align::{Left, Right};
use crate::report::document::{Block, Cell, Column, Table};
use crate::report::layout::{debug_note, verdict_cell};
use crate::report::units::{self, NONE};
use crate::stats::FEWEST_ROUNDS;
use crate::text::counted;

/// The runs, and what differs between their machines.
pub(in crate::report) fn summary(comparison: &Comparison<'_>) -> Vec<Block> {
    let runs = |role: &str, side: &Side<'_>| -> Vec<String> {
        let line = |input: &Input| {
            let manifest = &input.run.manifest;
            format!("{role}: {} in {}, {}", manifest.plan.name, input.place, manifest.started_at)
        };
        side.inputs.iter().map(line).collect()
    };
    let mut differences: Vec<String> = comparison.differences.iter().map(difference).collect();
    if differences.is_empty() {
        differences.push("Nothing that ringlab records.".to_owned());
    }
    vec![
        Block::Heading("What differs between the machines and versions".to_owned()),
        Block::Lines(differences),
        Block::Heading("Runs".to_owned()),
        Block::Lines(
            [runs("base", &comparison.base), runs("experimental", &comparison.other)].concat(),
        ),
    ]
}

/// Each matched point's tables.
pub(in crate::report) fn points(
    comparison: &Comparison<'_>,
    gate: Option<&Outcome<'_>>,
) -> Vec<Block> {
    let rules = gate.map_or(&[][..], |gate| gate.rules);
    let mut blocks = Vec::new();
    for (pair, number) in comparison.pairs.iter().zip(1..) {
        let [base, other] = comparison.points(pair);
        let is_shown = |change: &&Change<'_>| {
            let name = &change.metric.name;
            let is_asked = other.experiment.shown.contains(name)
                || rules.iter().any(|rule| rule.metric.as_ref() == Some(name));
            // As in a run's own tables.
            let is_in_table = change.metric.table.is_some()
                && [change.base, change.other].into_iter().flatten().any(|figure| figure > 0.0);
            (is_asked || is_in_table || change.metric.vetoes || name == MAX_RSS.name)
                && change.base.or(change.other).is_some()
        };
        let trials = format!("{} against {}", counted(base.ok, "good trial"), other.ok);
        let in_effect = pair.effective.iter().map(|own| format!("in effect, {}", difference(own)));
        let notes =
            [("base", base), ("experimental", other)].into_iter().flat_map(|(side, point)| {
                point.notes.iter().map(move |note| format!("{side}, {note}"))
            });
        blocks.push(Block::Heading(format!("Point {number}: {}", pair.label)));
        blocks.push(Block::Lines([trials].into_iter().chain(in_effect).chain(notes).collect()));
        blocks.extend(metrics("Performance".to_owned(), pair.performance().filter(is_shown)));
        for (role, changes) in &pair.processes {
            let of = if *role == "main" { String::new() } else { format!(" of the {role}") };
            blocks.extend(metrics(format!("Resource usage{of}"), changes.iter().filter(is_shown)));
        }
    }
    blocks
}

/// The headlines side by side, what could not be compared, and the gate.
pub(in crate::report) fn conclusion(
    comparison: &Comparison<'_>,
    gate: Option<&Outcome<'_>>,
) -> Vec<Block> {
    let mut blocks =
        vec![Block::Heading("Summary".to_owned()), Block::Lines(vec![finding(comparison)])];
    if comparison.pairs.len() > 1 {
        blocks.push(Block::Table(headlines(comparison)));
    }
    blocks.push(Block::Lines([caveats(comparison), reading_aids(comparison)].concat()));
    let broken = comparison.pairs.iter().flat_map(|pair| {
        let sides = ["base", "experimental run"].into_iter().zip(comparison.points(pair));
        sides.filter(|(_, point)| point.state != State::Ok).map(|(side, point)| {
            format!("{}: in the {side}, {}", pair.label, point.notes.join("; "))
        })
    });
    for (heading, lines) in [
        ("Not compared", broken.chain(comparison.damage().cloned()).collect()),
        ("Only in the base", lone(&comparison.only_base, &comparison.base)),
        ("Only in the experimental run", lone(&comparison.only_other, &comparison.other)),
    ] {
        if !lines.is_empty() {
            blocks.extend([Block::Heading(heading.to_owned()), Block::Lines(lines)]);
        }
    }
    if let Some(gate) = gate {
        let rules: Vec<String> = gate.rules.iter().map(ToString::to_string).collect();
        let result = match gate.decision() {
            Decision::Passed => "passed",
            Decision::Undecided => "is undecided",
            Decision::Tripped => "tripped",
        };
        blocks.push(Block::Heading(format!("The gate {result} ({})", rules.join(", "))));
        let lines = gate.reasons.iter().chain(&gate.doubts).chain(&gate.notes);
        blocks.push(Block::Lines(lines.cloned().collect()));
    }
    blocks
}

/// The comparison in a sentence.
pub(in crate::report) fn finding(comparison: &Comparison<'_>) -> String {
    let headlines: Vec<&Change<'_>> = comparison.compared().map(|pair| &pair.overall[0]).collect();
    let left_out = comparison.pairs.len() - headlines.len()
        + comparison.only_base.len()
        + comparison.only_other.len();
    let with = |verdict| headlines.iter().filter(|own| own.judgement.verdict == verdict).count();
    let finding = match headlines[..] {
        [] => return "No point has figures on both sides, so nothing was compared.".to_owned(),
        [only] => {
            let verdict = match only.judgement.verdict {
                _ if only.judgement.vetoed => "has more failures, and so is not called better",
                Some(Verdict::Better) => "is better than the base",
                Some(Verdict::Worse) => "is worse than the base",
                Some(Verdict::NoDifferenceShown) => "is not shown to differ from the base",
                None => "gets no verdict",
            };
            let reason = only.judgement.withheld.map(|own| format!(", as {}", own.reason()));
            let (heading, reason) = (heading(only), reason.unwrap_or_default());
            format!("{verdict} in {heading}{reason}: {}", figures::describe(only))
        }
        _ => {
            let counts = [
                ("is better at", with(Some(Verdict::Better))),
                ("is worse at", with(Some(Verdict::Worse))),
                ("shows no difference at", with(Some(Verdict::NoDifferenceShown))),
                ("gets no verdict at", with(None)),
            ];
            let parts = counts.iter().filter(|(_, count)| *count > 0);
            let parts: Vec<String> =
                parts.map(|(words, count)| format!("{words} {count}")).collect();
            format!("{} of {}", parts.join(" and "), counted(headlines.len(), "point"))
        }
    };
    let rest = (left_out > 0)
        .then(|| format!("; {} could not be compared", counted(left_out, "other point")));
    format!("The experimental run {finding}{}.", rest.unwrap_or_default())
}

/// What would make the figures mislead: debug builds, and costs that are not the server's.
pub(in crate::report) fn caveats(comparison: &Comparison<'_>) -> Vec<String> {
    let inputs = comparison.base.inputs.iter().chain(comparison.other.inputs);
    let debug = inputs.filter_map(|input| {
        debug_note(&input.run.manifest, &format!("The run in {}", input.place))
    });
    let mut points = comparison.compared().flat_map(|pair| comparison.points(pair));
    let has_target = points
        .any(|own| CostOwner::of_point(own.experiment, own.point) == Some(CostOwner::Generator));
    debug.chain(has_target.then(|| units::GENERATOR_COSTS.to_owned())).collect()
}

/// Whether the intervals cover what differs from run to run.
pub(in crate::report) fn drift(comparison: &Comparison<'_>) -> Option<String> {
    let runs = |pair: &Pair<'_>| comparison.points(pair).map(Measured::runs);
    let (lone, several): (Vec<_>, Vec<_>) =
        comparison.compared().partition(|own| runs(own) == [1, 1]);
    Some(match (lone.len(), several.len()) {
        (0, 0) => return None,
        (_, 0) => "The runs were not interleaved: drift between them is not in the intervals. To \
                   include it, give several runs, such as one per reboot (--base, --experimental)."
            .to_owned(),
        (0, _) => {
            "Each run counts as one sample, so drift between runs is in the intervals.".to_owned()
        }
        (lone, _) => format!(
            "Drift between runs is in the intervals, but for {} with one run on each side.",
            counted(lone, "point")
        ),
    })
}

fn reading_aids(comparison: &Comparison<'_>) -> Vec<String> {
    let Some(drift) = drift(comparison) else { return Vec::new() };
    let figures = "Figures are medians, and percentiles of all trials together. An interval compares \
                   the trials' own figures, so a change may lie outside it.";
    let is_short =
        comparison.compared().any(|pair| pair.overall[0].bounds.is_none() && !pair.is_paced);
    let short =
        is_short.then(|| format!("A verdict needs {FEWEST_ROUNDS} good trials on each side."));
    let paced = comparison.compared().any(|pair| pair.is_paced).then(|| {
        "With --rate as a share, each run measured its capacity once and ran at its own load. So \
         throughput has no interval, and the other metrics are of different loads."
            .to_owned()
    });
    [drift, figures.to_owned()].into_iter().chain(short).chain(paced).collect()
}

fn difference(Difference { name, base, other }: &Difference) -> String {
    let [base, other] = [base, other].map(|value| value.as_deref().unwrap_or("none"));
    format!("{name}: {base} → {other}")
}

fn lone(points: &[Unmatched], side: &Side<'_>) -> Vec<String> {
    let line = |lone: &Unmatched| {
        let state = side.points[lone.point].state;
        let state = if state == State::Ok { String::new() } else { format!(" ({})", state.word()) };
        let hint = (!lone.parted_by.is_empty())
            .then(|| format!("; --ignore {} would match it", lone.parted_by.join(",")));
        format!("{}{state}{}", lone.label, hint.unwrap_or_default())
    };
    points.iter().map(line).collect()
}

fn heading(change: &Change<'_>) -> String {
    units::owned_heading(change.metric, GeneratorCosts::among(change.owners))
}

/// A table, and what its intervals are of where that is not plain.
fn metrics<'c>(title: String, changes: impl Iterator<Item = &'c Change<'c>>) -> Vec<Block> {
    let changes: Vec<&Change<'_>> = changes.collect();
    if changes.is_empty() {
        return Vec::new();
    }
    let column = |heading, cell: &dyn Fn(&Change<'_>) -> String| {
        vec![Column::new(heading, Right, changes.iter().map(|change| cell(change)))]
    };
    let names = changes.iter().map(|change| heading(change));
    let groups = vec![
        column("base", &|own| units::figure(own.base, own.metric.unit)),
        column("experimental", &|own| units::figure(own.other, own.metric.unit)),
        column("difference", &|own| figures::signed(own.difference(), own.metric.unit)),
        verdicts(&changes.iter().copied().map(Ok).collect::<Vec<_>>()),
    ];
    let table =
        Table { title: Some(title), keys: vec![Column::new("metric", Left, names)], groups };
    let explain = |change: &&Change<'_>| {
        Some(format!("The interval of {} is of {}.", heading(change), figures::means(change)?))
    };
    vec![Block::Table(table), Block::Lines(changes.iter().filter_map(explain).collect())]
}

fn headlines(comparison: &Comparison<'_>) -> Table {
    let headline = |pair| -> Result<&Change<'_>, State> {
        let [base, other] = comparison.points(pair).map(|point| point.state);
        Pair::headline(pair).ok_or(if other == State::Ok { base } else { other })
    };
    let rows: Vec<_> = comparison.pairs.iter().map(headline).collect();
    let numbers = Column::new("", Right, (1..=rows.len()).map(|number| number.to_string()));
    let labels = Column::new("point", Left, comparison.pairs.iter().map(|pair| pair.label.clone()));
    Table { title: None, keys: vec![numbers], groups: vec![vec![labels], verdicts(&rows)] }
}

/// The change, its interval and the verdict, or the state that stands in their way.
fn verdicts(rows: &[Result<&Change<'_>, State>]) -> Vec<Column> {
    let column = |heading, cell: fn(&Change<'_>) -> Option<String>| {
        let cells = rows.iter().map(|row| row.map(|own| cell(own).unwrap_or(NONE.to_owned())));
        Column::new(heading, Right, cells.map(Result::unwrap_or_default))
    };
    let verdicts = rows.iter().map(|row| match row {
        Ok(change) => verdict_cell(change.judgement),
        Err(state) => Cell::toned(state.word(), Tone::Bad),
    });
    vec![
        column("change", |change| change.share().map(figures::signed_percent)),
        column("95% interval", figures::interval),
        Column::new("verdict", Left, verdicts),
    ]
}

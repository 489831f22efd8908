//! Where the CPU time goes, as a run's report and a comparison of runs both show it.

pub(super) mod flame_graph;
pub(super) mod json;
mod notes;
pub(super) mod sentence;
pub(super) mod stacks;
mod tables;

use ringlab_engine::metric::{CLIENT_CPU, CPU_PER_OP, Unit};
use ringlab_engine::options::CLIENT_BACKEND;

pub(super) use notes::doubts;
pub(super) use tables::rows;

use super::document::Block;
use super::results::names::{self, Names};
use super::units;
use crate::analysis::comparison::Comparison;
use crate::analysis::profile::{Breakdown, Difference};
use crate::analysis::{CostOwner, Findings};
use crate::model::Subject;
use crate::text;

/// With more breakdowns than this, a click shows their tables.
const UNFOLDED: usize = 2;
/// By what factor a profile's total may lie outside the figures of its point's trials.
const MISMATCH: f64 = 1.25;

/// A breakdown, and what its profiles are called.
pub(super) struct Named<'r> {
    pub breakdown: &'r Breakdown<'r>,
    pub names: Vec<String>,
    /// What they have in common and other breakdowns don't, such as `cores 2`. It may be empty.
    pub context: String,
}

impl<'r> Named<'r> {
    pub fn of_experiment(findings: &'r Findings<'r>) -> Vec<Self> {
        let experiment = findings.experiment;
        let named = |breakdown: &'r Breakdown<'r>| {
            let (points, base) = (&breakdown.points, breakdown.points[0]);
            if points.len() == 1 {
                let names = vec![names::alone(experiment, base)];
                return Self { breakdown, names, context: String::new() };
            }
            // A rival may have options that its baseline lacks.
            let context = Names::of(experiment, base, base).context;
            let name = |&point: &usize| {
                let own = Names::of(experiment, point, base);
                if own.context == context { own.point } else { own.with_context(&own.point) }
            };
            Self { breakdown, names: points.iter().map(name).collect(), context }
        };
        findings.breakdowns.iter().map(named).collect()
    }

    pub fn of_comparison(runs: &'r Comparison<'r>) -> Vec<Self> {
        let named = |(pair, breakdown): &'r (usize, Breakdown<'r>)| Self {
            breakdown,
            names: vec!["the base".to_owned(), "the experimental run".to_owned()],
            context: if runs.pairs.len() > 1 {
                runs.pairs[*pair].label.clone()
            } else {
                String::new()
            },
        };
        runs.breakdowns.iter().map(named).collect()
    }

    /// Each difference with the position of its profile.
    pub fn differences(&self) -> impl Iterator<Item = (usize, &'r Difference<'r>)> + use<'r> {
        (1..).zip(&self.breakdown.differences)
    }

    /// Such as `server CPU for each request`.
    pub fn quantity(&self) -> String {
        let first = &self.breakdown.profiles[0];
        // A mode without a generator, such as encoding alone, has no server and no requests either.
        let is_served = CostOwner::of_point(first.experiment, first.point).is_some()
            && first.point.value(CLIENT_BACKEND.name).is_some();
        let each = first.experiment.operation();
        match self.breakdown.subject {
            Subject::Generator => format!("generator CPU for each {each}"),
            Subject::UnderTest if is_served => format!("server CPU for each {each}"),
            Subject::UnderTest => "CPU for each operation".to_owned(),
        }
    }

    pub fn in_context(&self, title: &str) -> String {
        if self.context.is_empty() {
            title.to_owned()
        } else {
            format!("{title}, {}", self.context)
        }
    }

    /// The same for a title that doesn't say whose the profile is.
    pub fn titled(&self, title: &str) -> String {
        let is_generator = self.breakdown.subject == Subject::Generator;
        self.in_context(title) + if is_generator { ", the generator" } else { "" }
    }
}

pub(super) fn blocks(all: &[Named<'_>]) -> Vec<Block> {
    let blocks = all.iter().flat_map(|named| {
        let [categories, counts] = [tables::categories(named), tables::counts(named)];
        let tables = [categories].into_iter().chain(tables::functions(named)).chain([counts]);
        tables.map(Block::Table).chain([Block::Lines(notes::of_breakdown(named))])
    });
    let mut blocks: Vec<Block> = blocks.collect();
    if all.len() > UNFOLDED {
        blocks = vec![Block::Folded("Where the CPU time goes", blocks)];
    }
    blocks.extend((!all.is_empty()).then(|| Block::Lines(notes::reading_aids(all))));
    blocks
}

/// The points of an experiment whose profiled trials went wrong.
pub(super) fn failures(findings: &Findings<'_>) -> Vec<String> {
    let experiment = findings.experiment;
    let all = findings.profile_failures.iter().map(|failure| {
        let (label, [failed, all]) =
            (experiment.label(&experiment.points[failure.point]), failure.rounds);
        let what = if failure.is_total {
            "there is no profile".to_owned()
        } else {
            format!("{failed} of {} failed", text::counted(all, "profiled round"))
        };
        format!("{label}: {what}: {}", failure.cause)
    });
    all.collect()
}

/// The first point whose profile has another total than any of its own trials had.
pub(super) fn mismatch(findings: &Findings<'_>) -> Option<String> {
    let experiment = findings.experiment;
    findings.breakdowns.iter().find_map(|breakdown| {
        let name = if breakdown.subject == Subject::Generator { CLIENT_CPU } else { CPU_PER_OP }.name;
        let metric = experiment.metrics.iter().position(|own| own.name == name)?;
        breakdown.points.iter().zip(&breakdown.profiles).find_map(|(&point, profile)| {
            let usual = findings.summaries[point].samples[metric]?;
            let is_alike = (usual.min / MISMATCH..usual.max * MISMATCH).contains(&profile.total);
            let [total, usual] = [profile.total, usual.median].map(|own| units::figure(Some(own), Unit::Ns));
            (!is_alike).then(|| {
                format!(
                    "{}: the profile's total is {total}, and the other trials have {usual}, so it may \
                     describe another state; give a --warmup above 500ms, or quiet the machine",
                    experiment.label(profile.point)
                )
            })
        })
    })
}

/// Nanoseconds without their unit, to the digits that a table of this `total` needs.
pub(super) fn nanos(value: f64, total: f64) -> String {
    let size = value.abs();
    let digits =
        if total < 200.0 { format!("{size:.1}") } else { text::grouped(size.round() as u64) };
    if value < 0.0 && digits.contains(|c| ('1'..='9').contains(&c)) {
        format!("-{digits}")
    } else {
        digits
    }
}

/// The same, with a plus before an increase.
pub(super) fn signed_nanos(value: f64, total: f64) -> String {
    let digits = nanos(value, total);
    if value > 0.0 && digits != nanos(0.0, total) { format!("+{digits}") } else { digits }
}

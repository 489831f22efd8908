//! `--fail-on-regression`. A gate passes on evidence, never for the lack of it.

use std::fmt;
use std::str::FromStr;

use indexmap::IndexSet;
use ringlab_engine::metric::{Better, LATENCIES};
use ringlab_engine::{Error, Result};
use serde::Serialize;

use super::{Change, Comparison, Pair, PooledPoint, State};
use crate::analysis::{CostOwner, Withheld};
use crate::stats::FEWEST_ROUNDS;
use crate::text;

/// A rise in failures beyond this share trips the gate whatever its interval, as failures in only
/// some rounds make that wide.
const MOST_NEW_FAILURES: f64 = 0.01;

/// By how much a metric may be worse.
#[derive(Debug, Clone, Serialize)]
pub(crate) struct Rule {
    /// `None` is each workload's headline.
    pub(crate) metric: Option<String>,
    percent: f64,
}

pub(crate) struct Gate {
    pub(crate) rules: Vec<Rule>,
    /// Whether an interval that is too wide to tell trips it.
    pub(crate) strict: bool,
    /// Spells a change's figures for a message.
    pub(crate) describe: fn(&Change<'_>) -> String,
}

#[derive(Default, Serialize)]
pub(crate) struct Outcome<'g> {
    pub(crate) rules: &'g [Rule],
    /// Why it tripped.
    pub(crate) reasons: Vec<String>,
    /// What would have tripped it under `--strict`.
    pub(crate) doubts: Vec<String>,
    /// What its result doesn't cover.
    pub(crate) notes: IndexSet<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Decision {
    Passed,
    /// Nothing trips it, but the evidence doesn't rule out a regression.
    Undecided,
    Tripped,
}

impl Outcome<'_> {
    pub(crate) fn decision(&self) -> Decision {
        if !self.reasons.is_empty() {
            Decision::Tripped
        } else if self.doubts.is_empty() {
            Decision::Passed
        } else {
            Decision::Undecided
        }
    }
}

impl FromStr for Rule {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        let (metric, limit) = text.split_once('=').map_or((None, text), |(a, b)| (Some(a), b));
        let percent = limit.trim().strip_suffix('%').and_then(|number| number.trim().parse().ok());
        let percent = percent.filter(|percent: &f64| percent.is_finite() && *percent >= 0.0);
        let percent = percent.ok_or("write a percentage, as in 5% or latency_p99_ns=10%")?;
        Ok(Self { metric: metric.map(text::snake_case), percent })
    }
}

impl Rule {
    /// The metric that it gates in a pair, unless the workload has none of that name.
    fn name_in<'a>(&self, [base, other]: [&PooledPoint<'a>; 2]) -> Option<&'a str> {
        let mut metrics = other.experiment.metrics.iter().chain(&base.experiment.metrics);
        let found = metrics.find(|own| self.metric.as_ref().is_none_or(|name| *name == own.name));
        found.map(|metric| metric.name.as_str())
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}%", self.metric.as_deref().unwrap_or("headline"), self.percent)
    }
}

impl Gate {
    /// `None` if no rule was given.
    pub(crate) fn judge(&self, comparison: &Comparison<'_>) -> Result<Option<Outcome<'_>>> {
        if self.rules.is_empty() {
            return Ok(None);
        }
        self.require_known_metrics(comparison)?;
        let mut outcome = Outcome { rules: &self.rules, ..Outcome::default() };
        if comparison.compared().next().is_none() {
            outcome.reasons.push("nothing matches: no point has figures on both sides".to_owned());
        }
        for lost in &comparison.only_base {
            if comparison.base.points[lost.point].ok > 0 {
                outcome.reasons.push(format!("{}: it worked, and is now missing", lost.label));
            }
        }
        for pair in &comparison.pairs {
            let (label, [base, other]) = (&pair.label, comparison.points(pair));
            outcome.reasons.extend(breakage([base, other]).map(|what| format!("{label}: {what}")));
            if other.state == State::Ok && other.unrecorded > base.unrecorded {
                let missing = text::counted(other.unrecorded, "trial");
                outcome
                    .doubts
                    .push(format!("{label}: it lacks {missing}; finish the run with --resume"));
            }
            let headline = pair.headline().filter(|change| change.metric.better == Better::Higher);
            let is_zero = headline.is_some_and(|change| other.figure(change.metric) == Some(0.0));
            if is_zero || other.state == State::Ok && other.failures.is_total {
                outcome
                    .reasons
                    .push(format!("{label}: nothing succeeded, so there is nothing to judge"));
            }
        }
        for rule in &self.rules {
            let mut applied = false;
            for pair in comparison.compared() {
                if let Some(name) = rule.name_in(comparison.points(pair)) {
                    applied = true;
                    self.apply(rule, name, pair, &mut outcome);
                    // At a fixed rate the headline is that rate, so a regression shows in latency.
                    let other = comparison.points(pair)[1];
                    if rule.metric.is_none() && other.experiment.is_headline_set(other.point) {
                        self.apply(rule, LATENCIES[0].0.name, pair, &mut outcome);
                    }
                }
            }
            if !applied && comparison.compared().next().is_some() {
                outcome.reasons.push(format!("{rule}: no matched point has that metric"));
            }
        }
        self.watch_failures(comparison, &mut outcome);
        if self.strict {
            outcome.reasons.append(&mut outcome.doubts);
        }
        Ok(Some(outcome))
    }

    /// Rates and latencies count good replies alone, so a server that drops its slow requests looks
    /// fast. The tightest limit therefore holds for failures too, unless they have their own.
    fn watch_failures(&self, comparison: &Comparison<'_>, outcome: &mut Outcome<'_>) {
        let tightest = self.rules.iter().min_by(|one, two| one.percent.total_cmp(&two.percent));
        for pair in comparison.compared() {
            let is_ungated =
                |name: &&String| self.rules.iter().all(|rule| rule.metric.as_ref() != Some(name));
            let risen = pair.risen_failures().filter(|change| is_ungated(&&change.metric.name));
            let Some((rule, change)) = tightest.zip(risen) else { continue };
            let before = outcome.reasons.len();
            self.apply(rule, &change.metric.name, pair, outcome);
            if outcome.reasons.len() == before && change.difference() > Some(MOST_NEW_FAILURES) {
                let found = (self.describe)(change);
                outcome.reasons.push(format!("{}: failures have risen: {found}", pair.label));
            }
        }
    }

    fn require_known_metrics(&self, comparison: &Comparison<'_>) -> Result<()> {
        let points = comparison.base.points.iter().chain(&comparison.other.points);
        let metrics = points.flat_map(|point| &point.experiment.metrics);
        let known: IndexSet<&str> = metrics.map(|metric| metric.name.as_str()).collect();
        let mut named = self.rules.iter().filter_map(|rule| rule.metric.as_deref());
        named.find(|name| !known.contains(name)).map_or(Ok(()), |unknown| {
            let remedy = text::suggest(unknown, known);
            Err(Error::Usage(format!(
                "--fail-on-regression: there is no metric '{unknown}'; {remedy}"
            )))
        })
    }

    fn apply(&self, rule: &Rule, name: &str, pair: &Pair<'_>, outcome: &mut Outcome<'_>) {
        let change = pair.overall.iter().find(|change| change.metric.name == name);
        let (mut subject, limit) = (format!("{}: {name}", pair.label), rule.percent);
        if let Some(withheld @ Withheld::GeneratorAgainstServer) =
            change.and_then(|own| own.judgement.withheld)
        {
            return outcome.reasons.push(format!(
                "{subject} can't be judged, as {}; gate client_cpu_per_op_ns or a latency",
                withheld.reason()
            ));
        }
        if change.is_some_and(|change| change.owners.contains(&Some(CostOwner::Generator))) {
            subject += " of the load generator";
            outcome.notes.insert(format!(
                "with --target, {name} is the load generator's, and says nothing of the server"
            ));
        }
        let Some((change, (least, most))) = change.and_then(|own| Some((own, own.worsening()?)))
        else {
            let has_figures = change.is_some_and(|change| change.difference().is_some());
            return outcome.reasons.push(if has_figures && pair.is_paced {
                format!(
                    "{subject} follows a load that each run measured once; give --rate as a number, \
                     or compare several runs"
                )
            } else if has_figures {
                format!("{subject} has no interval; run {FEWEST_ROUNDS} rounds or more (--repeat)")
            } else {
                format!("{subject} has no figure on one side or both")
            });
        };
        let found = (self.describe)(change);
        if least > limit / 100.0 {
            let how = if change.metric.better == Better::Neither { "changed" } else { "is worse" };
            outcome.reasons.push(format!("{subject} {how} by more than {limit}%: {found}"));
        } else if most > limit / 100.0 {
            outcome.doubts.push(format!(
                "{subject} has an interval too wide to rule out {limit}%: {found}; run more rounds"
            ));
        }
    }
}

/// How a point that worked no longer does.
fn breakage([base, other]: [&PooledPoint<'_>; 2]) -> Option<String> {
    match (base.state, other.state) {
        (State::Ok, State::Ok) if other.skipped > 0 && base.skipped == 0 => Some(format!(
            "it worked, and is now skipped in {}",
            text::counted(other.skipped, "trial")
        )),
        (State::Ok, State::Ok) => {
            other.failures.has_more_failed_trials_than(&base.failures).then(|| {
                format!("{} of its {} trials now fail", other.failed, other.ok + other.failed)
            })
        }
        (State::Ok, now) => Some(format!("it worked, and is now {}", now.word())),
        (State::Damaged, _) => Some("its base is damaged".to_owned()),
        _ => None,
    }
}

//! Points as charts see them, whether they are of one run or of two sides.

use std::collections::HashSet;

use indexmap::{IndexMap, IndexSet};
use ringlab_engine::Result;
use ringlab_engine::options::BACKEND;
use ringlab_engine::param::Value;

use super::Coord;
use super::style::Style;
use super::within_trials::by_percentile;
use crate::analysis::comparison::{Comparison, PooledPoint, State};
use crate::analysis::{self, Findings};
use crate::model::{Detail, Details, Experiment, Point, Status, Trial, Trials, VARIANT};

/// Tells the sides of a comparison apart, like a parameter.
const SIDE: &str = "run";
/// More lines than this can't be told apart in one chart.
const MOST_SERIES: usize = 8;

/// The points that share charts.
pub(super) struct Sweep<'a> {
    pub name: &'a str,
    pub experiment: &'a Experiment,
    /// The parameters that tell the marks apart.
    pub swept: Vec<String>,
    pub marks: Vec<Mark<'a>>,
    /// Whether a chart of the throughput would show nothing but the rates that were given.
    pub restates_rate: bool,
}

/// One point of the plan, with all that charts show of it.
pub(super) struct Mark<'a> {
    pub point: &'a Point,
    side: Option<Value>,
    /// For each metric of the sweep, the figure of the tables and those of the good trials.
    pub figures: Vec<(Option<f64>, Vec<f64>)>,
    /// The line of its percentiles, which is a hundredth of their histogram's size.
    pub latency: Option<Vec<Coord>>,
    pub details: Vec<&'a Detail>,
    /// The tables' speed-up, where they have one.
    pub speedup: Option<f64>,
}

/// Marks that are drawn as one line.
pub(super) struct Group<'s> {
    pub name: String,
    pub style: Style,
    pub marks: Vec<&'s Mark<'s>>,
}

pub(super) fn of_run<'a>(
    findings: &Findings<'a>,
    trials: &[Trials],
    details: &'a Details,
) -> Result<Sweep<'a>> {
    let experiment = findings.experiment;
    let mark = |index: usize| {
        let good: Vec<&Trial> =
            trials[index].values().filter(|own| own.status == Status::Ok).collect();
        let of_trials = |metric: usize| good.iter().filter_map(|own| own.figures[metric]).collect();
        let figures = findings.summaries[index].figures.iter().copied().zip((0..).map(of_trials));
        let details = good.iter().filter_map(|trial| details.get(&trial.line));
        Ok(Mark {
            point: &experiment.points[index],
            side: None,
            figures: figures.collect(),
            latency: analysis::merged_latency(&good)?.as_ref().map(by_percentile),
            details: details
                .map(|own| own.as_ref().map_err(Clone::clone))
                .collect::<Result<_>>()?,
            speedup: findings.scaling[index].map(|scaling| scaling.speedup),
        })
    };
    let marks = (0..trials.len()).map(mark).collect::<Result<_>>()?;
    let (swept, restates_rate) = (experiment.swept.clone(), findings.restates_rate());
    Ok(Sweep { name: &experiment.name, experiment, swept, marks, restates_rate })
}

/// The matched points of each experiment, with the side as one more swept parameter.
pub(super) fn of_comparison<'a>(comparison: &Comparison<'a>) -> Vec<Sweep<'a>> {
    let (mut sweeps, mut seen) = (IndexMap::new(), HashSet::new());
    for pair in &comparison.pairs {
        let [base, other] = comparison.points(pair);
        let sweep =
            sweeps.entry((other.group, &other.experiment.workload)).or_insert_with(|| Sweep {
                name: other.group,
                experiment: other.experiment,
                swept: vec![SIDE.to_owned()],
                marks: Vec::new(),
                restates_rate: true,
            });
        sweep.restates_rate &= base.restates_rate && other.restates_rate;
        for (side, index, own) in [("base", pair.base, base), ("experimental", pair.other, other)] {
            if seen.insert((other.group, side, index)) {
                sweep.marks.push(Mark::of_side(own, side, sweep.experiment));
                sweep.swept.extend(own.label_params.iter().cloned());
            }
        }
    }
    for Sweep { swept, marks, .. } in sweeps.values_mut() {
        let names: IndexSet<String> = swept.drain(..).collect();
        swept.extend(names.into_iter().filter(|name| values(marks, name).len() > 1));
    }
    sweeps.into_values().collect()
}

impl<'a> Mark<'a> {
    fn of_side(own: &PooledPoint<'a>, side: &str, experiment: &Experiment) -> Self {
        let figures = experiment.metrics.iter().map(|metric| match own.state {
            State::Ok => (own.figure(metric), own.figures(&metric.name).concat()),
            _ => (None, Vec::new()),
        });
        Self {
            point: own.point,
            side: Some(side.into()),
            figures: figures.collect(),
            latency: own.latency().as_ref().map(by_percentile),
            details: own.details().filter(|_| own.state == State::Ok).collect(),
            speedup: None,
        }
    }

    pub fn value(&self, name: &str) -> Option<&Value> {
        self.side.as_ref().filter(|_| name == SIDE).or_else(|| self.point.value(name))
    }

    fn backend(&self) -> Option<&str> {
        self.point.params.text(&BACKEND)
    }

    fn describe(&self, names: &[&str]) -> String {
        let part = |&name: &&str| {
            let value = self.value(name)?;
            Some(if names_a_line(name) { value.to_string() } else { format!("{name} {value}") })
        };
        names.iter().filter_map(part).collect::<Vec<_>>().join(", ")
    }
}

impl Sweep<'_> {
    /// What the horizontal axis has: the parameter with the most values that every point has.
    pub fn along(&self) -> Option<&str> {
        let names = self.swept.iter().rev().map(String::as_str);
        let common = names.filter(|name| self.marks.iter().all(|mark| mark.value(name).is_some()));
        common.max_by_key(|name| {
            (!names_a_line(name), *name != SIDE, values(&self.marks, name).len())
        })
    }

    /// The marks as lines over `along`, split over as many charts as it takes. Each chart comes
    /// with the words that its lines have in common.
    pub fn panels(&self, along: Option<&str>) -> Vec<(String, Vec<Group<'_>>)> {
        let names = self.swept.iter().map(String::as_str);
        let mut of_lines: Vec<&str> =
            names.filter(|&name| Some(name) != along || name == SIDE).collect();
        // Marks of different backends never share a line, or they would share its colour.
        let names_backends =
            !of_lines.contains(&VARIANT) && values(&self.marks, BACKEND.name).len() > 1;
        if names_backends && !of_lines.contains(&BACKEND.name) {
            of_lines.push(BACKEND.name);
        }
        // What is compared stays together in a chart for as long as it can.
        of_lines.sort_by_key(|&name| {
            (name != SIDE, !names_a_line(name), self.experiment.compare_by.as_deref() != Some(name))
        });
        let most = if along.is_some() { MOST_SERIES } else { MOST_SERIES / 2 };
        let mut of_panels = Vec::new();
        let all = || self.marks.iter();
        let fullest = |of_lines: &[&str], of_panels: &[&str]| {
            let panels = split(all(), of_panels).into_values();
            panels.map(|marks| split(marks.into_iter(), of_lines).len()).max().unwrap_or(0)
        };
        while of_lines.len() > 1 && fullest(&of_lines, &of_panels) > most {
            of_panels.splice(..0, of_lines.pop());
        }
        let mut panels = Vec::new();
        for (words, marks) in split(all(), &of_panels) {
            let lines = Vec::from_iter(split(marks.into_iter(), &of_lines));
            let parts = lines.len().div_ceil(MOST_SERIES);
            for (part, number) in lines.chunks(lines.len().div_ceil(parts)).zip(1..) {
                let words = match parts {
                    1 => words.clone(),
                    _ if words.is_empty() => format!("{number} of {parts}"),
                    _ => format!("{words}, {number} of {parts}"),
                };
                panels.push((words, self.groups(part)));
            }
        }
        panels
    }

    fn groups<'s>(&self, lines: &[(String, Vec<&'s Mark<'s>>)]) -> Vec<Group<'s>> {
        let group = |(index, (name, marks)): (usize, &(String, Vec<&'s Mark<'s>>))| {
            let backend = marks[0].backend();
            let nth = lines[..index].iter().filter(|(_, own)| own[0].backend() == backend).count();
            let name = if name.is_empty() { backend.unwrap_or(self.name) } else { name };
            Group { name: name.to_owned(), style: Style::of(backend, nth), marks: marks.clone() }
        };
        lines.iter().enumerate().map(group).collect()
    }
}

/// Whether the values of a parameter are alternatives to compare, and not steps along an axis.
fn names_a_line(name: &str) -> bool {
    [BACKEND.name, VARIANT, SIDE].contains(&name)
}

pub(super) fn values<'m>(marks: &'m [Mark<'_>], name: &str) -> IndexSet<&'m Value> {
    marks.iter().filter_map(|mark| mark.value(name)).collect()
}

fn split<'s>(
    marks: impl Iterator<Item = &'s Mark<'s>>,
    names: &[&str],
) -> IndexMap<String, Vec<&'s Mark<'s>>> {
    let mut groups: IndexMap<String, Vec<_>> = IndexMap::new();
    for mark in marks {
        groups.entry(mark.describe(names)).or_default().push(mark);
    }
    groups
}

/// A chart's title, with the words of its panel.
pub(super) fn titled(title: &str, panel: &str) -> String {
    if panel.is_empty() { title.to_owned() } else { format!("{title} ({panel})") }
}

//! Charts with a point at each step of a swept parameter.

use ringlab_engine::metric::{Better, Unit};
use ringlab_engine::options::CORES;
use ringlab_engine::param::Value;

use super::marks::{self, Group, Mark, Sweep, titled};
use super::style::Style;
use super::{Axis, Chart, Series};
use crate::analysis::{CostOwner, GeneratorCosts};
use crate::model::RATE;
use crate::report::units;
use crate::{stats, text};

const HEADLINE: usize = 0;
/// The room for a column, as a share of the axis.
const COLUMN: f64 = 0.08;
/// More dots at one point would only make a smear, and a large file.
const MOST_DOTS: usize = 25;
const LOAD_QUANTILES: [f64; 2] = [0.5, 0.99];

type Position<'s> = dyn Fn(&Mark<'_>) -> Option<f64> + 's;

/// Where the marks stand on the horizontal axis.
struct Steps<'s> {
    axis: Axis,
    position: Box<Position<'s>>,
    /// Whether there is anything between two steps, so that a line may join them.
    is_continuous: bool,
    /// How far apart the lines stand at one step, at most, as a share of the axis.
    dodge: f64,
}

pub(super) fn throughput(sweep: &Sweep<'_>) -> Vec<Chart> {
    let headline = sweep.experiment.metrics.get(HEADLINE).filter(|_| !sweep.restates_rate);
    headline.map_or(Vec::new(), |_| over_steps(sweep, "Throughput", HEADLINE))
}

pub(super) fn costs(sweep: &Sweep<'_>) -> Vec<Chart> {
    let experiment = sweep.experiment;
    let mut costs: Vec<usize> = (0..experiment.metrics.len()).collect();
    costs.retain(|&index| experiment.metrics[index].name.contains("_per_op"));
    let shown: Vec<usize> = experiment.shown_metrics().filter(|own| costs.contains(own)).collect();
    let chosen = if shown.is_empty() { &costs[..costs.len().min(1)] } else { &shown };
    let of_metric =
        |&metric| over_steps(sweep, "Cost per operation", metric).into_iter().enumerate();
    let mut charts: Vec<_> = chosen.iter().flat_map(of_metric).collect();
    charts.sort_by_key(|&(panel, _)| panel);
    charts.into_iter().map(|(_, chart)| chart).collect()
}

fn over_steps(sweep: &Sweep<'_>, topic: &'static str, index: usize) -> Vec<Chart> {
    let (metric, along) = (&sweep.experiment.metrics[index], sweep.along());
    let (heading, steps) = (metric.heading(), Steps::of(sweep, along));
    let title = along.map_or(heading.clone(), |along| format!("{heading} by {along}"));
    let panels = sweep.panels(along).into_iter();
    let panels: Vec<_> =
        panels.map(|(panel, groups)| (panel, steps.series(&groups, index))).collect();
    // Panels stand side by side, so they share their scale.
    let all = panels.iter().flat_map(|(_, series)| heights(series));
    let owners = sweep.marks.iter().map(|mark| CostOwner::of(sweep.experiment, mark.point, metric));
    let generators = GeneratorCosts::among(owners);
    // The title names the chart's file, so it is the axis that says whose a cost is.
    let y = Axis::linear(&units::owned_heading(metric, generators), all, metric.unit);
    let chart = |(panel, series): (String, Vec<Series>)| {
        let mut caption = caption(sweep, &series, "the median", metric.better);
        if generators != GeneratorCosts::None {
            caption = format!("{caption} {}", units::GENERATOR_COSTS);
        }
        let (title, x) = (titled(&title, &panel), steps.axis.clone());
        Chart { topic, title, caption, x, y: y.clone(), series }
    };
    panels.into_iter().map(chart).collect()
}

pub(super) fn latency_against_load(sweep: &Sweep<'_>) -> Vec<Chart> {
    if !sweep.swept.iter().any(|name| name == RATE) {
        return Vec::new();
    }
    let steps = Steps::of_load(sweep, 0.0);
    let mut charts = Vec::new();
    for (index, metric) in sweep.experiment.metrics.iter().enumerate() {
        if metric.quantile.is_some_and(|quantile| LOAD_QUANTILES.contains(&quantile)) {
            for (panel, groups) in sweep.panels(Some(RATE)) {
                let series = steps.series(&groups, index);
                charts.push(Chart {
                    topic: "Latency against load",
                    title: titled(&format!("{} latency against load", metric.label), &panel),
                    caption: caption(sweep, &series, "that of all trials together", metric.better)
                        + " Only good replies count; the tables have the failures.",
                    x: steps.axis.clone(),
                    y: Axis::logarithmic("latency (logarithmic)", heights(&series), Unit::Ns),
                    series,
                });
            }
        }
    }
    charts
}

pub(super) fn scaling(sweep: &Sweep<'_>) -> Vec<Chart> {
    let Some(headline) = sweep.experiment.metrics.get(HEADLINE) else { return Vec::new() };
    let cores = |mark: &Mark<'_>| mark.details.first()?.effective.get(CORES.name)?.as_f64();
    let line = |group: &Group<'_>| {
        let known =
            |mark: &&Mark<'_>| Some((cores(mark)?, mark.figures[HEADLINE].0?, mark.speedup));
        let mut known: Vec<_> = group.marks.iter().filter_map(known).collect();
        known.sort_by(|one, two| one.0.total_cmp(&two.0));
        let &(_, first, _) = known.first().filter(|first| known.len() > 1 && first.1 > 0.0)?;
        let of_medians =
            |own: f64| if headline.better == Better::Lower { first / own } else { own / first };
        let symbols: Vec<_> = known
            .iter()
            .map(|&(cores, own, paired)| (cores, paired.unwrap_or(of_medians(own))))
            .collect();
        Some(Series {
            lines: vec![symbols.clone()],
            symbols,
            ..Series::new(&group.name, group.style)
        })
    };
    let chart = |(panel, groups): (String, Vec<Group<'_>>)| {
        let mut series: Vec<Series> = groups.iter().filter_map(line).collect();
        let ticks = series.iter().flat_map(Series::coords).map(|at| (at.0, at.0.to_string()));
        let x = Axis::of_numbers(CORES.name, ticks.collect())?;
        let ideal =
            |own: &Series| own.symbols.iter().map(|at| (at.0, at.0 / own.symbols[0].0)).collect();
        let mut lines: Vec<Vec<_>> = series.iter().map(ideal).collect();
        lines.dedup();
        series.insert(0, Series { lines, ..Series::new("ideal", Style::guide()) });
        let mut y = Axis::linear("speed-up", heights(&series), Unit::Count);
        y.ticks.iter_mut().for_each(|tick| tick.1.push('×'));
        let title = titled("Speed-up against the ideal", &panel);
        let heading = headline.heading();
        let caption = format!("{heading} as a multiple of that on the fewest cores.");
        Some(Chart { topic: "Scaling", title, caption, x, y, series })
    };
    let is_swept = sweep.swept.iter().any(|name| name == CORES.name);
    let panels =
        if is_swept && !sweep.restates_rate { sweep.panels(Some(CORES.name)) } else { Vec::new() };
    panels.into_iter().filter_map(chart).collect()
}

impl<'s> Steps<'s> {
    fn of(sweep: &'s Sweep<'_>, along: Option<&'s str>) -> Self {
        let named = |axis, position| Self { axis, position, is_continuous: false, dodge: COLUMN };
        let along = match along {
            None => {
                return named(Axis::of_names("", &[sweep.name.into()]), Box::new(|_| Some(0.0)));
            }
            Some(RATE) => return Self::of_load(sweep, 0.008),
            Some(along) => along,
        };
        let values = marks::values(&sweep.marks, along);
        let ticks = values.iter().map(|value| number(value).map(|at| (at, step_label(at))));
        if let Some(axis) =
            ticks.collect::<Option<_>>().and_then(|all| Axis::of_numbers(along, all))
        {
            let position = Box::new(move |mark: &Mark<'_>| number(mark.value(along)?));
            return Self { axis, position, is_continuous: true, dodge: 0.016 };
        }
        let labels: Vec<String> = values.iter().map(ToString::to_string).collect();
        let index = move |mark: &Mark<'_>| Some(values.get_index_of(mark.value(along)?)? as f64);
        named(Axis::of_names(along, &labels), Box::new(index))
    }

    /// The rates that really ran, which may have been given as shares of a capacity.
    fn of_load(sweep: &Sweep<'_>, dodge: f64) -> Self {
        let offered = |mark: &Mark<'_>| {
            let asked = mark.value(RATE).and_then(number);
            let rates = mark.details.iter().filter_map(|own| own.effective.get(RATE)?.as_f64());
            stats::median(rates).or(asked)
        };
        let loads = sweep.marks.iter().filter_map(offered);
        let (unit, each) = (sweep.experiment.rate_unit(), sweep.experiment.operation());
        let title = if unit == Unit::PerS { format!(", {each}s/s") } else { String::new() };
        let mut axis = Axis::linear(&format!("offered load{title}"), loads, unit);
        axis.range.end *= 1.03;
        Self { axis, position: Box::new(offered), is_continuous: true, dodge }
    }

    fn series(&self, groups: &[Group<'_>], metric: usize) -> Vec<Series> {
        let positions = |group: &'_ Group<'_>| -> Vec<(f64, usize)> {
            let all = group
                .marks
                .iter()
                .enumerate()
                .filter_map(|(n, own)| Some(((self.position)(own)?, n)));
            let mut all: Vec<_> = all.collect();
            all.sort_by(|one, two| one.0.total_cmp(&two.0));
            all
        };
        let positions: Vec<_> = groups.iter().map(positions).collect();
        let steps = positions.iter().map(Vec::len).max().unwrap_or(1);
        let used = if self.is_continuous { 0.4 } else { 0.75 };
        let dodge = self.dodge.min(used / (steps * groups.len()) as f64);
        let one = |(index, group): (usize, &Group<'_>)| {
            let mut series =
                Series { lines: vec![Vec::new()], ..Series::new(&group.name, group.style) };
            for &(step, mark) in &positions[index] {
                let stands_here =
                    |own: &&Vec<(f64, usize)>| own.iter().any(|at| at.0.total_cmp(&step).is_eq());
                let [before, all] = [&positions[..index], &positions]
                    .map(|own| own.iter().filter(stands_here).count() as f64);
                let x = self.axis.offset(step, dodge * (before - (all - 1.0) / 2.0));
                let (Some(figure), trials) = &group.marks[mark].figures[metric] else {
                    // A cross for what a backend merely can't count would pass for a zero.
                    series.crosses.extend(group.marks[mark].details.is_empty().then_some((x, 0.0)));
                    series.lines.push(Vec::new());
                    continue;
                };
                series.symbols.push((x, *figure));
                if !self.is_continuous {
                    let [left, right] = [-0.42, 0.42].map(|side| self.axis.offset(x, side * dodge));
                    series.columns.push([(left, *figure), (right, 0.0)]);
                }
                series.dots.extend(thinned(trials).into_iter().map(|trial| (x, trial)));
                let interval = stats::interval_of(trials);
                series.whiskers.extend(interval.map(|(low, high)| [(x, low), (x, high)]));
                if let Some(line) = series.lines.last_mut().filter(|_| self.is_continuous) {
                    line.push((x, *figure));
                }
            }
            if series.symbols.is_empty() {
                series.name += " (no figure)";
            }
            series
        };
        groups.iter().enumerate().map(one).collect()
    }
}

/// All figures if they are few, else some that are evenly spaced by rank, with both extremes.
fn thinned(figures: &[f64]) -> Vec<f64> {
    let mut sorted = figures.to_vec();
    if sorted.len() <= MOST_DOTS {
        return sorted;
    }
    sorted.sort_unstable_by(f64::total_cmp);
    (0..MOST_DOTS).map(|dot| sorted[dot * (sorted.len() - 1) / (MOST_DOTS - 1)]).collect()
}

/// What the vertical axis must hold. An interval that reaches far beyond every trial is cut off,
/// or it would flatten the rest.
fn heights(series: &[Series]) -> impl Iterator<Item = f64> {
    let figures = series.iter().flat_map(Series::coords).map(|at| at.1);
    let (least, most) = figures.fold((f64::MAX, 0.0), |(a, b), own| (own.min(a), own.max(b)));
    let ends = series.iter().flat_map(|own| own.whiskers.iter().flatten().copied());
    let all = series.iter().flat_map(Series::coords).chain(ends);
    all.map(move |at| at.1.min(most * 1.5).max(least / 1.5))
}

fn caption(sweep: &Sweep<'_>, series: &[Series], figure: &str, better: Better) -> String {
    let mut caption = format!("A symbol is {figure}, and a dot is a trial.");
    if sweep.marks.iter().any(|mark| mark.details.len() > MOST_DOTS) {
        caption =
            format!("{caption} A point shows at most {MOST_DOTS} trials, evenly spaced by rank.");
    }
    if series.iter().any(|own| !own.whiskers.is_empty()) {
        caption += " A whisker is the 95% interval of the trials' geometric mean; an end without a cap is cut off.";
    }
    if series.iter().any(|own| !own.crosses.is_empty()) {
        caption += " A cross is a point without a good trial.";
    }
    match better {
        Better::Higher => caption + " Higher is better.",
        Better::Lower => caption + " Lower is better.",
        _ => caption,
    }
}

/// A negative value stands for no limit, which has no place on an axis of numbers.
fn number(value: &Value) -> Option<f64> {
    value.as_f64().filter(|&number| number >= 0.0)
}

fn step_label(number: f64) -> String {
    if number.fract() == 0.0 { text::grouped(number as u64) } else { number.to_string() }
}

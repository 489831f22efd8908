//! Axes: their range, their scale, and ticks in readable units.

use std::ops::Range;

use plotters::coord::ranged1d::{DefaultFormatting, KeyPointHint, Ranged};
use ringlab_engine::metric::Unit;
use unicode_width::UnicodeWidthStr;

use crate::report::units;
use crate::text::shorten;

pub(super) const LONGEST_NAME: usize = 46;
/// About how many characters fit along the horizontal axis.
const ROOM: usize = 72;

#[derive(Clone)]
pub(super) struct Axis {
    pub title: String,
    pub range: Range<f64>,
    pub ticks: Vec<(f64, String)>,
    /// Whether its names would touch if they stood side by side.
    pub is_crowded: bool,
    /// Whether each tick names a row, so that their number decides the height of the chart.
    pub has_rows: bool,
    is_logarithmic: bool,
}

impl Axis {
    pub fn new(title: &str, range: Range<f64>, ticks: Vec<(f64, String)>) -> Self {
        let title = title.to_owned();
        Self { title, range, ticks, is_crowded: false, has_rows: false, is_logarithmic: false }
    }

    pub fn of_rows(range: Range<f64>, names: Vec<(f64, String)>) -> Self {
        Self { has_rows: true, ..Self::new("", range, names) }
    }

    /// It includes zero, so that lengths in the chart are proportional to the figures.
    pub fn linear(title: &str, values: impl Iterator<Item = f64>, unit: Unit) -> Self {
        let (low, high) = extent(values.chain([0.0]));
        let span = if high > low { high - low } else { 1.0 };
        let power = 10_f64.powf((span / 6.0).log10().floor());
        let mut steps = [1.0, 2.0, 5.0, 10.0].into_iter().map(|own| own * power);
        let step = steps.find(|step| span / step <= 7.0).unwrap_or(span);
        let (first, last) =
            ((low / step).floor() as i64, ((low + span) / step - 1e-9).ceil() as i64);
        let ticks = (first..=last).map(|index| index as f64 * step).map(|at| (at, tick(at, unit)));
        Self::new(title, first as f64 * step..last as f64 * step, ticks.collect())
    }

    pub fn logarithmic(title: &str, values: impl Iterator<Item = f64>, unit: Unit) -> Self {
        let (low, high) = extent(values.filter(|&value| value > 0.0));
        let (low, high) = if low <= high { (low, high) } else { (1.0, 10.0) };
        let steps: &[f64] = if high / low > 1000.0 { &[1.0] } else { &[1.0, 2.0, 5.0] };
        let decades = low.log10().floor() as i32 - 1..=high.log10().ceil() as i32 + 1;
        let mut all: Vec<f64> =
            decades.flat_map(|own| steps.iter().map(move |step| step * 10_f64.powi(own))).collect();
        all.truncate(all.partition_point(|&at| at <= high) + 1);
        all.drain(..all.partition_point(|&at| at < low).saturating_sub(1));
        let ticks = all.iter().map(|&at| (at, tick(at, unit))).collect();
        Self { is_logarithmic: true, ..Self::new(title, all[0]..all[all.len() - 1], ticks) }
    }

    /// Ticks at the values of a swept number, on a logarithmic scale if they grow by factors.
    pub fn of_numbers(title: &str, mut ticks: Vec<(f64, String)>) -> Option<Self> {
        ticks.sort_by(|one, two| one.0.total_cmp(&two.0));
        let (low, high) = extent(ticks.iter().map(|tick| tick.0));
        let median = ticks[ticks.len().checked_sub(1)? / 2].0;
        let is_logarithmic =
            low > 0.0 && high / low >= 16.0 && ticks.len() > 2 && median < high / 3.0;
        let room = 0.5 / ticks.len().clamp(2, 12) as f64;
        let range = if is_logarithmic {
            let factor = (high / low).powf(room);
            low / factor..high * factor
        } else {
            let margin = if high > low { high - low } else { 1.0 } * room;
            low - margin..high + margin
        };
        let title = format!("{title}{}", if is_logarithmic { " (logarithmic)" } else { "" });
        let mut axis = Self { is_logarithmic, ..Self::new(&title, range, Vec::new()) };
        for (at, label) in ticks {
            let is_clear = |last: &(f64, String)| axis.fraction(at) - axis.fraction(last.0) >= 0.08;
            if axis.ticks.last().is_none_or(is_clear) {
                axis.ticks.push((at, label));
            }
        }
        Some(axis)
    }

    /// Names side by side, at 0, 1, 2 and so on.
    pub fn of_names(title: &str, names: &[String]) -> Self {
        let ticks = (0..).zip(names).map(|(at, name)| (f64::from(at), shorten(name, LONGEST_NAME)));
        let mut axis = Self::new(title, -0.5..names.len() as f64 - 0.5, ticks.collect());
        let widest = axis.ticks.iter().map(|tick| tick.1.width() + 1).max().unwrap_or(0);
        axis.is_crowded = widest * names.len() > ROOM;
        axis
    }

    /// The same names from the top down, for coordinates that have been negated.
    pub fn downwards(self) -> Self {
        let ticks = self.ticks.into_iter().map(|(at, name)| (-at, name)).collect();
        Self::new(&self.title, -self.range.end..-self.range.start, ticks)
    }

    /// How far along the axis a value lies, from 0 to 1.
    pub fn fraction(&self, value: f64) -> f64 {
        let scaled = |value: f64| {
            if self.is_logarithmic { value.max(f64::MIN_POSITIVE).ln() } else { value }
        };
        let (start, end) = (scaled(self.range.start), scaled(self.range.end));
        (scaled(value) - start) / (end - start)
    }

    /// The value that lies `fraction` of the axis beyond `value`.
    pub fn offset(&self, value: f64, fraction: f64) -> f64 {
        let Range { start, end } = self.range;
        if self.is_logarithmic {
            value * (end / start).powf(fraction)
        } else {
            value + (end - start) * fraction
        }
    }

    pub fn label(&self, at: f64) -> String {
        let tick = self.ticks.iter().find(|tick| tick.0.total_cmp(&at).is_eq());
        tick.map(|(_, label)| label.clone()).unwrap_or_default()
    }
}

impl Ranged for Axis {
    type FormatOption = DefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, (start, end): (i32, i32)) -> i32 {
        start + (f64::from(end - start) * self.fraction(*value).clamp(0.0, 1.0)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        let ticks = self.ticks.iter().map(|tick| tick.0);
        if hint.weight().allow_light_points() { Vec::new() } else { ticks.collect() }
    }

    fn range(&self) -> Range<f64> {
        self.range.clone()
    }
}

/// A round figure, without the zeros that a table would pad it with.
fn tick(value: f64, unit: Unit) -> String {
    let text = units::figure(Some(value), unit);
    let (number, rest) = text.split_at(text.find([' ', '%', 'e']).unwrap_or(text.len()));
    match number {
        _ if value == 0.0 => "0".to_owned(),
        _ if number.contains('.') => {
            format!("{}{rest}", number.trim_end_matches('0').trim_end_matches('.'))
        }
        _ => text,
    }
}

fn extent(values: impl Iterator<Item = f64>) -> (f64, f64) {
    let finite = values.filter(|value| value.is_finite());
    finite
        .fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), own| (low.min(own), high.max(own)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(axis: &Axis) -> String {
        axis.ticks.iter().map(|tick| tick.1.as_str()).collect::<Vec<_>>().join("|")
    }

    #[test]
    fn ticks_are_round_and_enclose_the_figures() {
        let linear = Axis::linear("", [2300.0, 900.0].into_iter(), Unit::Ns);
        assert_eq!(labels(&linear), "0|500 ns|1 µs|1.5 µs|2 µs|2.5 µs");
        let logarithmic = Axis::logarithmic("", [3e4, 4e5].into_iter(), Unit::Ns);
        assert_eq!(labels(&logarithmic), "20 µs|50 µs|100 µs|200 µs|500 µs");
        assert_eq!(logarithmic.map(&1e5, (0, 100)), 50);
    }
}

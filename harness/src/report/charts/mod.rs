//! Figures as pictures. Points become [`Mark`]s, marks become [`Chart`]s, and plotters draws those.

mod axis;
mod changes;
mod draw;
mod marks;
mod over_sweep;
mod style;
mod within_trials;

pub(crate) use changes::of_changes;
pub(crate) use marks::{Sweep, of_comparison, of_run};

use axis::Axis;
use style::Style;

type Place = (f64, f64);

pub(crate) struct Chart {
    /// The charts of one topic stand together on a page.
    pub(crate) topic: &'static str,
    pub(crate) title: String,
    /// How to read it, and what it lacks.
    pub(crate) caption: String,
    x: Axis,
    y: Axis,
    series: Vec<Series>,
}

#[derive(Default)]
struct Series {
    /// Its entry in the legend, unless that is empty.
    name: String,
    style: Style,
    lines: Vec<Vec<Place>>,
    /// Figures, each of which gets the style's symbol.
    symbols: Vec<Place>,
    /// Single trials.
    dots: Vec<Place>,
    /// Intervals, each from one end to the other.
    bars: Vec<[Place; 2]>,
    /// Under figures that no line joins, each by two corners.
    columns: Vec<[Place; 2]>,
    /// Where points have no figure.
    crosses: Vec<Place>,
}

impl Sweep<'_> {
    /// Every chart that its figures allow, in the order of a page.
    pub(crate) fn charts(&self) -> Vec<Chart> {
        if self.experiment.is_check {
            return Vec::new();
        }
        let mut charts = [
            over_sweep::throughput(self),
            over_sweep::scaling(self),
            within_trials::percentiles(self),
            over_sweep::latency_against_load(self),
            over_sweep::costs(self),
            within_trials::over_time(self),
        ]
        .into_iter()
        .flatten()
        .collect::<Vec<_>>();
        charts.retain(|chart| chart.series.iter().any(Series::has_figures));
        charts
            .into_iter()
            .map(|chart| if chart.x.is_crowded { chart.turned() } else { chart })
            .collect()
    }
}

impl Chart {
    /// On its side, where each name has a row to itself.
    fn turned(mut self) -> Self {
        for Series { lines, symbols, dots, bars, columns, crosses, .. } in &mut self.series {
            let pairs = bars.iter_mut().chain(columns).flatten();
            for at in
                lines.iter_mut().flatten().chain(pairs).chain(symbols).chain(dots).chain(crosses)
            {
                *at = (at.1, -at.0);
            }
        }
        Self { x: self.y, y: self.x.downwards(), ..self }
    }
}

impl Series {
    fn has_figures(&self) -> bool {
        !self.name.is_empty()
            && (!self.symbols.is_empty() || self.lines.iter().any(|line| !line.is_empty()))
    }

    fn places(&self) -> impl Iterator<Item = Place> {
        let lines = self.lines.iter().flatten().chain(self.bars.iter().flatten());
        lines.chain(&self.symbols).chain(&self.dots).copied()
    }
}

//! Where the CPU time goes: stacked bars, and a waterfall from the baseline's cost to another's.

use plotters::style::RGBColor;
use ringlab_engine::metric::Unit;

use super::axis::LONGEST_NAME;
use super::style::{BLUE, CATEGORIES, GREY, INK, LIGHT_GREY, Style, VERMILION};
use super::{Axis, Chart, Coord, Gallery, Series};
use crate::analysis::profile::{Category, Difference, Gap};
use crate::report::profile::{self, Named, nanos, signed_nanos};
use crate::text::shorten;

const TOPIC: &str = "Profile";
const HALF_BAR: f64 = 0.35;
/// How many categories get a step of their own in a waterfall.
const STEPS: usize = 8;

/// The largest categories of a breakdown, which have the colours in turn.
pub(in crate::report) struct Palette(Vec<Category>);

impl Palette {
    pub fn of(named: &Named<'_>) -> Self {
        Self(profile::rows(&named.breakdown.profiles).into_iter().take(CATEGORIES.len()).collect())
    }

    pub fn colour(&self, category: Category) -> RGBColor {
        self.0.iter().position(|&own| own == category).map_or(LIGHT_GREY, |at| CATEGORIES[at])
    }
}

pub(in crate::report) fn gallery(experiment: &str, all: &[Named<'_>]) -> Gallery {
    let charts = all.iter().flat_map(|named| {
        let waterfalls =
            named.differences().map(|(at, difference)| waterfall(named, at, difference));
        [stacked_bars(named)].into_iter().chain(waterfalls)
    });
    Gallery { experiment: experiment.to_owned(), charts: charts.collect() }
}

fn solid(name: &str, colour: RGBColor) -> Series {
    Series::new(name, Style { colour, ..Style::default() })
}

/// Rows count from the top.
fn bar(row: usize, from: f64, to: f64) -> [Coord; 2] {
    [(from, HALF_BAR - row as f64), (to, -HALF_BAR - row as f64)]
}

fn chart(
    named: &Named<'_>,
    title: &str,
    caption: &str,
    rows: &[String],
    series: Vec<Series>,
) -> Chart {
    let ends = series.iter().flat_map(|own| own.bars.iter().flatten()).map(|corner| corner.0);
    let labels =
        (0..).zip(rows).map(|(row, label)| (-f64::from(row), shorten(label, LONGEST_NAME)));
    Chart {
        topic: TOPIC,
        title: named.titled(title),
        caption: caption.to_owned(),
        x: Axis::linear(&named.quantity(), ends, Unit::Ns),
        y: Axis::of_rows(0.5 - rows.len() as f64..0.5, labels.collect()),
        series,
    }
}

fn stacked_bars(named: &Named<'_>) -> Chart {
    let (profiles, Palette(largest)) = (&named.breakdown.profiles, Palette::of(named));
    let mut series: Vec<Series> =
        largest.iter().zip(CATEGORIES).map(|(own, colour)| solid(own.label(), colour)).collect();
    let mut rest = solid("the rest", LIGHT_GREY);
    for (row, profile) in profiles.iter().enumerate() {
        let mut end = 0.0;
        for (&category, series) in largest.iter().zip(&mut series) {
            series.bars.push(bar(row, end, end + profile.of_category(category)));
            end += profile.of_category(category);
        }
        if profile.categories.keys().any(|own| !largest.contains(own)) {
            rest.bars.push(bar(row, end, profile.total));
        }
    }
    series.extend(Some(rest).filter(Series::has_figures));
    let caption = "The parts of a bar stand in the order of the legend.";
    chart(named, "Where the CPU time goes", caption, &named.names, series)
}

fn waterfall(named: &Named<'_>, at: usize, difference: &Difference<'_>) -> Chart {
    let mut steps: Vec<(&str, Gap)> =
        difference.categories.iter().map(|(own, &gap)| (own.label(), gap)).collect();
    steps.sort_by(|one, two| two.1.size().abs().total_cmp(&one.1.size().abs()));
    let rest = steps.split_off(steps.len().min(STEPS));
    steps.sort_by(|one, two| one.1.size().total_cmp(&two.1.size()));
    if !rest.is_empty() {
        let means = [0, 1].map(|side| rest.iter().map(|(_, gap)| gap.means[side]).sum());
        steps.push(("the rest", Gap { means, interval: None }));
    }
    let ([base, other], ends) = (difference.total.means, [&named.names[0], &named.names[at]]);
    let total = |side: usize| {
        format!("{}: {}", shorten(ends[side], 30), nanos(difference.total.means[side], base))
    };
    let [mut totals, mut saves, mut costs, mut unsure, mut whiskers] = [
        ("total", GREY),
        ("saves", BLUE),
        ("costs", VERMILION),
        ("not shown to differ", LIGHT_GREY),
        ("", INK),
    ]
    .map(|(name, colour)| solid(name, colour));
    totals.bars = vec![bar(0, 0.0, base), bar(steps.len() + 1, 0.0, other)];
    let (mut rows, mut end) = (vec![total(0)], base);
    for (label, gap) in steps {
        let shown = if gap.size() < 0.0 { &mut saves } else { &mut costs };
        let (series, y) = (if gap.is_shown() { shown } else { &mut unsure }, -(rows.len() as f64));
        series.bars.push(bar(rows.len(), end, end + gap.size()));
        whiskers.whiskers.extend(gap.interval.map(|(low, high)| [(end + low, y), (end + high, y)]));
        rows.push(format!("{label}: {}", signed_nanos(gap.size(), base)));
        end += gap.size();
    }
    rows.push(total(1));
    let series = [totals, saves, costs, unsure].into_iter().filter(Series::has_figures);
    let title = format!("From {} to {}", ends[0], ends[1]);
    let caption = "Each step starts where the one above it ends. A whisker is its 95% interval.";
    chart(named, &title, caption, &rows, series.chain([whiskers]).collect())
}

//! The chart of a comparison: each point's change with its interval.

use plotters::style::RGBColor;
use ringlab_engine::metric::Unit;

use super::axis::LONGEST_NAME;
use super::marks::titled;
use super::style::{BLUE, GREY, INK, Style, Symbol, VERMILION};
use super::{Axis, Chart, Series};
use crate::analysis::Verdict;
use crate::analysis::comparison::{Change, Comparison, Pair};
use crate::text::shorten;

const ROWS_PER_CHART: usize = 25;
const VERDICTS: [(Option<Verdict>, &str, RGBColor, Symbol); 4] = [
    (Some(Verdict::Better), "better", BLUE, Symbol::Triangle),
    (Some(Verdict::Worse), "worse", VERMILION, Symbol::Wedge),
    (Some(Verdict::NoDifferenceShown), "no difference shown", INK, Symbol::Circle),
    (None, "no verdict", GREY, Symbol::Square),
];

pub(super) fn charts(comparison: &Comparison<'_>) -> Vec<Chart> {
    let rows: Vec<(usize, &Pair<'_>)> = (1..).zip(&comparison.pairs).collect();
    let headlines = || comparison.pairs.iter().filter_map(Pair::headline);
    let shares = headlines().filter_map(Change::share);
    // An interval that reaches very far is cut off, or it would flatten the rest.
    let reach = shares.clone().fold(0.5, |reach: f64, share| reach.max(2.0 * share.abs()));
    let ends = headlines().filter_map(Change::share_bounds).flat_map(<[f64; 2]>::from);
    let all = shares.chain(ends.map(|end| end.clamp(-reach, reach))).chain([-0.02, 0.02]);
    let mut x = Axis::linear("experimental against base", all, Unit::Share);
    x.ticks.iter_mut().filter(|tick| tick.0 > 0.0).for_each(|tick| tick.1.insert(0, '+'));
    let chart = |part: &[(usize, &Pair<'_>)]| {
        let with_heights = || part.iter().zip((0..part.len()).rev().map(|y| y as f64));
        let range = -0.5..part.len() as f64 - 0.5;
        let zero = vec![vec![(0.0, range.start), (0.0, range.end)]];
        let mut series = vec![Series { lines: zero, ..Series::new("", Style::guide()) }];
        for (verdict, name, colour, symbol) in VERDICTS {
            let mut own = Series::new(name, Style { colour, symbol, dash: None });
            for ((_, pair), y) in with_heights() {
                if let Some(change) = pair.headline().filter(|c| c.judgement.verdict == verdict) {
                    own.symbols.extend(change.share().map(|share| (share, y)));
                    own.whiskers.extend(change.share_bounds().map(|(a, b)| [(a, y), (b, y)]));
                }
            }
            series.extend(Some(own).filter(Series::has_figures));
        }
        let labels = with_heights().map(|((number, pair), y)| {
            (y, shorten(&format!("{number}: {}", pair.label), LONGEST_NAME))
        });
        let numbers = format!("points {} to {}", part[0].0, part[part.len() - 1].0);
        let numbers = if part.len() < rows.len() { &numbers } else { "" };
        Chart {
            topic: "Change",
            title: titled("Change in the headline", numbers),
            caption: "A whisker is the 95% interval. An empty row has no percentage.".to_owned(),
            x: x.clone(),
            y: Axis::new("", range, labels.collect()),
            series,
        }
    };
    rows.chunks(ROWS_PER_CHART).map(chart).filter(|chart| chart.series.len() > 1).collect()
}

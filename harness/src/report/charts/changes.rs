//! The chart of a comparison: each point's change with its interval.

use ringlab_engine::metric::Unit;

use super::marks::titled;
use super::style::{BLUE, GREY, INK, Style, Symbol, VERMILION};
use super::{Axis, Chart, Series, axis};
use crate::analysis::Verdict;
use crate::analysis::comparison::{Change, Comparison, Pair};
use crate::report::terminal::shorten;

const ROWS_PER_CHART: usize = 25;
const LONGEST_LABEL: usize = 46;

pub(crate) fn of_changes(comparison: &Comparison<'_>) -> Vec<Chart> {
    let rows: Vec<(usize, &Pair<'_>)> = (1..).zip(&comparison.pairs).collect();
    let headlines = || comparison.pairs.iter().filter_map(Pair::headline);
    let shares = headlines().filter_map(Change::share);
    // An interval that reaches very far is cut off, or it would flatten the rest.
    let reach = shares.clone().fold(0.5, |reach: f64, share| reach.max(2.0 * share.abs()));
    let ends = headlines().filter_map(Change::share_bounds).flat_map(<[f64; 2]>::from);
    let all = shares.chain(ends.map(|end| end.clamp(-reach, reach))).chain([-0.02, 0.02]);
    let x = Axis::linear("experimental against base", all, |at| {
        format!("{}{}", if at > 0.0 { "+" } else { "" }, axis::tick(at, Unit::Share))
    });
    let chart = |part: &[(usize, &Pair<'_>)]| {
        let height = |row: usize| (part.len() - 1 - row) as f64;
        let kinds = [
            (Some(Verdict::Better), "better", BLUE, Symbol::Triangle),
            (Some(Verdict::Worse), "worse", VERMILION, Symbol::Wedge),
            (Some(Verdict::NoDifferenceShown), "no difference shown", INK, Symbol::Circle),
            (None, "no verdict", GREY, Symbol::Square),
        ];
        let series = kinds.map(|(verdict, name, colour, symbol)| {
            let style = Style { symbol, ..Style::plain(colour) };
            let mut series = Series { name: name.to_owned(), style, ..Series::default() };
            for (row, (_, pair)) in part.iter().enumerate() {
                let Some(change) = pair.headline().filter(|own| own.judgement.verdict == verdict)
                else {
                    continue;
                };
                let y = height(row);
                series.symbols.extend(change.share().map(|share| (share, y)));
                series.bars.extend(change.share_bounds().map(|(low, high)| [(low, y), (high, y)]));
            }
            series
        });
        let range = -0.5..part.len() as f64 - 0.5;
        let zero = vec![vec![(0.0, range.start), (0.0, range.end)]];
        let zero = Series { style: Style::guide(), lines: zero, ..Series::default() };
        let label = |(row, (number, pair)): (usize, &(usize, &Pair<'_>))| {
            (height(row), shorten(&format!("{number}: {}", pair.label), LONGEST_LABEL))
        };
        let numbers = format!("points {} to {}", part[0].0, part[part.len() - 1].0);
        Chart {
            topic: "Change",
            title: titled(
                "Change in the headline",
                if part.len() < rows.len() { &numbers } else { "" },
            ),
            caption: "A whisker is the 95% interval. An empty row has no percentage.".to_owned(),
            x: x.clone(),
            y: Axis::new("", range, part.iter().enumerate().map(label).collect()),
            series: [zero]
                .into_iter()
                .chain(series.into_iter().filter(Series::has_figures))
                .collect(),
        }
    };
    rows.chunks(ROWS_PER_CHART).map(chart).filter(|chart| chart.series.len() > 1).collect()
}

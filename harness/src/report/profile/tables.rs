//! A breakdown's tables: its categories, its functions, and the counts beside them.

use super::{Named, nanos, signed_nanos};
use crate::analysis::profile::{
    Category, Difference, FUNCTIONS, Function, Gap, Profile, SamplingEffect,
};
use crate::model::profile::COUNTS;
use crate::report::document::{Cell, Column, Table, Tone};
use crate::report::units::{self, NONE};

/// The largest first, but what is unexplained last.
pub(in crate::report) fn rows(profiles: &[Profile<'_>]) -> Vec<Category> {
    let largest = |own| profiles.iter().map(|profile| profile.of_category(own)).fold(0.0, f64::max);
    let mut all: Vec<Category> = Category::all()
        .filter(|&own| profiles.iter().any(|at| at.of_category(own) != 0.0))
        .collect();
    all.sort_by(|&one, &two| largest(two).total_cmp(&largest(one)));
    all.sort_by_key(|&own| own == Category::unexplained());
    all
}

pub(super) fn categories(named: &Named<'_>) -> Table {
    let profiles = &named.breakdown.profiles;
    let (rows, scale) = (rows(profiles), profiles[0].total);
    let figures = |at: usize| {
        rows.iter().map(move |&row| profiles[at].of_category(row)).chain([profiles[at].total])
    };
    let column =
        |at: usize| Column::right(&named.names[at], figures(at).map(|own| nanos(own, scale)));
    let labels = rows.iter().map(|row| row.label()).chain(["total"]);
    let labels = labels.map(|label| label.strip_prefix("the ").unwrap_or(label).to_owned());
    let mut table = Table::new(vec![Column::left("category", labels), column(0)], []);
    if profiles.len() == 1 {
        let shares = figures(0).map(|own| units::percent(own / scale));
        table = table.with_group(vec![Column::right("share", shares)]);
    }
    for (at, difference) in named.differences() {
        let gaps = rows.iter().map(|row| difference.categories.get(row).copied());
        let gaps: Vec<Option<Gap>> = gaps.chain([Some(difference.total)]).collect();
        table =
            table.with_group([column(at)].into_iter().chain(gap_columns(&gaps, scale)).collect());
    }
    table.titled(&named.in_context(&format!("Nanoseconds of {}", named.quantity())))
}

fn gap_columns(gaps: &[Option<Gap>], scale: f64) -> impl Iterator<Item = Column> {
    let size = |gap: Gap| {
        let shown = if gap.size() < 0.0 { Tone::Good } else { Tone::Bad };
        Cell(signed_nanos(gap.size(), scale), if gap.is_shown() { shown } else { Tone::Plain })
    };
    let interval = |gap: Gap| {
        let [low, high] = <[f64; 2]>::from(gap.interval?).map(|end| signed_nanos(end, scale));
        Some(format!("{low} to {high}"))
    };
    let columns = [
        Column::right("difference", gaps.iter().map(|gap| gap.map(size))),
        Column::right("95% interval", gaps.iter().map(|gap| gap.and_then(interval))),
    ];
    columns.into_iter().filter_map(Column::if_used)
}

/// Those that differ most in each comparison, or the largest of a lone profile.
pub(super) fn functions(named: &Named<'_>) -> Vec<Table> {
    let (first, scale) = (&named.breakdown.profiles[0], named.breakdown.profiles[0].total);
    if named.breakdown.differences.is_empty() {
        let largest = &first.functions[..first.functions.len().min(FUNCTIONS)];
        let times = Column::right(&named.names[0], largest.iter().map(|own| nanos(own.1, scale)));
        let table = of_functions(&largest.iter().map(|own| own.0).collect::<Vec<_>>(), vec![times]);
        return vec![table.titled("The largest functions, without their callees")];
    }
    let of_difference = |(at, difference): (usize, &Difference<'_>)| {
        let (functions, gaps): (Vec<_>, Vec<_>) =
            difference.functions.iter().map(|&(function, gap)| (function, Some(gap))).unzip();
        let title = format!("The functions that differ most in {}", named.names[at]);
        of_functions(&functions, gap_columns(&gaps, scale).collect()).titled(&title)
    };
    named.differences().map(of_difference).collect()
}

fn of_functions(functions: &[Function<'_>], figures: Vec<Column>) -> Table {
    let names = Column::left("function", functions.iter().map(|own| short_name(own.0)));
    let categories = Column::left("category", functions.iter().map(|own| own.1.name().to_owned()));
    Table::new(vec![names], []).with_group(figures).with_group(vec![categories])
}

/// A long path of Rust or C++ loses its start, as its end says more.
fn short_name(name: &str) -> String {
    const LONGEST: usize = 30;
    let excess = name.chars().count().saturating_sub(LONGEST);
    if excess == 0 {
        name.to_owned()
    } else {
        ['…'].into_iter().chain(name.chars().skip(excess + 1)).collect()
    }
}

/// The counts of the profiled trials, and what the sampling did to them.
pub(super) fn counts(named: &Named<'_>) -> Table {
    let profiles = &named.breakdown.profiles;
    let metrics = &profiles[0].experiment.metrics;
    let mut rows: Vec<(String, Vec<Option<String>>)> = Vec::new();
    let mut add = |label: String, cell: &dyn Fn(&Profile<'_>) -> Option<String>| {
        let cells: Vec<Option<String>> = profiles.iter().map(cell).collect();
        rows.extend(cells.iter().any(Option::is_some).then_some((label, cells)));
    };
    for metric in COUNTS.iter().filter_map(|name| metrics.iter().find(|own| own.name == *name)) {
        add(metric.label.clone(), &|own| {
            Some(units::figure(Some(own.count(&metric.name)?), metric.unit))
        });
    }
    let headline = metrics[0].heading();
    add(format!("{headline} when sampled"), &|own| own.effect_on_headline().map(effect));
    add("CPU/op when sampled".to_owned(), &|own| own.effect_on_cpu().map(effect));
    let column = |(at, name): (usize, &String)| {
        Column::right(name, rows.iter().map(|row| row.1[at].clone().unwrap_or(NONE.to_owned())))
    };
    let labels = Column::left("metric", rows.iter().map(|row| row.0.clone()));
    Table::new(vec![labels], named.names.iter().enumerate().map(column))
        .titled("Counts in the profiled rounds, and the cost of sampling")
}

/// Such as `-2.1% (-3.0 to -1.2%)`.
fn effect((ratio, interval): SamplingEffect) -> String {
    let percent = |ratio: f64| format!("{:+.1}", (ratio - 1.0) * 100.0);
    let interval = interval.map(|(low, high)| format!(" ({} to {}%)", percent(low), percent(high)));
    format!("{}%{}", percent(ratio), interval.unwrap_or_default())
}

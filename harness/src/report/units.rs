//! Figures with their units, rounded for reading.

use std::iter;
use std::time::Duration;

use jiff::SignedDuration;
use ringlab_engine::metric::Unit;

use crate::analysis::GeneratorCosts;
use crate::model::Metric;
use crate::text;

/// Stands for a figure that is undefined.
pub(super) const NONE: &str = "-";

/// A metric's heading, saying so if its figures are a load generator's costs.
pub(crate) fn owned_heading(metric: &Metric, generators: GeneratorCosts) -> String {
    let owner = match generators {
        GeneratorCosts::None => "",
        GeneratorCosts::Some => "server or generator ",
        GeneratorCosts::All => "generator ",
    };
    format!("{owner}{}", metric.heading())
}

/// The note beside any cost of a run with `--target`.
pub(crate) const GENERATOR_COSTS: &str =
    "With --target, costs are the load generator's, and say nothing of the server.";

pub(crate) fn figure(value: Option<f64>, unit: Unit) -> String {
    match (value, unit) {
        (None, _) => NONE.to_owned(),
        (Some(value), Unit::Ns) => scaled(value, 1000.0, &["ns", "µs", "ms", "s"]),
        (Some(value), Unit::Bytes) => scaled(value, 1024.0, &["B", "KiB", "MiB", "GiB"]),
        (Some(value), Unit::BytesPerS) => figure(Some(value), Unit::Bytes) + "/s",
        (Some(value), Unit::BitsPerS) => {
            scaled(value, 1000.0, &["bit/s", "kbit/s", "Mbit/s", "Gbit/s", "Tbit/s"])
        }
        (Some(value), Unit::Share) => percent(value),
        (Some(value), _) => count(value),
    }
}

/// A `--rate` in its unit, such as `20,000/s` or `1.50 GiB/s`.
pub(super) fn rate(value: f64, unit: Unit) -> String {
    figure(Some(value), unit) + if unit == Unit::PerS { "/s" } else { "" }
}

/// Such as `1.20 ms → 900 µs`.
pub(super) fn change([from, to]: [f64; 2], unit: Unit) -> String {
    format!("{} → {}", figure(Some(from), unit), figure(Some(to), unit))
}

/// A share above zero is never shown as `0.0%`.
pub(super) fn percent(share: f64) -> String {
    if share > 0.0 && share < 0.0005 {
        "<0.1%".to_owned()
    } else {
        format!("{:.1}%", share * 100.0)
    }
}

/// How far an interval reaches, to two digits, such as `±1.4%`.
pub(crate) fn plus_minus(share: f64) -> String {
    let percent = share * 100.0;
    let decimals =
        if percent > 0.0 { (1.0 - percent.log10().floor()).clamp(0.0, 6.0) } else { 0.0 };
    let rounded: f64 = format!("{percent:.*}", decimals as usize).parse().unwrap_or(percent);
    format!("±{rounded}%")
}

pub(super) fn ratio(value: f64) -> String {
    if (0.01..100.0).contains(&value) { format!("{value:.3}") } else { significant(value) }
}

pub(super) fn time(time: Duration) -> String {
    figure(Some(time.as_nanos() as f64), Unit::Ns)
}

/// The interval of a ratio, such as `0.950–1.050`.
pub(super) fn interval((low, high): (f64, f64)) -> String {
    format!("{}–{}", bound(low), bound(high))
}

/// The verdict depends on which side of 1 an interval ends, so an end is never rounded to 1.
fn bound(value: f64) -> String {
    let finer = (4..9).map(|decimals| format!("{value:.decimals$}"));
    let is_one = |text: &String| text.trim_end_matches('0') == "1.";
    iter::once(ratio(value)).chain(finer).find(|text| !is_one(text)).unwrap_or_else(|| ratio(value))
}

/// A time to wait, such as `3m 20s`.
pub(crate) fn rough_time(time: Duration) -> String {
    format!("{:#}", SignedDuration::from_secs(time.as_secs_f64().ceil() as i64))
}

fn scaled(mut value: f64, step: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value.abs().round() >= step && unit + 1 < units.len() {
        value /= step;
        unit += 1;
    }
    format!("{} {}", if unit == 0 { count(value) } else { significant(value) }, units[unit])
}

fn count(value: f64) -> String {
    if value.fract() == 0.0 || value.abs() >= 100.0 {
        let sign = if value < 0.0 { "-" } else { "" };
        format!("{sign}{}", text::grouped(value.abs().round() as u64))
    } else {
        significant(value)
    }
}

/// Three significant digits, and all that a whole number has.
fn significant(value: f64) -> String {
    // The factor lifts what would round up to a power of ten, such as 9.996, into the next decade.
    match (value.abs() * 1.0005).log10().floor() as i32 {
        magnitude @ -4..6 => format!("{value:.*}", (2 - magnitude).max(0) as usize),
        _ => format!("{value:.2e}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_keep_three_digits_and_their_unit() {
        for (value, unit, expected) in [
            (14_285_714_286.0, Unit::Ns, "14.3 s"),
            (999_600.0, Unit::Ns, "1.00 ms"),
            (9_996.0, Unit::Ns, "10.0 µs"),
            (612.0, Unit::Ns, "612 ns"),
            (0.0, Unit::Ns, "0 ns"),
            (5.5 * 1024.0 * 1024.0, Unit::Bytes, "5.50 MiB"),
            (1.5 * 1024.0 * 1024.0 * 1024.0, Unit::BytesPerS, "1.50 GiB/s"),
            (210_345.4, Unit::PerS, "210,345"),
            (0.007_812, Unit::Count, "0.00781"),
            (0.000_002, Unit::Count, "2.00e-6"),
            (0.5, Unit::Count, "0.500"),
            (1.0 / 60.0, Unit::PerS, "0.0167"),
            (0.0, Unit::Count, "0"),
            (0.0001, Unit::Share, "<0.1%"),
        ] {
            assert_eq!(figure(Some(value), unit), expected);
        }
        assert_eq!(figure(None, Unit::Ns), "-");
    }

    #[test]
    fn an_interval_shows_on_which_side_of_1_it_ends() {
        assert_eq!(
            [0.9996, 1.000_02, 1.0, 1.25].map(bound),
            ["0.9996", "1.00002", "1.000", "1.250"]
        );
    }
}

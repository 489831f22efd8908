//! Metrics, figures and ratios in plain English.

use ringlab_engine::metric::{Better, CPU_PER_OP, MAX_RSS, Unit};

use super::units;
use crate::analysis::{Conclusion, CostOwner};
use crate::model::Metric;
use crate::text::counted;

/// From this ratio up, a multiple is easier to read than a percentage.
const LEAST_MULTIPLE: f64 = 3.0;

/// A metric as a sentence has it.
pub(super) struct Quantity {
    /// Such as `receives a second`, or `p99 latency`.
    pub noun: String,
    kind: Kind,
    unit: Unit,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// Things that are handled each second.
    Events,
    Cpu,
    Latency,
    /// Any other, of which a reader may not know the better way.
    Other,
}

impl Quantity {
    /// `owner` says whose it is, if it is a cost.
    pub fn of(metric: &Metric, owner: Option<CostOwner>) -> Self {
        let whose = owner.map(|owner| format!("{} ", owner.word())).unwrap_or_default();
        let events = metric.name.strip_suffix("_per_s").filter(|_| metric.better == Better::Higher);
        let (kind, noun) = match (events, metric.quantile) {
            (Some("ok"), _) => (Kind::Events, "successful requests a second".to_owned()),
            (Some(events), _) if events.ends_with('s') => {
                (Kind::Events, format!("{} a second", events.replace('_', " ")))
            }
            (_, Some(0.5)) => (Kind::Latency, "median latency".to_owned()),
            (_, Some(_)) => (Kind::Latency, format!("{} latency", metric.label)),
            _ if metric.name == CPU_PER_OP.name => {
                let each = if owner.is_some() { "request" } else { "operation" };
                let each = metric.operation.as_deref().unwrap_or(each);
                (Kind::Cpu, format!("{whose}CPU for each {each}"))
            }
            _ if metric.unit == Unit::Ns && metric.operation.is_some() => {
                let each = metric.operation.as_deref().unwrap_or_default();
                (Kind::Cpu, format!("server CPU for each {each}"))
            }
            _ if metric.name == MAX_RSS.name => (Kind::Other, format!("{whose}{}", metric.label)),
            // A label such as "mean" is clear only in its table.
            _ => {
                let name = metric.name.strip_suffix("_ns").unwrap_or(&metric.name);
                (Kind::Other, format!("{whose}{}", name.replace('_', " ")))
            }
        };
        Self { noun, kind, unit: metric.unit }
    }

    pub fn is_throughput(&self) -> bool {
        self.kind == Kind::Events
    }

    /// Whether every reader knows which way is better.
    pub fn is_well_known(&self) -> bool {
        self.kind != Kind::Other
    }

    pub fn verb(&self) -> &'static str {
        match self.kind {
            Kind::Events => "handles",
            Kind::Cpu => "uses",
            Kind::Latency | Kind::Other => "has",
        }
    }

    /// Such as `3.10 µs of CPU for each operation`.
    pub fn amount(&self, value: f64) -> String {
        let (figure, noun) = (units::figure(Some(value), self.unit), &self.noun);
        match self.kind {
            Kind::Events if self.unit == Unit::BytesPerS => {
                format!("{figure}, which is {}", units::figure(Some(8.0 * value), Unit::BitsPerS))
            }
            Kind::Events if self.unit == Unit::BitsPerS => figure,
            Kind::Events => format!("{figure} {noun}"),
            Kind::Cpu => format!("{figure} of {noun}"),
            Kind::Latency => format!("a {noun} of {figure}"),
            Kind::Other => format!("{noun} {figure}"),
        }
    }

    /// Such as `21% more receives a second than epoll (19 to 23%)`. The interval must exclude 1.
    pub fn difference(&self, ratio: f64, (low, high): (f64, f64), base: Option<&str>) -> String {
        let noun = &self.noun;
        let against = |word| base.map(|base| format!(" {word} {base}")).unwrap_or_default();
        if ratio >= LEAST_MULTIPLE {
            let decimals = decimals(low - 1.0, high - 1.0).max(usize::from(ratio < 10.0));
            return format!(
                "{ratio:.decimals$} times the {noun}{} ({low:.decimals$} to {high:.decimals$} times)",
                against("of")
            );
        }
        let is_plural = noun.split(' ').next().is_some_and(|word| word.ends_with('s'));
        let is_counted = self.unit == Unit::Count && is_plural;
        let word = match (if is_counted { Kind::Events } else { self.kind }, ratio > 1.0) {
            (Kind::Events | Kind::Cpu, true) => "more",
            (Kind::Events, false) => "fewer",
            (Kind::Cpu, false) => "less",
            (_, true) => "higher",
            (_, false) => "lower",
        };
        let ends = if ratio > 1.0 { [low, high] } else { [high, low] };
        let [size, near, far] = [ratio, ends[0], ends[1]].map(|own| (own - 1.0).abs() * 100.0);
        // Nor may 99.8% less read as nothing at all.
        let decimals = decimals(near, far).max(usize::from(ratio < 1.0 && far >= 99.5));
        format!(
            "{size:.decimals$}% {word} {noun}{} ({near:.decimals$} to {far:.decimals$}%)",
            against("than")
        )
    }
}

/// The fewest that tell the ends of an interval apart, and its near end from zero.
fn decimals(near: f64, far: f64) -> usize {
    let for_near = (0..6).find(|&decimals| near * 10_f64.powi(decimals) >= 1.0).unwrap_or(6);
    (for_near as usize).max(usize::from(far - near < 3.0))
}

/// A share that a user gave, with the digits that it has, such as `2.5%`.
pub(super) fn setting(share: f64) -> String {
    format!("{}%", (share * 1e8).round() / 1e6)
}

/// What a table means by "same".
pub(super) fn margin_note(margin: f64) -> String {
    format!(
        "Figures count as the same if their interval lies within ±{} (--margin).",
        setting(margin)
    )
}

/// Each conclusion that occurs, in words, with how often it does.
pub(super) fn tally(all: &[Conclusion], margin: Option<f64>) -> Vec<(String, usize)> {
    let part = |conclusion: Conclusion| {
        let words = match (conclusion, margin) {
            (Conclusion::Same, Some(margin)) => format!("the same within {}", setting(margin)),
            (Conclusion::Same, None) => "the same".to_owned(),
            _ => conclusion.word().to_owned(),
        };
        (words, all.iter().filter(|&&own| own == conclusion).count())
    };
    Conclusion::ALL.into_iter().map(part).filter(|&(_, count)| count > 0).collect()
}

/// Such as `better at 2 of 5 points, worse at 1 and undecided at 2`.
pub(super) fn at_points(tally: &[(String, usize)]) -> String {
    let all: usize = tally.iter().map(|(_, count)| count).sum();
    let part = |(index, (words, count)): (usize, &(String, usize))| match index {
        0 => format!("{words} at {count} of {}", counted(all, "point")),
        _ => format!("{words} at {count}"),
    };
    list(tally.iter().enumerate().map(part).collect())
}

/// Such as `a, b and c`.
pub(super) fn list(mut parts: Vec<String>) -> String {
    let last = parts.pop().unwrap_or_default();
    if parts.is_empty() { last } else { format!("{} and {last}", parts.join(", ")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_difference_has_the_digits_that_its_interval_needs() {
        let rate = Quantity { noun: "calls".to_owned(), kind: Kind::Events, unit: Unit::PerS };
        for (ratio, interval, expected) in [
            (1.21, (1.19, 1.23), "21% more calls than b (19 to 23%)"),
            (0.987, (0.977, 0.997), "1.3% fewer calls than b (0.3 to 2.3%)"),
            (1.02, (1.0004, 1.04), "2.00% more calls than b (0.04 to 4.00%)"),
            (0.01, (0.002, 0.05), "99.0% fewer calls than b (95.0 to 99.8%)"),
            (4.0, (3.5, 4.6), "4.0 times the calls of b (3.5 to 4.6 times)"),
        ] {
            assert_eq!(rate.difference(ratio, interval, Some("b")), expected);
        }
    }
}

//! One report from those of the processes of a role, each on a host of its own.

use std::hash::Hash;

use indexmap::{IndexMap, IndexSet};
use serde_json::{Map, Value};

use super::figures::ratio;
use crate::histogram::{self, Histogram};
use crate::metric::{self, Merge, Metric};
use crate::warning::without_digits;
use crate::{Interval, Nanos, Report, Site, Warning, WarningKind};

/// Puts the host's name on a process's report, and on its cores, CPUs and threads.
pub(crate) fn label(site: &Site, report: &Report) -> Report {
    let mut report = report.clone();
    let Some(address) = site.address else { return report };
    let name = report.host.get_or_insert_with(|| address.to_string()).clone();
    let threads = report.threads.iter_mut().map(|thread| &mut thread.host);
    let cores = report.cores.iter_mut().map(|core| &mut core.host);
    for host in threads.chain(cores).chain(report.host_cpus.iter_mut().map(|cpu| &mut cpu.host)) {
        *host = Some(name.clone());
    }
    report
}

/// Takes one or more reports that have been [labelled](label).
pub(crate) fn merge(parts: &[Report], metrics: impl Iterator<Item = Metric>) -> Report {
    let mut all = if let [only] = parts { only.clone() } else { figures(parts, metrics) };
    all.host = None;
    let warnings =
        by_host(parts, |part| part.warnings.iter().map(|own| (own.group_key(), &own.message)));
    all.warnings =
        warnings.into_iter().map(|((kind, _), message)| Warning { kind, message }).collect();
    all.warnings.extend(uneven_windows(parts));
    let failures = by_host(parts, |part| part.failure.iter().map(|own| (without_digits(own), own)));
    let failures: Vec<_> = failures.into_iter().map(|(_, message)| message).collect();
    if !failures.is_empty() {
        all.failure = Some(failures.join("; also "));
    }
    all
}

/// Hosts that run to a count end apart, and a rate is taken over the longest window.
fn uneven_windows(parts: &[Report]) -> Option<Warning> {
    let windows = || parts.iter().filter_map(|part| Some((window(part)?, part.host.as_deref()?)));
    let ((shortest, first), (longest, last)) = (windows().min()?, windows().max()?);
    let missing = (longest - shortest) as f64 / longest as f64;
    (missing > 0.1).then(|| {
        let message = format!(
            "{first} was done while {last} had {:.0}% of its window left, so the figures include \
             a time with less load; use --duration, or a larger count",
            missing * 100.0
        );
        Warning::new(WarningKind::WindowSkew, message)
    })
}

/// The first message of each key, with the hosts that sent it or one like it, so that a hundred
/// hosts don't make a hundred warnings.
fn by_host<'a, K: Hash + Eq, I: Iterator<Item = (K, &'a String)>>(
    parts: &'a [Report],
    messages: impl Fn(&'a Report) -> I,
) -> Vec<(K, String)> {
    if let [only @ Report { host: None, .. }] = parts {
        return messages(only).map(|(key, own)| (key, own.clone())).collect();
    }
    let mut groups = IndexMap::<K, (&String, IndexSet<&str>, IndexSet<&str>)>::new();
    for part in parts {
        for (key, message) in messages(part) {
            let (first, same, similar) =
                groups.entry(key).or_insert((message, IndexSet::new(), IndexSet::new()));
            let hosts = if *first == message { same } else { similar };
            hosts.extend(part.host.as_deref());
        }
    }
    let with_hosts = groups.into_iter().map(|(key, (message, same, similar))| {
        let [same, similar] = [same, similar].map(|hosts| Vec::from_iter(hosts).join(", "));
        let message = if same.is_empty() {
            message.clone()
        } else if similar.is_empty() {
            format!("{message} (on {same})")
        } else {
            format!("{message} (on {same}; with other figures on {similar})")
        };
        (key, message)
    });
    with_hosts.collect()
}

fn figures(parts: &[Report], metrics: impl Iterator<Item = Metric>) -> Report {
    let mut all = Report::default();
    let elapsed = parts.iter().filter_map(window).max().unwrap_or(0);
    let histograms = histograms(parts).unwrap_or_else(|cause| {
        all.fail(format!("the hosts' histograms don't merge: {cause}"));
        IndexMap::new()
    });
    all.intervals = intervals(parts, elapsed).unwrap_or_else(|cause| {
        all.fail(format!("the hosts' intervals don't merge: {cause}"));
        Vec::new()
    });
    for name in parts[0].fractions.keys() {
        let add = |[above, below]: [f64; 2], part: &Report| {
            part.fractions.get(name).map(|[more, of]| [above + more, below + of])
        };
        all.fractions.extend(parts.iter().try_fold([0.0; 2], add).map(|sums| (name.clone(), sums)));
    }
    for metric in metrics {
        let latency = metric::LATENCIES.iter().find(|(own, _)| own.name == metric.name);
        let figure = match metric.percentile.or(latency.map(|&(_, at)| ("latency", at))) {
            Some((name, at)) => {
                histograms.get(name).and_then(|own| histogram::quantile(own, at)).map(Value::from)
            }
            None => figure(&metric, parts, &all, elapsed),
        };
        all.metrics.insert(metric.name.to_owned(), figure.unwrap_or_default());
    }
    let encode = |(name, own): (&&str, _)| ((*name).to_owned(), histogram::encode(own));
    all.histograms = histograms.iter().map(encode).collect();
    all.effective = effective(parts);
    all.threads = parts.iter().flat_map(|part| part.threads.clone()).collect();
    all.cores = parts.iter().flat_map(|part| part.cores.clone()).collect();
    let operations = all.cores.iter().map(|core| core.operations).sum();
    for core in &mut all.cores {
        core.work_share = ratio(core.operations, operations);
    }
    all.host_cpus = parts.iter().flat_map(|part| part.host_cpus.clone()).collect();
    all
}

fn window(part: &Report) -> Option<Nanos> {
    part.count(&metric::ELAPSED)
}

/// A figure that any process lacks is null for the whole role.
fn figure(metric: &Metric, parts: &[Report], all: &Report, elapsed: Nanos) -> Option<Value> {
    let own = || parts.iter().map(|part| part.metrics.get(metric.name));
    let numbers = || own().map(|own| own?.as_f64()).collect::<Option<Vec<_>>>();
    let integers = own().map(|own| own?.as_i64()).collect::<Option<Vec<_>>>();
    let fold = |whole: fn(i64, i64) -> i64, real: fn(f64, f64) -> f64| match integers {
        Some(integers) => integers.into_iter().reduce(whole).map(Value::from),
        None => numbers()?.into_iter().reduce(real).map(Value::from),
    };
    if metric::is_of_host(metric.name) && share_a_kernel(parts) {
        return None;
    }
    match metric.merge? {
        Merge::Sum => fold(i64::saturating_add, |sum, more| sum + more),
        Merge::Max => fold(i64::max, f64::max),
        Merge::Same => own().reduce(|one, other| one.filter(|_| one == other))?.cloned(),
        Merge::Rate => {
            let weighted = |(rate, part)| Some(rate * (window(part)? as f64 / elapsed as f64));
            numbers()?.into_iter().zip(parts).map(weighted).sum::<Option<f64>>().map(Value::from)
        }
        Merge::Ratio => all.fraction(metric.name).map(Value::from),
        Merge::LargestShare => {
            let [_, whole] = all.fractions.get(metric.name)?;
            let largest = parts.iter().map(|part| part.fractions[metric.name][0]).reduce(f64::max);
            Some((largest? / whole).into())
        }
        Merge::Histogram | Merge::Afterwards => None,
    }
}

/// Containers and namespaces of one machine each see all of its work, which a sum would repeat.
fn share_a_kernel(parts: &[Report]) -> bool {
    let mut seen = IndexSet::new();
    !parts.iter().filter_map(|part| part.kernel.as_ref()).all(|kernel| seen.insert(kernel))
}

/// The sum of encoded histograms, if there are any.
fn sum<'a>(mut texts: impl Iterator<Item = &'a String>) -> Result<Option<Histogram>, String> {
    let Some(first) = texts.next() else { return Ok(None) };
    let mut sum = histogram::decode(first)?;
    for text in texts {
        sum.add(histogram::decode(text)?).map_err(|error| error.to_string())?;
    }
    Ok(Some(sum))
}

fn histograms(parts: &[Report]) -> Result<IndexMap<&str, Histogram>, String> {
    let names: IndexSet<&String> = parts.iter().flat_map(|part| part.histograms.keys()).collect();
    let mut sums = IndexMap::new();
    for name in names {
        let own = sum(parts.iter().filter_map(|part| part.histograms.get(name)))?;
        sums.extend(own.map(|own| (name.as_str(), own)));
    }
    Ok(sums)
}

/// Each host's intervals count from the start of its own window. A longer window has wider ones, by
/// a power of two, so that each narrower interval lies within one of the widest.
fn intervals(parts: &[Report], elapsed: Nanos) -> Result<Vec<Interval>, String> {
    let widths = parts.iter().filter_map(|part| Some(part.intervals.first()?.elapsed_ns));
    let Some(width) = widths.max().map(|width| width.max(1)) else { return Ok(Vec::new()) };
    let (all, count) =
        (parts.iter().flat_map(|part| &part.intervals), elapsed.div_ceil(width).max(1));
    if all.clone().any(|own| own.start_ns / width >= count) {
        return Err("one lies beyond its window".to_owned());
    }
    let completes = all.clone().any(|own| own.completed.is_some());
    let merged = |index| {
        let (start_ns, within) =
            (index * width, all.clone().filter(|own| own.start_ns / width == index));
        Ok(Interval {
            start_ns,
            elapsed_ns: width.min(elapsed - start_ns),
            count: within.clone().map(|own| own.count).sum(),
            completed: completes.then(|| within.clone().filter_map(|own| own.completed).sum()),
            latency: sum(within.filter_map(|own| own.latency.as_ref()))?
                .as_ref()
                .map(histogram::encode),
        })
    };
    (0..count).map(merged).collect()
}

/// What differs between the hosts is null, with a list in their order beside it.
fn effective(parts: &[Report]) -> Map<String, Value> {
    let mut all = Map::new();
    let names: IndexSet<&String> = parts.iter().flat_map(|part| part.effective.keys()).collect();
    for name in names {
        let own = |part: &Report| part.effective.get(name).cloned().unwrap_or_default();
        let mut values: Vec<Value> = parts.iter().map(own).collect();
        if values.iter().all(|value| *value == values[0]) {
            all.insert(name.clone(), values.swap_remove(0));
        } else {
            all.insert(name.clone(), Value::Null);
            all.insert(format!("{name}_by_host"), values.into());
        }
    }
    all
}

#[cfg(test)]
mod tests {
    use super::super::figures::report_operations;
    use super::*;
    use crate::metric::{Better, Unit};
    use crate::reactor::Recorder;

    const FIGURE: Metric = Metric::new("figure", "figure", Unit::Count, Better::Neither);

    /// A window's length, and the time and latency of each operation in it.
    type Work = (Nanos, Vec<(Nanos, Nanos)>);

    fn report_of(hosts: &[Work]) -> Report {
        let recorder = |(_, operations): &Work| {
            let mut recorder = Recorder::new();
            for &(offset, latency) in operations {
                recorder.record(offset, Some(latency));
                recorder.complete(offset);
            }
            recorder
        };
        let (mut report, longest) = (Report::default(), hosts.iter().map(|own| own.0).max());
        let outcome = report_operations(hosts.iter().map(recorder), longest.unwrap(), &mut report);
        report.set(&FIGURE, outcome.rate());
        report
    }

    #[test]
    fn hosts_merge_to_what_one_would_have_recorded() {
        let mut rng = fastrand::Rng::with_seed(11);
        for _ in 0..12 {
            let hosts = rng.usize(2..5);
            let mut work = || {
                let (elapsed, slowest) =
                    (rng.u64(1..99) * 10_u64.pow(rng.u32(6..10)), 1 << rng.u32(4..34));
                let count = rng.usize(..3) * 20;
                (elapsed, (0..count).map(|_| (rng.u64(..elapsed), rng.u64(1..slowest))).collect())
            };
            let hosts: Vec<Work> = (0..hosts).map(|_| work()).collect();
            let parts: Vec<_> = hosts.chunks(1).map(report_of).collect();
            let merged = merge(&parts, metric::common().chain([FIGURE.merged(Merge::Rate)]));
            let mut whole = report_of(&hosts);

            let rates = [&merged, &whole].map(|own| own.metrics[FIGURE.name].as_f64().unwrap());
            assert!((rates[0] - rates[1]).abs() <= 1e-12 * rates[1], "{rates:?}");
            whole.metrics.shift_remove(FIGURE.name);
            for (name, figure) in &whole.metrics {
                assert_eq!(&merged.metrics[name], figure, "{name}");
            }
            assert_eq!((merged.failure, merged.histograms), (None, whole.histograms));
            assert_eq!(format!("{:?}", merged.intervals), format!("{:?}", whole.intervals));
        }
    }

    fn merged(metric: Metric, fractions: &[Option<[f64; 2]>]) -> Option<f64> {
        let part = |fraction: &Option<[f64; 2]>| {
            let mut part = Report::default();
            fraction.inspect(|&[above, below]| part.set_ratio(&metric, above, below));
            part
        };
        let parts: Vec<_> = fractions.iter().map(part).collect();
        merge(&parts, [metric].into_iter()).metrics[metric.name].as_f64()
    }

    #[test]
    fn each_kind_has_its_figure_and_an_unknown_one_is_null() {
        let (three, one) = (Some([6.0, 2.0]), Some([6.0, 6.0]));
        for (kind, expected) in [
            (Merge::Sum, Some(4.0)),
            (Merge::Max, Some(3.0)),
            (Merge::Same, None),
            (Merge::Ratio, Some(1.5)),
            (Merge::LargestShare, Some(0.75)),
            (Merge::Afterwards, None),
        ] {
            assert_eq!(merged(FIGURE.merged(kind), &[three, one]), expected, "{kind:?}");
            assert_eq!(merged(FIGURE.merged(kind), &[three, None, one]), None, "{kind:?}");
        }
        assert_eq!(merged(FIGURE, &[three, three]), None);
        assert_eq!(merged(FIGURE.merged(Merge::Same), &[three, three]), Some(3.0));
        // What a host spent without any operation still counts.
        assert_eq!(merged(FIGURE.merged(Merge::Ratio), &[three, Some([4.0, 0.0])]), Some(5.0));
    }

    #[test]
    fn one_kernels_work_is_not_counted_twice() {
        let busy = |kernels: [&str; 2]| {
            let parts = kernels.map(|kernel| {
                let mut part = Report { kernel: Some(kernel.to_owned()), ..Report::default() };
                part.set(&metric::HOST_BUSY.total, 5);
                part
            });
            merge(&parts, metric::common()).metrics["host_busy_ns"].as_u64()
        };
        assert_eq!((busy(["one", "two"]), busy(["one", "one"])), (Some(10), None));
    }

    #[test]
    fn a_host_that_ends_early_gets_a_warning() {
        let warnings = |windows: [(&str, Nanos); 2]| {
            let parts = windows.map(|(host, elapsed)| Report {
                host: Some(host.to_owned()),
                ..report_of(&[(elapsed, Vec::new())])
            });
            let warnings = merge(&parts, metric::common()).warnings;
            warnings.into_iter().map(|own| own.message).collect::<String>()
        };
        assert_eq!(warnings([("a", 1000), ("b", 950)]), "");
        assert!(warnings([("a", 1000), ("b", 600)]).starts_with("b was done while a had 40% of"));
    }

    #[test]
    fn messages_name_their_hosts() {
        let mut parts = ["a", "b", "c"].map(|host| {
            let mut part = Report { host: Some(host.to_owned()), ..Report::default() };
            part.warn(if host == "b" { "slow" } else { "noisy" });
            part
        });
        parts[1].warn("lost 7");
        parts[2].warn("lost 12");
        parts[0].fail("cut off");
        parts[2].fail("broken");
        let all = merge(&parts, metric::common());
        assert_eq!(
            all.warnings.iter().map(|own| &own.message).collect::<Vec<_>>(),
            ["noisy (on a, c)", "slow (on b)", "lost 7 (on b; with other figures on c)"]
        );
        assert_eq!(all.failure.unwrap(), "cut off (on a); also broken (on c)");
    }
}

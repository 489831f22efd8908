//! Whether a trial measured its generator, and not its server.

use indexmap::IndexSet;
use ringlab_engine::metric::{CLIENT_IDLE, Metrics};
use ringlab_engine::{Report, WarningKind};

use super::warnings::is_lagging;

/// A core that is idle for less of the window than this has no more to give.
const SATURATED: f64 = 0.05;

/// The idle share of a side's busiest core.
fn least_idle(side: &Report) -> Option<f64> {
    side.cores.iter().filter_map(|core| core.idle_share).reduce(f64::min)
}

/// Where the saturated cores are, if the trial has several hosts.
fn whereabouts(side: &Report) -> String {
    let saturated =
        side.cores.iter().filter(|core| core.idle_share.is_some_and(|idle| idle < SATURATED));
    let hosts: IndexSet<&str> = saturated.filter_map(|core| core.host.as_deref()).collect();
    if hosts.is_empty() {
        String::new()
    } else {
        format!(" (on {})", Vec::from_iter(hosts).join(", "))
    }
}

/// Whether a whole trial's metrics show a generator that was at its limit.
pub(super) fn is_generator_bound(metrics: &Metrics) -> bool {
    CLIENT_IDLE.among(metrics).is_some_and(|idle| idle < SATURATED) || is_lagging(metrics)
}

/// A server that is never idle either proves nothing, as it spends any slack on smaller batches.
pub(crate) fn warn(report: &mut Report, client: &Report, server: Option<&Report>, operation: &str) {
    let Some(idle) = least_idle(client).filter(|&idle| idle < SATURATED) else { return };
    let (verdict, other) = match server.and_then(least_idle) {
        Some(servers) if servers < SATURATED => {
            ("is a bottleneck as well as the server", String::new())
        }
        Some(servers) => {
            ("is the bottleneck", format!(", and the server for {:.0}%", 100.0 * servers))
        }
        None => ("is the bottleneck", String::new()),
    };
    let compare = server.map(|_| format!(", or compare the server's CPU for each {operation}"));
    let compare = compare.unwrap_or_default();
    report.warn_as(
        WarningKind::GeneratorSaturated,
        format!(
            "the generator {verdict}: it was idle for {:.0}% of the window{other}; give it more \
         --client-cores{compare}{}",
            100.0 * idle,
            whereabouts(client)
        ),
    );
}

#[cfg(test)]
mod tests {
    use super::*;

    fn side(idle: &[f64]) -> Report {
        let mut side = Report::default();
        side.cores = idle
            .iter()
            .map(|&idle| ringlab_engine::CoreFigures {
                idle_share: Some(idle),
                ..Default::default()
            })
            .collect();
        side
    }

    fn warning(client: &[f64], server: Option<&[f64]>) -> Option<String> {
        let mut report = Report::default();
        warn(&mut report, &side(client), server.map(side).as_ref(), "request");
        report.warnings.pop().map(|warning| warning.message)
    }

    #[test]
    fn only_a_saturated_generator_is_blamed() {
        assert_eq!(warning(&[0.4], Some(&[0.0])), None);
        assert_eq!(warning(&[0.5], Some(&[0.5])), None);
        assert!(warning(&[0.01, 1.0], Some(&[0.3])).unwrap().contains("is the bottleneck"));
        assert!(warning(&[0.0], None).unwrap().contains("is the bottleneck"));
        assert!(warning(&[0.0], Some(&[0.0])).unwrap().contains("as well as the server"));
    }

    #[test]
    fn one_of_several_generators_is_named() {
        let (mut generators, mut report) = (side(&[0.9, 0.01, 0.9]), Report::default());
        for (core, host) in generators.cores.iter_mut().zip(["b", "c", "d"]) {
            core.host = Some(host.into());
        }
        warn(&mut report, &generators, None, "request");
        assert!(
            report.warnings[0].message.ends_with("--client-cores (on c)"),
            "{:?}",
            report.warnings
        );
    }
}

//! The exchange's metrics.

use ringlab_engine::metric::{AGREEMENT, Better, Merge, Metric, Unit};

const WIRE: &str = "On the wire";

/// The histogram of round trips, which hosts have in place of the latencies of hops.
pub(super) const ROUND_TRIP: &str = "round_trip";

const fn count(name: &'static str, better: Better) -> Metric {
    Metric::new(name, name, Unit::Count, better).merged(Merge::Sum)
}

const fn round_trip(name: &'static str, label: &'static str, quantile: f64) -> Metric {
    Metric::new(name, label, Unit::Ns, Better::Lower)
        .read_off(ROUND_TRIP, quantile)
        .in_table("Round trips of two hops")
}

pub(super) const RATE: Metric =
    Metric::new("receives_per_s", "receives", Unit::PerS, Better::Higher)
        .shown()
        .merged(Merge::Rate);
pub(super) const RECEIVES: Metric = count("receives", Better::Neither);
pub(super) const BUSIEST: Metric =
    Metric::new("busiest_socket_share", "busiest socket", Unit::Share, Better::Neither)
        .shown()
        .merged(Merge::LargestShare);
pub(super) const SENT: Metric = count("sent", Better::Neither);
pub(super) const RECEIVED: Metric = count("received", Better::Neither);
pub(super) const DROPPED: Metric = count("dropped", Better::Lower).shown();
pub(super) const LOST: Metric =
    count("lost", Better::Lower).in_table(WIRE).merged(Merge::Afterwards);
pub(super) const CORRUPT: Metric = count("corrupt", Better::Lower);

// These are null on one host.
pub(super) const IN_FLIGHT: Metric =
    Metric::new("mean_in_flight", "mean in flight", Unit::Count, Better::Neither)
        .in_table(WIRE)
        .merged(Merge::Afterwards);
pub(super) const REPLACED: Metric = count("replaced", Better::Neither).in_table(WIRE);
pub(super) const LATE: Metric = count("late", Better::Neither).in_table(WIRE);
pub(super) const DUPLICATES: Metric = count("duplicates", Better::Neither).in_table(WIRE);
pub(super) const STRANGERS: Metric = count("strangers", Better::Neither).in_table(WIRE);
pub(super) const PROBES: Metric = count("probes", Better::Neither);
pub(super) const OVERSHOOT: Metric =
    Metric::new("receives_overshoot", "receives too many", Unit::Count, Better::Neither)
        .in_table(AGREEMENT)
        .merged(Merge::Afterwards);

pub(super) const METRICS: &[Metric] = &[
    RATE,
    RECEIVES,
    SENT,
    RECEIVED,
    DROPPED,
    LOST,
    CORRUPT,
    BUSIEST,
    round_trip("round_trip_p50_ns", "round trip p50", 0.5),
    round_trip("round_trip_p90_ns", "round trip p90", 0.9),
    round_trip("round_trip_p99_ns", "round trip p99", 0.99),
    round_trip("round_trip_p999_ns", "round trip p99.9", 0.999),
    round_trip("round_trip_max_ns", "round trip max", 1.0),
    REPLACED,
    LATE,
    DUPLICATES,
    STRANGERS,
    PROBES,
    IN_FLIGHT,
    OVERSHOOT,
];

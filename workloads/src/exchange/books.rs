//! What became of every datagram of a trial, warm-up and drain included, and the metrics of that.

use std::io;

use ringlab_engine::metric::{AGREEMENT, Better, Merge, Metric, Unit};
use ringlab_engine::{Datagram, Report, WarningKind};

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
const CORRUPT: Metric = count("corrupt", Better::Lower);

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

pub(super) const NOTHING_RECEIVED: &str =
    "nothing was received in the window; use a longer --duration";

pub(super) const WRONG_CHECKSUM: &str = "a payload was corrupt: its checksum is wrong";

pub(super) fn wrong_size(datagram: &Datagram<'_>, size: usize) -> String {
    let (over, len) = (if datagram.truncated { "over " } else { "" }, datagram.bytes.len());
    format!("a datagram had the wrong size: {over}{len} bytes, and not {size}")
}

pub(super) fn refused(error: &io::Error) -> String {
    format!("the kernel refused to send a datagram: {error}")
}

/// Replacing takes a moment, so a short trial may end before any is. A replacement across hosts
/// doesn't know whether it is for a drop or a loss.
pub(super) fn warn_of_drops(dropped: u64, lost: u64, replaced: u64, report: &mut Report) {
    if dropped > 0 {
        let losses = if lost > 0 { format!(" and {lost} more were lost") } else { String::new() };
        report.warn_as(WarningKind::Drops, format!(
            "sockets dropped {dropped} datagrams{losses}, of which {replaced} were replaced before \
             the end; raise --socket-buffer, or lower --in-flight"
        ));
    }
}

#[derive(Debug, Clone, Default)]
pub(super) struct Books {
    pub sent: u64,
    pub received: u64,
    pub dropped: u64,
    pub corrupt: u64,
    /// The first thing that went wrong.
    pub spoilt: Option<String>,
}

impl Books {
    pub fn sum<'a>(all: impl Iterator<Item = &'a Self>) -> Self {
        all.fold(Self::default(), Self::add)
    }

    fn add(self, other: &Self) -> Self {
        Self {
            sent: self.sent + other.sent,
            received: self.received + other.received,
            dropped: self.dropped + other.dropped,
            corrupt: self.corrupt + other.corrupt,
            spoilt: self.spoilt.or_else(|| other.spoilt.clone()),
        }
    }

    pub fn unaccounted(&self) -> i64 {
        self.sent as i64 - self.received as i64 - self.dropped as i64
    }

    /// `checked` says whether payloads had checksums.
    pub fn report_counts(&self, checked: bool, report: &mut Report) {
        report.set(&SENT, self.sent);
        report.set(&RECEIVED, self.received);
        report.set(&DROPPED, self.dropped);
        report.set(&CORRUPT, checked.then_some(self.corrupt));
    }

    /// Reports and judges the books of a trial on one host.
    pub fn report(&self, checked: bool, replaced: u64, report: &mut Report) {
        let Self { sent, received, dropped, .. } = *self;
        let lost = u64::try_from(self.unaccounted()).ok();
        self.report_counts(checked, report);
        report.set(&LOST, lost);
        if let Some(cause) = &self.spoilt {
            report
                .fail(format!("{cause}; check what else sends to or filters loopback's UDP ports"));
        }
        if lost != Some(0) {
            let cause = match lost {
                Some(lost) => format!(
                    "{lost} were lost; check for firewall rules or a queueing discipline on \
                     loopback, and for softnet drops (net.core.netdev_max_backlog)"
                ),
                None => "some were duplicates, or came from a stranger".to_owned(),
            };
            report.fail(format!(
                "the books don't balance: {sent} datagrams were sent, {received} received and \
                 {dropped} dropped, so {cause}"
            ));
        }
        warn_of_drops(dropped, 0, replaced, report);
    }
}

//! What became of every datagram of a trial, warm-up and drain included, and the metrics of that.

use ringlab_engine::Report;
use ringlab_engine::metric::{Better, Metric, Unit};

const fn count(name: &'static str, better: Better) -> Metric {
    Metric::new(name, name, Unit::Count, better)
}

pub(super) const RATE: Metric =
    Metric::new("receives_per_s", "receives", Unit::PerS, Better::Higher).shown();
pub(super) const RECEIVES: Metric = count("receives", Better::Neither);
pub(super) const BUSIEST: Metric =
    Metric::new("busiest_socket_share", "busiest socket", Unit::Share, Better::Neither).shown();
const SENT: Metric = count("sent", Better::Neither);
const RECEIVED: Metric = count("received", Better::Neither);
const DROPPED: Metric = count("dropped", Better::Lower).shown();
const LOST: Metric = count("lost", Better::Lower);
const CORRUPT: Metric = count("corrupt", Better::Lower);

pub(super) const METRICS: &[Metric] =
    &[RATE, RECEIVES, SENT, RECEIVED, DROPPED, LOST, CORRUPT, BUSIEST];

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
    pub fn add(self, other: &Self) -> Self {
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

    /// Reports the books of all cores together. `checked` says whether payloads had checksums.
    pub fn report(&self, checked: bool, report: &mut Report) {
        let Self { sent, received, dropped, corrupt, .. } = *self;
        let lost = u64::try_from(self.unaccounted()).ok();
        report.set(&SENT, sent);
        report.set(&RECEIVED, received);
        report.set(&DROPPED, dropped);
        report.set(&LOST, lost);
        report.set(&CORRUPT, checked.then_some(corrupt));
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
        if dropped > 0 {
            report.warn(format!(
                "sockets dropped {dropped} datagrams, which were replaced; raise --socket-buffer, \
                 or lower --in-flight"
            ));
        }
    }
}

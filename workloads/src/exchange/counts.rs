//! What became of one core's datagrams, warm-up and drain included.

use std::io;

use ringlab_engine::{Datagram, Report, WarningKind};

pub(super) const NOTHING_RECEIVED: &str =
    "nothing was received in the window; use a longer --duration";

#[derive(Debug, Default)]
pub(super) struct Counts {
    /// With the sends that the kernel then `refused`.
    pub sent: u64,
    pub refused: u64,
    pub received: u64,
    pub dropped: u64,
    pub corrupt: u64,
    /// Datagrams that were started in place of missing ones.
    pub replaced: u64,
    /// Initial datagrams that had not been sent when the window opened.
    pub late_starts: u64,
    /// Each socket's receives in the window.
    pub by_socket: Vec<u64>,
    /// The first thing that went wrong. The trial is still drained, so that its counts are complete.
    pub failure: Option<String>,
    // These stay 0 on one host.
    pub late: u64,
    pub duplicates: u64,
    pub strangers: u64,
    pub probes: u64,
}

impl Counts {
    /// What this core has sent, less what it has seen arrive or drop.
    pub fn balance(&self) -> i64 {
        self.sent as i64 - (self.refused + self.received + self.dropped) as i64
    }

    #[cold]
    pub fn wrong_size(&mut self, datagram: &Datagram<'_>, size: usize) {
        let (over, len) = (if datagram.truncated { "over " } else { "" }, datagram.bytes.len());
        let cause = format!("a datagram had the wrong size: {over}{len} bytes, and not {size}");
        self.failure.get_or_insert(cause);
    }

    #[cold]
    pub fn wrong_checksum(&mut self) {
        self.corrupt += 1;
        self.failure.get_or_insert("a payload was corrupt: its checksum is wrong".to_owned());
    }

    pub fn send_failed(&mut self, error: &io::Error) {
        self.failure.get_or_insert(format!("the kernel refused to send a datagram: {error}"));
    }
}

pub(super) fn sum(cores: &[&Counts], count: fn(&Counts) -> u64) -> u64 {
    cores.iter().map(|core| count(core)).sum()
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

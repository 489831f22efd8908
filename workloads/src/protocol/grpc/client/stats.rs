//! The calls that were due in the window, by status, beside the load's own counts.

use std::time::Duration;

use ringlab_engine::histogram::{self, Histogram};
use ringlab_engine::metric::Metric;
use ringlab_engine::{Nanos, Report, WarningKind};

use super::{CallEnd, Source, metrics};
use crate::client::{QueueWaits, stats as load};
use crate::connection::RequestResult;
use crate::protocol::grpc::wire::Code;

pub(super) struct CallStats {
    pub timeout: Nanos,
    refusals: Vec<Code>,
    /// Latencies at each status's number. The rare ones get their memory when they are first seen.
    by_status: [Option<Histogram>; Code::COUNT],
    refused: Histogram,
    first_refusal: Option<String>,
    unprocessed: u64,
    /// The calls that a server timed out before the generator did.
    given_up: u64,
    waits: QueueWaits,
    /// These cover the warm-up too: whether any server spoke HTTP/2, and the first sign that one didn't.
    pub is_greeted: bool,
    pub handshake_error: Option<String>,
    unimplemented: Option<String>,
}

fn empty() -> Histogram {
    histogram::empty(3)
}

impl CallStats {
    pub fn new(refusals: &[Code], timeout: Duration) -> Self {
        let mut by_status = [const { None }; Code::COUNT];
        for &code in refusals.iter().chain(&[Code::Ok]) {
            by_status[code as usize] = Some(empty());
        }
        Self {
            timeout: timeout.as_nanos() as Nanos,
            refusals: refusals.to_vec(),
            by_status,
            refused: empty(),
            first_refusal: None,
            unprocessed: 0,
            given_up: 0,
            waits: QueueWaits::default(),
            is_greeted: false,
            handshake_error: None,
            unimplemented: None,
        }
    }

    #[inline]
    pub fn judge(&self, end: &CallEnd) -> RequestResult {
        match (end.code, &end.source) {
            (Code::Ok, _) => RequestResult::Good,
            (_, source) if source.is_unprocessed() => RequestResult::Rejected,
            (_, Source::Local(_) | Source::Broken(_)) => RequestResult::Failed,
            (code, _) if self.refusals.contains(&code) => RequestResult::Rejected,
            (Code::DeadlineExceeded, _) => RequestResult::TimedOut,
            _ => RequestResult::Failed,
        }
    }

    /// Enters a call that ended before its timeout. The others follow from the load's counts.
    #[inline]
    pub fn enter(&mut self, end: &CallEnd, result: RequestResult, latency: Nanos) {
        self.of(end.code).saturating_record(latency);
        match result {
            RequestResult::Rejected => {
                self.refused.saturating_record(latency);
                self.first_refusal.get_or_insert_with(|| end.to_string());
                self.unprocessed += u64::from(end.source.is_unprocessed());
            }
            RequestResult::TimedOut => self.given_up += 1,
            RequestResult::Failed if end.code == Code::Unimplemented => {
                self.unimplemented.get_or_insert_with(|| end.to_string());
            }
            RequestResult::Good | RequestResult::Failed => {}
        }
    }

    /// Enters a call that found no connection.
    pub fn enter_unanswered(&mut self, latency: Nanos) {
        self.of(Code::Unavailable).saturating_record(latency);
    }

    #[inline]
    fn of(&mut self, code: Code) -> &mut Histogram {
        self.by_status[code as usize].get_or_insert_with(empty)
    }

    pub fn add(&mut self, other: &Self, waits: &QueueWaits) {
        let add = |all: &mut Histogram, own| all.add(own).expect("all have the same bounds");
        for (code, own) in Code::all().zip(&other.by_status) {
            if let Some(own) = own {
                add(self.of(code), own);
            }
        }
        add(&mut self.refused, &other.refused);
        add(&mut self.waits.times, &waits.times);
        self.first_refusal = self.first_refusal.take().or_else(|| other.first_refusal.clone());
        self.unprocessed += other.unprocessed;
        self.waits.resent += waits.resent;
        self.given_up += other.given_up;
        self.waits.total += waits.total;
        self.is_greeted |= other.is_greeted;
        self.handshake_error =
            self.handshake_error.take().or_else(|| other.handshake_error.clone());
        self.unimplemented = self.unimplemented.take().or_else(|| other.unimplemented.clone());
    }

    /// Why the trial measured nothing of a server's, if it didn't.
    pub fn failure(&self, server: &str) -> Option<String> {
        if !self.is_greeted {
            let sign = self.handshake_error.as_deref().unwrap_or("it sent no SETTINGS in time");
            return Some(format!(
                "{server} did not answer in HTTP/2: {sign}; name a gRPC port, and if it speaks \
                 TLS add --tls"
            ));
        }
        let is_seen =
            |&(_, own): &(Code, &Option<Histogram>)| own.iter().any(|own| !own.is_empty());
        let mut seen = Code::all().zip(&self.by_status).filter(is_seen);
        let end = self.unimplemented.as_ref()?;
        seen.all(|(code, _)| code == Code::Unimplemented).then(|| {
            format!("every reply was {end}; check that --method names a method of {server}")
        })
    }

    /// Comes after the load's report.
    pub fn report(mut self, report: &mut Report) {
        let figure = |metric: Metric| report.count(&metric).unwrap_or(0);
        let [offered, timed_out] = [load::OFFERED, load::TIMED_OUT].map(figure);
        let (timeout, expired) = (self.timeout, timed_out - self.given_up);
        record_many(self.of(Code::DeadlineExceeded), timeout, expired);
        for code in Code::all() {
            let count = metrics::count_of(code);
            report.set(&count, self.of(code).len());
            report.set_histogram(count.name, self.of(code), metrics::ALL);
        }

        report.set_ratio(&metrics::REJECTED_SHARE, self.refused.len() as f64, offered as f64);
        // Servers have one status for overload and for a request that is too large.
        if let Some(refusal) = self.first_refusal.as_ref().filter(|_| self.refused.len() == offered)
        {
            report.warn_as(
                WarningKind::RequestErrors,
                format!("every call was refused, which may not be for overload: {refusal}"),
            );
        }
        report.set(&metrics::UNPROCESSED, self.unprocessed);
        report.set(&metrics::RESENT, self.waits.resent);
        report.set_histogram(metrics::REFUSALS, &self.refused, metrics::ALL);

        let waited = self.waits.times.len();
        report.set(&metrics::WAITED, waited);
        report.set_ratio(&metrics::MEAN_WAIT, self.waits.total as f64, offered as f64);
        record_many(&mut self.waits.times, 0, offered - waited);
        report.set_histogram(metrics::WAITS, &self.waits.times, metrics::ALL);
        self.warn_of_clamping(report);
    }

    /// The engine speaks for the good replies, and each refusal is under its status too.
    fn warn_of_clamping(&self, report: &mut Report) {
        let statuses = Code::all().zip(&self.by_status).filter(|&(code, _)| code != Code::Ok);
        let clamped: Vec<_> = statuses
            .filter_map(|(code, own)| Some((code.name(), own.as_ref()?)))
            .chain([("waits for a stream", &self.waits.times)])
            .filter_map(|(name, own)| (own.max() >= own.high()).then_some(name))
            .collect();
        if !clamped.is_empty() {
            let longest = Duration::from_nanos(self.waits.times.high()).as_secs();
            report.warn_as(WarningKind::Imprecise, format!(
                "histograms end at {longest} s, so the longest times of {} may be too low; use a \
                 --request-timeout under {longest}s",
                clamped.join(" and ")
            ));
        }
    }
}

fn record_many(histogram: &mut Histogram, time: Nanos, count: u64) {
    // Recording none would still move the histogram's extremes.
    if count > 0 {
        histogram.saturating_record_n(time, count);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Nanos = 1_000_000_000;

    /// Of two calls, one waits and is refused after `seconds`, and the other expires.
    fn warnings(seconds: u64, timeout: u64) -> Vec<String> {
        let mut stats = CallStats::new(&[Code::ResourceExhausted], Duration::from_secs(timeout));
        let source = Source::Status(None);
        let refusal = CallEnd { code: Code::ResourceExhausted, source, message: None };
        stats.waits.times.saturating_record(seconds * SECOND);
        stats.enter(&refusal, RequestResult::Rejected, seconds * SECOND);
        let mut report = Report::default();
        report.set(&load::OFFERED, 2);
        report.set(&load::TIMED_OUT, 1);
        stats.report(&mut report);
        report.warnings.into_iter().map(|warning| warning.message).collect()
    }

    #[test]
    fn times_beyond_a_histogram_get_a_warning() {
        assert_eq!(warnings(58, 59), [""; 0]);
        assert!(warnings(1, 120)[0].contains("times of DEADLINE_EXCEEDED may be too low"));
        assert!(warnings(100, 120)[0].contains("RESOURCE_EXHAUSTED and waits for a stream"));
    }
}

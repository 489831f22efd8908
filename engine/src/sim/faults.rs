//! What goes wrong in a simulation.

use std::net::SocketAddr;

use crate::{Address, Nanos};

/// Each fraction is a probability.
#[derive(Debug, Clone, Copy, Default)]
pub struct Faults {
    /// A datagram vanishes, and no counter shows it.
    pub loss: f64,
    /// A datagram finds its socket's buffer full, whatever is in it.
    pub drop: f64,
    /// A datagram arrives twice.
    pub duplication: f64,
    /// A datagram is held up, so that later ones overtake it.
    pub reordering: f64,
    /// One bit of a datagram, or of a write to a stream, flips.
    pub corruption: f64,
    /// A datagram loses its last byte.
    pub truncation: f64,
    /// The kernel refuses to send a datagram.
    pub send_error: f64,
    /// The kernel takes no sends from a core in this turn.
    pub blocked_sends: f64,
    /// A read or write of a stream is cut short.
    pub short_io: f64,
    /// A write finds its connection reset.
    pub reset: f64,
    /// A core stands still for up to 20 ms after a turn.
    pub stall: f64,
    /// How much longer every datagram takes, in nanoseconds.
    pub delay: Nanos,
    /// One core stands still at a set time.
    pub standstill: Option<Standstill>,
    /// One host loses its link at a set time.
    pub cut: Option<Cut>,
}

/// A time in which datagrams between one host and the others vanish.
#[derive(Debug, Clone, Copy)]
pub struct Cut {
    /// Its index among the hosts.
    pub host: usize,
    /// When it begins, from the start of the warm-up.
    pub at: Nanos,
    /// How long it lasts.
    pub lasts: Nanos,
    /// Whether what the host itself sends still gets through.
    pub spares_output: bool,
    /// Datagrams that are shorter than this still get through.
    pub spares_below: usize,
}

impl Cut {
    pub(super) fn swallows(&self, from: Address, to: Address, len: usize, now: Nanos) -> bool {
        let is_host = |end| SocketAddr::from(end).ip() == super::hosts::address(self.host);
        (now - super::START).checked_sub(self.at).is_some_and(|since| since < self.lasts)
            && len >= self.spares_below
            && (is_host(to) || (is_host(from) && !self.spares_output))
    }
}

/// A time in which a core has no turn.
#[derive(Debug, Clone, Copy)]
pub struct Standstill {
    /// Its number, where a server's cores come before its client's, and hosts' in their order.
    pub core: usize,
    /// When it begins, from the start of the warm-up.
    pub at: Nanos,
    /// How long it lasts.
    pub lasts: Nanos,
}

impl Faults {
    /// When a turn that is due at `time` really happens.
    pub(super) fn after_pause(&self, core: usize, time: Nanos) -> Nanos {
        let pause = self.standstill.filter(|pause| pause.core == core);
        let span =
            pause.map(|pause| super::START + pause.at..super::START + pause.at + pause.lasts);
        span.filter(|span| span.contains(&time)).map_or(time, |span| span.end)
    }
}

//! A core's worker, which is of one kind on one host and of another across hosts.

use std::convert::Infallible;
use std::io;

use ringlab_engine::{Datagram, Nanos, Phase, SocketId, Worker};

use super::Cx;
use super::counts::Counts;
use super::hosts::HostWorker;
use super::local::LocalWorker;

/// The worker of the exchange.
#[allow(clippy::large_enum_variant, reason = "one host's worker is reached through no pointer")]
pub enum ExchangeWorker {
    OnOneHost(LocalWorker),
    AcrossHosts(Box<HostWorker>),
}

macro_rules! either {
    ($either:expr, $own:ident => $what:expr) => {
        match $either {
            Self::OnOneHost($own) => $what,
            Self::AcrossHosts($own) => $what,
        }
    };
}

impl ExchangeWorker {
    pub(super) fn across_hosts(&self) -> Option<&HostWorker> {
        if let Self::AcrossHosts(own) = self { Some(own) } else { None }
    }

    pub(super) fn counts(&self) -> &Counts {
        either!(self, own => &own.counts)
    }
}

impl Worker for ExchangeWorker {
    type Mail = Infallible;

    fn on_phase(&mut self, phase: Phase, cx: &mut Cx) {
        either!(self, own => own.on_phase(phase, cx));
    }

    #[inline]
    fn on_datagram(&mut self, datagram: Datagram<'_>, cx: &mut Cx) {
        either!(self, own => own.on_datagram(datagram, cx));
    }

    fn on_dropped(&mut self, socket: SocketId, count: u64, cx: &mut Cx) {
        either!(self, own => own.on_dropped(socket, count, cx));
    }

    fn on_send_error(&mut self, socket: SocketId, error: io::Error, cx: &mut Cx) {
        either!(self, own => own.on_send_error(socket, error, cx));
    }

    #[inline]
    fn end_turn(&mut self, cx: &mut Cx) -> Option<Nanos> {
        either!(self, own => own.end_turn(cx))
    }

    fn is_drained(&self) -> bool {
        either!(self, own => own.is_drained())
    }
}

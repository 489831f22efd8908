//! A core's worker, which is of one kind on one host and of another across hosts.

use std::convert::Infallible;
use std::io;

use ringlab_engine::{Context, Datagram, Nanos, Phase, SocketId, Worker};

use super::books::Books;
use super::hosts;
use super::player::Player;

type Cx = Context<Infallible>;

/// The worker of the exchange.
#[allow(clippy::large_enum_variant, reason = "one host's worker is reached through no pointer")]
pub enum Seat {
    OnOneHost(Player),
    AcrossHosts(Box<hosts::Player>),
}

macro_rules! either {
    ($seat:expr, $player:ident => $what:expr) => {
        match $seat {
            Seat::OnOneHost($player) => $what,
            Seat::AcrossHosts($player) => $what,
        }
    };
}

impl Seat {
    pub(super) fn on_one_host(&self) -> Option<&Player> {
        if let Self::OnOneHost(player) = self { Some(player) } else { None }
    }

    pub(super) fn across_hosts(&self) -> Option<&hosts::Player> {
        if let Self::AcrossHosts(player) = self { Some(player) } else { None }
    }

    pub(super) fn receives_by_socket(&self) -> &[u64] {
        match self {
            Self::OnOneHost(player) => &player.tally.by_socket,
            Self::AcrossHosts(player) => &player.by_socket,
        }
    }

    pub(super) fn books(&self) -> &Books {
        either!(self, player => &player.books)
    }

    pub(super) fn late_starts(&self) -> u64 {
        either!(self, player => player.late_starts)
    }
}

impl Worker for Seat {
    type Mail = Infallible;

    fn on_phase(&mut self, phase: Phase, cx: &mut Cx) {
        either!(self, player => player.on_phase(phase, cx));
    }

    #[inline]
    fn on_datagram(&mut self, datagram: Datagram<'_>, cx: &mut Cx) {
        either!(self, player => player.on_datagram(datagram, cx));
    }

    fn on_dropped(&mut self, socket: SocketId, count: u64, cx: &mut Cx) {
        either!(self, player => player.on_dropped(socket, count, cx));
    }

    fn on_send_error(&mut self, socket: SocketId, error: io::Error, cx: &mut Cx) {
        either!(self, player => player.on_send_error(socket, error, cx));
    }

    #[inline]
    fn end_turn(&mut self, cx: &mut Cx) -> Option<Nanos> {
        either!(self, player => player.end_turn(cx))
    }

    fn is_drained(&self) -> bool {
        either!(self, player => player.is_drained())
    }
}

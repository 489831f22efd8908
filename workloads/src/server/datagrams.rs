//! One core of the server over UDP.

use std::convert::Infallible;
use std::io;

use ringlab_engine::{
    Address, Context, Datagram, Nanos, Phase, Report, SocketId, WarningKind, Worker,
};

use crate::connection::{DatagramResponder, DatagramSink, RequestCounter};

type Cx = Context<Infallible>;

/// The worker of a server over UDP.
pub struct Datagrams<R> {
    pub(crate) responder: R,
    is_measuring: bool,
    /// Requests that got no reply, by cause.
    dropped: u64,
    oversized: u64,
    unsent: u64,
    /// Why the first of those was not sent.
    send_error: Option<io::Error>,
}

impl<R> Datagrams<R> {
    pub(crate) fn new(responder: R) -> Self {
        let (dropped, oversized, unsent) = (0, 0, 0);
        Self { responder, is_measuring: false, dropped, oversized, unsent, send_error: None }
    }
}

/// The way back to a datagram's sender.
struct ToSender<'a> {
    socket: SocketId,
    sender: &'a Address,
    is_measuring: bool,
    cx: &'a mut Cx,
}

impl DatagramSink for ToSender<'_> {
    /// There is room to answer each datagram once. The engine counts and reports any send beyond it.
    #[inline]
    fn send(&mut self, len: usize, fill: impl FnOnce(&mut [u8])) {
        if let Some(reply) = self.cx.send(self.socket, self.sender, len) {
            fill(reply);
        }
    }
}

impl RequestCounter for ToSender<'_> {
    #[inline]
    fn count(&mut self, requests: u64) {
        self.cx.count(if self.is_measuring { requests } else { 0 });
    }

    #[inline]
    fn is_measuring(&self) -> bool {
        self.is_measuring
    }

    fn spend_cpu(&mut self, time: Nanos) {
        self.cx.spend_cpu(time);
    }
}

impl<R: DatagramResponder> Worker for Datagrams<R> {
    type Mail = Infallible;

    fn on_phase(&mut self, phase: Phase, _: &mut Cx) {
        self.is_measuring = phase == Phase::Measure;
    }

    #[inline]
    fn on_datagram(&mut self, datagram: Datagram<'_>, cx: &mut Cx) {
        let Datagram { socket, bytes, source: Some(sender), truncated: false, .. } = datagram
        else {
            self.oversized += 1;
            return;
        };
        let mut io = ToSender { socket, sender, is_measuring: self.is_measuring, cx };
        self.responder.on_datagram(bytes, &mut io);
    }

    fn on_dropped(&mut self, _: SocketId, count: u64, cx: &mut Cx) {
        self.dropped += count;
        cx.alert("full sockets are dropping requests; lower the load, or raise net.core.rmem_max");
    }

    fn on_send_error(&mut self, _: SocketId, error: io::Error, cx: &mut Cx) {
        self.unsent += 1;
        self.send_error.get_or_insert(error);
        cx.alert(
            "the kernel refuses to send replies; check the route back to the clients, and any \
             firewall",
        );
    }

    #[inline]
    fn end_turn(&mut self, _: &mut Cx) -> Option<Nanos> {
        None
    }

    fn is_drained(&self) -> bool {
        true
    }
}

/// Warns of the requests that got no reply. A datagram may have `largest` bytes.
pub(crate) fn report<R>(cores: &[&Datagrams<R>], largest: usize, report: &mut Report) {
    let mut warn = |message| report.warn_as(WarningKind::Drops, message);
    if let dropped @ 1.. = cores.iter().map(|core| core.dropped).sum::<u64>() {
        warn(format!(
            "full sockets dropped {dropped} requests; lower the load, or raise net.core.rmem_max"
        ));
    }
    if let oversized @ 1.. = cores.iter().map(|core| core.oversized).sum::<u64>() {
        warn(format!(
            "{oversized} datagrams had more than {largest} bytes, and were not answered; check \
             what else sends to the server's port"
        ));
    }
    if let Some(error) = cores.iter().find_map(|core| core.send_error.as_ref()) {
        let unsent: u64 = cores.iter().map(|core| core.unsent).sum();
        warn(format!(
            "the kernel refused to send {unsent} replies: {error}; check the route back to the \
             clients, and any firewall"
        ));
    }
}

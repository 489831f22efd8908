//! A lab's own workload, with ringlab's whole command line. On each core a publisher sends a
//! message to all its subscribers over UDP, and the next one when the last of them has it.

use std::net::Ipv4Addr;

use ringlab::{
    Address, Better, Context, Datagram, Entry, Info, Kind, Limits, Metric, Nanos, Outcome, Param,
    Params, Phase, Report, Result, Setup, SocketId, Trial, UdpOptions, Unit, Worker, Workload,
};

const SUBSCRIBERS: Param =
    Param::new("subscribers", Kind::Count(1, 1024), "Subscribers on each core").default("16");
const SIZE: Param = Param::new("size", Kind::Size(8, 8192), "Bytes in a message").default("256");

const MESSAGES: Metric = Metric::new("messages_per_s", "messages", Unit::PerS, Better::Higher);
const COPIES: Metric = Metric::new("copies_per_s", "copies", Unit::PerS, Better::Higher).shown();

struct Fanout {
    subscribers: usize,
    size: usize,
    cores: usize,
}

impl Workload for Fanout {
    type Worker = Publisher;

    const INFO: Info = Info::new("fanout", "A publisher sends each message to many subscribers")
        .params(&[SUBSCRIBERS, SIZE])
        .metrics(&[MESSAGES, COPIES]);
    const EXAMPLES: &[&str] = &["fanout run fanout --backend epoll,io_uring --subscribers 1,64"];

    fn new(trial: &Trial<'_>) -> Result<Self> {
        let number = |param| trial.params.required(param, Params::number).map(|n| n as usize);
        Ok(Self { subscribers: number(&SUBSCRIBERS)?, size: number(&SIZE)?, cores: trial.cores })
    }

    fn limits(&self) -> Limits {
        let mut limits = Limits::default();
        limits.sockets = self.cores * (1 + self.subscribers);
        limits.datagram_size = self.size;
        limits.datagrams_per_turn = self.subscribers;
        limits
    }

    fn worker(&self, setup: &mut Setup<'_>) -> Result<Publisher> {
        let mut open = || setup.open_udp(&UdpOptions::new((Ipv4Addr::LOCALHOST, 0).into()));
        let mut publisher =
            Publisher { socket: open()?.id, message: vec![0; self.size], ..Publisher::default() };
        for _ in 0..self.subscribers {
            publisher.subscribers.push(open()?.address.into());
        }
        Ok(publisher)
    }

    fn report(&self, publishers: &[Publisher], outcome: &Outcome, report: &mut Report) {
        report.set(&MESSAGES, outcome.rate());
        report.set(&COPIES, outcome.rate_of(outcome.operations * self.subscribers as u64));
        if publishers.iter().any(|publisher| publisher.saw_wrong_copy) {
            report.fail("a subscriber got something other than the message that was sent");
        }
    }
}

#[derive(Default)]
struct Publisher {
    socket: SocketId,
    subscribers: Vec<Address>,
    /// It begins with the time at which it was published.
    message: Vec<u8>,
    published: Nanos,
    unsent: usize,
    /// A lost copy keeps this above 0, and the engine then fails the trial for standing still.
    awaited: usize,
    is_draining: bool,
    saw_wrong_copy: bool,
}

impl Worker for Publisher {
    type Mail = ();

    fn on_phase(&mut self, phase: Phase, _: &mut Context<()>) {
        self.is_draining |= phase == Phase::Drain;
    }

    fn on_datagram(&mut self, copy: Datagram<'_>, cx: &mut Context<()>) {
        if self.awaited == 0 || copy.truncated || copy.bytes != self.message {
            self.saw_wrong_copy = true;
            return;
        }
        self.awaited -= 1;
        if self.awaited == 0 {
            let now = cx.now();
            if cx.is_in_window(now) {
                cx.record(now, Some(now - self.published));
            }
        }
    }

    fn end_turn(&mut self, cx: &mut Context<()>) -> Option<Nanos> {
        if self.awaited == 0 && !self.is_draining {
            self.published = cx.now();
            self.message[..8].copy_from_slice(&self.published.to_le_bytes());
            (self.unsent, self.awaited) = (self.subscribers.len(), self.subscribers.len());
        }
        // If a send is refused, another turn follows as soon as there is room.
        while let Some(to) = self.subscribers[..self.unsent].last()
            && let Some(bytes) = cx.send(self.socket, to, self.message.len())
        {
            bytes.copy_from_slice(&self.message);
            self.unsent -= 1;
        }
        None
    }

    fn is_drained(&self) -> bool {
        self.awaited == 0
    }
}

fn main() -> std::process::ExitCode {
    ringlab::main(&[Entry::of::<Fanout>()])
}

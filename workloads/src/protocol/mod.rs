//! Protocols, which turn bytes into messages and back, and what makes a workload of one.

mod breakdown;
pub(crate) mod echo;
mod faults;
mod generator;
pub(crate) mod grpc;
pub(crate) mod http;
pub(crate) mod inputs;
mod limits;
#[cfg(any(test, fuzzing))]
mod mock;
pub(crate) mod resp;
mod server;
pub(crate) mod tls;
mod udp;

pub use generator::Generator;
use ringlab_engine::param::Params;
use ringlab_engine::{Entry, Info, Outcome, Report, Result, Trial};
pub use server::Server;
pub(crate) use udp::stream_kind;
pub use udp::{UdpGenerator, UdpServer};

use crate::connection::{
    DatagramRequester, DatagramResponder, Link, NoServer, Requester, Responder, Sizes,
};

/// A protocol of requests and replies: its flags, its metrics and its two ends.
///
/// The generator's process and the server's each make one with [`new`](Self::new), and from that an
/// end for each of their cores.
#[allow(unused_variables, reason = "the names document them")]
pub trait Protocol: Sized + Send + Sync + 'static {
    /// The generator's end.
    type Requester: Requester;

    /// The server's end.
    type Responder: Responder;

    /// Its name, and the parameters and metrics that it has beside the generator's.
    const INFO: Info;

    /// The same for `ringlab serve`, where the other parameters have their defaults.
    const SERVER_INFO: Info = Info::new(Self::INFO.name, Self::INFO.about);

    /// Whole command lines, with which the `--help` of `run` ends.
    const EXAMPLES: &'static [&'static str] = &[];

    /// Those of `serve`.
    const SERVER_EXAMPLES: &'static [&'static str] = &[];

    /// The flag that sets the size of its messages, for errors and warnings to name.
    const SIZE_FLAG: &'static str = "a size of";

    /// Its name in TLS's negotiation of a protocol, if it has one.
    const ALPN: Option<&'static str> = None;

    /// Whether its requests name their server, so that `--authority` has a use without TLS.
    #[doc(hidden)]
    const NAMES_SERVER: bool = false;

    /// Whether both `Info`s list ringlab's own parameters and metrics too, in an order of their own.
    #[doc(hidden)]
    const LISTS_ALL: bool = false;

    /// Reads and checks the parameters. This also runs when a plan is checked, so keep it cheap.
    fn new(trial: &Trial<'_>) -> Result<Self>;

    /// How large its messages are.
    fn sizes(&self) -> Sizes;

    /// The flag behind the larger of those.
    #[doc(hidden)]
    fn size_flag(&self) -> &'static str {
        Self::SIZE_FLAG
    }

    /// How many connections the generators keep open beside the busy ones.
    #[doc(hidden)]
    fn idle_connections(&self) -> usize {
        0
    }

    /// Refuses a server that can't do what the point asks, before any load. `ask` sends bytes, and
    /// gives a datagram that came back, or as many bytes of a stream.
    #[doc(hidden)]
    fn check_server(&self, ask: impl FnOnce(&[u8]) -> Option<Vec<u8>>) -> Result<()> {
        Ok(())
    }

    /// Readies a server for the load, on connections that `connect` opens. Each generator does so.
    #[doc(hidden)]
    fn prepare(&self, connect: impl Fn() -> Result<Box<dyn Link>>) -> Result<()> {
        Ok(())
    }

    /// Makes the generator's end for one core, on that core's thread.
    fn requester(&self, core: usize) -> Result<Self::Requester>;

    /// Makes the server's end for one core.
    fn responder(&self, core: usize) -> Result<Self::Responder>;

    /// Sets its own metrics after the drain. The generator's are in `report` already.
    fn report(&self, requesters: &[&Self::Requester], outcome: &Outcome, report: &mut Report) {}

    /// Sets the metrics of [`SERVER_INFO`](Self::SERVER_INFO).
    fn report_server(&self, responders: &[&Self::Responder], report: &mut Report) {}

    /// Adds what takes both sides to see, as [`Client::judge`](ringlab_engine::Client::judge) does.
    fn judge(report: &mut Report, client: &Report, server: Option<&Report>) {}

    /// Completes the merged report of several generators.
    #[doc(hidden)]
    fn conclude(point: &Params, report: &mut Report) {}
}

/// The workload of a protocol over TCP, for `ringlab::main`.
pub const fn entry<P: Protocol>() -> Entry {
    Entry::of_pair::<Generator<P>>()
}

/// The same for a protocol that loads only other people's servers, through `--target` or `--server`.
pub const fn entry_without_server<P: Protocol<Responder = NoServer>>() -> Entry {
    Entry::of_generator::<Generator<P>>()
}

/// The same as [`entry`], with `--protocol tcp`, `udp` and `unix`.
pub const fn entry_with_udp<P>() -> Entry
where
    P: Protocol<Requester: DatagramRequester, Responder: DatagramResponder>,
{
    Entry::of_pair::<UdpGenerator<P>>()
}

//! What a workload implements, and what every backend promises it.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use crate::metric::Metric;
use crate::param::{Param, Params};
use crate::{
    Address, Calibrate, Context, Decision, Effort, Mailer, Nanos, Party, Phase, Report, Result,
    Setup, Site, SocketId, StreamId,
};

/// A workload as the command line and the reports see it.
#[derive(Debug, Clone, Copy)]
pub struct Info {
    /// The word after `ringlab run`.
    pub name: &'static str,
    /// One line for `--help`.
    pub about: &'static str,
    /// Its own parameters.
    pub params: &'static [Param],
    /// The one of `params` that ends the window after a number of operations, in place of
    /// `--duration`. The workload counts, and calls [`Context::close_window`].
    pub count: Option<&'static Param>,
    /// Its own metrics, the headline first.
    pub metrics: &'static [Metric],
}

/// What a workload is asked to do.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Trial<'a> {
    /// The point, with defaults filled in.
    pub params: &'a Params,
    /// How many workers there will be.
    pub cores: usize,
    /// Everything random in a trial comes from this.
    pub seed: u64,
    /// For a load generator, its server's [`addresses`](Workload::addresses). There are none with
    /// `--target`, or while a plan is checked.
    pub peers: &'a [SocketAddr],
    /// Which of the trial's processes this is.
    pub site: Site,
    /// The other processes of its role.
    pub party: &'a Arc<Party>,
    /// How many more files the process could open.
    pub files_left: usize,
}

/// The bounds from which the engine sizes its memory, before the clock starts.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// UDP sockets on all cores together.
    pub sockets: usize,
    /// The longest datagram to send or receive, in bytes.
    pub datagram_size: usize,
    /// How many datagrams one core should be able to take in one turn. More wait in the kernel.
    pub datagrams_per_turn: usize,
    /// TCP streams that may be open at once, on all cores together. Each core gets an equal share.
    pub streams: usize,
    /// The bytes that may wait to leave on one stream.
    pub stream_buffer: usize,
    /// The most bytes to read from a stream at a time.
    pub stream_read: usize,
    /// How many reads of streams one core should be able to take in one turn.
    pub reads_per_turn: usize,
    /// The trial fails once no worker has had an event for this long.
    pub patience: Option<Duration>,
    /// The trial fails if its drain takes longer than this.
    pub drain: Duration,
}

impl Default for Limits {
    /// No sockets or streams, five seconds of patience, and a minute to drain.
    fn default() -> Self {
        Self {
            sockets: 0,
            datagram_size: 0,
            datagrams_per_turn: 0,
            streams: 0,
            stream_buffer: 64 << 10,
            stream_read: 16 << 10,
            reads_per_turn: 0,
            patience: Some(Duration::from_secs(5)),
            drain: Duration::from_secs(60),
        }
    }
}

/// What the engine measured, for a workload to derive its own metrics from.
#[derive(Debug, Clone, Copy)]
pub struct Outcome {
    /// The length of the measuring window.
    pub elapsed: Nanos,
    /// What all cores have recorded and counted.
    pub operations: u64,
}

impl Outcome {
    /// Operations a second, unless the window was empty.
    pub fn rate(&self) -> Option<f64> {
        (self.elapsed > 0).then(|| self.operations as f64 * 1e9 / self.elapsed as f64)
    }
}

/// One trial of a workload: what its cores share.
pub trait Workload: Sized + Send + Sync + 'static {
    /// The state machine that each core runs.
    type Worker: Worker;

    /// Its name, parameters and metrics.
    const INFO: Info;

    /// Whole command lines, with which its `--help` ends. The first also stands in the overview.
    const EXAMPLES: &'static [&'static str] = &[];

    /// Whether a workload of one role can run as a process on each of several hosts.
    const SPANS_HOSTS: bool = false;

    /// Reads and checks the parameters. This also runs when a plan is checked, so keep it cheap.
    fn new(trial: &Trial<'_>) -> Result<Self>;

    /// The bounds that this trial needs.
    fn limits(&self) -> Limits;

    /// Opens files and starts control threads, which may block and are not pinned. It comes before
    /// any worker is built, and never while a plan is checked. End the threads when dropped.
    fn start(&mut self, _: Mailer<<Self::Worker as Worker>::Mail>) -> Result<()> {
        Ok(())
    }

    /// Opens one core's sockets and builds its worker, on that core's pinned thread.
    fn worker(&self, setup: &mut Setup<'_>) -> Result<Self::Worker>;

    /// Where it can be reached, once all its workers are built.
    fn addresses(&self) -> Vec<SocketAddr> {
        Vec::new()
    }

    /// Adds the workload's metrics and warnings after the drain, or fails the trial.
    fn report(&self, workers: &[Self::Worker], outcome: &Outcome, report: &mut Report);

    /// Adds what can only be judged over all hosts, where its role has several processes. `report`
    /// is their `parts`, with each metric [merged](Metric::merge) as it declares.
    #[allow(unused_variables, reason = "the names document it")]
    fn conclude(point: &Params, parts: &[Report], report: &mut Report) {}
}

/// A load generator. Its [`INFO`](Workload::INFO) is the whole workload's, and both it and its
/// server are given the whole point.
pub trait Client: Workload {
    /// The side under test. Its `INFO` is that of `ringlab serve`, whose points have
    /// [`LISTEN`](crate::options::LISTEN) and no parameter of the generator.
    type Server: Workload;

    /// Whether each side is of use without the other, through `ringlab serve` and `--target`.
    const STANDS_ALONE: bool = true;

    /// Adds to the trial's report what takes both sides to see. With `--target` there is no server.
    fn judge(report: &mut Report, client: &Report, server: Option<&Report>);

    /// Refuses a point whose load can't be shared among several generators, when a plan is checked.
    #[allow(unused_variables, reason = "the names document it")]
    fn check_split(point: &Params, generators: usize) -> Result<()> {
        Ok(())
    }

    /// See [`Entry::calibrate`](crate::Entry::calibrate).
    fn calibrate(point: &Params, baseline: &Params, run: &mut Calibrate<'_>) -> Result<Decision>;

    /// About how many trials that will ask for.
    fn calibration_effort(point: &Params) -> Effort;
}

/// A received datagram, borrowed for the length of one call.
#[derive(Debug, Clone, Copy)]
pub struct Datagram<'a> {
    /// Where it arrived.
    pub socket: SocketId,
    /// Its bytes, which may be none, and are at most [`Limits::datagram_size`].
    pub bytes: &'a [u8],
    /// Whether it was longer than that, and the rest is gone.
    pub truncated: bool,
    /// Its sender, if the socket was opened to learn that.
    pub source: Option<&'a Address>,
}

/// One core's part of a workload: a state machine that does no I/O.
///
/// Every backend keeps this contract, and the simulator uses all the freedom that it leaves.
///
/// - Work comes in turns: new phases, then mail, then what happened on sockets, then
///   [`end_turn`](Self::end_turn). A turn may be empty, and may come before any deadline.
/// - Each phase is announced once and in order, even one of no length. The first precedes every
///   other call, and follows the opening of every core's sockets.
/// - An accepted send is handed to the kernel without waiting for further sends, or is reported to
///   [`on_send_error`](Self::on_send_error). Datagrams may be lost, duplicated or reordered.
/// - After a send was refused, another turn follows as soon as there is room.
/// - Mail is never lost, and that of one sender arrives in order.
/// - A turn follows each deadline, never early and as soon as the backend's timers allow.
/// - A stream's bytes arrive in order, cut anywhere. Its end comes after the last of them, and
///   closes nothing. A reset is noticed only while the stream is read or written.
/// - Written bytes are handed to the kernel without waiting for more.
/// - A core stops once its worker is drained and all its datagrams have left. Its sockets and
///   streams close then, with whatever is still queued on streams.
///
/// An event that a worker has no method for is ignored.
#[allow(unused_variables, reason = "the names document the events")]
pub trait Worker: Send + 'static {
    /// What workers send to each other.
    type Mail: Send + 'static;

    /// A phase has begun.
    fn on_phase(&mut self, phase: Phase, cx: &mut Context<Self::Mail>) {}

    /// A datagram has arrived.
    fn on_datagram(&mut self, datagram: Datagram<'_>, cx: &mut Context<Self::Mail>) {}

    /// The kernel has dropped `count` more datagrams that were meant for `socket`. A full buffer is
    /// noticed within about 10 ms of being read.
    fn on_dropped(&mut self, socket: SocketId, count: u64, cx: &mut Context<Self::Mail>) {}

    /// The kernel refused a datagram, which was not sent. On a socket with a peer this may also be
    /// the network's answer to an earlier one.
    fn on_send_error(&mut self, socket: SocketId, error: io::Error, cx: &mut Context<Self::Mail>) {}

    /// A connection has come in.
    fn on_accept(&mut self, stream: StreamId, cx: &mut Context<Self::Mail>) {}

    /// A [`Context::connect`] has succeeded.
    fn on_connect(&mut self, stream: StreamId, cx: &mut Context<Self::Mail>) {}

    /// Bytes have arrived. Says how many were taken. Leaving some pauses the stream's reading, and
    /// they are offered again after [`Context::resume`].
    fn on_stream_data(
        &mut self,
        stream: StreamId,
        bytes: &[u8],
        cx: &mut Context<Self::Mail>,
    ) -> usize {
        bytes.len()
    }

    /// The peer will send no more. The stream can still be written, and has yet to be closed.
    fn on_stream_end(&mut self, stream: StreamId, cx: &mut Context<Self::Mail>) {}

    /// A stream that took only a part of a write has room again.
    fn on_writable(&mut self, stream: StreamId, cx: &mut Context<Self::Mail>) {}

    /// A stream could not connect, or was reset. It is closed.
    fn on_stream_error(
        &mut self,
        stream: StreamId,
        error: io::Error,
        cx: &mut Context<Self::Mail>,
    ) {
    }

    /// Mail has come from a worker.
    fn on_mail(&mut self, mail: Self::Mail, cx: &mut Context<Self::Mail>) {}

    /// Ends a turn: does whatever is due, and names the earliest time that needs another turn.
    fn end_turn(&mut self, cx: &mut Context<Self::Mail>) -> Option<Nanos>;

    /// Whether nothing more can arrive. Asked after each turn of the drain.
    fn is_drained(&self) -> bool;
}

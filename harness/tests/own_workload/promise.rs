//! Every promised function, field and variant, with its type. A change that stops this from
//! compiling breaks other people's programs, so lines are only ever added.
#![allow(dead_code, clippy::type_complexity, reason = "it is checked by being compiled")]

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::ops::Range;
use std::process::ExitCode;
use std::time::Duration;

use ringlab::{
    Address, Better, Client, Context, Datagram, Entry, Error, Figure, Info, Kind, Limits, Metric,
    Nanos, Outcome, Param, Params, Phase, Report, Result, Setup, SharedPort, SocketId, StreamId,
    Trial, UdpOptions, UdpSocketInfo, Unit, Worker, Workload,
};

type Text = &'static str;
type Cx = Context<u8>;

const _: fn(&[Entry]) -> ExitCode = ringlab::main;
const _: &[Entry] = ringlab::BUILT_IN;

const fn declarations<W: Workload, C: Client>(
    text: Text,
    params: &'static [Param],
    metrics: &'static [Metric],
) -> ([Entry; 2], &'static [Text], Info, Param, Metric) {
    (
        [Entry::of::<W>(), Entry::of_pair::<C>()],
        W::EXAMPLES,
        Info::new(text, text).params(params).metrics(metrics),
        Param::new(text, Kind::Switch, text).default(text),
        Metric::new(text, text, Unit::Ns, Better::Lower).shown(),
    )
}

const _: [fn(u64, u64) -> Kind; 2] = [Kind::Count, Kind::Size];
const _: fn(Duration, Duration) -> Kind = Kind::Duration;
const _: [Kind; 5] = [Kind::Switch, Kind::Choice(&[""]), Kind::Address, Kind::Text(""), Kind::File];
const _: [Unit; 6] = [Unit::Ns, Unit::Bytes, Unit::PerS, Unit::BytesPerS, Unit::Share, Unit::Count];
const _: [Better; 3] = [Better::Higher, Better::Lower, Better::Neither];
const _: [Phase; 3] = [Phase::Warmup, Phase::Measure, Phase::Drain];
const _: [fn(String) -> Error; 3] = [Error::Usage, Error::Unavailable, Error::Failed];

const _: fn(&Params, &Param) -> Result<u64> = |all, one| all.required(one, Params::number);
const _: fn(&Params, &Param) -> Option<bool> = Params::switch;
const _: for<'a> fn(&'a Params, &Param) -> Option<&'a str> = Params::text;
const _: fn(&Params, &Param) -> Option<Duration> = Params::duration;
const _: fn(&Params, &Param) -> Result<Vec<SocketAddr>> = Params::addresses;
const _: for<'a> fn(Trial<'a>) -> (&'a Params, usize, u64, &'a [SocketAddr], IpAddr) =
    |trial| (trial.params, trial.cores, trial.seed, trial.peers, trial.ip());

const _: fn() -> Limits = Limits::default;
const _: fn(Limits) -> [usize; 3] = |udp| [udp.sockets, udp.datagram_size, udp.datagrams_per_turn];
const _: fn(Limits) -> [usize; 4] =
    |tcp| [tcp.streams, tcp.stream_buffer, tcp.stream_read, tcp.reads_per_turn];
const _: fn(Limits) -> (Option<Duration>, Duration) = |limits| (limits.patience, limits.drain);

const _: fn(&Setup<'_>) -> [usize; 2] = |setup| [setup.core(), setup.streams()];
const _: fn(&mut Setup<'static>, &UdpOptions) -> Result<UdpSocketInfo> = Setup::open_udp;
const _: fn(&mut Setup<'static>, &SharedPort, &UdpOptions) -> Result<UdpSocketInfo> =
    Setup::share_udp;
const _: fn(&mut Setup<'static>, &SharedPort) -> Result<()> = Setup::listen;
const _: fn(&mut Setup<'static>, SocketAddr, Duration) -> io::Result<StreamId> = Setup::connect;
const _: fn(SocketAddr) -> SocketAddr = |address| SharedPort::new(address).address();
const _: fn(SocketAddr) -> UdpOptions = UdpOptions::new;
const _: fn(UdpOptions) -> (SocketAddr, Option<usize>, bool, Option<SocketAddr>) =
    |options| (options.address, options.receive_buffer, options.sources, options.peer);
const _: fn(UdpSocketInfo) -> (SocketId, SocketAddr, usize) =
    |socket| (socket.id, socket.address, socket.receive_buffer);
const _: fn(SocketId, StreamId) -> [usize; 2] = |socket, stream| [socket.index(), stream.index()];
const _: fn(SocketAddr) -> (Address, SocketAddr) = |to| (to.into(), Address::PEER.into());

const _: for<'a> fn(Datagram<'a>) -> (SocketId, &'a [u8], bool, Option<&'a Address>) =
    |datagram| (datagram.socket, datagram.bytes, datagram.truncated, datagram.source);
const _: fn(&Cx) -> (usize, u64, Range<Nanos>) = |cx| (cx.core(), cx.now(), cx.window());
const _: fn(&Cx, Nanos) -> bool = Cx::is_in_window;
const _: for<'a> fn(&'a mut Cx, SocketId, &Address, usize) -> Option<&'a mut [u8]> = Cx::send;
const _: fn(&mut Cx) -> bool = Cx::can_send;
const _: fn(&mut Cx, &Address) -> Option<StreamId> = Cx::connect;
const _: fn(&mut Cx, StreamId, &[u8]) -> usize = Cx::write;
const _: fn(&Cx, StreamId) -> bool = Cx::has_output;
const _: [fn(&mut Cx, StreamId); 4] = [Cx::resume, Cx::shut_down, Cx::close, Cx::reset];
const _: fn(&mut Cx, usize, u8) -> std::result::Result<(), u8> = Cx::mail;
const _: fn(&mut Cx, Nanos, Option<Nanos>) = Cx::record;
const _: fn(&mut Cx, u64) = Cx::count;

fn events<W: Worker<Mail = u8>>() {
    let _: fn(&mut W, Phase, &mut Cx) = W::on_phase;
    let _: fn(&mut W, Datagram<'_>, &mut Cx) = W::on_datagram;
    let _: fn(&mut W, SocketId, u64, &mut Cx) = W::on_dropped;
    let _: fn(&mut W, SocketId, io::Error, &mut Cx) = W::on_send_error;
    let _: [fn(&mut W, StreamId, &mut Cx); 4] =
        [W::on_accept, W::on_connect, W::on_stream_end, W::on_writable];
    let _: fn(&mut W, StreamId, &[u8], &mut Cx) -> usize = W::on_stream_data;
    let _: fn(&mut W, StreamId, io::Error, &mut Cx) = W::on_stream_error;
    let _: fn(&mut W, u8, &mut Cx) = W::on_mail;
}

const _: fn(Outcome) -> (Nanos, u64, Option<f64>) = |all| (all.elapsed, all.operations, all.rate());
const _: fn(&Outcome, u64) -> Option<f64> = Outcome::rate_of;
const _: fn(u32, u64, usize, i32, i64, Option<f64>) -> [Figure; 6] =
    |a, b, c, d, e, f| [a.into(), b.into(), c.into(), d.into(), e.into(), f.into()];
const _: fn(&mut Report, &Metric, Figure) = Report::set;
const _: fn(&Report, &Metric) -> Option<f64> = Report::get;
const _: fn(&mut Report, &Metric, &Report) = Report::copy;
const _: [fn(&mut Report, Text); 2] = [Report::warn, Report::fail];

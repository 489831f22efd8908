//! The buffers of both sides of a trial: enough that no message of a closed loop waits for one.
//!
//! The server's don't depend on whether the loop is open. Otherwise a closed loop would find the
//! capacity of another server than the one that an open loop then loads.

use ringlab_engine::Limits;

use crate::client::settings::{Settings, USUAL_DEPTH};
use crate::connection::Sizes;

/// A core's buffers for one turn may take this much memory.
const BYTES_PER_TURN: usize = 16 << 20;

/// What a server's core has for taking an open loop's bursts in few reads. It still fits in a cache.
const TCP_BURST_BYTES: usize = 2 << 20;
const UDP_BURST_BYTES: usize = 1 << 20;

pub(super) fn largest(sizes: Sizes) -> usize {
    sizes.request.max(sizes.reply).max(1)
}

pub(super) fn tcp_client(load: &Settings, sizes: Sizes, cores: usize) -> Limits {
    // A connection is opened while the one that it replaces is still closing.
    let each_core = load.connections.div_ceil(cores).max(1);
    let mut limits = tcp(load, [sizes.reply, sizes.request], load.depth(), 0, cores);
    limits.streams = cores * (each_core + each_core.min(64));
    limits
}

pub(super) fn tcp_server(load: &Settings, sizes: Sizes, cores: usize, files_left: usize) -> Limits {
    let burst =
        (largest(sizes) * USUAL_DEPTH).min(TCP_BURST_BYTES / load.connections.div_ceil(cores));
    let mut limits = tcp(load, [sizes.request, sizes.reply], server_depth(load), burst, cores);
    let least = load.connections + 64;
    // Under churn a core that falls behind still holds connections that were replaced.
    let spare = load.requests_per_connection.map_or(0, |_| 4 * load.connections);
    limits.streams = (least + spare).min(files_left).max(least);
    limits
}

fn server_depth(load: &Settings) -> usize {
    load.pipeline.unwrap_or(1) as usize
}

/// For `depth` messages each way on each connection, and at times for `burst` bytes.
fn tcp(load: &Settings, sizes: [usize; 2], depth: usize, burst: usize, cores: usize) -> Limits {
    let [incoming, outgoing] = sizes.map(|size| size * depth);
    // A read that fills its buffer has to be followed by another.
    let stream_read = (incoming + 1).max(burst).next_power_of_two().clamp(4 << 10, 256 << 10);
    let each = depth.min(8).max(2 * incoming.div_ceil(stream_read));
    let reads = load.connections.div_ceil(cores) * each;
    let mut limits = common(load);
    limits.stream_buffer = outgoing.max(2 * burst).clamp(16 << 10, 4 << 20);
    limits.stream_read = stream_read;
    limits.reads_per_turn = reads.max(63).min(BYTES_PER_TURN / stream_read - 1);
    limits
}

pub(super) fn udp_client(load: &Settings, sizes: Sizes, cores: usize) -> Limits {
    udp(load, largest(sizes), load.connections, load.connections.div_ceil(cores) * load.depth())
}

/// With the buffer that each of its sockets asks for.
pub(super) fn udp_server(load: &Settings, sizes: Sizes, cores: usize) -> (Limits, usize) {
    let (size, clients) = (largest(sizes), load.connections.div_ceil(cores));
    let burst = (clients * USUAL_DEPTH).min(UDP_BURST_BYTES / size);
    let limits = udp(load, size, cores, burst.max(clients * server_depth(load)));
    (limits, socket_buffer(clients * server_depth(load).max(USUAL_DEPTH), size))
}

pub(super) fn socket_buffer(datagrams: usize, size: usize) -> usize {
    // Linux doubles it, and charges each datagram for up to twice its size and its own records.
    (datagrams * (size + 1024)).clamp(128 << 10, 64 << 20)
}

fn udp(load: &Settings, size: usize, sockets: usize, under_way: usize) -> Limits {
    let mut limits = common(load);
    limits.sockets = sockets;
    limits.datagram_size = size;
    limits.datagrams_per_turn = under_way.clamp(63, 4095).min(BYTES_PER_TURN / size);
    limits
}

/// Timeouts end every wait, so a trial needs no patience, and its drain the time for them.
fn common(load: &Settings) -> Limits {
    let mut limits = Limits::default();
    limits.patience = None;
    limits.drain += load.timeout;
    limits
}

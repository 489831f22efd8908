//! What servers have in common.

use ringlab_engine::param::{Kind, Param, Params};
use ringlab_engine::{Limits, Report};

const USUAL_CONNECTIONS: usize = 65_536;

pub(crate) const MAX_CONNECTIONS: Param = Param::new(
    "max_connections",
    Kind::Count(1, 1_000_000),
    "Close connections beyond this many; auto is what the limit on open files allows, up to 65536",
)
.auto();

pub(crate) fn most_connections(params: &Params, files_left: usize) -> usize {
    // Connections take files between their accept and their refusal too.
    let usual = (files_left - files_left / 8).clamp(1, USUAL_CONNECTIONS);
    params.number(&MAX_CONNECTIONS).map_or(usual, |most| most as usize)
}

/// Records the sizes that a server chose for its buffers.
pub(crate) fn record_sizes(limits: &Limits, report: &mut Report) {
    if limits.streams > 0 {
        report.set_effective("stream_read_bytes", limits.stream_read);
        report.set_effective("stream_buffer_bytes", limits.stream_buffer);
        report.set_effective("reads_per_turn", limits.reads_per_turn);
    } else {
        report.set_effective("datagram_bytes", limits.datagram_size);
        report.set_effective("datagrams_per_turn", limits.datagrams_per_turn);
    }
}

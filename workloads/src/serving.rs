//! What the servers of `ringlab serve` have in common.

use ringlab_engine::param::{Kind, Param, Params};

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

//! The buffers of both sides over TCP: enough that no message of a closed loop waits for one.

use ringlab_engine::Limits;

use crate::client::settings::{BYTES_PER_TURN, Settings, USUAL_DEPTH};

/// What the connections of a server's core share, to take an open loop's bursts in few reads.
const BURST_BYTES: usize = 2 << 20;

impl Settings {
    pub fn tcp_client_limits(&self, size: usize, cores: usize) -> Limits {
        // A connection is opened while the one that it replaces is still closing.
        let each_core = self.connections.div_ceil(cores).max(1);
        let mut limits = self.tcp_limits(size, self.depth(), 0, cores);
        limits.streams = cores * (each_core + each_core.min(64));
        limits
    }

    pub fn tcp_server_limits(&self, size: usize, cores: usize, files_left: usize) -> Limits {
        let burst = (size * USUAL_DEPTH).min(BURST_BYTES / self.connections.div_ceil(cores));
        let mut limits = self.tcp_limits(size, self.server_depth(), burst, cores);
        let least = self.connections + 64;
        // Under churn a core that falls behind still holds connections that were replaced.
        let spare = self.requests_per_connection.map_or(0, |_| 4 * self.connections);
        limits.streams = (least + spare).min(files_left).max(least);
        limits
    }

    /// For `depth` messages of `size` on each connection, and at times for `burst` bytes.
    fn tcp_limits(&self, size: usize, depth: usize, burst: usize, cores: usize) -> Limits {
        let under_way = size * depth;
        // A read that fills its buffer has to be followed by another.
        let stream_read = (under_way + 1).max(burst).next_power_of_two().clamp(4 << 10, 256 << 10);
        let each = depth.min(8).max(2 * under_way.div_ceil(stream_read));
        let reads = self.connections.div_ceil(cores) * each;
        let mut limits = self.limits();
        limits.stream_buffer = under_way.max(2 * burst).clamp(16 << 10, 4 << 20);
        limits.stream_read = stream_read;
        limits.reads_per_turn = reads.max(63).min(BYTES_PER_TURN / stream_read - 1);
        limits
    }
}

//! `TCP_INFO`: what the kernel knows of a connection.

use std::io;
use std::os::fd::RawFd;

use super::{Nanos, sockopt};

#[derive(Debug, Clone, Copy)]
pub(crate) struct TcpInfo {
    /// Smoothed.
    pub round_trip: Nanos,
    /// The congestion window, in bytes.
    pub window: u64,
    /// The segments with data that it has sent, and those of them that were sent again.
    pub segments: u32,
    pub retransmits: u32,
}

impl TcpInfo {
    pub fn read(socket: RawFd) -> io::Result<Self> {
        // The C libraries' `tcp_info` ends before `tcpi_data_segs_out`, so fields go by position.
        let words = sockopt::get::<40>(socket, (libc::IPPROTO_TCP, libc::TCP_INFO))?;
        let [snd_mss, rtt, snd_cwnd] = [4, 17, 20].map(|at| u64::from(words[at]));
        let [total_retrans, data_segs_out] = [words[25], words[39]];
        Ok(Self {
            round_trip: 1000 * rtt,
            window: snd_cwnd * snd_mss,
            segments: data_segs_out,
            retransmits: total_retrans,
        })
    }
}

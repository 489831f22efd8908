//! One core's connections: the options that they get once connected, and their `TCP_INFO`.
//!
//! Reading thousands as the window ends would hold up its last requests. So a few are read then, for
//! the round trip and the window, and all of them as they close, for their retransmits.

use std::io;
use std::os::fd::RawFd;
use std::sync::{Arc, PoisonError};

use super::Sockets;
use super::figures::TcpTotals;
use crate::StreamKind;
use crate::sys::socket_options::{Setting, SocketKind};
use crate::sys::sockopt::Moment;
use crate::sys::tcp_info::TcpInfo;

const READ_AT_THE_EDGE: usize = 32;

pub(in crate::trial) struct Connections {
    sockets: Arc<Sockets>,
    /// At each stream's index. It grows within its capacity.
    fds: Vec<Option<RawFd>>,
    after_reads: Vec<Setting>,
    /// How many more closes may cost a system call before the window ends. Churn soon uses them up.
    readings_left: usize,
    totals: TcpTotals,
}

impl Connections {
    pub fn new(sockets: &Arc<Sockets>, streams: usize) -> Self {
        let all = sockets.options.of_kind(SocketKind::Stream(sockets.kind));
        Self {
            sockets: Arc::clone(sockets),
            fds: Vec::with_capacity(streams),
            after_reads: all.filter(|own| own.option.moment == Moment::EachRead).cloned().collect(),
            readings_left: streams,
            totals: TcpTotals::default(),
        }
    }

    pub fn add(&mut self, index: usize, fd: RawFd, is_accepted: bool) -> io::Result<u64> {
        let calls = self.sockets.options.complete(self.sockets.kind, fd, is_accepted)?;
        self.sockets.note_connection(fd)?;
        if self.sockets.kind == StreamKind::Tcp {
            self.fds.resize(self.fds.len().max(index + 1), None);
            self.fds[index] = Some(fd);
        }
        Ok(calls)
    }

    /// If not, the connection counts as one that closed with no reading.
    pub fn needs_descriptor(&mut self) -> bool {
        let Sockets { options, kind, of_stream, .. } = &*self.sockets;
        let is_read = *kind == StreamKind::Tcp && self.readings_left > 0;
        let is_needed = is_read || of_stream.get().is_none() || !options.settings.is_empty();
        if !is_needed && *kind == StreamKind::Tcp {
            self.totals.add_closed(None);
        }
        is_needed
    }

    pub fn follows_reads(&self) -> bool {
        !self.after_reads.is_empty()
    }

    pub fn after_read(&self, index: usize) -> io::Result<u64> {
        let Some(&Some(fd)) = self.fds.get(index) else { return Ok(0) };
        self.after_reads.iter().map(|setting| setting.apply(fd, false)).sum()
    }

    pub fn end_window(&mut self) {
        self.readings_left = usize::MAX;
        let open = self.fds.iter().flatten().take(READ_AT_THE_EDGE);
        open.flat_map(|&fd| TcpInfo::read(fd)).for_each(|info| self.totals.at_edge.add(&info));
    }

    pub fn remove(&mut self, index: usize) -> u64 {
        let Some(fd) = self.fds.get_mut(index).and_then(Option::take) else { return 0 };
        let may_read = self.readings_left > 0;
        self.readings_left -= usize::from(may_read);
        self.totals.add_closed(may_read.then(|| TcpInfo::read(fd).ok()).flatten());
        may_read.into()
    }

    pub fn finish(&mut self) {
        self.readings_left = usize::MAX;
        for index in 0..self.fds.len() {
            self.remove(index);
        }
        let totals = std::mem::take(&mut self.totals);
        self.sockets.tcp.lock().unwrap_or_else(PoisonError::into_inner).add(&totals);
    }
}

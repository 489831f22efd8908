//! The modes and sizes of a core's ring, for a given load on this kernel.

use super::napi::Napi;
use super::ring::Modes;
use super::{LARGEST_CQ, memlock, options, probe, quirks};
use crate::backend::{BackendInfo, Driver, Resources, Socket, warn_if_no_udp};
use crate::param::Params;
use crate::reactor::Reactor;
use crate::{Error, Limits, Report, Result, StreamKind, Worker};

pub(crate) struct Config {
    pub(super) modes: Modes,
    pub(super) napi: Option<Napi>,
    pub(super) scan: bool,
    pub(super) sq_entries: u32,
    pub(super) cq_entries: u32,
    /// In the buffer ring, if there is one.
    pub(super) buffers: usize,
    /// After how many bytes a stream's multishot receive ends, or 0 if the kernel can't be told.
    pub(super) receive_limit: u32,
}

impl Config {
    /// The size of the buffer ring, if there is one.
    pub(super) fn buffer_ring(&self) -> Option<usize> {
        self.modes.buffer_ring.then_some(self.buffers)
    }

    /// What each core's ring counts as, where rings are locked memory.
    pub(super) fn ring_bytes(&self) -> usize {
        memlock::ring_bytes(self.sq_entries, self.cq_entries, self.buffer_ring().unwrap_or(0))
    }
}

impl Driver for Config {
    const INFO: BackendInfo = BackendInfo {
        name: "io_uring",
        about: "io_uring, with every tuning that the kernel has",
        params: options::PARAMS,
        probe: probe::features,
    };
    const COUNTS_SYSCALLS: bool = true;

    fn has_pollers(params: &Params) -> bool {
        params.switch(&options::SQPOLL) == Some(true)
    }

    fn configure(params: &Params, load: &Limits, report: &mut Report) -> Result<Self> {
        options::refuse_conflicts(params)?;
        if load.stream_kind == StreamKind::Unix && params.switch(&options::ZERO_COPY) == Some(true)
        {
            return Err(Error::Unavailable(
                "--uring-zero-copy doesn't work on Unix sockets; leave it out, or use --protocol tcp"
                    .to_owned(),
            ));
        }
        let no_iowait = probe::basics()?.is_feature_no_iowait();
        let modes = options::resolve(params, load, &probe::THIS_KERNEL, report)?;
        let napi = Napi::resolve(params, || probe::missing(&options::NAPI), report)?;
        warn_if_no_udp(
            load,
            &[options::SKIP_SUCCESS, options::PLAIN_SEND, options::SCAN],
            params,
            report,
        );
        let scan = params.switch(&options::SCAN) == Some(true) && load.sockets > 0;
        if scan {
            report.set_effective(options::SPIN.name, true);
        }

        // A multishot receive takes one more buffer to find that its socket is empty.
        let (per_turn, sockets) =
            (load.datagrams_per_turn.max(load.reads_per_turn), load.sockets + load.streams);
        let enough = (per_turn + 1).next_power_of_two().min(options::MOST_ENTRIES);
        let buffers = params.number(&options::BUFFERS).map_or(enough, |asked| asked as usize);
        let (sq_entries, cq_entries) = if let Some(asked) = params.number(&options::ENTRIES) {
            (asked as usize, 4 * asked as usize)
        } else {
            // Rings count against the locked-memory limit, which all cores share.
            let sq = (per_turn + sockets).next_power_of_two().clamp(64, 512);
            let silent = modes.skip_success && load.streams == 0;
            let sends =
                if silent { 0 } else { buffers.max(load.streams) << usize::from(modes.zero_copy) };
            (sq, (buffers + sends + sockets + 1).next_power_of_two().max(2 * sq))
        };
        let cq_entries = cq_entries.min(LARGEST_CQ);
        report.set_effective(options::ENTRIES.name, sq_entries);
        report.set_effective("uring_cq_entries", cq_entries);
        report.set_effective(options::BUFFERS.name, modes.buffer_ring.then_some(buffers));
        report.set_effective("uring_no_iowait", no_iowait);
        if modes.defer_taskrun {
            report.set_effective("uring_requests_per_enter", quirks::requests_per_enter()?);
        }
        let limits_receives = load.streams > 0 && modes.multishot && probe::limits_receives();
        if load.streams > 0 {
            report.set_effective("uring_receive_limit", limits_receives);
        }
        let (sq_entries, cq_entries) = (sq_entries as u32, cq_entries as u32);
        let receive_limit = if limits_receives { load.stream_buffer as u32 } else { 0 };
        Ok(Self { modes, napi, scan, sq_entries, cq_entries, buffers, receive_limit })
    }

    fn most_unanswered(&self, sockets: usize) -> usize {
        let per_turn = if self.modes.multishot { self.buffers } else { sockets };
        // A kernel thread may be a turn behind.
        per_turn * if self.modes.sqpoll { 2 } else { 1 }
    }

    fn report(&self, report: &mut Report) {
        if let Some(napi) = &self.napi {
            napi.report(report);
        }
    }

    fn run<W: Worker>(&self, mut reactor: Reactor<W>, resources: Resources) -> Result<Reactor<W>> {
        reactor.spins = self.modes.spin || self.scan;
        Socket::make_nonblocking(&resources.sockets)?;
        super::run(self, &mut reactor, resources)?;
        Ok(reactor)
    }
}

//! NAPI busy polling: a ring that has to wait first polls the receive queues of its sockets.
//!
//! The kernel learns of a queue from what a socket receives, and says nothing if there is none, as
//! on loopback. So each core asks the sockets of its first receives.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use io_uring::{IoUring, types};

use super::files::Files;
use super::options::{NAPI, NAPI_PREFER};
use super::ring::{Completion, Op};
use crate::param::Params;
use crate::sys::socket;
use crate::{Error, Report, Result, WarningKind};

/// After this many receives without a queue, a core takes it that none will have one.
const MOST_CHECKS: u32 = 256;

/// The settings, and what the cores have found.
pub(super) struct Napi {
    time: Duration,
    prefer: bool,
    cores_with_input: AtomicUsize,
    cores_with_queue: AtomicUsize,
}

/// One core's search for a socket that has a queue.
pub(super) struct Search<'a> {
    napi: &'a Napi,
    asked: u32,
}

impl Napi {
    /// `missing` says why this kernel can't poll, if it can't.
    pub fn resolve(
        params: &Params,
        missing: impl FnOnce() -> Option<String>,
        report: &mut Report,
    ) -> Result<Option<Self>> {
        let prefer = params.switch(&NAPI_PREFER) == Some(true);
        let Some(time) = params.duration(&NAPI) else {
            if prefer {
                let message = "--uring-napi-prefer has no effect without --uring-napi";
                report.warn_as(WarningKind::OptionIneffective, message);
            }
            return Ok(None);
        };
        if let Some(cause) = missing() {
            return Err(Error::Unavailable(format!(
                "--uring-napi doesn't work here: {cause}; use a kernel that has it and \
                 CONFIG_NET_RX_BUSY_POLL, or leave it out"
            )));
        }
        // The kernel counts in microseconds.
        let time = Duration::from_micros(time.as_micros() as u64);
        report.set_effective("uring_napi_ns", time.as_nanos() as u64);
        report.set_effective(NAPI_PREFER.name, prefer);
        Ok(Some(Self { time, prefer, cores_with_input: 0.into(), cores_with_queue: 0.into() }))
    }

    pub fn start(&self, uring: &IoUring) -> io::Result<Search<'_>> {
        register(uring, self.time, self.prefer)?;
        Ok(Search { napi: self, asked: 0 })
    }

    /// Call it once every core has ended.
    pub fn report(&self, report: &mut Report) {
        let [with_input, with_queue] = [&self.cores_with_input, &self.cores_with_queue]
            .map(|cores| cores.load(Ordering::Relaxed));
        report.set_effective("uring_napi_cores", with_queue);
        if with_queue < with_input {
            report.warn_as(WarningKind::OptionIneffective, format!(
                "--uring-napi had nothing to poll on {} of {with_input} cores: their traffic came \
                 through no NAPI queue, as on loopback; use --hosts or --target with a network card",
                with_input - with_queue
            ));
        }
    }
}

impl Search<'_> {
    /// Asks the sockets that have just received, and says whether the search goes on.
    #[cold]
    pub fn look(
        &mut self,
        completions: &[Completion],
        files: &Files,
        syscalls: &mut u64,
    ) -> io::Result<bool> {
        for completion in completions.iter().filter(|completion| completion.result > 0) {
            let entry = match completion.op {
                Op::Receive => completion.index as usize,
                Op::Read => files.first_stream + completion.index as usize,
                _ => continue,
            };
            self.napi.cores_with_input.fetch_add(usize::from(self.asked == 0), Ordering::Relaxed);
            self.asked += 1;
            *syscalls += 1;
            let has_queue = socket::napi_id(files.descriptors[entry])? != 0;
            self.napi.cores_with_queue.fetch_add(usize::from(has_queue), Ordering::Relaxed);
            if has_queue || self.asked == MOST_CHECKS {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

pub(super) fn register(uring: &IoUring, time: Duration, prefer: bool) -> io::Result<()> {
    let settings = types::Napi::new().set_busy_poll_timeout(time.as_micros() as u32);
    uring.submitter().register_napi(&mut settings.set_prefer_busy_poll(prefer))
}

//! NAPI busy polling: a core that has to wait first polls the receive queues of its sockets.
//!
//! The kernel learns of a queue from what a socket receives, and says nothing if there is none, as
//! on loopback. So each core asks the sockets of its first receives.

use std::io;
use std::os::fd::RawFd;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use crate::param::{Kind, Param, Params};
use crate::sys::socket;
use crate::{Error, Report, Result, WarningKind};

/// After this many receives without a queue, a core takes it that none will have one.
const MOST_CHECKS: u32 = 256;

/// io_uring cuts a longer time to 10 ms.
pub(super) const TIME: Kind = Kind::Duration(Duration::from_micros(1), Duration::from_millis(10));

/// The settings, and what the cores have found.
pub(super) struct Napi {
    option: Param,
    pub time: Duration,
    pub prefer: bool,
    cores_with_input: AtomicUsize,
    cores_with_queue: AtomicUsize,
}

/// One core's search for a socket that has a queue.
pub(super) struct Search<'a> {
    /// `None` once it has ended, or if there is no busy polling.
    napi: Option<&'a Napi>,
    asked: u32,
}

impl Napi {
    /// Takes a backend's options for the time and the preference. `missing` says why this kernel
    /// can't poll, if it can't.
    pub fn resolve(
        [option, preference]: [Param; 2],
        params: &Params,
        missing: impl FnOnce() -> Option<String>,
        report: &mut Report,
    ) -> Result<Option<Self>> {
        let (flag, prefer) = (option.flag(), params.switch(&preference) == Some(true));
        let Some(time) = params.duration(&option) else {
            if prefer {
                let message = format!("--{} has no effect without --{flag}", preference.flag());
                report.warn_as(WarningKind::OptionIneffective, message);
            }
            return Ok(None);
        };
        if let Some(cause) = missing() {
            return Err(Error::Unavailable(format!(
                "--{flag} doesn't work here: {cause}; use a kernel that has it and \
                 CONFIG_NET_RX_BUSY_POLL, or leave it out"
            )));
        }
        // The kernel counts in microseconds.
        let time = Duration::from_micros(time.as_micros() as u64);
        report.set_effective(&format!("{}_ns", option.name), time.as_nanos() as u64);
        report.set_effective(preference.name, prefer);
        Ok(Some(Self {
            option,
            time,
            prefer,
            cores_with_input: 0.into(),
            cores_with_queue: 0.into(),
        }))
    }

    /// Call it once every core has ended.
    pub fn report(&self, report: &mut Report) {
        let [with_input, with_queue] = [&self.cores_with_input, &self.cores_with_queue]
            .map(|cores| cores.load(Ordering::Relaxed));
        report.set_effective(&format!("{}_cores", self.option.name), with_queue);
        if with_queue < with_input {
            report.warn_as(WarningKind::OptionIneffective, format!(
                "--{} had nothing to poll on {} of {with_input} cores: their traffic came \
                 through no NAPI queue, as on loopback; use --hosts or --target with a network card",
                self.option.flag(),
                with_input - with_queue
            ));
        }
    }
}

impl<'a> Search<'a> {
    pub fn new(napi: Option<&'a Napi>) -> Self {
        Self { napi, asked: 0 }
    }

    #[inline]
    pub fn goes_on(&self) -> bool {
        self.napi.is_some()
    }

    /// Asks a socket that has just received, and says how many system calls that took.
    #[cold]
    pub fn ask(&mut self, socket: RawFd) -> io::Result<u64> {
        let Some(napi) = self.napi else { return Ok(0) };
        napi.cores_with_input.fetch_add(usize::from(self.asked == 0), Ordering::Relaxed);
        self.asked += 1;
        let has_queue = socket::napi_id(socket)? != 0;
        napi.cores_with_queue.fetch_add(usize::from(has_queue), Ordering::Relaxed);
        self.napi.take_if(|_| has_queue || self.asked == MOST_CHECKS);
        Ok(1)
    }
}

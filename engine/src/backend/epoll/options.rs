//! The backend's options, and what this kernel makes of them.

use std::sync::OnceLock;

use crate::backend::{BackendInfo, Driver, Feature, Resources, Socket, warn_if_no_udp};
use crate::param::{Kind, Param, Params};
use crate::reactor::Reactor;
use crate::sys::epoll::Epoll;
use crate::{Error, Limits, Report, Result, WarningKind, Worker};

const TRIGGER: Param = Param::new(
    "epoll_trigger",
    Kind::Choice(&["edge", "level"]),
    "Whether a socket is reported when data arrives, or for as long as it has any",
)
.default("edge");

const BATCH: Param = Param::new(
    "epoll_batch",
    Kind::Count(1, 1024),
    "Datagrams for each recvmmsg or sendmmsg; 1 uses recv and sendto",
)
.default("32");

const SPIN: Param = Param::switch("epoll_spin", "Poll in place of sleeping");

const SCAN: Param =
    Param::switch("epoll_scan", "Spin, and read the UDP sockets in turn in place of watching them");

pub(crate) struct Config {
    pub(super) edge: bool,
    pub(super) batch: usize,
    spin: bool,
    pub(super) scan: bool,
    pub(super) precise_timers: bool,
}

impl Driver for Config {
    const INFO: BackendInfo = BackendInfo {
        name: "epoll",
        about: "epoll with batched receives and sends",
        params: &[TRIGGER, BATCH, SPIN, SCAN],
        probe: || probe().map(|timers| vec![timers]),
    };
    const COUNTS_SYSCALLS: bool = true;

    fn configure(params: &Params, load: &Limits, report: &mut Report) -> Result<Self> {
        let missing = probe()?.missing;
        if let Some(cause) = &missing {
            report.warn_as(WarningKind::Imprecise, format!(
                "epoll's timers are rounded up to milliseconds, as epoll_pwait2 failed: {cause}; it \
                 needs Linux 5.11, and a seccomp profile that allows it"
            ));
        }
        warn_if_no_udp(load, &[BATCH, SCAN], params, report);
        report.set_effective("epoll_precise_timers", missing.is_none());
        let scan = params.switch(&SCAN) == Some(true) && load.sockets > 0;
        if scan {
            report.set_effective(SPIN.name, true);
        }
        Ok(Self {
            edge: params.required(&TRIGGER, Params::text)? == "edge",
            batch: params.required(&BATCH, Params::number)? as usize,
            spin: scan || params.required(&SPIN, Params::switch)?,
            scan,
            precise_timers: missing.is_none(),
        })
    }

    fn most_unanswered(&self, _sockets: usize) -> usize {
        self.batch
    }

    fn run<W: Worker>(&self, mut reactor: Reactor<W>, resources: Resources) -> Result<Reactor<W>> {
        reactor.spins = self.spin;
        Socket::make_nonblocking(&resources.sockets)?;
        super::run(self, &mut reactor, resources)?;
        Ok(reactor)
    }
}

fn probe() -> Result<Feature> {
    static TIMERS: OnceLock<Result<Feature>> = OnceLock::new();
    let try_timers = || {
        let mut epoll = Epoll::new(true).map_err(|error| {
            Error::Unavailable(format!("epoll is refused: {error}; allow epoll_create1"))
        })?;
        let missing = epoll.wait(1).err().map(|error| error.to_string());
        Ok(Feature { name: "epoll_precise_timers", missing })
    };
    TIMERS.get_or_init(try_timers).clone()
}

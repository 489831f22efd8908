//! All that is settled before a thread starts, and so all that can be refused early.

use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::sockets::Sockets;
use super::{Job, role};
use crate::backend::{self, Backend};
use crate::cpu::CoreCpus;
use crate::options::{BACKEND, CORES, DURATION, HARDWARE_COUNTERS, PILOT_INTERVAL, TARGET, WARMUP};
use crate::param::Params;
use crate::report::{PinnedThread, ThreadKind};
use crate::sys::files;
use crate::{
    Error, Limits, PeerGroup, Report, Result, Role, ServerKind, Site, StreamKind, Threading, Trial,
    Warning, WarningKind, Workload, host,
};

/// Besides sockets, a core opens a doorbell, a listener, a ring or epoll, a timer, a runtime's files and clocks.
const FILES_PER_CORE: usize = 10;

pub(super) struct Plan<W> {
    pub site: Site,
    pub peer_group: Arc<PeerGroup>,
    pub workload: W,
    pub limits: Limits,
    pub sockets: Arc<Sockets>,
    /// A workload that opens no socket has none.
    pub backend: Option<Backend>,
    /// Whether each connection has a thread.
    pub is_threaded: bool,
    pub core_cpus: Vec<CoreCpus>,
    pub oversubscribed: bool,
    pub warmup: Duration,
    pub duration: Option<Duration>,
    pub pilot_interval: Option<Duration>,
    pub hardware_counters: bool,
    /// Whether it is a generator that keeps its connections until its outside server is metered.
    pub awaits_meter: bool,
}

impl<W: Workload> Plan<W> {
    /// Wrong usage is found first, as it would be wrong on any machine.
    pub fn new(job: &Job<'_>, report: &mut Report) -> Result<Self> {
        let &Job { point, site, seed, server, .. } = job;
        let role = site.role;
        let (cores, assignment) = role::assign_cpus(job)?;
        let files_left = files::files_left().saturating_sub(FILES_PER_CORE * cores);
        let peers = server.map_or(&[][..], |server| &server.addresses);
        let peer_group = Arc::default();
        let mut trial = Trial {
            params: point,
            cores,
            seed,
            peers,
            site,
            peer_group: &peer_group,
            files_left,
            ip_version: job.sockets.ip_version,
            unix_peer: server.and_then(|server| server.unix_address.as_deref()),
        };
        let params = &role::view(point, role);
        let reworded = |error: Error| error.reworded(|why| role::reword(why, role));
        let is_threaded = params.text(&BACKEND) == Some(backend::THREADS);
        let threading = if is_threaded { W::threading(&trial)? } else { Threading::SHARED_STATE };
        if is_threaded {
            trial.cores =
                backend::count_workers(threading, cores, W::INFO.name).map_err(reworded)?;
        }
        let workload = W::new(&trial)?;
        let mut limits = Limits { threading, ..workload.limits() };
        limits.check()?;
        limits.apply(&job.sockets);
        backend::limit_threads(&mut limits, report).map_err(reworded)?;
        let (sockets, mut of_sockets) = Sockets::new(job, &limits)?;
        let load = &limits.per_core(cores);
        report.set_effective(CORES.name, cores);
        if limits.streams > 0 && limits.stream_kind != StreamKind::Control {
            report.set_effective("stream_read_bytes", limits.stream_read);
            report.set_effective("stream_buffer_bytes", limits.stream_buffer);
            report.set_effective("reads_per_turn", limits.reads_per_turn);
        }
        let configure = |name| Backend::new(name, &job.backend, load, report);
        let backend = params.text(&BACKEND).map(configure).transpose().map_err(reworded)?;
        if role == Role::Client && limits.streams > 0 {
            backend::warn_of_accepts(&job.backend, report);
        }
        for warning in &mut report.warnings {
            warning.message = role::reword(&warning.message, role);
        }
        report.warnings.append(&mut of_sockets);
        let assignment = assignment?;
        files::allow_open_files(limits.sockets + limits.streams + FILES_PER_CORE * cores)?;

        report.threads = threads(&assignment.core_cpus);
        if let Some(shortage) = &assignment.shortage {
            report.warn_as(WarningKind::Oversubscribed, format!("oversubscribed: {shortage}"));
        }
        let plan = Self {
            site,
            peer_group,
            workload,
            limits,
            sockets: Arc::new(sockets),
            backend,
            is_threaded,
            core_cpus: assignment.core_cpus,
            oversubscribed: assignment.shortage.is_some(),
            warmup: params.duration(&WARMUP).unwrap_or_default(),
            duration: params.duration(&DURATION),
            pilot_interval: params.duration(&PILOT_INTERVAL).filter(|width| !width.is_zero()),
            hardware_counters: hardware_counters(params)?,
            // A count ends the server's window only when the generator has ended.
            awaits_meter: job.server_kind.is_some_and(ServerKind::is_outside)
                && params.get(DURATION.name).is_some(),
        };
        report.set_effective(HARDWARE_COUNTERS.name, plan.hardware_counters);
        report.warnings.extend(quota_warning(plan.cpu_ids().len()));
        if role == Role::Client {
            report.warnings.extend(loopback_warning(point, site)?);
        }
        Ok(plan)
    }

    /// Whether the window is set to be too short for what the kernel counts in ticks. The window of
    /// a count never is, so that all rounds of a point have the same figures.
    pub fn is_brief(&self) -> bool {
        self.duration.is_some_and(|window| window < Duration::from_nanos(host::shortest_resolved()))
    }

    /// The CPUs of all threads, each once.
    pub fn cpu_ids(&self) -> Vec<usize> {
        let mut ids: Vec<usize> =
            self.core_cpus.iter().flat_map(CoreCpus::all).map(|cpu| cpu.id).collect();
        ids.sort_unstable();
        ids.dedup();
        ids
    }
}

/// A target on the generator's own host is reached over loopback, whichever of its addresses names
/// it. Someone who typed a loopback address for a run on one host knows that, and is not warned.
fn loopback_warning(point: &Params, site: Site) -> Result<Option<Warning>> {
    let Some(target) = point.text(&TARGET) else { return Ok(None) };
    let is_loopback = |ip: IpAddr| ip.to_canonical().is_loopback() || ip.is_unspecified();
    let name = target.rsplit_once(':').map_or(target, |(name, _)| name).to_ascii_lowercase();
    let says_so = name.contains("localhost")
        || target.parse().is_ok_and(|typed: SocketAddr| is_loopback(typed.ip()));
    if says_so && site.address.is_none() {
        return Ok(None);
    }
    let is_own = |address: &&SocketAddr| {
        is_loopback(address.ip()) || host::interface_with(address.ip().to_canonical()).is_some()
    };
    Ok(point.addresses(&TARGET)?.first().filter(is_own).map(|address| {
        let message = format!(
            "--target {target} is the generator's own host, at {}, so the load stays on loopback \
             and crosses no network; to measure one, run the generator on another host",
            address.ip()
        );
        Warning::new(WarningKind::Loopback, message)
    }))
}

pub(super) fn threads(core_cpus: &[CoreCpus]) -> Vec<PinnedThread> {
    let mut threads = Vec::new();
    for (core, cpus) in core_cpus.iter().enumerate() {
        for (kind, cpu) in [ThreadKind::Worker, ThreadKind::Sqpoll].into_iter().zip(cpus.all()) {
            let (cpu, node) = (cpu.id, cpu.node);
            threads.push(PinnedThread { kind, core, cpu, node, host: None, role: None });
        }
    }
    threads
}

pub(super) fn hardware_counters(params: &Params) -> Result<bool> {
    match params.switch(&HARDWARE_COUNTERS) {
        Some(false) => Ok(false),
        None => Ok(host::missing_hardware_counters().is_none()),
        Some(true) => host::missing_hardware_counters().map_or(Ok(true), |cause| {
            Err(Error::Unavailable(format!("--hardware-counters can't be had: {cause}")))
        }),
    }
}

pub(super) fn quota_warning(cpus: usize) -> Option<Warning> {
    static QUOTA: OnceLock<Option<f64>> = OnceLock::new();
    let quota = QUOTA.get_or_init(host::cpu_quota).filter(|&quota| quota < cpus as f64)?;
    let message = format!(
        "the trial has {cpus} CPUs, and its cgroup's quota is {quota:.2}; raise the quota or use \
         fewer --cores"
    );
    Some(Warning::new(WarningKind::CpuQuota, message))
}

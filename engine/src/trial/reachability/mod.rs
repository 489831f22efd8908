//! Telling a generator that is cut off from one whose server is overloaded, or whose rate is slow.
//!
//! Requests time out in the same way in the first two cases. So a generator to which nothing has
//! come for a while probes the server's host, at a port of its own that no load can reach. With
//! `--target` it probes the other generators. While replies come, no probe is sent.

mod partition;
mod probe;

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

pub(crate) use partition::describe_partition;
use probe::Probe;

use super::Job;
use crate::reactor::Shared;
use crate::{Error, Limits, PeerGroup, Report, Result, Role, WarningKind};

const TICK: Duration = Duration::from_millis(100);
const QUIET_BEFORE_PROBING: Duration = Duration::from_millis(500);
const NOTABLE_SILENCE: Duration = Duration::from_secs(1);
const LONGEST_SILENCE: Duration = Duration::from_secs(5);

/// The peer counter of the generators that have given up. Their workloads use no counter.
const GIVEN_UP: usize = 7;

/// One process's prober and responder. On one host, and in a workload of one role, it has neither.
pub(super) struct Reachability {
    /// Where this process answers probes.
    pub address: Option<SocketAddr>,
    peer_group: Arc<PeerGroup>,
    /// Dropping the sender ends the monitor's thread.
    monitor: Option<(Sender<()>, JoinHandle<Silences>)>,
}

impl Reachability {
    pub fn start<M: Send + 'static>(
        &Job { site, server, .. }: &Job<'_>,
        limits: &Limits,
        peer_group: &Arc<PeerGroup>,
        shared: &Arc<Shared<M>>,
    ) -> Result<Self> {
        let mut own = Self { address: None, peer_group: Arc::clone(peer_group), monitor: None };
        let Some(ip) = site.address.filter(|_| site.role != Role::Main) else { return Ok(own) };
        let server = server.and_then(|server| server.probe_address);
        let probe = match (site.role, server) {
            (Role::Client, None) => Probe::ConnectionOrRefusal,
            _ if limits.sockets > 0 => Probe::Datagram,
            _ => Probe::Connection,
        };
        if server.is_none() {
            own.address = Some(probe.answer(ip).map_err(Error::os("open a port for probes"))?);
        }
        if site.role == Role::Client {
            let (peer_group, shared) = (Arc::clone(peer_group), Arc::clone(shared));
            let monitor = Monitor { probe, ip, server, rank: site.rank, peer_group, shared };
            let (sender, end) = mpsc::channel();
            let thread = thread::Builder::new().name("probe-send".to_owned());
            let thread = thread.spawn(move || monitor.run(&end));
            own.monitor = Some((sender, thread.map_err(Error::os("start a thread"))?));
        }
        Ok(own)
    }

    /// Call it after the cores have ended. If a generator is cut off, it returns the report that
    /// replaces this process's. `announce` is given if the set-up failed before the ready phase, as
    /// it does without a network.
    pub fn end(self, announce: Option<impl FnOnce()>, report: &mut Report) -> Option<Report> {
        let (sender, thread) = self.monitor?;
        drop(sender);
        let Silences { last, longest } = thread.join().expect("it only counts and probes");
        let peer_group = self.peer_group;
        if last >= LONGEST_SILENCE {
            // To tell who is cut off takes every host's report, and so the trial has to start.
            if let Some(announce) = announce {
                announce();
                wait_for(|| !peer_group.peers().is_empty());
            }
            peer_group.add(std::array::from_fn(|counter| (counter == GIVEN_UP).into()));
            wait_for(|| peer_group.sum(GIVEN_UP) > 0);
        } else if peer_group.sum(GIVEN_UP) == 0 {
            if longest >= NOTABLE_SILENCE {
                report.warn_as(WarningKind::NetworkSilence, format!(
                    "disturbed: for at least {:.1} s nothing came from other hosts, not even the \
                     answer to a probe; check the network",
                    longest.as_secs_f64()
                ));
            }
            return None;
        }
        Some(partition::unmeasured(last))
    }
}

/// After a timeout the trial fails all the same, with a cause that says less.
fn wait_for(has_come: impl Fn() -> bool) {
    let start = Instant::now();
    while !has_come() && start.elapsed() < 3 * LONGEST_SILENCE {
        thread::sleep(TICK / 10);
    }
}

#[derive(Default)]
struct Silences {
    last: Duration,
    longest: Duration,
}

struct Monitor<M> {
    probe: Probe,
    ip: IpAddr,
    server: Option<SocketAddr>,
    rank: usize,
    peer_group: Arc<PeerGroup>,
    shared: Arc<Shared<M>>,
}

impl<M> Monitor<M> {
    /// Time is added up in bounded steps, so that a process that stood still doesn't give up.
    fn run(&self, end: &Receiver<()>) -> Silences {
        let (mut silences, mut progress) = (Silences::default(), 0);
        for turn in 0.. {
            let has_ended = end.recv_timeout(TICK) != Err(RecvTimeoutError::Timeout);
            if self.peer_group.sum(GIVEN_UP) > 0 || silences.last >= LONGEST_SILENCE {
                if has_ended {
                    break;
                } else if !self.peer_group.peers().is_empty() {
                    self.shared.abort();
                }
                continue;
            }
            let has_progress = std::mem::replace(&mut progress, self.shared.progress()) != progress;
            silences.last = if has_progress { Duration::ZERO } else { silences.last + TICK };
            // A last probe keeps a cut from hiding behind the end of a short window.
            let needs_last = has_ended && (self.server.is_some() || !has_progress);
            if needs_last || silences.last >= QUIET_BEFORE_PROBING {
                let start = Instant::now();
                if self.other(turn).is_some_and(|to| !self.probe.reaches(self.ip, to)) {
                    silences.last += start.elapsed().min(probe::TIMEOUT);
                    silences.longest = silences.longest.max(silences.last);
                    if has_ended {
                        thread::sleep(TICK);
                    }
                    continue;
                }
                silences.last = Duration::ZERO;
            }
            if has_ended {
                break;
            }
        }
        silences
    }

    /// The server, or else each other generator in turn, once they are known.
    fn other(&self, turn: usize) -> Option<SocketAddr> {
        let all = self.peer_group.peers();
        self.server.or_else(|| {
            let step = 1 + turn.checked_rem(all.len().checked_sub(1)?)?;
            all[(self.rank + step) % all.len()].probe_address
        })
    }
}

//! Telling a generator that is cut off from one whose server is overloaded, or whose rate is slow.
//!
//! Requests time out in the same way in the first two cases. So a generator to which nothing has
//! come for a while probes the server's host, at a port of its own that no load can reach. With
//! `--target` it probes the other generators. While replies come, no probe is sent.

mod probe;
mod verdict;

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use probe::Probe;
pub(crate) use verdict::partition;

use super::Part;
use crate::reactor::Shared;
use crate::trial::ready::ControlSender;
use crate::{Error, Limits, PeerGroup, Ready, Report, Result, Role, Site, WarningKind};

const TICK: Duration = Duration::from_millis(100);
const QUIET_BEFORE_PROBING: Duration = Duration::from_millis(500);
const NOTABLE_SILENCE: Duration = Duration::from_secs(1);
const LONGEST_SILENCE: Duration = Duration::from_secs(5);

/// The tally of the generators that have given up. Their workloads use none.
const GIVEN_UP: usize = 7;

/// Takes from a generator's peers the last, which is where its server answers probes.
pub(super) fn split<'a>(part: &Part<'a>) -> (Part<'a>, Option<SocketAddr>) {
    match part.peers.split_last().filter(|_| part.site.address.is_some()) {
        Some((&server, peers)) => (Part { peers, ..*part }, Some(server)),
        None => (Part { ..*part }, None),
    }
}

/// One process's end of it. On one host, and in a workload of one role, it does nothing.
pub(super) struct Lifeline {
    /// Where this process answers probes. It is the last of its addresses.
    pub address: Option<SocketAddr>,
    peer_group: Arc<PeerGroup>,
    /// Dropping the sender ends the watch.
    watch: Option<(Sender<()>, JoinHandle<Silences>)>,
}

impl Lifeline {
    pub fn new<M: Send + 'static>(
        site: Site,
        server: Option<SocketAddr>,
        limits: &Limits,
        peer_group: &Arc<PeerGroup>,
        shared: &Arc<Shared<M>>,
    ) -> Result<Self> {
        let mut lifeline = Self { address: None, peer_group: Arc::clone(peer_group), watch: None };
        let Some(ip) = site.address.filter(|_| site.role != Role::Main) else {
            return Ok(lifeline);
        };
        let probe = match (site.role, server) {
            (Role::Client, None) => Probe::ConnectionOrRefusal,
            _ if limits.sockets > 0 => Probe::Datagram,
            _ => Probe::Connection,
        };
        if server.is_none() {
            lifeline.address = Some(probe.answer(ip).map_err(Error::os("open a port for probes"))?);
        }
        if site.role == Role::Client {
            let (peer_group, shared) = (Arc::clone(peer_group), Arc::clone(shared));
            let watch = Watch { probe, ip, server, place: site.rank, peer_group, shared };
            let (sender, end) = mpsc::channel();
            let thread = thread::Builder::new().name("lifeline".to_owned());
            let thread = thread.spawn(move || watch.keep(&end));
            lifeline.watch = Some((sender, thread.map_err(Error::os("start a thread"))?));
        }
        Ok(lifeline)
    }

    /// Comes after the cores have ended. If a generator is cut off, it gives what stands in for
    /// this one's report. `on_ready` is left if the set-up failed, as it does without a network.
    pub fn end(self, on_ready: Option<impl FnOnce(Ready)>, report: &mut Report) -> Option<Report> {
        let (sender, thread) = self.watch?;
        drop(sender);
        let Silences { last, longest } = thread.join().expect("it only counts and probes");
        let peer_group = self.peer_group;
        if last >= LONGEST_SILENCE {
            // Only in a trial that starts are all hosts heard, which it takes to tell who is cut off.
            if let Some(on_ready) = on_ready {
                let (addresses, control) =
                    (Vec::from_iter(self.address), ControlSender(Arc::new(drop)));
                let warnings = Vec::new();
                on_ready(Ready {
                    addresses,
                    peer_group: Arc::clone(&peer_group),
                    warnings,
                    control,
                    lead: 0,
                });
                wait_for(|| !peer_group.addresses().is_empty());
            }
            peer_group.add(std::array::from_fn(|tally| (tally == GIVEN_UP).into()));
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
        Some(verdict::unmeasured(last))
    }
}

/// Without the news the trial fails all the same, with a cause that says less.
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

struct Watch<M> {
    probe: Probe,
    ip: IpAddr,
    server: Option<SocketAddr>,
    place: usize,
    peer_group: Arc<PeerGroup>,
    shared: Arc<Shared<M>>,
}

impl<M> Watch<M> {
    /// Time is added up in bounded steps, so that a process that stood still doesn't give up.
    fn keep(&self, end: &Receiver<()>) -> Silences {
        let (mut silences, mut progress) = (Silences::default(), 0);
        for turn in 0.. {
            let has_ended = end.recv_timeout(TICK) != Err(RecvTimeoutError::Timeout);
            if self.peer_group.sum(GIVEN_UP) > 0 || silences.last >= LONGEST_SILENCE {
                if has_ended {
                    break;
                } else if !self.peer_group.addresses().is_empty() {
                    self.shared.abort();
                }
                continue;
            }
            let has_news = std::mem::replace(&mut progress, self.shared.progress()) != progress;
            silences.last = if has_news { Duration::ZERO } else { silences.last + TICK };
            // A last probe keeps a cut from hiding behind the end of a short window.
            let needs_last = has_ended && (self.server.is_some() || !has_news);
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
        let all = self.peer_group.addresses();
        self.server.or_else(|| {
            let step = 1 + turn.checked_rem(all.len().checked_sub(1)?)?;
            all[(self.place + step) % all.len()].last().copied()
        })
    }
}

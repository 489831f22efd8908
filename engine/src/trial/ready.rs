//! The ready phase, through which the harness keeps a trial's processes in step.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use crate::sys::process;
use crate::{Announcement, Nanos, PeerGroup, Warning};

/// The kernel frees the last trial's sockets and rings after an RCU grace period, which has
/// passed this long after the next is ready.
const KERNEL_CLEAN_UP: Duration = Duration::from_millis(10);

/// A process whose sockets are all open, and which waits to be told when to start.
#[derive(Clone)]
pub struct Ready {
    /// Where it can be reached. A server's addresses are its clients' peers.
    pub addresses: Vec<SocketAddr>,
    /// The same on a Unix socket.
    pub unix_address: Option<Box<str>>,
    /// Its link to the other processes of its role.
    pub peer_group: Arc<PeerGroup>,
    /// The warnings of its set-up, with which those of its report will begin.
    pub warnings: Vec<Warning>,
    pub(super) control: Arc<dyn Fn(Control) + Send + Sync>,
    /// All of its announcement but the addresses.
    own: Announcement,
}

pub(super) enum Control {
    Start(Nanos),
    StartAlone,
    SendAlerts(Sender<&'static str>),
    Prepare,
    Release,
    Stop,
}

impl Ready {
    /// One with no addresses, which ignores all commands.
    pub(super) fn new(group: &Arc<PeerGroup>, cores: usize, probes: Option<SocketAddr>) -> Self {
        let own = Announcement { probe_address: probes, ..Announcement::new(Vec::new(), cores) };
        let (peer_group, control) = (Arc::clone(group), Arc::new(drop));
        let (addresses, warnings) = (Vec::new(), Vec::new());
        Self { addresses, unix_address: None, peer_group, warnings, control, own }
    }

    /// What to pass on to the trial's other processes.
    pub fn announcement(&self) -> Announcement {
        let (addresses, unix_address) = (self.addresses.clone(), self.unix_address.clone());
        Announcement { addresses, unix_address, ..self.own }
    }

    /// The time from the choice of a start to that start which suffices on a busy machine too.
    pub const SAFE_LEAD: Duration = Duration::from_millis(20);

    /// The least such time in which a process can wake its cores, and after which its window is
    /// clear of the last trial.
    pub fn shortest_lead(cores: usize, warmup: Duration) -> Duration {
        Duration::from_micros(200 + 20 * cores as u64) + KERNEL_CLEAN_UP.saturating_sub(warmup)
    }

    /// This host's clock, on which starts are given.
    pub fn now() -> Nanos {
        process::now()
    }

    /// A time on that clock that leaves room to pass it on to all the host's processes.
    pub fn start_time() -> Nanos {
        process::now() + Self::SAFE_LEAD.as_nanos() as Nanos
    }

    /// Sleeps until a time that [`Self::start_time`] gave.
    pub fn await_time(time: Nanos) {
        std::thread::sleep(Duration::from_nanos(time.saturating_sub(process::now())));
    }

    /// Begins the warm-up at `time`. Processes that are given one time share one window.
    pub fn start_at(&self, time: Nanos) {
        (self.control)(Control::Start(time));
    }

    /// Begins the warm-up as soon as all cores can hear of it, in a process that has no partner.
    pub fn start_alone(&self) {
        (self.control)(Control::StartAlone);
    }

    /// Waits for each alert of its cores, and ends when they have.
    pub fn alerts(&self) -> impl Iterator<Item = &'static str> + Send + use<> {
        let (sender, alerts) = mpsc::channel();
        (self.control)(Control::SendAlerts(sender));
        alerts.into_iter()
    }

    /// Tells the meter of an outside server that all generators have connected.
    pub fn prepare(&self) {
        (self.control)(Control::Prepare);
    }

    /// Lets the generator of an outside server close its connections, once that has been metered.
    pub fn release(&self) {
        (self.control)(Control::Release);
    }

    /// Lets a server end, once its clients have. A window that is still open closes now.
    pub fn stop(&self) {
        (self.control)(Control::Stop);
    }
}

//! A trial's processes, and how whoever runs them keeps them in step.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};

use serde::{Deserialize, Serialize};

use super::PeerGroup;
use crate::sys::process;
use crate::{Nanos, Warning};

/// What one process does in a trial.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// All of a workload that has no server and client.
    Main,
    /// The side under test. It serves from when it is ready until it is stopped.
    Server,
    /// The load generator.
    Client,
}

/// A process whose sockets are all open, and which waits to be told when to start.
#[derive(Debug, Clone)]
pub struct Ready {
    /// Where it can be reached. A server's addresses are its clients' peers.
    pub addresses: Vec<SocketAddr>,
    /// Its link to the other processes of its role.
    pub peer_group: Arc<PeerGroup>,
    /// The warnings of its set-up, with which those of its report will begin.
    pub warnings: Vec<Warning>,
    pub(crate) control: ControlSender,
    /// How long its own cores need to hear of a start.
    pub(crate) lead: Nanos,
}

#[derive(Debug)]
pub(crate) enum Control {
    Start(Nanos),
    SendAlerts(Sender<&'static str>),
    Stop,
}

#[derive(Clone)]
pub(crate) struct ControlSender(pub Arc<dyn Fn(Control) + Send + Sync>);

impl fmt::Debug for ControlSender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ControlSender")
    }
}

impl Ready {
    /// A time on this host's clock that leaves room to pass it on to all its processes.
    pub fn start_time() -> Nanos {
        process::now() + 20_000_000
    }

    /// Sleeps until a time that [`Self::start_time`] gave.
    pub fn await_time(time: Nanos) {
        std::thread::sleep(std::time::Duration::from_nanos(time.saturating_sub(process::now())));
    }

    /// Begins the warm-up at `time`. Processes that are given one time share one window.
    pub fn start_at(&self, time: Nanos) {
        (self.control.0)(Control::Start(time));
    }

    /// Begins the warm-up as soon as it can, in a process that has no partner to wait for.
    pub fn start_alone(&self) {
        self.start_at(process::now() + self.lead);
    }

    /// Waits for each alert of its cores, and ends when they have.
    pub fn alerts(&self) -> impl Iterator<Item = &'static str> + Send + use<> {
        let (sender, alerts) = mpsc::channel();
        (self.control.0)(Control::SendAlerts(sender));
        alerts.into_iter()
    }

    /// Lets a server end, once its clients have. A window that is still open closes now.
    pub fn stop(&self) {
        (self.control.0)(Control::Stop);
    }
}

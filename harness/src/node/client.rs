//! The harness's end of the conversation with a node.

use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use ringlab_engine::Result;

use super::NODE_COMMAND;
use super::process::{OwnedChild, copy_of_self, could_not, describe_end, in_background};
use super::protocol::{self, BEAT, FromNode, Job, Outcome, PATIENCE_SECONDS, Pulse, ToNode, Wake};

/// How long a node gets to end its trial and leave, before it is killed.
const LEAVING_TIME: Duration = Duration::from_secs(2);
/// A signal sent to all of a run's processes, as by a job scheduler, may end the trial a moment
/// before it arrives here. That is an interruption, and no failure of the trial.
const SIGNAL_SKEW: Duration = Duration::from_millis(50);

enum Event {
    /// From the node with this process id, or `None` once it has closed its output.
    Node(u32, Option<FromNode>),
    Interrupt,
}

/// Runs trials on a node, which it starts when needed and replaces if it dies.
pub(crate) struct Client {
    sender: Sender<Event>,
    events: Receiver<Event>,
    pulse: Pulse,
    node: Option<OwnedChild>,
}

/// Makes [`Client::run`] give up, from any thread.
pub(crate) struct Interrupter(Sender<Event>);

impl Interrupter {
    /// Returns whether the client was still there to hear it.
    pub(crate) fn interrupt(&self) -> bool {
        self.0.send(Event::Interrupt).is_ok()
    }
}

impl Client {
    pub(crate) fn new() -> Self {
        let (sender, events) = mpsc::channel();
        Self { sender, events, pulse: Pulse::new(), node: None }
    }

    pub(crate) fn interrupter(&self) -> Interrupter {
        Interrupter(self.sender.clone())
    }

    /// Runs one trial, and calls `on_beat` once a second. Gives `None` if it is interrupted.
    pub(crate) fn run(&mut self, job: &Job, on_beat: impl FnMut()) -> Result<Option<Outcome>> {
        let outcome = self.converse(job, on_beat)?;
        if matches!(outcome, Some(Outcome::Failed(_))) {
            if self.await_event(SIGNAL_SKEW, |event| matches!(event, Event::Interrupt)) {
                return Ok(None);
            }
            // Whatever went wrong, the next trial gets a node that had no part in it.
            self.node = None;
        }
        Ok(outcome)
    }

    /// Runs nothing until `time`, and calls `on_beat` once a second. False if it is interrupted.
    pub(crate) fn rest_until(&mut self, time: Instant, mut on_beat: impl FnMut()) -> bool {
        while let Some(left) = time.checked_duration_since(Instant::now()) {
            // A node would take a long silence for this process's end.
            self.node = None;
            if self.await_event(left.min(BEAT), |event| matches!(event, Event::Interrupt)) {
                return false;
            }
            on_beat();
        }
        true
    }

    fn converse(&mut self, job: &Job, mut on_beat: impl FnMut()) -> Result<Option<Outcome>> {
        let mut current = self.submit(job)?;
        let loss = loop {
            match self.pulse.wait(&self.events) {
                Wake::Beat => {
                    self.send(&ToNode::Heartbeat);
                    on_beat();
                }
                Wake::Silence => {
                    self.node = None;
                    break format!("did not answer for {PATIENCE_SECONDS} s, and was ended");
                }
                Wake::Event(Event::Interrupt) => return Ok(None),
                Wake::Event(Event::Node(pid, _)) if pid != current => {}
                Wake::Event(Event::Node(_, message)) => {
                    self.pulse.heard();
                    match message {
                        Some(FromNode::Heartbeat) => {}
                        Some(FromNode::Ended(outcome)) => return Ok(Some(outcome)),
                        // This process was suspended, as by Ctrl-Z. The trial is not to blame.
                        Some(FromNode::GaveUp) => {
                            self.node = None;
                            current = self.submit(job)?;
                        }
                        None => break describe_end(self.node.take().expect("it ran a job").end()),
                    }
                }
            }
        };
        Ok(Some(Outcome::Failed(format!("the node that ran the trial {loss}"))))
    }

    /// Returns the process id of the node that got the job.
    fn submit(&mut self, job: &Job) -> Result<u32> {
        let node = match self.node.take() {
            Some(node) => node,
            None => self.launch()?,
        };
        let pid = self.node.insert(node).0.id();
        self.send(&ToNode::Run(job.clone()));
        Ok(pid)
    }

    fn launch(&mut self) -> Result<OwnedChild> {
        // In a group of its own, so that Ctrl-C and Ctrl-Z reach this process and never a trial.
        let spawned = copy_of_self(NODE_COMMAND).stdout(Stdio::piped()).process_group(0).spawn();
        let mut node = OwnedChild(spawned.map_err(could_not("start the node process"))?);
        let output = node.0.stdout.take().expect("stdout is piped");
        let (pid, sender) = (node.0.id(), self.sender.clone());
        in_background(move || {
            let mut messages = protocol::receive(output).flatten().map(Some).chain([None]);
            let _ = messages.try_for_each(|message| sender.send(Event::Node(pid, message)));
        })?;
        self.pulse = Pulse::new();
        Ok(node)
    }

    fn send(&mut self, message: &ToNode) {
        if let Some(stdin) = self.node.as_mut().and_then(|node| node.0.stdin.as_mut()) {
            // If the node has left, its output ends too, and tells why.
            let _ = protocol::send(stdin, message);
        }
    }

    /// Whether a wanted event comes in time. Others are dropped.
    fn await_event(&self, time: Duration, is_wanted: impl Fn(&Event) -> bool) -> bool {
        let deadline = Instant::now() + time;
        let next =
            || self.events.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok();
        std::iter::from_fn(next).any(|event| is_wanted(&event))
    }
}

impl Drop for Client {
    /// Lets the node reap its trial, so that no process is left when the harness exits.
    fn drop(&mut self) {
        if let Some(mut node) = self.node.take() {
            drop(node.0.stdin.take());
            let has_left =
                |event: &Event| matches!(event, Event::Node(pid, None) if *pid == node.0.id());
            self.await_event(LEAVING_TIME, has_left);
        }
    }
}

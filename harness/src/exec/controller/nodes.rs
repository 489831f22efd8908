//! Keeps a node on every host: checks handshakes, and drops nodes that exit or fall silent.

use std::time::{Duration, Instant};

use ringlab_engine::{Error, Result};

use super::link::{Link, LinkEvent};
use super::{Controller, Event, Input};
use crate::exec::handshake::Handshake;
use crate::exec::node::ON_A_TERMINAL;
use crate::exec::protocol::FromNode;
use crate::exec::wire::{Line, TIMEOUT_SECONDS, Wake};
use crate::model::MachineId;
use crate::text;

/// After this many seconds of a launch, the user is told what it waits for.
const SLOW_LAUNCH: u32 = 3;
/// The least time for a launcher that prompts, as for a password.
const TYPING_TIME: Duration = Duration::from_mins(2);
/// What a shell, `env` and `srun` exit with when they can't run a program.
const CANNOT_RUN: [i32; 3] = [2, 126, 127];
const CHECK_LAUNCHER: &str = "see that this command works, or give another --launcher";

impl Controller {
    /// Launches a node on each host that has none, and waits for its handshake.
    pub(super) fn connect_all(&mut self) -> Result<()> {
        // What happened since the last trial is no part of the next.
        while let Ok(input) = self.inputs.try_recv() {
            self.handle(input)?;
        }
        self.pending.clear();
        let mut faults: Vec<(usize, String)> = Vec::new();
        loop {
            let is_open =
                |host: &usize| self.writer(*host).is_none() && faults.iter().all(|f| f.0 != *host);
            let awaited: Vec<usize> = (0..self.nodes.len()).filter(is_open).collect();
            if awaited.is_empty() {
                break;
            }
            for &host in &awaited {
                // Launchers that prompt take turns, or one would read another's password.
                let is_taken = self.is_prompting();
                let node = &mut self.nodes[host];
                if node.link.is_none() && !(node.wants_terminal && is_taken) {
                    self.links_opened += 1;
                    let (id, has_terminal) = (self.links_opened, node.wants_terminal);
                    node.link = Some(Link::open(
                        id,
                        &node.command,
                        has_terminal,
                        &self.sender,
                        self.notify,
                    )?);
                }
            }
            // Hosts that fail alike do so at about the same time, and a slow one is not waited for.
            let deadline =
                (!faults.is_empty()).then(|| Instant::now() + Duration::from_millis(200));
            match self.next(deadline)? {
                Event::Lost(host, cause) => faults.push((host, cause)),
                Event::WantsTerminal(host) => {
                    (self.nodes[host].link, self.nodes[host].wants_terminal) = (None, true);
                }
                Event::Deadline => break,
                _ => {}
            }
        }
        faults.sort();
        let Some((_, first)) = faults.first() else { return Ok(()) };
        let others = faults[1..].iter().map(|&(host, _)| host);
        Err(Error::Failed(match faults.len() {
            1 => first.clone(),
            _ => format!("{first} ({} failed too)", self.spell(others)),
        }))
    }

    pub(super) fn next(&mut self, deadline: Option<Instant>) -> Result<Event> {
        loop {
            if let Some(event) = self.pending.pop_front() {
                return Ok(event);
            }
            match self.ticker.wait(&self.inputs, deadline) {
                Wake::Event(input) => self.handle(input)?,
                Wake::Deadline => return Ok(Event::Deadline),
                Wake::Beat => {
                    (0..self.nodes.len()).for_each(|host| self.count_silence(host));
                    self.pending.push_back(Event::Beat);
                }
            }
        }
    }

    fn handle(&mut self, input: Input) -> Result<()> {
        let Input::Link(id, event) = input else {
            self.was_interrupted = true;
            return Err(Error::Failed("interrupted".to_owned()));
        };
        let mut links = self.nodes.iter_mut().map(|node| node.link.as_mut()).enumerate();
        let found = links.find_map(|(host, link)| Some((host, link.filter(|link| link.id == id)?)));
        let Some((host, link)) = found else { return Ok(()) };
        let is_connected = link.writer.is_some();
        match event {
            LinkEvent::Line(Line::Message(FromNode::Handshake(handshake)), _) if !is_connected => {
                link.silent_beats = 0;
                link.connect(&self.hosts[host].name)?;
                match self.accept(host, *handshake) {
                    Ok(()) => self.pending.push_back(Event::Connected),
                    Err(problem) => self.lose(host, &problem),
                }
            }
            LinkEvent::Line(Line::Message(FromNode::Handshake(_)), _) => self.lose(
                host,
                "has several nodes; give each its own name in --hosts, and have --launcher start \
                 one, as srun does with --ntasks=1",
            ),
            LinkEvent::Line(Line::Garbled(cause), _) if is_connected => {
                self.lose(host, &format!("sent a message that can't be read ({cause})"));
            }
            LinkEvent::Line(received, time) if is_connected => {
                link.silent_beats = 0;
                if let Line::Message(message) = received {
                    self.pending.push_back(Event::Message(host, message, time));
                }
            }
            LinkEvent::WantsTerminal if !is_connected && !link.has_terminal => {
                self.pending.push_back(Event::WantsTerminal(host));
            }
            LinkEvent::Line(..) | LinkEvent::WantsTerminal => {}
            LinkEvent::Closed => {
                let (end, status) = link.describe_exit();
                let cause = match &self.launcher {
                    None => end,
                    Some(_) if is_connected => format!("was lost: its launcher {end}"),
                    Some(launcher) => {
                        let is_missing = status.is_some_and(|code| CANNOT_RUN.contains(&code))
                            || end.contains(&launcher.binary);
                        let remedy = if link.has_printed(ON_A_TERMINAL) {
                            "it gave the node a terminal, so launch without one, as with ssh -T"
                        } else if is_missing {
                            "copy ringlab there, or say where it is with --remote-binary"
                        } else {
                            CHECK_LAUNCHER
                        };
                        self.launch_failure(host, &end, remedy)
                    }
                };
                self.lose(host, &cause);
            }
        }
        Ok(())
    }

    fn accept(&mut self, host: usize, mut handshake: Handshake) -> std::result::Result<(), String> {
        if let Some(problem) = handshake.build.mismatch(&self.build) {
            return Err(format!("can't take part: {problem}"));
        }
        let known = &mut self.hosts[host].machine;
        if known.is_null() {
            *known = handshake.machine.take();
        } else if let Some((what, then, now)) =
            MachineId::of(known).change(&MachineId::of(&handshake.machine))
        {
            return Err(format!(
                "began the run with the {what} {then}, and now has {now}, so their trials can't be \
                 mixed; bring it back as it began, or start a new run"
            ));
        }
        self.nodes[host].handshake = handshake;
        Ok(())
    }

    fn launch_failure(&self, host: usize, end: &str, remedy: &str) -> String {
        let words = self.nodes[host].command.iter().map(|word| text::shell_word(word));
        format!("started no node: `{}` {end}; {remedy}", words.collect::<Vec<_>>().join(" "))
    }

    fn count_silence(&mut self, host: usize) {
        let Some(link) = &mut self.nodes[host].link else { return };
        link.silent_beats += 1;
        let (beats, has_terminal) = (link.silent_beats, link.has_terminal);
        let Some(launcher) = self.launcher.as_ref().filter(|_| link.writer.is_none()) else {
            if beats >= TIMEOUT_SECONDS {
                self.lose(host, &format!("did not answer for {TIMEOUT_SECONDS} s"));
            }
            return;
        };
        let output = link.last_output();
        let limit = launcher.timeout.max(if has_terminal { TYPING_TIME } else { Duration::ZERO });
        // The first beat may come at any time.
        if Duration::from_secs(u64::from(beats - 1)) >= limit {
            let end = format!("gave no answer within the --launch-timeout of {limit:?}{output}");
            self.lose(host, &self.launch_failure(host, &end, CHECK_LAUNCHER));
        } else if beats == SLOW_LAUNCH && !self.is_prompting() {
            (self.notify)(&format!("waiting for {}{output}", self.spell([host])));
        }
    }

    fn is_prompting(&self) -> bool {
        let mut links = self.nodes.iter().filter_map(|node| node.link.as_ref());
        links.any(|link| link.has_terminal && link.writer.is_none())
    }

    /// `cause` is worded to follow the host's name.
    fn lose(&mut self, host: usize, cause: &str) {
        self.nodes[host].link = None;
        let who = if self.is_remote() {
            self.spell([host])
        } else {
            "the node that ran the trial".into()
        };
        self.pending.push_back(Event::Lost(host, format!("{who} {cause}")));
    }
}

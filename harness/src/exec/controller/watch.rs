//! Keeping a node on every host: admitting those that greet, and giving up those that end or fall silent.

use std::time::{Duration, Instant};

use ringlab_engine::Error;

use super::link::{Link, Signs};
use super::{Event, Fleet, Going, Halt, News};
use crate::exec::hello::{Hello, machine_change};
use crate::exec::node::ON_A_TERMINAL;
use crate::exec::protocol::FromNode;
use crate::exec::wire::{Line, PATIENCE_SECONDS, Wake};
use crate::{console, text};

/// After this many seconds of a launch, the user is told what it waits for.
const SLOW_LAUNCH: u32 = 3;
/// The least time for a launcher that asks a question.
const TYPING_TIME: Duration = Duration::from_secs(120);
/// What a shell, `env` and `srun` exit with when they can't run a program.
const CANNOT_RUN: [i32; 3] = [2, 126, 127];
const CHECK_LAUNCHER: &str = "see that this command works, or give another --launcher";

impl Fleet {
    /// Sees to it that every host has a node, and that the hosts are still what they were.
    pub(super) fn muster(&mut self) -> Going<()> {
        // What happened since the last trial is no part of the next.
        while let Ok(event) = self.events.try_recv() {
            self.digest(event)?;
        }
        self.pending.clear();
        let mut faults: Vec<(usize, String)> = Vec::new();
        loop {
            let is_open =
                |host: &usize| self.outbox(*host).is_none() && faults.iter().all(|f| f.0 != *host);
            let awaited: Vec<usize> = (0..self.nodes.len()).filter(is_open).collect();
            if awaited.is_empty() {
                break;
            }
            for &host in &awaited {
                // Those that ask questions take turns, or one would read another's password.
                let is_taken = awaited.iter().filter_map(|&other| self.nodes[other].link.as_ref());
                let is_taken = is_taken.into_iter().any(|link| link.has_terminal);
                let node = &mut self.nodes[host];
                if node.link.is_none() && !(node.wants_terminal && is_taken) {
                    self.links_opened += 1;
                    let (id, has_terminal) = (self.links_opened, node.wants_terminal);
                    node.link = Some(Link::open(id, &node.command, has_terminal, &self.sender)?);
                }
            }
            // Hosts that fail alike do so at about the same time, and a slow one is not waited for.
            let deadline =
                (!faults.is_empty()).then(|| Instant::now() + Duration::from_millis(200));
            match self.next(deadline)? {
                News::Lost(host, cause) => faults.push((host, cause)),
                News::WantsTerminal(host) => {
                    (self.nodes[host].link, self.nodes[host].wants_terminal) = (None, true);
                }
                News::Deadline => break,
                _ => {}
            }
        }
        faults.sort();
        let Some((_, first)) = faults.first() else { return Ok(()) };
        let others = faults[1..].iter().map(|&(host, _)| host);
        Err(Halt::Broken(Error::Failed(match faults.len() {
            1 => first.clone(),
            _ => format!("{first} ({} failed too)", self.spell(others)),
        })))
    }

    /// Sleeps until there is news.
    pub(super) fn next(&mut self, deadline: Option<Instant>) -> Going<News> {
        loop {
            if let Some(news) = self.pending.pop_front() {
                return Ok(news);
            }
            match self.pulse.wait(&self.events, deadline) {
                Wake::Event(event) => self.digest(event)?,
                Wake::Deadline => return Ok(News::Deadline),
                Wake::Beat => {
                    (0..self.nodes.len()).for_each(|host| self.count_silence(host));
                    self.pending.push_back(News::Beat);
                }
            }
        }
    }

    fn digest(&mut self, event: Event) -> Going<()> {
        let Event::Link(id, signs) = event else { return Err(Halt::Interrupted) };
        let mut links = self.nodes.iter_mut().map(|node| node.link.as_mut()).enumerate();
        let found = links.find_map(|(host, link)| Some((host, link.filter(|link| link.id == id)?)));
        let Some((host, link)) = found else { return Ok(()) };
        let has_greeted = link.outbox.is_some();
        match signs {
            Signs::Line(Line::Message(FromNode::Hello(hello)), _) if !has_greeted => {
                link.silent_beats = 0;
                link.greet(&self.hosts[host].name)?;
                match self.admit(host, hello) {
                    Ok(()) => self.pending.push_back(News::Greeted),
                    Err(objection) => self.lose(host, &objection),
                }
            }
            Signs::Line(Line::Message(FromNode::Hello(_)), _) => self.lose(
                host,
                "has several nodes; give each its own name in --hosts, and have --launcher start \
                 one, as srun does with --ntasks=1",
            ),
            Signs::Line(Line::Garbled(cause), _) if has_greeted => {
                self.lose(host, &format!("sent a message that can't be read ({cause})"));
            }
            Signs::Line(heard, time) if has_greeted => {
                link.silent_beats = 0;
                if let Line::Message(message) = heard {
                    self.pending.push_back(News::Said(host, message, time));
                }
            }
            Signs::WantsTerminal if !has_greeted && !link.has_terminal => {
                self.pending.push_back(News::WantsTerminal(host));
            }
            Signs::Line(..) | Signs::WantsTerminal => {}
            Signs::Closed => {
                let (end, status) = link.ending();
                let cause = match &self.launcher {
                    None => end,
                    Some(_) if has_greeted => format!("was lost: its launcher {end}"),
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
                        self.unlaunched(host, &end, remedy)
                    }
                };
                self.lose(host, &cause);
            }
        }
        Ok(())
    }

    fn admit(&mut self, host: usize, hello: Hello) -> std::result::Result<(), String> {
        if let Some(objection) = hello.build.objection(&self.build) {
            return Err(format!("can't take part: {objection}"));
        }
        let known = &mut self.hosts[host].machine;
        if known.is_null() {
            *known = hello.machine;
        } else if let Some((what, then, now)) = machine_change(known, &hello.machine) {
            return Err(format!(
                "began the run with the {what} {then}, and now has {now}, so their trials can't be \
                 mixed; bring it back as it began, or start a new run"
            ));
        }
        self.nodes[host].identity = *hello.identity;
        Ok(())
    }

    fn unlaunched(&self, host: usize, end: &str, remedy: &str) -> String {
        let words = self.nodes[host].command.iter().map(|word| text::shell_word(word));
        format!("started no node: `{}` {end}; {remedy}", words.collect::<Vec<_>>().join(" "))
    }

    fn count_silence(&mut self, host: usize) {
        let Some(link) = &mut self.nodes[host].link else { return };
        link.silent_beats += 1;
        let (beats, has_terminal) = (link.silent_beats, link.has_terminal);
        let Some(launcher) = self.launcher.as_ref().filter(|_| link.outbox.is_none()) else {
            if beats >= PATIENCE_SECONDS {
                self.lose(host, &format!("did not answer for {PATIENCE_SECONDS} s"));
            }
            return;
        };
        let said = link.last_words();
        let limit = launcher.timeout.max(if has_terminal { TYPING_TIME } else { Duration::ZERO });
        // The first beat may come at any time.
        if Duration::from_secs(u64::from(beats - 1)) >= limit {
            let end = format!("gave no answer within the --launch-timeout of {limit:?}{said}");
            self.lose(host, &self.unlaunched(host, &end, CHECK_LAUNCHER));
        } else if beats == SLOW_LAUNCH && !self.is_asking() {
            console::note(&format!("waiting for {}{said}", self.spell([host])));
        }
    }

    fn is_asking(&self) -> bool {
        let mut links = self.nodes.iter().filter_map(|node| node.link.as_ref());
        links.any(|link| link.has_terminal && link.outbox.is_none())
    }

    /// `cause` is worded to follow the host's name.
    fn lose(&mut self, host: usize, cause: &str) {
        self.nodes[host].link = None;
        let who = if self.is_remote() {
            self.spell([host])
        } else {
            "the node that ran the trial".into()
        };
        self.pending.push_back(News::Lost(host, format!("{who} {cause}")));
    }
}

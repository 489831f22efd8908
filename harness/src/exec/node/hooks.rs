//! The process that runs a trial's set-up and teardown, as its node sees it.

use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::sync::mpsc::{Receiver, Sender};
use std::time::Duration;

use ringlab_engine::{Error, Result};

use super::{Event, Node};
use crate::exec::HOOKS_COMMAND;
use crate::exec::commands::hooks::{FromHooks, Hooks, ToHooks};
use crate::exec::process::{copy_of_self, describe_end, spawn_detached};
use crate::exec::protocol::FromNode;
use crate::exec::wire::{self, Line, Writer};
use crate::machine::settings;

/// Dropping it starts the teardown, and doesn't wait for that.
pub(super) struct HooksProcess {
    child: Child,
    pub(super) writer: Writer,
    stage: Stage,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    SettingUp,
    Waiting,
    TearingDown,
}

pub(super) enum HooksEvent {
    SetUp(Option<String>),
    /// Its output has ended, with its last message.
    Closed(Option<FromHooks>),
}

impl HooksProcess {
    fn spawn(hooks: Hooks, events: &Sender<Event>) -> Result<Self> {
        let mut command = copy_of_self(HOOKS_COMMAND);
        // In a group of its own, as the node's may be killed as a whole.
        let spawned = command.process_group(0).stdout(Stdio::piped()).spawn();
        let mut child = spawned.map_err(Error::os("start the set-up's process"))?;
        let writer = Writer::new(child.stdin.take().expect("it is piped"), Duration::MAX)?;
        let (output, events) = (child.stdout.take().expect("it is piped"), events.clone());
        spawn_detached(move || {
            let mut last = None;
            for line in wire::receive(output) {
                match line {
                    Line::Message(FromHooks::SetUp(failure)) => {
                        drop(events.send(Event::Hooks(HooksEvent::SetUp(failure))));
                    }
                    Line::Message(message) => last = Some(message),
                    _ => {}
                }
            }
            drop(events.send(Event::Hooks(HooksEvent::Closed(last))));
        })?;
        writer.send(&ToHooks::SetUp(hooks));
        Ok(Self { child, writer, stage: Stage::SettingUp })
    }

    /// Reaps it once it has closed its output, and gives the cause of a failure.
    fn finish(mut self, last: Option<FromHooks>) -> Option<String> {
        let end = describe_end(self.child.wait());
        match last {
            Some(FromHooks::TornDown(failure)) => failure,
            _ => Some(format!("the process that runs the set-up and the teardown {end}")),
        }
    }
}

impl Node<'_> {
    pub(super) fn set_up(&mut self, hooks: Option<Hooks>) {
        match hooks.map(|hooks| HooksProcess::spawn(hooks, &self.events)) {
            Some(Ok(process)) => self.hooks = Some(process),
            Some(Err(error)) => self.report_set_up(Some(error.to_string())),
            None => self.report_set_up(None),
        }
    }

    fn report_set_up(&self, failure: Option<String>) {
        let settings = failure.map_or_else(|| Ok(settings::current()), Err);
        self.controller.send(&FromNode::SetUp(settings));
    }

    pub(super) fn tear_down(&mut self) {
        match &mut self.hooks {
            Some(hooks) => {
                hooks.writer.send(&ToHooks::TearDown);
                hooks.stage = Stage::TearingDown;
            }
            None => self.controller.send(&FromNode::TornDown(self.hooks_failure.take())),
        }
    }

    pub(super) fn on_hooks(&mut self, event: HooksEvent) {
        let Some(mut hooks) = self.hooks.take() else { return };
        match (event, hooks.stage) {
            (HooksEvent::SetUp(failure), stage) => {
                if stage == Stage::SettingUp {
                    self.report_set_up(failure);
                    hooks.stage = Stage::Waiting;
                }
                self.hooks = Some(hooks);
            }
            (HooksEvent::Closed(last), Stage::SettingUp) => {
                let cause = hooks.finish(last).unwrap_or("the set-up was called off".to_owned());
                self.report_set_up(Some(cause));
            }
            (HooksEvent::Closed(last), Stage::Waiting) => self.hooks_failure = hooks.finish(last),
            (HooksEvent::Closed(last), Stage::TearingDown) => {
                self.controller.send(&FromNode::TornDown(hooks.finish(last)));
            }
        }
    }

    /// Ends the trial for a controller that is gone, and stays for the teardown: a launcher such as
    /// `srun` would kill it along with the node.
    pub(super) fn leave(mut self, events: &Receiver<Event>) {
        let (hooks, notify) = (self.hooks.take(), self.notify);
        drop(self);
        let Some(hooks) = hooks else { return };
        hooks.writer.send(&ToHooks::TearDown);
        let last = events.iter().find_map(|event| match event {
            Event::Hooks(HooksEvent::Closed(last)) => Some(last),
            _ => None,
        });
        if let Some(failure) = hooks.finish(last.flatten()) {
            notify(&failure);
        }
    }
}

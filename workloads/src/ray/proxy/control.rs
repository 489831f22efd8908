//! How the control thread's changes reach the cores.

use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread::{self, Thread};
use std::time::Duration;

use ringlab_engine::{Mailer, Nanos};

use super::table::{Entry, Table};
use crate::ray::endpoints::{Change, LiveTable, Occupancy};
use crate::ray::proxy::gate::{Notice, Notices, Peaks};

/// The last core to get an update wakes the control thread. One that has stopped doesn't.
const LOOK_FOR_STOPPED_CORES: Duration = Duration::from_millis(20);

/// What the server's cores are told.
pub struct Mail(pub(super) Event);

pub(super) enum Event {
    Notice(Notice),
    Update(Arc<Update>),
}

/// One change of the table, on its way to every core.
pub(super) struct Update {
    removed: Option<String>,
    set: Option<Arc<Entry>>,
    has_reached: Box<[AtomicBool]>,
    cores_left: AtomicUsize,
    sender: Thread,
}

impl Update {
    pub fn apply_to(&self, table: &mut Table) {
        if let Some(name) = &self.removed {
            table.remove(name);
        }
        if let Some(entry) = &self.set {
            table.insert(Arc::clone(entry));
        }
    }

    pub fn acknowledge(&self, core: usize) {
        self.has_reached[core].store(true, Release);
        if self.cores_left.fetch_sub(1, AcqRel) == 1 {
            self.sender.unpark();
        }
    }
}

pub(super) struct Control {
    pub table: Table,
    pub peaks: Arc<Peaks>,
    pub mailer: Mailer<Mail>,
}

impl Control {
    fn send(&self, core: usize, event: Event) {
        // Mail comes back only from a core that has stopped, and so has no calls.
        drop(self.mailer.send(core, Mail(event)));
    }

    fn at_gate(&self, change: impl FnOnce(Nanos, &mut Notices)) {
        let mut notices = Notices::new();
        change(self.mailer.now(), &mut notices);
        for notice in notices {
            self.send(notice.0.core, Event::Notice(notice));
        }
    }

    fn tell_every_core(&self, update: &Arc<Update>) {
        let cores = 0..self.mailer.cores();
        cores.clone().for_each(|core| self.send(core, Event::Update(Arc::clone(update))));
        let is_done =
            |core: usize| update.has_reached[core].load(Acquire) || self.mailer.has_stopped(core);
        while !cores.clone().all(is_done) {
            thread::park_timeout(LOOK_FOR_STOPPED_CORES);
        }
    }
}

impl LiveTable for Control {
    fn apply(&mut self, change: &Change) {
        let removed = change.removed.as_ref().and_then(|name| self.table.get(name)).cloned();
        let set = change.set.as_ref().map(|endpoint| {
            let entry = self.table.entry_for(endpoint, &self.peaks);
            self.at_gate(|now, notices| entry.gate.set_terms(endpoint.deployment, now, notices));
            entry
        });
        let update = Arc::new(Update {
            removed: change.removed.clone(),
            set,
            has_reached: (0..self.mailer.cores()).map(|_| AtomicBool::new(false)).collect(),
            cores_left: AtomicUsize::new(self.mailer.cores()),
            sender: thread::current(),
        });
        self.tell_every_core(&update);
        update.apply_to(&mut self.table);
        // Only now can no core send another call there.
        if let Some(entry) = removed {
            self.at_gate(|now, notices| entry.gate.close(now, notices));
        }
    }

    fn hold(&mut self, name: &str, held: bool) {
        if let Some(entry) = self.table.get(name) {
            self.at_gate(|now, notices| entry.gate.hold(held, now, notices));
        }
    }

    fn occupancy(&self, name: &str) -> Occupancy {
        self.table.get(name).map(|entry| entry.gate.occupancy()).unwrap_or_default()
    }
}

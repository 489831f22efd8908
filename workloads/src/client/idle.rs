//! Connections that are open throughout a trial and carry nothing.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use ringlab_engine::{Nanos, Report, Result, Setup, StreamId, WarningKind};

use super::{Cx, Dialer, Split};

/// How long a core waits for the others' busy connections.
const PATIENCE: Duration = Duration::from_secs(2);

/// No event says when a stream has closed.
const TICK: Nanos = 200_000;

/// Those of a whole trial.
#[derive(Debug, Default)]
pub(crate) struct IdlePlan {
    pub total: usize,
    /// The cores that have made their busy connections.
    connected: AtomicUsize,
}

impl IdlePlan {
    pub fn new(total: usize) -> Self {
        Self { total, ..Self::default() }
    }

    /// Call it once the core has its busy connections. Those of all cores come first, as a server
    /// that deals its connections out evenly then deals out the busy ones evenly too.
    pub fn connect(&self, split: &Split, dialer: &Dialer, setup: &mut Setup<'_>) -> Result<Idle> {
        self.connected.fetch_add(1, Ordering::AcqRel);
        let (count, began) = (split.part_of(self.total, setup.core()), Instant::now());
        let is_early = || self.connected.load(Ordering::Acquire) < split.cores;
        while count > 0 && is_early() && began.elapsed() < PATIENCE {
            thread::sleep(Duration::from_nanos(TICK));
        }
        Ok(Idle { streams: dialer.connect_all(count, setup)?, ..Idle::default() })
    }

    pub fn report<'a>(&self, cores: impl Iterator<Item = &'a Idle>, report: &mut Report) {
        if let lost @ 1.. = cores.map(|core| core.lost).sum::<usize>() {
            let message = format!(
                "the server closed {lost} idle connections, so it had fewer than the {} of \
                 --idle-connections; raise its limit on connections, or its idle timeout",
                self.total
            );
            report.warn_as(WarningKind::Configuration, message);
        }
    }
}

/// Those of one core.
#[derive(Debug, Default)]
pub(crate) struct Idle {
    streams: Vec<StreamId>,
    lost: usize,
    /// While they close, how many other streams the core has.
    others: Option<usize>,
}

impl Idle {
    #[cold]
    pub fn on_lost(&mut self, stream: StreamId, cx: &mut Cx) {
        self.lost += 1;
        cx.reset(stream);
    }

    /// Resets them after the load, as their ports would else stay taken for a minute. Says when to
    /// be called again.
    pub fn close(&mut self, cx: &mut Cx) -> Option<Nanos> {
        if !self.streams.is_empty() && !cx.is_held() {
            self.others = Some(cx.open_streams() + self.lost - self.streams.len());
            self.streams.drain(..).for_each(|stream| cx.reset(stream));
        }
        self.others.take_if(|others| cx.open_streams() <= *others);
        self.others.map(|_| cx.now() + TICK)
    }

    pub fn is_closed(&self) -> bool {
        self.streams.is_empty() && self.others.is_none()
    }
}

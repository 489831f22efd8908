//! The last lines that a command printed. Reading goes on to the end, so that it never blocks.

use std::collections::VecDeque;
use std::io::Read;
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use ringlab_engine::Result;
use serde::de::IgnoredAny;

use crate::exec::process::spawn_detached;
use crate::exec::wire::{self, Line};

const KEPT_LINES: usize = 5;
/// How long to wait for the pipe's end, which a process in the background may hold open.
const END_TIME: Duration = Duration::from_millis(200);

pub(in crate::exec) struct Tail {
    lines: Arc<Mutex<VecDeque<String>>>,
    /// Disconnects at the pipe's end.
    end: Receiver<()>,
}

impl Tail {
    /// `on_line` sees the start of every line.
    pub(in crate::exec) fn follow(
        pipe: impl Read + Send + 'static,
        mut on_line: impl FnMut(&str) + Send + 'static,
    ) -> Result<Self> {
        let (reading, end) = mpsc::channel();
        let tail = Self { lines: Arc::default(), end };
        let lines = Arc::clone(&tail.lines);
        spawn_detached(move || {
            for line in wire::receive::<IgnoredAny, _>(pipe) {
                let Line::Stray(text) = line else { continue };
                on_line(&text);
                let mut lines = lines.lock().unwrap_or_else(PoisonError::into_inner);
                if lines.len() == KEPT_LINES {
                    lines.pop_front();
                }
                lines.push_back(text);
            }
            drop(reading);
        })?;
        Ok(tail)
    }

    /// The lines after a colon, if there are any. Call it once the command has ended.
    pub(in crate::exec) fn quote(&self) -> Option<String> {
        let _ = self.end.recv_timeout(END_TIME);
        let lines = self.lines.lock().unwrap_or_else(PoisonError::into_inner);
        (!lines.is_empty()).then(|| format!(": {}", Vec::from(lines.clone()).join(" | ")))
    }
}

//! What a backend reports of streams, and the worker's events that follow from it.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

use super::{Connection, End, State, Stream};
use crate::Worker;
use crate::reactor::{Count, Reactor};

/// Where an accepted connection goes.
pub(crate) enum Assigned {
    /// It is this core's stream with that index, and the worker knows.
    Here(usize),
    /// It is to be handed over to that core.
    Elsewhere(usize),
    /// There are too many, so it is to be closed.
    Refused,
}

impl<W: Worker> Reactor<W> {
    /// Finds a core for a connection that was just accepted.
    pub fn assign(&mut self) -> Assigned {
        match self.cx.shared.balancer.assign(self.cx.core()) {
            Some(core) if core == self.cx.core() => {
                self.open_accepted().map_or(Assigned::Refused, Assigned::Here)
            }
            Some(core) => Assigned::Elsewhere(core),
            None => {
                self.count_refusal();
                Assigned::Refused
            }
        }
    }

    #[cold]
    pub(in crate::reactor) fn count_refusal(&mut self) {
        self.cx.counters.add(Count::ConnectionsRefused, 1);
        self.cx.alert(
            "the server has all the connections it may have, and closes new ones; raise \
             --max-connections or ulimit -n",
        );
    }

    pub fn hand_over(&mut self, core: usize, connection: Connection) {
        let rang = self.cx.shared.hand_over(core, connection);
        self.cx.counters.add(Count::Syscalls, rang.into());
    }

    /// Counts a connection that was assigned to this core, and that it can't take.
    pub fn refuse_assigned(&mut self) {
        self.cx.shared.balancer.closed(self.cx.core());
        self.count_refusal();
    }

    /// Assigns a connection, and gives it back with its index if it stays here.
    pub fn accepted(&mut self, connection: Connection) -> Option<(usize, Connection)> {
        match self.assign() {
            Assigned::Here(index) => return Some((index, connection)),
            Assigned::Elsewhere(core) => self.hand_over(core, connection),
            Assigned::Refused => {}
        }
        None
    }

    /// Takes a connection that another core has handed over. Ask in every turn. `close` gets the
    /// connections that find no room.
    #[inline]
    pub fn adopt(&mut self, mut close: impl FnMut(Connection)) -> Option<(usize, Connection)> {
        loop {
            let connection = self.cx.shared.take_connection(self.cx.core())?;
            match self.open_accepted() {
                Some(index) => return Some((index, connection)),
                None => close(connection),
            }
        }
    }

    /// Refuses the connection if the worker's own connects, which the balancer doesn't count, have
    /// filled the core.
    pub fn open_accepted(&mut self) -> Option<usize> {
        let Some(index) = self.cx.streams.open(State::Open) else {
            self.refuse_assigned();
            return None;
        };
        let streams = &mut self.cx.streams;
        streams.table[index].accepted = true;
        streams.opened += 1;
        self.state.events += 1;
        self.worker.on_accept(streams.id(index), &mut self.cx);
        Some(index)
    }

    /// Call it for each socket once it is connected, before any of its bytes are moved.
    pub fn established(&mut self, index: usize, fd: BorrowedFd<'_>) -> io::Result<()> {
        let is_accepted = self.cx.streams.table[index].accepted;
        let calls = self.state.hooks.on_established(index, fd.as_raw_fd(), is_accepted)?;
        self.count(Count::Syscalls, calls);
        Ok(())
    }

    /// Asks, for a connection that has no descriptor, whether it needs one. If not, it is done with
    /// [`Self::established`].
    pub fn needs_descriptor(&mut self) -> bool {
        self.state.hooks.needs_descriptor()
    }

    /// Call it before a socket is closed.
    pub fn closing(&mut self, index: usize) {
        let calls = self.state.hooks.on_closing(index);
        self.count(Count::Syscalls, calls);
    }

    #[cold]
    fn follow_read(&mut self, index: usize) {
        match self.state.hooks.on_read(index) {
            Ok(calls) => self.count(Count::Syscalls, calls),
            Err(error) => self.stream_failed(index, error),
        }
    }

    /// A connect has succeeded.
    pub fn connected(&mut self, index: usize) {
        let streams = &mut self.cx.streams;
        streams.mark_changed(index);
        if streams.table[index].state == State::Connecting {
            streams.table[index].state = State::Open;
            streams.opened += 1;
            self.state.events += 1;
            self.worker.on_connect(streams.id(index), &mut self.cx);
        }
    }

    /// Hands over the result of a read, where no bytes mean the end of the input.
    ///
    /// Reads that were under way when the demand for them ended may still come.
    #[inline]
    pub fn received(&mut self, index: usize, bytes: &[u8]) {
        if self.state.follows_reads {
            self.follow_read(index);
        }
        let id = self.cx.streams.id(index);
        let Some(stream) = self.cx.streams.live(id) else { return };
        self.state.events += 1;
        if bytes.is_empty() {
            stream.input_end = End::Pending;
            self.cx.streams.mark_changed(index);
            return self.deliver_end(index);
        }
        if !stream.stash.is_empty() {
            return stream.stash.extend(bytes);
        }
        let taken = self.offer(index, bytes);
        if taken < bytes.len() {
            self.cx.counters.add(Count::ReadsPaused, 1);
            self.cx.streams.table[index].stash.extend(&bytes[taken..]);
            self.cx.streams.mark_changed(index);
        }
    }

    #[inline]
    fn offer(&mut self, index: usize, bytes: &[u8]) -> usize {
        // Set first, so that the worker can resume from inside the call.
        self.cx.streams.table[index].paused = true;
        let taken = self.worker.on_stream_data(self.cx.streams.id(index), bytes, &mut self.cx);
        self.cx.streams.table[index].paused &= taken < bytes.len();
        taken
    }

    fn deliver_end(&mut self, index: usize) {
        let id = self.cx.streams.id(index);
        let is_due =
            |stream: &&mut Stream| stream.input_end == End::Pending && stream.stash.is_empty();
        if let Some(stream) = self.cx.streams.live(id).filter(is_due) {
            stream.input_end = End::Done;
            self.worker.on_stream_end(id, &mut self.cx);
        }
    }

    /// A connect, a read or a write has failed, which ends the stream.
    #[cold]
    pub fn stream_failed(&mut self, index: usize, error: io::Error) {
        let id = self.cx.streams.id(index);
        let was_live = self.cx.streams.live(id).is_some();
        let was_reset = error.raw_os_error() == Some(libc::ECONNRESET);
        self.cx.streams.table[index].state =
            if was_reset { State::WasReset } else { State::Resetting };
        self.cx.streams.mark_changed(index);
        if was_live {
            self.state.events += 1;
            self.state.failures += 1;
            self.needs_turn();
            self.worker.on_stream_error(id, error, &mut self.cx);
        }
    }

    /// The backend has closed a stream, and its slot may be used again.
    pub fn free(&mut self, index: usize) {
        let streams = &mut self.cx.streams;
        let stream = &mut streams.table[index];
        streams.blocks.discard(&mut stream.output);
        let Stream { generation, changed, noticed, accepted, .. } = *stream;
        let generation = generation.wrapping_add(1);
        *stream = Stream { generation, changed, noticed, ..Stream::default() };
        streams.free.push(index as u32);
        if accepted {
            self.cx.shared.balancer.closed(self.cx.core());
        }
    }

    /// Tells the worker of new room, and offers again what it has asked to resume.
    #[inline]
    pub(in crate::reactor) fn serve_notices(&mut self) {
        // Those that come up on the way wait for the next turn, which keeps this one bounded.
        for _ in 0..self.cx.streams.noticed.len() {
            let index = self.cx.streams.noticed.pop_front().expect("it was counted") as usize;
            let id = self.cx.streams.id(index);
            let stream = self.cx.streams.live(id);
            if stream.is_some_and(|stream| std::mem::take(&mut stream.has_new_room)) {
                self.state.events += 1;
                self.worker.on_writable(id, &mut self.cx);
            }
            self.cx.streams.table[index].noticed = false;
            self.offer_stash(index);
        }
    }

    fn offer_stash(&mut self, index: usize) {
        let id = self.cx.streams.id(index);
        let is_due = |stream: &&mut Stream| !stream.paused && !stream.stash.is_empty();
        let Some(stream) = self.cx.streams.live(id).filter(is_due) else { return };
        let mut stash = std::mem::take(&mut stream.stash);
        self.state.events += 1;
        let taken = self.offer(index, stash.make_contiguous());
        stash.drain(..taken);
        if stash.is_empty() {
            // Enough stays that the next pause needn't allocate.
            stash.shrink_to(self.cx.streams.blocks.size);
        }
        self.cx.streams.table[index].stash = stash;
        self.cx.streams.mark_changed(index);
        self.deliver_end(index);
    }
}

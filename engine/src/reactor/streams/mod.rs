//! A core's streams, apart from their I/O.
//!
//! The worker changes what it wants of a stream, and the stream joins a list. The backend takes it
//! from there, reads its [`Demand`], and does what it takes to meet that.

mod accept;
mod balancer;
mod events;
mod output;
mod pattern;

use std::collections::VecDeque;
use std::io;
use std::os::fd::OwnedFd;

pub(crate) use balancer::Balancer;
pub(crate) use events::Assigned;
use output::{Blocks, Output};
pub use pattern::Pattern;
use pattern::Span;

use super::Context;
use crate::Address;

/// One of a core's TCP connections. Once that is closed, anything done with its id has no effect.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct StreamId {
    index: u32,
    generation: u32,
}

impl StreamId {
    /// Its slot among the core's streams, below [`Setup::streams`](crate::Setup::streams). A later
    /// stream may get the same one.
    #[inline]
    pub fn index(self) -> usize {
        self.index as usize
    }

    pub(crate) fn first_at(index: usize) -> Self {
        Self { index: index as u32, generation: 0 }
    }
}

/// An established connection on its way to a backend.
#[derive(Debug)]
pub(crate) enum Connection {
    Real(OwnedFd),
    #[cfg(feature = "sim")]
    Simulated(usize),
}

impl Connection {
    pub fn into_fd(self) -> OwnedFd {
        match self {
            Self::Real(fd) => fd,
            #[cfg(feature = "sim")]
            Self::Simulated(_) => unreachable!("a trial has one kind of backend"),
        }
    }
}

/// What a backend has to do for a stream.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Demand {
    Nothing,
    Connect,
    Transfer {
        read: bool,
        write: bool,
        /// All has been written, and the peer is to learn that no more will come.
        shut: bool,
    },
    /// Close it, and call `Reactor::free` once the kernel holds none of its memory.
    Close {
        reset: bool,
    },
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum State {
    #[default]
    Free,
    Connecting,
    Open,
    /// The worker is done with it, and its output is still to leave.
    Closing,
    Resetting,
    /// The peer has reset it, so a plain close does as much.
    WasReset,
}

/// How far the end of one direction has got.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum End {
    #[default]
    NotYet,
    /// It waits behind bytes.
    Pending,
    Done,
}

#[derive(Default)]
struct Stream {
    generation: u32,
    state: State,
    output: Output,
    /// It follows the output, to which nothing is added until this is empty.
    span: Span,
    input_end: End,
    output_end: End,
    /// Bytes that the worker hasn't taken. Nothing more is read while there are any.
    stash: VecDeque<u8>,
    /// Whether the worker has yet to ask for them.
    paused: bool,
    wants_room: bool,
    has_new_room: bool,
    accepted: bool,
    /// Whether it is on each of the two lists.
    changed: bool,
    noticed: bool,
    peer: Address,
}

impl Stream {
    #[inline]
    fn has_output(&self) -> bool {
        !(self.output.is_empty() && self.span.is_empty())
    }
}

pub(crate) struct Streams {
    table: Box<[Stream]>,
    free: Vec<u32>,
    blocks: Blocks,
    pattern: Pattern,
    /// Streams for the backend to look at.
    pub(super) changed: VecDeque<u32>,
    /// Streams with something for the worker that no I/O will bring: new room, or their stash.
    noticed: VecDeque<u32>,
    /// Whether a connect has found no free slot in this turn.
    pub(super) is_wanted: bool,
    /// Streams that were ever accepted or connected.
    pub opened: u64,
}

impl Streams {
    /// The first `connected` streams are open from the start.
    pub fn new(
        count: usize,
        buffer: usize,
        connected: usize,
        pattern: Pattern,
    ) -> io::Result<Self> {
        let stream = |index| {
            let state = if index < connected { State::Open } else { State::Free };
            Stream { state, ..Stream::default() }
        };
        let mut free: Vec<u32> = (0..count as u32).rev().collect();
        free.truncate(count - connected);
        Ok(Self {
            table: (0..count).map(stream).collect(),
            free,
            blocks: Blocks::new(count, buffer)?,
            pattern,
            changed: VecDeque::with_capacity(count),
            noticed: VecDeque::with_capacity(count),
            is_wanted: false,
            opened: connected as u64,
        })
    }

    /// How much memory the blocks of so many streams take, if all are used.
    pub fn memory_for(count: usize, buffer: usize) -> usize {
        Blocks::memory_for(count, buffer)
    }

    pub fn count(&self) -> usize {
        self.table.len()
    }

    /// A stream that the worker still has.
    #[inline]
    fn live(&mut self, id: StreamId) -> Option<&mut Stream> {
        let stream = &mut self.table[id.index()];
        let is_live = matches!(stream.state, State::Connecting | State::Open);
        (is_live && stream.generation == id.generation).then_some(stream)
    }

    #[inline]
    fn id(&self, index: usize) -> StreamId {
        StreamId { index: index as u32, generation: self.table[index].generation }
    }

    #[inline]
    fn notice(&mut self, index: usize) {
        if !std::mem::replace(&mut self.table[index].noticed, true) {
            self.noticed.push_back(index as u32);
        }
    }

    fn open(&mut self, state: State) -> Option<usize> {
        let index = self.free.pop()? as usize;
        self.table[index].state = state;
        self.mark_changed(index);
        Some(index)
    }

    fn close(&mut self, id: StreamId, reset: bool) {
        if let Some(stream) = self.live(id) {
            let is_graceful = !reset && stream.state == State::Open;
            stream.state = if is_graceful { State::Closing } else { State::Resetting };
            self.mark_changed(id.index());
        }
    }

    /// Whether the worker is owed another turn, though no I/O happens.
    #[inline]
    pub fn needs_turn(&self) -> bool {
        !self.noticed.is_empty() || (self.is_wanted && !self.free.is_empty())
    }
}

impl<M> Context<M> {
    /// Begins to connect. Bytes may be written at once. `None` means that this core has all the
    /// streams that it may have, and a turn follows as soon as one has closed.
    pub fn connect(&mut self, to: &Address) -> Option<StreamId> {
        self.streams.is_wanted |= self.streams.free.is_empty();
        let index = self.streams.open(State::Connecting)?;
        self.streams.table[index].peer = *to;
        Some(self.streams.id(index))
    }

    /// Queues as many of `bytes` as the stream has room for, and says how many. If that is not
    /// all, [`on_writable`](crate::Worker::on_writable) follows.
    #[inline]
    pub fn write(&mut self, stream: StreamId, bytes: &[u8]) -> usize {
        if self.streams.live(stream).is_none_or(|own| own.output_end != End::NotYet) {
            return 0;
        }
        let own = &mut self.streams.table[stream.index()];
        let room = if own.span.is_empty() { bytes } else { &[] };
        let taken = self.streams.blocks.append(&mut own.output, room);
        own.wants_room |= taken < bytes.len();
        self.streams.mark_changed(stream.index());
        taken
    }

    /// Whether the kernel has yet to take some of what was written. No event says when it has.
    pub fn has_output(&self, stream: StreamId) -> bool {
        let own = &self.streams.table[stream.index()];
        own.generation == stream.generation && own.has_output()
    }

    /// Asks for the bytes that [`on_stream_data`](crate::Worker::on_stream_data) left, and for more.
    #[inline]
    pub fn resume(&mut self, stream: StreamId) {
        if self.streams.live(stream).is_some_and(|own| std::mem::take(&mut own.paused)) {
            self.streams.notice(stream.index());
        }
    }

    /// Ends the output after what is queued. The input goes on.
    pub fn shut_down(&mut self, stream: StreamId) {
        if let Some(own) = self.streams.live(stream).filter(|own| own.output_end == End::NotYet) {
            own.output_end = End::Pending;
            self.streams.mark_changed(stream.index());
        }
    }

    /// Closes a stream once what is queued has left. It has no further events.
    pub fn close(&mut self, stream: StreamId) {
        self.streams.close(stream, false);
    }

    /// Closes a stream at once, with a reset. It has no further events.
    pub fn reset(&mut self, stream: StreamId) {
        self.streams.close(stream, true);
    }
}

#[doc(hidden)]
impl<M> Context<M> {
    /// Queues `len` bytes of the core's [`Pattern`] from `offset` on, which the kernel gets
    /// `write_size` at a time. [`on_writable`](crate::Worker::on_writable) follows once it has all.
    ///
    /// # Panics
    ///
    /// If some of the last such bytes are unsent.
    #[inline]
    pub fn write_pattern(&mut self, stream: StreamId, offset: u64, len: u32, write_size: u32) {
        let at = (offset % self.streams.pattern.period as u64) as u32;
        if let Some(own) = self.streams.live(stream).filter(|own| own.output_end == End::NotYet) {
            assert_eq!(own.span.unsent, 0, "a stream has one span of the pattern at a time");
            own.span = Span { at, write_size, held: own.span.held, unsent: len };
            self.streams.mark_changed(stream.index());
        }
    }

    /// The same for bytes that lie in the pattern. Says whether they do, and could be queued.
    #[inline]
    pub fn write_constant(&mut self, stream: StreamId, bytes: &'static [u8]) -> bool {
        let Pattern { bytes: all, period } = self.streams.pattern;
        let (offset, len) =
            (bytes.as_ptr().addr().wrapping_sub(all.as_ptr().addr()), bytes.len() as u32);
        let is_possible = offset < period && len > 0 && self.unsent_pattern(stream) == 0;
        if is_possible {
            self.write_pattern(stream, offset as u64, len, len);
        }
        is_possible
    }

    /// How many of those bytes the kernel has yet to take.
    #[inline]
    pub fn unsent_pattern(&self, stream: StreamId) -> u32 {
        let own = &self.streams.table[stream.index()];
        if own.generation == stream.generation { own.span.unsent } else { 0 }
    }

    /// How many streams have a socket, among them those that the backend has yet to close. No event
    /// says when it has.
    pub fn open_streams(&self) -> usize {
        self.streams.table.len() - self.streams.free.len()
    }
}

/// What the backend asks, and reports.
impl Streams {
    #[inline]
    pub fn mark_changed(&mut self, index: usize) {
        if !std::mem::replace(&mut self.table[index].changed, true) {
            self.changed.push_back(index as u32);
        }
    }

    #[inline]
    pub fn take_changed(&mut self) -> Option<usize> {
        let index = self.changed.pop_front()? as usize;
        self.table[index].changed = false;
        Some(index)
    }

    #[inline]
    pub fn demand(&self, index: usize) -> Demand {
        let stream = &self.table[index];
        let write = stream.output.has_unsent() || stream.span.unsent > 0;
        match stream.state {
            State::Free => Demand::Nothing,
            State::Connecting => Demand::Connect,
            State::Open => Demand::Transfer {
                read: stream.stash.is_empty() && stream.input_end == End::NotYet,
                write,
                shut: !write && stream.output_end == End::Pending,
            },
            State::Closing if !stream.has_output() => Demand::Close { reset: false },
            State::Closing => Demand::Transfer { read: false, write, shut: false },
            State::Resetting => Demand::Close { reset: true },
            State::WasReset => Demand::Close { reset: false },
        }
    }

    /// Whether one send takes all of a stream's output, and nothing waits for that to end.
    #[inline]
    pub fn ends_with_next_send(&self, index: usize) -> bool {
        let stream = &self.table[index];
        let is_awaited = stream.wants_room || stream.output_end != End::NotYet;
        stream.state == State::Open
            && !is_awaited
            && stream.span.is_empty()
            && self.blocks.is_contiguous(&stream.output)
    }

    /// The memory from which bytes are sent: all blocks, and the pattern.
    pub fn memory(&self) -> [*const [u8]; 2] {
        [self.blocks.memory.span(), self.pattern.bytes]
    }

    /// Where a stream is to connect. The address doesn't move.
    pub fn peer(&self, index: usize) -> &Address {
        &self.table[index].peer
    }

    /// The next bytes to write. They don't move or change until they are released.
    #[inline]
    pub fn unsent(&self, index: usize) -> &[u8] {
        let Stream { span, output, .. } = &self.table[index];
        if span.unsent > 0 && !output.has_unsent() {
            span.next_write(self.pattern)
        } else {
            self.blocks.unsent(output)
        }
    }

    /// The kernel has taken `len` bytes, and may still read them.
    #[inline]
    pub fn mark_sent(&mut self, index: usize, len: usize) {
        let stream = &mut self.table[index];
        if stream.output.has_unsent() || len == 0 {
            return stream.output.mark_sent(len);
        }
        stream.span.mark_sent(len, self.pattern);
        if stream.span.unsent == 0 {
            stream.has_new_room = true;
            self.notice(index);
        }
    }

    /// The kernel is done with the oldest `len` bytes that it took.
    #[inline]
    pub fn release(&mut self, index: usize, len: usize) {
        let stream = &mut self.table[index];
        let of_block = len.min(stream.output.held());
        self.blocks.release(&mut stream.output, of_block);
        stream.span.held -= (len - of_block) as u32;
        if len > 0 && std::mem::take(&mut stream.wants_room) {
            stream.has_new_room = true;
            self.notice(index);
        }
    }

    /// The kernel has copied `len` bytes.
    #[inline]
    pub fn mark_written(&mut self, index: usize, len: usize) {
        self.mark_sent(index, len);
        self.release(index, len);
    }

    pub fn mark_shut(&mut self, index: usize) {
        self.table[index].output_end = End::Done;
    }
}

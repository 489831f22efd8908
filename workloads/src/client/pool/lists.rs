//! Lists of requests that allocate nothing. A request is in one list at a time, so its links are
//! kept in its slot.

use std::ops::{Index, IndexMut};

use ringlab_engine::Nanos;

use crate::connection::RequestId;

/// No request has slot 0.
const NONE: u32 = 0;

/// What the pool knows of a request that is under way.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Slot {
    pub id: RequestId,
    /// `None` while it waits in its channel's queue.
    pub connection: Option<u32>,
    /// How many requests had started on that connection before it.
    pub sequence: u64,
    /// When it last joined the queue, and how long it had waited there before.
    pub queued_at: Nanos,
    pub waited: Nanos,
    pub is_resent: bool,
    previous: u32,
    next: u32,
}

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct List {
    first: u32,
    last: u32,
    pub len: usize,
}

/// It grows within its capacity, so that only the memory that is needed is touched.
pub(super) struct Slots(Vec<Slot>);

impl Slots {
    pub fn new(count: usize) -> Self {
        Self(Vec::with_capacity(count))
    }

    /// Enters a new request, which is in no list yet.
    #[inline]
    pub fn insert(&mut self, id: RequestId) {
        if id.slot() >= self.0.len() {
            self.0.resize(id.slot() + 1, Slot::default());
        }
        self[id] = Slot { id, ..Slot::default() };
    }

    #[inline]
    pub fn first(&self, list: &List) -> Option<&Slot> {
        (list.first != NONE).then(|| &self.0[list.first as usize])
    }

    pub fn last(&self, list: &List) -> Option<&Slot> {
        (list.last != NONE).then(|| &self.0[list.last as usize])
    }

    #[inline]
    pub fn push(&mut self, list: &mut List, id: RequestId) {
        self.link(list, id, NONE);
    }

    /// Puts a request ahead of all that were issued after it.
    pub fn insert_by_age(&mut self, list: &mut List, id: RequestId) {
        let mut next = list.first;
        while next != NONE && self.0[next as usize].id.serial() < id.serial() {
            next = self.0[next as usize].next;
        }
        self.link(list, id, next);
    }

    #[inline]
    fn link(&mut self, list: &mut List, id: RequestId, next: u32) {
        let slot = id.slot() as u32;
        let previous = std::mem::replace(self.link_back(list, next), slot);
        *self.link_forward(list, previous) = slot;
        (self[id].previous, self[id].next) = (previous, next);
        list.len += 1;
    }

    #[inline]
    pub fn remove(&mut self, list: &mut List, id: RequestId) {
        let Slot { previous, next, .. } = self[id];
        *self.link_forward(list, previous) = next;
        *self.link_back(list, next) = previous;
        list.len -= 1;
    }

    #[inline]
    fn link_forward<'a>(&'a mut self, list: &'a mut List, from: u32) -> &'a mut u32 {
        if from == NONE { &mut list.first } else { &mut self.0[from as usize].next }
    }

    #[inline]
    fn link_back<'a>(&'a mut self, list: &'a mut List, from: u32) -> &'a mut u32 {
        if from == NONE { &mut list.last } else { &mut self.0[from as usize].previous }
    }
}

impl Index<RequestId> for Slots {
    type Output = Slot;

    #[inline]
    fn index(&self, id: RequestId) -> &Slot {
        &self.0[id.slot()]
    }
}

impl IndexMut<RequestId> for Slots {
    #[inline]
    fn index_mut(&mut self, id: RequestId) -> &mut Slot {
        &mut self.0[id.slot()]
    }
}

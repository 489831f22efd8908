//! The requests that are under way, oldest first.

use ringlab_engine::Nanos;

use crate::connection::RequestId;

const _: () = assert!(super::settings::MOST_REQUESTS < 1 << (64 - RequestId::SERIAL_BITS));

/// Slot 0 closes the ring of requests, and so is never one.
const ANCHOR: u32 = 0;

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Entry {
    /// Zero in a free slot.
    pub id: RequestId,
    pub due: Nanos,
    pub channel: u32,
    older: u32,
    /// In a free slot, the next free one.
    newer: u32,
}

pub(super) struct Requests {
    /// Grows within its capacity, so that only the memory that is needed is touched.
    slots: Vec<Entry>,
    most: usize,
    free: u32,
    issued: u64,
}

impl Requests {
    pub fn new(most: usize) -> Self {
        let mut slots = Vec::with_capacity(most + 1);
        slots.push(Entry::default());
        Self { slots, most, free: ANCHOR, issued: 0 }
    }

    /// More than any slot.
    pub fn slots(&self) -> usize {
        self.most + 1
    }

    #[inline]
    pub fn has_room(&self) -> bool {
        self.free != ANCHOR || self.slots.len() <= self.most
    }

    /// It must be due no earlier than any other.
    #[inline]
    pub fn insert(&mut self, due: Nanos, channel: u32) -> RequestId {
        let mut slot = self.free;
        if slot == ANCHOR {
            slot = self.slots.len() as u32;
            self.slots.push(Entry::default());
        }
        self.free = self.slots[slot as usize].newer;
        let id =
            RequestId(u64::from(slot) << RequestId::SERIAL_BITS | RequestId(self.issued).serial());
        self.issued += 1;
        let older = std::mem::replace(&mut self.slots[ANCHOR as usize].older, slot);
        self.slots[older as usize].newer = slot;
        self.slots[slot as usize] = Entry { id, due, channel, older, newer: ANCHOR };
        id
    }

    /// Any id may be asked for, as one may come from the network.
    #[inline]
    pub fn get(&self, id: RequestId) -> Option<&Entry> {
        self.slots.get(id.slot()).filter(|request| request.id == id && id.slot() != ANCHOR as usize)
    }

    /// Whether an id may once have been a request's.
    pub fn was_issued(&self, id: RequestId) -> bool {
        (1..self.slots.len()).contains(&id.slot()) && id.serial() < self.issued
    }

    #[inline]
    pub fn oldest(&self) -> Option<&Entry> {
        let slot = self.slots[ANCHOR as usize].newer;
        (slot != ANCHOR).then(|| &self.slots[slot as usize])
    }

    #[inline]
    pub fn remove(&mut self, id: RequestId) -> Entry {
        let request = *self.get(id).expect("a request ends once");
        self.slots[request.older as usize].newer = request.newer;
        self.slots[request.newer as usize].older = request.older;
        self.slots[id.slot()] = Entry { newer: self.free, ..Entry::default() };
        self.free = id.slot() as u32;
        request
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_end_in_any_order_and_their_ids_never_come_back() {
        let mut rng = fastrand::Rng::with_seed(3);
        let (mut requests, mut live, mut ended) = (Requests::new(8), Vec::new(), Vec::new());
        for due in 0..2000 {
            assert_eq!(requests.has_room(), live.len() < 8);
            if requests.has_room() && rng.bool() {
                live.push(requests.insert(due, 0));
            } else if !live.is_empty() {
                ended.push(requests.remove(live.remove(rng.usize(..live.len()))).id);
            }
            assert_eq!(requests.oldest().map(|request| request.id), live.first().copied());
        }
        assert!(ended.iter().all(|&id| requests.get(id).is_none() && requests.was_issued(id)));
        assert!(
            [0, u64::MAX]
                .map(RequestId)
                .iter()
                .all(|&id| requests.get(id).is_none() && !requests.was_issued(id))
        );
    }
}

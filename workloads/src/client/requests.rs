//! The requests that are under way, oldest first.

use ringlab_engine::Nanos;

const SERIAL_BITS: u32 = 40;
const _: () = assert!(super::settings::MOST_REQUESTS < 1 << (64 - SERIAL_BITS));

/// Place 0 closes the ring of requests, and so is never one.
const ANCHOR: u32 = 0;

/// Names a request, also on the wire and after it has ended. Its lowest bits count up.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct RequestId(pub(crate) u64);

impl RequestId {
    /// No two requests that are under way have the same place.
    #[inline]
    pub(crate) fn place(self) -> usize {
        (self.0 >> SERIAL_BITS) as usize
    }

    #[inline]
    pub(crate) fn serial(self) -> u64 {
        self.0 & ((1 << SERIAL_BITS) - 1)
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Request {
    /// Zero in a free place.
    pub id: RequestId,
    pub due: Nanos,
    pub connection: u32,
    older: u32,
    /// In a free place, the next free one.
    newer: u32,
}

pub(super) struct Requests {
    /// Grows within its capacity, so that only the memory that is needed is touched.
    places: Vec<Request>,
    most: usize,
    free: u32,
    issued: u64,
}

impl Requests {
    pub fn new(most: usize) -> Self {
        let mut places = Vec::with_capacity(most + 1);
        places.push(Request::default());
        Self { places, most, free: ANCHOR, issued: 0 }
    }

    /// More than any place.
    pub fn places(&self) -> usize {
        self.most + 1
    }

    #[inline]
    pub fn has_room(&self) -> bool {
        self.free != ANCHOR || self.places.len() <= self.most
    }

    /// It must be due no earlier than any other.
    #[inline]
    pub fn insert(&mut self, due: Nanos, connection: u32) -> RequestId {
        let mut place = self.free;
        if place == ANCHOR {
            place = self.places.len() as u32;
            self.places.push(Request::default());
        }
        self.free = self.places[place as usize].newer;
        let id = RequestId(u64::from(place) << SERIAL_BITS | RequestId(self.issued).serial());
        self.issued += 1;
        let older = std::mem::replace(&mut self.places[ANCHOR as usize].older, place);
        self.places[older as usize].newer = place;
        self.places[place as usize] = Request { id, due, connection, older, newer: ANCHOR };
        id
    }

    /// Any id may be asked for, as one may come from the network.
    #[inline]
    pub fn get(&self, id: RequestId) -> Option<&Request> {
        self.places
            .get(id.place())
            .filter(|request| request.id == id && id.place() != ANCHOR as usize)
    }

    /// Whether an id may once have been a request's.
    pub fn was_issued(&self, id: RequestId) -> bool {
        (1..self.places.len()).contains(&id.place()) && id.serial() < self.issued
    }

    #[inline]
    pub fn oldest(&self) -> Option<&Request> {
        let place = self.places[ANCHOR as usize].newer;
        (place != ANCHOR).then(|| &self.places[place as usize])
    }

    #[inline]
    pub fn remove(&mut self, id: RequestId) -> Request {
        let request = *self.get(id).expect("a request ends once");
        self.places[request.older as usize].newer = request.newer;
        self.places[request.newer as usize].older = request.older;
        self.places[id.place()] = Request { newer: self.free, ..Request::default() };
        self.free = id.place() as u32;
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

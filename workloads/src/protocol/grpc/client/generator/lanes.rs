//! Moving the bytes of links, and replacing those that a server retires or drops.

use ringlab_engine::{Nanos, StreamId};

use super::{Attached, Generator};
use crate::client::pipelines::{Cx, RETRY};
use crate::protocol::grpc::client::{Ending, Link, Room};
use crate::protocol::grpc::wire::Code;

impl Generator {
    #[inline]
    pub(super) fn attached(&mut self, index: usize) -> &mut Attached {
        self.links[index].as_mut().expect("a link outlasts its calls and events")
    }

    #[inline]
    pub(super) fn link(&mut self, index: usize) -> &mut Link {
        &mut self.attached(index).link
    }

    pub(super) fn attach(&mut self, lane: usize, stream: StreamId) {
        self.links[stream.index()] = Some(Attached { link: Link::new(stream), lane, taken: 0 });
        (self.lanes[lane].link, self.lanes[lane].has_worked) = (Some(stream.index()), false);
        self.load.open(lane);
        self.stir(lane);
    }

    /// Sees to it that the lane is served at the end of the turn.
    #[inline]
    pub(super) fn stir(&mut self, lane: usize) {
        if !std::mem::replace(&mut self.lanes[lane].is_stirred, true) {
            self.stirred.push(lane);
        }
    }

    /// Says how many of the bytes were taken.
    #[inline]
    pub(super) fn receive(&mut self, index: usize, bytes: &[u8], cx: &mut Cx) -> usize {
        let mut taken = 0;
        while let Some(Attached { link, .. }) = &mut self.links[index] {
            match link.feed(&bytes[taken..]) {
                Ok(0) => return taken,
                Ok(more) => {
                    taken += more;
                    self.books.is_greeted |= link.is_greeted();
                    self.attend(index, cx);
                }
                Err(stranger) => {
                    self.books.rebuff = Some(stranger.clone());
                    self.lose(index, &stranger, cx);
                    if !self.books.is_greeted {
                        let cause = format!("a connection was not HTTP/2: {stranger}");
                        self.load.accounts.fatal.get_or_insert(cause);
                        cx.close_window();
                    }
                }
            }
            if taken == bytes.len() {
                break;
            }
        }
        bytes.len()
    }

    /// Moves a link's bytes, and ends the calls whose replies are complete.
    #[inline]
    pub(super) fn attend(&mut self, index: usize, cx: &mut Cx) {
        if let Err(cause) = self.link(index).drive(cx) {
            return self.lose(index, &cause, cx);
        }
        self.collect(cx);
        let Some(Attached { link: Link { calls, .. }, lane, .. }) = self.links[index] else {
            return;
        };
        if self.lanes[lane].link == Some(index) {
            // Reading may have freed a stream, and may call for a WINDOW_UPDATE or a reset.
            self.stir(lane);
        } else if calls == 0 {
            self.discard(index, cx);
        }
    }

    #[inline]
    pub(super) fn serve_stirred(&mut self, cx: &mut Cx) {
        while let Some(lane) = self.stirred.pop() {
            self.serve(lane, cx);
            if !self.vacant.is_empty() {
                self.reconnect(cx.now(), cx);
            }
        }
    }

    /// Begins as many of a lane's waiting calls as have room, and sends what there is to send.
    #[inline]
    fn serve(&mut self, lane: usize, cx: &mut Cx) {
        self.lanes[lane].is_stirred = false;
        let Some(index) = self.lanes[lane].link else { return };
        let mut is_driven = false;
        loop {
            let room = self.link(index).room();
            if room == Room::Never {
                self.vacate(lane, "the server took no calls on a new connection", cx);
                return self.attend(index, cx);
            }
            if room == Room::Free
                && let Some(id) = self.lanes[lane].waiting.pop_front()
            {
                self.begin_unless_expired(id, index, cx);
                is_driven = false;
            } else if is_driven {
                return;
            } else if let Err(cause) = self.link(index).drive(cx) {
                return self.lose(index, &cause, cx);
            } else {
                self.collect(cx);
                is_driven = true;
            }
        }
    }

    /// A link has ended. Its calls fail, unless their replies had come.
    #[cold]
    pub(super) fn lose(&mut self, index: usize, cause: &str, cx: &mut Cx) {
        let Some(Attached { link, lane, .. }) = &mut self.links[index] else { return };
        let lane = *lane;
        if !link.is_greeted() {
            self.books.rebuff.get_or_insert_with(|| cause.to_owned());
        }
        link.hang_up();
        self.collect(cx);
        self.discard(index, cx);
        if self.lanes[lane].link == Some(index) {
            self.vacate(lane, &format!("no connection to the server: {cause}"), cx);
        }
    }

    fn discard(&mut self, index: usize, cx: &mut Cx) {
        if let Some(Attached { link, .. }) = self.links[index].take() {
            debug_assert_eq!(link.calls, 0);
            cx.reset(link.stream);
        }
    }

    /// A lane needs a new link. Its waiting calls move to that, unless the old one was of no use.
    #[cold]
    fn vacate(&mut self, lane: usize, cause: &str, cx: &mut Cx) {
        self.lanes[lane].link = None;
        if self.lanes[lane].has_worked {
            return self.vacant.push_back(lane);
        }
        let now = cx.now();
        self.load.close(lane);
        self.retries.push_back((now + RETRY, lane));
        while let Some(id) = self.lanes[lane].waiting.pop_front() {
            self.end_wait(id, now);
            self.end(id, Ending::local(Code::Unavailable, cause), now, cx);
        }
    }

    #[inline]
    pub(super) fn reconnect(&mut self, now: Nanos, cx: &mut Cx) {
        while let Some(&(_, lane)) = self.retries.front().filter(|&&(due, _)| due <= now) {
            self.retries.pop_front();
            self.vacant.push_back(lane);
        }
        while let Some(&lane) = self.vacant.front() {
            if self.load.has_more(now, cx) || !self.lanes[lane].waiting.is_empty() {
                let Some(stream) = cx.connect(&self.server) else { break };
                self.attach(lane, stream);
            } else {
                self.lanes[lane].is_idle = true;
            }
            self.vacant.pop_front();
        }
    }
}

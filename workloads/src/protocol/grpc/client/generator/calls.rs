//! A call's life: it is issued, waits for a stream, begins, and ends, expires or waits again.

use h2::Reason;
use http::HeaderValue;
use ringlab_engine::Nanos;

use super::{Attached, Generator, Place};
use crate::client::pipelines::Cx;
use crate::client::{MOST_PER_TURN, RequestId, Verdict};
use crate::protocol::grpc::client::{Ending, Reply, Room, Source};
use crate::protocol::grpc::wire::{Code, timeout};

const MILLISECOND: Nanos = 1_000_000;

impl Generator {
    /// Puts what is due on its lanes, and begins it where there is room.
    #[inline]
    pub(super) fn issue(&mut self, now: Nanos, cx: &mut Cx) {
        for _ in 0..MOST_PER_TURN {
            let Some((id, lane, now)) = self.load.issue(now, cx) else { break };
            while self.places.len() <= id.place() {
                self.places.push(Place {
                    waker: self.wakeups.waker(self.places.len()),
                    id,
                    due: 0,
                    waiting_since: 0,
                    waited: 0,
                    was_resent: false,
                    template: 0,
                    reply: None,
                });
            }
            let place = &mut self.places[id.place()];
            place.due = self.load.due(id).expect("it is under way");
            (place.waiting_since, place.waited, place.was_resent) = (now, 0, false);
            (place.id, place.template) = (id, self.next_template);
            self.next_template = (self.next_template + 1) % self.templates.len();
            let link = self.lanes[lane].link.filter(|_| self.lanes[lane].waiting.is_empty());
            match link.filter(|&link| self.link(link).room() == Room::Free) {
                Some(link) => self.begin(id, link, now, cx),
                None => self.lanes[lane].waiting.push_back(id),
            }
            self.stir(lane);
        }
    }

    /// For a call that has waited.
    pub(super) fn begin_unless_expired(&mut self, id: RequestId, link: usize, cx: &mut Cx) {
        let now = cx.now();
        if now < self.places[id.place()].due + self.books.timeout {
            return self.begin(id, link, now, cx);
        }
        self.end_wait(id, now);
        self.enter_wait(id, cx);
        self.load.end(id, Verdict::TimedOut, now, cx);
    }

    /// Sends a call on a link that has room.
    #[inline]
    fn begin(&mut self, id: RequestId, link: usize, now: Nanos, cx: &mut Cx) {
        self.end_wait(id, now);
        let attached = self.attached(link);
        attached.taken += 1;
        let lane = attached.lane;
        self.lanes[lane].has_worked = true;
        let timeout = self.time_left(self.places[id.place()].due, now);
        let template = &self.templates[self.places[id.place()].template];
        let (head, body) = (template.head(Some(timeout)), template.body.clone());
        match self.link(link).send(head, body) {
            Ok(sent) => {
                self.places[id.place()].reply = Some((Reply::new(sent), link));
                self.read(id.place(), now, cx);
            }
            Err(error) => self.end(id, Ending::of_error(&error), now, cx),
        }
    }

    /// Rounded up to a millisecond, so that most calls have one value and HPACK sends it as a byte.
    #[inline]
    fn time_left(&mut self, due: Nanos, now: Nanos) -> HeaderValue {
        let whole = self.books.timeout;
        let left =
            (due + whole).saturating_sub(now).max(1).next_multiple_of(MILLISECOND).min(whole);
        self.last_timeout.take_if(|(last, _)| *last != left);
        self.last_timeout.get_or_insert_with(|| (left, timeout::to_header(left))).1.clone()
    }

    #[inline]
    pub(super) fn end_wait(&mut self, id: RequestId, now: Nanos) {
        let place = &mut self.places[id.place()];
        place.waited += now.saturating_sub(place.waiting_since);
    }

    /// Enters how long a call that is ending was without a stream.
    #[inline]
    fn enter_wait(&mut self, id: RequestId, cx: &Cx) {
        let Place { due, waited, was_resent, .. } = self.places[id.place()];
        if cx.is_in_window(due) {
            self.books.enter_wait(waited);
            self.books.resent += u64::from(was_resent);
        }
    }

    /// Reads the replies that have news.
    #[inline]
    pub(super) fn collect(&mut self, cx: &mut Cx) {
        let mut woken = std::mem::take(&mut self.woken);
        self.wakeups.take(&mut woken);
        if woken.is_empty() {
            self.woken = woken;
            return;
        }
        let now = cx.now();
        for &place in &woken {
            self.read(place, now, cx);
        }
        self.woken = woken;
        if !self.returned.is_empty() {
            self.resend(now, cx);
        }
        if !self.load.is_open_loop() {
            self.issue(now, cx);
        }
    }

    /// Sends the calls above a GOAWAY again, as gRPC's clients do. One that a link with no other
    /// use gives back, and not for the first time, is refused: the server takes no calls.
    #[cold]
    fn resend(&mut self, now: Nanos, cx: &mut Cx) {
        for (id, link, ending) in std::mem::take(&mut self.returned) {
            let &mut Attached { lane, taken, .. } = self.attached(link);
            let place = &mut self.places[id.place()];
            if taken == 0 && place.was_resent {
                self.end(id, ending, now, cx);
                continue;
            }
            (place.was_resent, place.waiting_since) = (true, now);
            let waiting = &mut self.lanes[lane].waiting;
            waiting.insert(waiting.partition_point(|own| own.serial() < id.serial()), id);
            if std::mem::take(&mut self.lanes[lane].is_idle) {
                self.vacant.push_back(lane);
            }
            self.stir(lane);
        }
    }

    #[inline]
    fn read(&mut self, place: usize, now: Nanos, cx: &mut Cx) {
        let Place { waker, reply: under_way, id, .. } = &mut self.places[place];
        let Some((reply, link)) = under_way else { return };
        let Some(mut ending) = reply.read(waker) else { return };
        let (id, link) = (*id, *link);
        *under_way = None;
        self.link(link).calls -= 1;
        match &mut ending.source {
            Source::AboveGoAway(reason, goaway) => {
                if *reason != Reason::NO_ERROR {
                    self.load.accounts.trouble.get_or_insert_with(|| goaway.clone());
                }
                self.attached(link).taken -= 1;
                return self.returned.push((id, link, ending));
            }
            Source::Broken(goaway) => goaway.clone_from(&self.link(link).goaway),
            _ => {}
        }
        self.end(id, ending, now, cx);
    }

    #[inline]
    pub(super) fn end(&mut self, id: RequestId, mut ending: Ending, now: Nanos, cx: &mut Cx) {
        let Place { due, template, .. } = self.places[id.place()];
        let expected = &self.templates[template].expected;
        if ending.code == Code::Ok && expected.is_some() && *expected != ending.message {
            let finding = "its message was not the one for its request";
            self.load.accounts.mismatch(finding);
            ending = Ending::local(Code::Internal, finding);
        }
        let (verdict, latency) = (self.books.judge(&ending), now - due);
        if latency < self.books.timeout && cx.is_in_window(due) {
            self.books.enter(&ending, verdict, latency);
            if verdict == Verdict::Failed {
                self.load.accounts.trouble.get_or_insert_with(|| describe(&ending));
            }
        }
        self.enter_wait(id, cx);
        self.load.end(id, verdict, now, cx);
    }

    #[inline]
    pub(super) fn expire(&mut self, now: Nanos, cx: &mut Cx) {
        while let Some((id, lane)) = self.load.expire(now, cx) {
            if let Some((reply, link)) = self.places[id.place()].reply.take() {
                self.enter_wait(id, cx);
                reply.cancel();
                self.link(link).calls -= 1;
                if self.lanes[lane].link == Some(link) {
                    self.stir(lane);
                } else {
                    // Its replies have been read, so this ends no other call.
                    self.attend(link, cx);
                }
            } else {
                let oldest = self.lanes[lane].waiting.pop_front();
                debug_assert_eq!(oldest, Some(id));
                self.end_wait(id, now);
                self.enter_wait(id, cx);
            }
        }
    }
}

#[cold]
fn describe(ending: &Ending) -> String {
    match (ending.code, &ending.source) {
        (Code::Unavailable | Code::ResourceExhausted, Source::Status(_) | Source::Http(_)) => {
            format!("{ending}; if that is how the server refuses, add it to --rejected-status")
        }
        _ => ending.to_string(),
    }
}

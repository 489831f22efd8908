//! A call's life: it is issued, waits for a stream, begins, and ends or expires.

use http::HeaderValue;
use ringlab_engine::Nanos;

use super::{Generator, Place};
use crate::grpc::client::{Ending, Reply, Source};
use crate::grpc::wire::{Code, timeout};
use crate::load::pipelines::Cx;
use crate::load::{MOST_PER_TURN, RequestId, Verdict};

const MILLISECOND: Nanos = 1_000_000;

impl Generator {
    /// Puts what is due on its lanes.
    #[inline]
    pub(super) fn issue(&mut self, now: Nanos, cx: &mut Cx) {
        for _ in 0..MOST_PER_TURN {
            let Some((id, lane)) = self.load.issue(now, cx) else { break };
            while self.places.len() <= id.place() {
                let waker = self.wakeups.waker(self.places.len());
                self.places.push(Place { waker, id, due: 0, issued: 0, template: 0, reply: None });
            }
            let place = &mut self.places[id.place()];
            place.due = self.load.due(id).expect("it is under way");
            (place.id, place.issued, place.template) = (id, now, self.next_template);
            self.next_template = (self.next_template + 1) % self.templates.len();
            self.lanes[lane].waiting.push_back(id);
            self.stir(lane);
        }
    }

    /// Sends a call that was waiting, on a link that has room.
    #[inline]
    pub(super) fn begin(&mut self, id: RequestId, link: usize, now: Nanos, cx: &mut Cx) {
        self.end_wait(id, now, cx);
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
    pub(super) fn end_wait(&mut self, id: RequestId, now: Nanos, cx: &Cx) {
        let Place { due, issued, .. } = self.places[id.place()];
        if cx.is_in_window(due) {
            self.books.enter_wait(now.saturating_sub(issued));
        }
    }

    /// Reads the replies that have news.
    #[inline]
    pub(super) fn collect(&mut self, cx: &mut Cx) {
        let mut woken = std::mem::take(&mut self.woken);
        self.wakeups.take(&mut woken);
        if !woken.is_empty() {
            let now = cx.now();
            for &place in &woken {
                self.read(place, now, cx);
            }
        }
        self.woken = woken;
    }

    #[inline]
    fn read(&mut self, place: usize, now: Nanos, cx: &mut Cx) {
        let Place { waker, reply: under_way, id, .. } = &mut self.places[place];
        let Some((reply, link)) = under_way else { return };
        let Some(ending) = reply.read(waker) else { return };
        let (id, link) = (*id, *link);
        *under_way = None;
        self.link(link).calls -= 1;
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
        self.load.end(id, verdict, now, cx);
    }

    #[inline]
    pub(super) fn expire(&mut self, now: Nanos, cx: &mut Cx) {
        while let Some((id, lane)) = self.load.expire(now, cx) {
            if let Some((reply, link)) = self.places[id.place()].reply.take() {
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
                self.end_wait(id, now, cx);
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

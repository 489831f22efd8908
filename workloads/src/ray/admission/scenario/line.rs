//! One call of the scenario, on a connection of its own.

use std::task::Waker;

use ringlab_engine::Result;

use crate::protocol::grpc::client::{Call, Ending, Link, Reply, Room, Template};
use crate::protocol::grpc::wire::Code;

/// How Ray's text begins, in all its modes.
pub(super) const BACKPRESSURE: &str = "Request dropped due to backpressure";

enum State {
    Idle,
    Due,
    Sent(Box<Reply>),
    Ended(Ending),
}

pub(super) struct Line {
    template: Template,
    state: State,
}

impl Line {
    pub fn new(name: &str, num: usize) -> Result<Self> {
        let template = Call::greeting(name, num as i64).template("localhost")?;
        Ok(Self { template, state: State::Idle })
    }

    /// Makes the call as soon as its link has room.
    pub fn dial(&mut self) {
        self.state = State::Due;
    }

    /// Sends or reads, whichever is due.
    pub fn advance(&mut self, link: &mut Link) {
        if matches!(self.state, State::Due) && link.room() != Room::Later {
            self.state = match link.send(self.template.head(None), self.template.body.clone()) {
                Ok(sent) => State::Sent(Box::new(Reply::new(sent))),
                Err(error) => State::Ended(Ending::of_error(&error)),
            };
        }
        if let State::Sent(reply) = &mut self.state
            && let Some(ending) = reply.read(Waker::noop())
        {
            let is_wrong = ending.code == Code::Ok && ending.message != self.template.expected;
            let wrong =
                || Ending::local(Code::Internal, "it said OK, with another call's greeting");
            self.state = State::Ended(if is_wrong { wrong() } else { ending });
        }
    }

    pub fn is_offered(&self) -> bool {
        !matches!(self.state, State::Idle)
    }

    pub fn is_sent(&self) -> bool {
        matches!(self.state, State::Sent(_) | State::Ended(_))
    }

    pub fn ending(&self) -> Option<&Ending> {
        if let State::Ended(ending) = &self.state { Some(ending) } else { None }
    }

    pub fn is_ok(&self) -> bool {
        self.ending().is_some_and(|ending| ending.code == Code::Ok)
    }

    pub fn is_refused(&self) -> bool {
        self.ending().is_some_and(|ending| {
            ending.code == Code::ResourceExhausted && ending.text().starts_with(BACKPRESSURE)
        })
    }
}

//! One call of the scenario, on a connection of its own.

use std::task::Waker;

use ringlab_engine::Result;

use crate::connection::Capacity;
use crate::protocol::grpc::client::{CallEnd, ClientSession, Reply, Template};
use crate::protocol::grpc::wire::Code;
use crate::ray::proxy::greeting;

/// How Ray's text begins, in all its modes.
pub(super) const BACKPRESSURE: &str = "Request dropped due to backpressure";

enum State {
    Idle,
    Due,
    Sent(Box<Reply>),
    Ended(CallEnd),
}

pub(super) struct ScriptedCall {
    template: Template,
    state: State,
}

impl ScriptedCall {
    pub fn new(name: &str, num: usize) -> Result<Self> {
        let template = greeting(name, num as i64).template("http://localhost")?;
        Ok(Self { template, state: State::Idle })
    }

    /// Makes the call as soon as its session has room.
    pub fn make(&mut self) {
        self.state = State::Due;
    }

    /// Sends or reads, whichever is due.
    pub fn advance(&mut self, session: &mut ClientSession) {
        if matches!(self.state, State::Due) && session.capacity(0) != Capacity::Later {
            self.state = match session.send(self.template.head(None), self.template.body.clone()) {
                Ok(sent) => State::Sent(Box::new(Reply::new(sent))),
                Err(error) => State::Ended(CallEnd::of_error(&error)),
            };
        }
        if let State::Sent(reply) = &mut self.state
            && let Some(end) = reply.read(Waker::noop())
        {
            let is_wrong = end.code == Code::Ok && end.message != self.template.expected;
            let wrong =
                || CallEnd::local(Code::Internal, "it said OK, with another call's greeting");
            self.state = State::Ended(if is_wrong { wrong() } else { end });
        }
    }

    pub fn is_offered(&self) -> bool {
        !matches!(self.state, State::Idle)
    }

    pub fn is_sent(&self) -> bool {
        matches!(self.state, State::Sent(_) | State::Ended(_))
    }

    pub fn end(&self) -> Option<&CallEnd> {
        if let State::Ended(end) = &self.state { Some(end) } else { None }
    }

    pub fn is_ok(&self) -> bool {
        self.end().is_some_and(|end| end.code == Code::Ok)
    }

    pub fn is_refused(&self) -> bool {
        self.end().is_some_and(|end| {
            end.code == Code::ResourceExhausted && end.text().starts_with(BACKPRESSURE)
        })
    }
}

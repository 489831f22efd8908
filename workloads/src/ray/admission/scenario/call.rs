//! One call of the scenario, on a connection of its own.

use ringlab_engine::Result;

use crate::protocol::grpc::client::{CallEnd, SingleCall};
use crate::protocol::grpc::http2::{Event, Next, Session};
use crate::protocol::grpc::wire::Code;
use crate::ray::proxy::greeting;

/// How Ray's text begins, in all its modes.
pub(super) const BACKPRESSURE: &str = "Request dropped due to backpressure";

pub(super) struct ScriptedCall {
    call: SingleCall,
    is_offered: bool,
}

impl ScriptedCall {
    pub fn new(name: &str, num: usize) -> Result<Self> {
        let template = greeting(name, num as i64).template("http://localhost")?;
        Ok(Self { call: SingleCall::new(template), is_offered: false })
    }

    /// Makes the call as soon as its session has room.
    pub fn make(&mut self) {
        self.is_offered = true;
    }

    /// Sends it, if that is due.
    pub fn advance(&mut self, session: &mut Session<()>) {
        if self.is_offered {
            self.call.send(session);
        }
    }

    pub fn on_event(&mut self, event: Event<'_>) -> Next {
        let next = self.call.on_event(event);
        if self.is_ok() && self.end().is_some_and(|end| end.message != self.call.template.expected)
        {
            self.call.end =
                Some(CallEnd::local(Code::Internal, "it said OK, with another call's greeting"));
        }
        next
    }

    pub fn is_offered(&self) -> bool {
        self.is_offered
    }

    pub fn is_sent(&self) -> bool {
        self.call.is_sent()
    }

    pub fn end(&self) -> Option<&CallEnd> {
        self.call.end.as_ref()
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

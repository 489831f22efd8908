//! Holding, releasing and watching the server's endpoint, over plain HTTP/2.

use std::fmt::Display;

use http::StatusCode;

use crate::connection::Capacity;
use crate::protocol::grpc::client::{CallEnd, pseudo_headers};
use crate::protocol::grpc::http2::{Body, Ending, Event, Next, Session};
use crate::ray::proxy::{HOLD, OCCUPANCY, RELEASE};

/// Far more than any of the answers.
const LONGEST_ANSWER: usize = 4096;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Command {
    Hold,
    Release,
    Inspect,
}

impl Command {
    fn method_and_path(self) -> (&'static str, &'static str) {
        match self {
            Self::Hold => ("POST", HOLD),
            Self::Release => ("POST", RELEASE),
            Self::Inspect => ("GET", OCCUPANCY),
        }
    }
}

/// A command on its way.
pub(super) struct ControlRequest {
    pub command: Command,
    is_sent: bool,
    status: Option<StatusCode>,
    body: Vec<u8>,
    answer: Option<Result<Vec<u8>, String>>,
}

impl ControlRequest {
    pub fn new(command: Command) -> Self {
        Self { command, is_sent: false, status: None, body: Vec::new(), answer: None }
    }

    /// Sends it if that is due, and gives the answer's body once that is whole.
    pub fn advance(&mut self, session: &mut Session<()>) -> Option<Result<Vec<u8>, String>> {
        if session.capacity() != Capacity::Later && !std::mem::replace(&mut self.is_sent, true) {
            let (method, path) = self.command.method_and_path();
            let uri = format!("http://localhost{path}").parse().expect("its parts are valid");
            if session.capacity() == Capacity::Now {
                session.open(pseudo_headers(method, &uri).iter(), Body::default(), ());
            } else {
                self.on_event(Event::End(session.broken()));
            }
        }
        self.answer.take()
    }

    pub fn on_event(&mut self, event: Event<'_>) -> Next {
        match (event, self.status) {
            (Event::Field(b":status", value), _) => {
                self.status = StatusCode::from_bytes(value).ok();
            }
            (Event::FieldsEnd, Some(status)) if !status.is_success() => return self.fail(status),
            (Event::Field(..) | Event::FieldsEnd, _) => {}
            (Event::Data(_), _) if self.body.len() > LONGEST_ANSWER => {
                return self.fail("the answer is too long");
            }
            (Event::Data(bytes), _) => self.body.extend(bytes),
            (Event::End(Ending::Complete), _) => {
                self.answer = Some(Ok(std::mem::take(&mut self.body)));
            }
            (Event::End(ending), _) => return self.fail(CallEnd::of(ending)),
        }
        Next::Send(0)
    }

    fn fail(&mut self, cause: impl Display) -> Next {
        let (method, path) = self.command.method_and_path();
        self.answer = Some(Err(format!("{method} {path}: {cause}")));
        Next::Done
    }
}

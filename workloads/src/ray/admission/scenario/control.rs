//! Holding, releasing and watching the server's endpoint, over plain HTTP/2.

use std::pin::Pin;
use std::task::{self, Poll, Waker, ready};

use bytes::Bytes;
use h2::RecvStream;
use h2::client::ResponseFuture;
use http::{Method, Request};

use crate::connection::Capacity;
use crate::protocol::grpc::client::ClientSession;
use crate::ray::proxy::{HOLD, OCCUPANCY, RELEASE};

/// Far more than any of the answers.
const LONGEST_ANSWER: usize = 4096;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Command {
    Hold,
    Release,
    Inspect,
}

enum Progress {
    Due,
    Head(ResponseFuture),
    Body(RecvStream, Vec<u8>),
}

/// A command on its way.
pub(super) struct ControlRequest {
    pub command: Command,
    progress: Progress,
}

impl ControlRequest {
    pub fn new(command: Command) -> Self {
        Self { command, progress: Progress::Due }
    }

    /// Sends or reads, whichever is due, and gives the answer's body once that is whole.
    pub fn advance(&mut self, session: &mut ClientSession) -> Poll<Result<Vec<u8>, String>> {
        let (method, path) = match self.command {
            Command::Hold => (Method::POST, HOLD),
            Command::Release => (Method::POST, RELEASE),
            Command::Inspect => (Method::GET, OCCUPANCY),
        };
        let failed = |cause: &dyn ToString| format!("{method} {path}: {}", cause.to_string());
        let task = &mut task::Context::from_waker(Waker::noop());
        loop {
            match &mut self.progress {
                Progress::Due if session.capacity(0) == Capacity::Later => return Poll::Pending,
                Progress::Due => {
                    let head =
                        Request::builder().method(&method).uri(format!("http://localhost{path}"));
                    let sent =
                        session.send(head.body(()).expect("its parts are valid"), Bytes::new());
                    self.progress = Progress::Head(sent.map_err(|error| failed(&error))?.0);
                }
                Progress::Head(response) => {
                    let response =
                        ready!(Pin::new(response).poll(task)).map_err(|error| failed(&error))?;
                    if !response.status().is_success() {
                        return Poll::Ready(Err(failed(&response.status())));
                    }
                    self.progress = Progress::Body(response.into_body(), Vec::new());
                }
                Progress::Body(stream, body) => match ready!(stream.poll_data(task)) {
                    Some(_) if body.len() > LONGEST_ANSWER => {
                        return Poll::Ready(Err(failed(&"the answer is too long")));
                    }
                    Some(chunk) => body.extend(chunk.map_err(|error| failed(&error))?),
                    None => return Poll::Ready(Ok(std::mem::take(body))),
                },
            }
        }
    }
}

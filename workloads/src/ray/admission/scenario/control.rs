//! Holding, releasing and watching the server's endpoint, over plain HTTP/2.

use std::pin::Pin;
use std::task::{self, Poll, Waker, ready};

use bytes::Bytes;
use h2::RecvStream;
use h2::client::ResponseFuture;
use http::{Method, Request};

use crate::protocol::grpc::client::{Link, Room};
use crate::protocol::grpc::server::{HOLD, OCCUPANCY, RELEASE};

/// Far more than any of the answers.
const LONGEST_ANSWER: usize = 4096;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Order {
    Hold,
    Release,
    Look,
}

enum Stage {
    Due,
    Head(ResponseFuture),
    Body(RecvStream, Vec<u8>),
}

/// An order on its way.
pub(super) struct Errand {
    pub order: Order,
    stage: Stage,
}

impl Errand {
    pub fn new(order: Order) -> Self {
        Self { order, stage: Stage::Due }
    }

    /// Sends or reads, whichever is due, and gives the answer's body once that is whole.
    pub fn advance(&mut self, link: &mut Link) -> Poll<Result<Vec<u8>, String>> {
        let (method, path) = match self.order {
            Order::Hold => (Method::POST, HOLD),
            Order::Release => (Method::POST, RELEASE),
            Order::Look => (Method::GET, OCCUPANCY),
        };
        let failed = |cause: &dyn ToString| format!("{method} {path}: {}", cause.to_string());
        let task = &mut task::Context::from_waker(Waker::noop());
        loop {
            match &mut self.stage {
                Stage::Due if link.room() == Room::Later => return Poll::Pending,
                Stage::Due => {
                    let head =
                        Request::builder().method(&method).uri(format!("http://localhost{path}"));
                    let sent = link.send(head.body(()).expect("its parts are valid"), Bytes::new());
                    self.stage = Stage::Head(sent.map_err(|error| failed(&error))?.0);
                }
                Stage::Head(response) => {
                    let response =
                        ready!(Pin::new(response).poll(task)).map_err(|error| failed(&error))?;
                    if !response.status().is_success() {
                        return Poll::Ready(Err(failed(&response.status())));
                    }
                    self.stage = Stage::Body(response.into_body(), Vec::new());
                }
                Stage::Body(stream, body) => match ready!(stream.poll_data(task)) {
                    Some(_) if body.len() > LONGEST_ANSWER => {
                        return Poll::Ready(Err(failed(&"the answer is too long")));
                    }
                    Some(chunk) => body.extend(chunk.map_err(|error| failed(&error))?),
                    None => {
                        link.calls -= 1;
                        return Poll::Ready(Ok(std::mem::take(body)));
                    }
                },
            }
        }
    }
}

//! Single calls on a connection that blocks, for what comes before the load.

use std::io::{self, Read, Write};
use std::task::Waker;
use std::time::Duration;

use ringlab_engine::{Error, Nanos, Ready, Result};

use super::{Call, CallEnd, ClientSession, Reply};
use crate::client::first_request::Recording;
use crate::connection::{Capacity, Link};

/// For each call.
pub(super) const PATIENCE: Duration = Duration::from_secs(10);

const LARGEST_REPLY: usize = 64 << 20;

pub(crate) struct Caller {
    link: Box<dyn Link>,
    origin: String,
    session: ClientSession,
}

impl Caller {
    pub(super) fn new(link: Box<dyn Link>, origin: String) -> Self {
        Self { link, origin, session: ClientSession::new() }
    }

    /// An error is of the connection. How the call itself ended is for the caller to judge.
    pub fn call(&mut self, call: &Call) -> Result<CallEnd> {
        let (template, deadline) =
            (call.template(&self.origin)?, Ready::now() + PATIENCE.as_nanos() as Nanos);
        let mut reply = None;
        let ended = loop {
            if reply.is_none() && self.session.capacity(0) != Capacity::Later {
                match self.session.send(template.head(None), template.body.clone()) {
                    Ok(sent) => reply = Some(Reply::new(sent).up_to(LARGEST_REPLY)),
                    Err(error) => break Ok(CallEnd::of_error(&error)),
                }
            }
            if let Some(end) = reply.as_mut().and_then(|own| own.read(Waker::noop())) {
                break Ok(end);
            }
            if let Err(cause) = self.exchange(deadline) {
                break reply
                    .and_then(|mut own| own.read(Waker::noop()))
                    .filter(|end| end.message.is_some())
                    .ok_or(cause);
            }
        };
        ended.map_err(|cause| {
            let problem = if self.session.is_greeted() {
                "broke off a call"
            } else {
                "did not answer in HTTP/2"
            };
            Error::Failed(format!(
                "the server {problem}: {cause}; name a gRPC port, and if it speaks TLS add --tls"
            ))
        })
    }

    /// Sends what there is, and takes one read.
    fn exchange(&mut self, deadline: Nanos) -> std::result::Result<(), String> {
        self.send()?;
        let mut input = vec![0; 32 << 10];
        match self.link.read(&mut input) {
            Ok(0) => Err("it closed the connection".to_owned()),
            Ok(len) if Ready::now() < deadline => {
                self.session.feed(&input[..len]).and_then(|_| self.send())
            }
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => Err(error.to_string()),
            _ => Err(format!("it took over {PATIENCE:?}")),
        }
    }

    fn send(&mut self) -> std::result::Result<(), String> {
        let mut output = Recording(Vec::new());
        self.session.drive(&mut output)?;
        self.link.write_all(&output.0).map_err(|error| error.to_string())
    }
}

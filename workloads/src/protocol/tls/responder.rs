//! A protocol's server end, inside TLS if the point has that.

use std::sync::Arc;

use ringlab_engine::Nanos;
use rustls::{ServerConfig, ServerConnection};

use super::ServerTls;
use super::requester::Connection;
use super::session::{Fault, Session};
use crate::connection::{Drain, ProtocolError, Responder, ServerIo, Sink};

/// One core's server end of a protocol, with or without TLS.
pub struct TlsResponder<R> {
    pub(crate) inner: R,
    config: Option<Arc<ServerConfig>>,
    request_size: usize,
}

impl<R> TlsResponder<R> {
    pub(crate) fn new(inner: R, tls: Option<&ServerTls>, request_size: usize) -> Self {
        Self { inner, config: tls.map(|tls| Arc::new(tls.0.clone())), request_size }
    }
}

#[cold]
fn blame(error: &rustls::Error) -> ProtocolError {
    match error {
        rustls::Error::InvalidMessage(rustls::InvalidMessage::InvalidContentType) => {
            ProtocolError::WrongProtocol(
                "the client sent plain text, and this server has --tls".to_owned(),
            )
        }
        _ => ProtocolError::Invalid(format!("TLS: {error}")),
    }
}

impl<R: Responder> Responder for TlsResponder<R> {
    type Connection = Connection<R::Connection>;

    const HAS_FLOW_CONTROL: bool = R::HAS_FLOW_CONTROL;

    fn accept(&mut self, index: usize) -> Self::Connection {
        let session = self.config.as_ref().map(|config| {
            let tls = ServerConnection::new(Arc::clone(config));
            Session::new(tls.expect("the configuration is valid").into())
        });
        Connection { inner: self.inner.accept(index), session }
    }

    #[inline]
    fn on_data(
        &mut self,
        Connection { inner, session }: &mut Self::Connection,
        bytes: &[u8],
        io: &mut impl ServerIo,
    ) -> Result<usize, ProtocolError> {
        let Some(session) = session else { return self.inner.on_data(inner, bytes, io) };
        // As without TLS, no request is read while replies wait.
        let taken = session.receive(bytes, self.request_size, io, |bytes, io| {
            if io.is_full() { Ok(0) } else { self.inner.on_data(inner, bytes, io) }
        });
        match taken {
            Ok(taken) if session.has_ended && taken == bytes.len() => {
                self.inner.flush(inner, &mut session.plain(io))?;
                Err(ProtocolError::Closed("the client has ended its session".to_owned()))
            }
            Ok(taken) => Ok(taken),
            Err(Fault::Protocol(error)) => Err(error),
            Err(Fault::Tls(error)) => Err(blame(&error)),
        }
    }

    #[inline]
    fn flush(
        &mut self,
        Connection { inner, session }: &mut Self::Connection,
        io: &mut impl ServerIo,
    ) -> Result<(), ProtocolError> {
        let Some(session) = session else { return self.inner.flush(inner, io) };
        self.inner.flush(inner, &mut session.plain(io))?;
        while session.make_room(io) {
            self.inner.flush(inner, &mut session.plain(io))?;
        }
        session.flush(io);
        Ok(())
    }

    fn is_established(&self, Connection { inner, session }: &Self::Connection) -> bool {
        session.as_ref().is_none_or(|own| !own.tls.is_handshaking())
            && self.inner.is_established(inner)
    }

    fn keep_alive(&mut self, connection: &mut Self::Connection) -> bool {
        self.inner.keep_alive(&mut connection.inner)
    }

    fn may_close(
        &mut self,
        Connection { inner, session }: &mut Self::Connection,
        elapsed: Nanos,
    ) -> bool {
        self.inner.may_close(inner, elapsed)
            && session.as_ref().is_none_or(|own| own.input.kept().is_empty())
    }

    fn on_close(
        &mut self,
        Connection { inner, session }: Self::Connection,
        io: &mut impl ServerIo,
    ) {
        let Some(mut session) = session else { return self.inner.on_close(inner, io) };
        self.inner.on_close(inner, &mut session.plain(io));
        session.flush(io);
        session.tls.send_close_notify();
        session.flush(io);
    }

    fn on_drain(&mut self, step: Drain, now: Nanos) {
        self.inner.on_drain(step, now);
    }
}

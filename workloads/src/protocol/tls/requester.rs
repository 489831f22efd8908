//! A protocol's client end, inside TLS if the point has that.

use std::sync::Arc;

use ringlab_engine::Nanos;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection, HandshakeKind};
use serde_json::Value;

use super::client::{ClientTls, IF_PLAIN, explain};
use super::session::{Fault, Session};
use crate::connection::{Capacity, ClientIo, Loss, ProtocolError, Request, RequestId, Requester};

/// What one core knows of its handshakes.
#[derive(Default)]
pub(super) struct Handshakes {
    pub in_window: u64,
    pub resumed: u64,
    /// What the first one that was complete settled on, for `effective`.
    pub agreed: Option<[(&'static str, Value); 4]>,
    pub first_failure: Option<String>,
}

impl Handshakes {
    #[cold]
    fn add(&mut self, tls: &rustls::Connection, is_in_window: bool) {
        self.in_window += u64::from(is_in_window);
        self.resumed +=
            u64::from(is_in_window && tls.handshake_kind() == Some(HandshakeKind::Resumed));
        self.agreed.get_or_insert_with(|| {
            let version = tls.protocol_version().and_then(|own| own.as_str());
            let cipher = tls.negotiated_cipher_suite().and_then(|own| own.suite().as_str());
            let group = tls.negotiated_key_exchange_group().and_then(|own| own.name().as_str());
            [
                ("tls_version", version.map(|own| own.replace('_', ".")).into()),
                ("tls_cipher", cipher.map(|own| own.replace("TLS13_", "TLS_")).into()),
                ("tls_key_exchange", group.into()),
                ("tls_alpn", tls.alpn_protocol().map(String::from_utf8_lossy).into()),
            ]
        });
    }
}

/// The protocol's part of a connection, and TLS's.
pub struct Connection<C> {
    pub(super) inner: C,
    pub(super) session: Option<Box<Session>>,
}

/// One core's client end of a protocol, with or without TLS.
pub struct TlsRequester<R> {
    pub(crate) inner: R,
    tls: Option<(Arc<ClientConfig>, ServerName<'static>)>,
    reply_size: usize,
    patience: Nanos,
    /// Whether the next plain bytes are the first, and the protocol wouldn't know them for TLS.
    pub(crate) looks_for_tls: bool,
    pub(super) handshakes: Handshakes,
}

impl<R> TlsRequester<R> {
    pub(crate) fn new(inner: R, tls: Option<&ClientTls>, reply_size: usize) -> Self {
        let patience = tls.map_or(0, |tls| tls.patience);
        let tls = tls.map(|tls| (tls.config(), tls.name.clone()));
        Self {
            inner,
            tls,
            reply_size,
            patience,
            looks_for_tls: true,
            handshakes: Handshakes::default(),
        }
    }

    #[cold]
    fn on_fault(&mut self, error: &rustls::Error, was_handshaking: bool) -> ProtocolError {
        // In TLS 1.3 a server refuses a client after the client's side of the handshake.
        if !was_handshaking && !matches!(error, rustls::Error::AlertReceived(_)) {
            return ProtocolError::Closed(format!("TLS: {error}"));
        }
        let cause = explain(error);
        self.handshakes.first_failure.get_or_insert_with(|| cause.clone());
        match self.handshakes.agreed {
            Some(_) => ProtocolError::Closed(cause),
            None => ProtocolError::WrongProtocol(cause),
        }
    }
}

impl<R: Requester> Requester for TlsRequester<R> {
    type Connection = Connection<R::Connection>;

    fn connect(&mut self) -> Self::Connection {
        let session = self.tls.as_ref().map(|(config, name)| {
            let tls = ClientConnection::new(Arc::clone(config), name.clone());
            Session::new(tls.expect("the configuration is valid").into())
        });
        Connection { inner: self.inner.connect(), session }
    }

    fn constant(&self) -> Option<&'static [u8]> {
        self.inner.constant()
    }

    fn is_established(&self, connection: &Self::Connection) -> bool {
        connection.session.as_ref().is_none_or(|own| !own.tls.is_handshaking())
    }

    #[inline]
    fn capacity(&mut self, connection: &mut Self::Connection, in_flight: usize) -> Capacity {
        match &connection.session {
            Some(session) if session.has_ended => Capacity::Never,
            Some(session) if session.tls.is_handshaking() => Capacity::Later,
            _ => self.inner.capacity(&mut connection.inner, in_flight),
        }
    }

    #[inline]
    fn start(
        &mut self,
        Connection { inner, session }: &mut Self::Connection,
        request: Request,
        io: &mut impl ClientIo,
    ) {
        let Some(session) = session else { return self.inner.start(inner, request, io) };
        self.inner.start(inner, request, &mut session.plain(io));
        session.make_room(io);
    }

    #[inline]
    fn on_data(
        &mut self,
        Connection { inner, session }: &mut Self::Connection,
        bytes: &[u8],
        io: &mut impl ClientIo,
    ) -> Result<usize, ProtocolError> {
        let Some(session) = session else {
            // A fatal alert, and nothing else.
            if std::mem::take(&mut self.looks_for_tls) && matches!(bytes, [0x15, 3, _, 0, 2, 2, _])
            {
                return Err(ProtocolError::WrongProtocol(
                    "the server speaks TLS; add --tls".to_owned(),
                ));
            }
            return self.inner.on_data(inner, bytes, io);
        };
        let was_handshaking = session.tls.is_handshaking();
        let taken = session
            .receive(bytes, self.reply_size, io, |bytes, io| self.inner.on_data(inner, bytes, io));
        if was_handshaking && !session.tls.is_handshaking() {
            self.handshakes.add(&session.tls, io.window().contains(&io.now()));
        }
        match taken {
            // Some servers now wait for us, and leave TCP open.
            Ok(taken) if session.has_ended && taken == bytes.len() => {
                Err(ProtocolError::Closed("the server closed a connection".to_owned()))
            }
            Ok(taken) => Ok(taken),
            Err(Fault::Protocol(error)) => Err(error),
            Err(Fault::Tls(error)) => Err(self.on_fault(&error, was_handshaking)),
        }
    }

    #[inline]
    fn flush(
        &mut self,
        Connection { inner, session }: &mut Self::Connection,
        io: &mut impl ClientIo,
    ) -> Result<(), ProtocolError> {
        let Some(session) = session else { return self.inner.flush(inner, io) };
        if session.tls.is_handshaking() && io.window().start != Nanos::MAX {
            // Its first request was due a moment before it began, and its timeout is what asks.
            let now = io.now();
            if now - *session.began.get_or_insert(now) > self.patience - self.patience / 8 {
                return Err(ProtocolError::Closed(
                    "a TLS handshake did not end in time".to_owned(),
                ));
            }
        }
        while !session.tls.is_handshaking() {
            self.inner.flush(inner, &mut session.plain(io))?;
            if !session.make_room(io) {
                break;
            }
        }
        session.flush(io);
        Ok(())
    }

    fn cancel(&mut self, connection: &mut Self::Connection, id: RequestId) -> bool {
        self.inner.cancel(&mut connection.inner, id)
    }

    fn on_lost(
        &mut self,
        Connection { inner, session }: Self::Connection,
        loss: Loss<'_>,
        io: &mut impl ClientIo,
    ) {
        let Some(mut session) = session else { return self.inner.on_lost(inner, loss, io) };
        if session.tls.is_handshaking() {
            self.handshakes.first_failure.get_or_insert_with(|| {
                format!("a connection ended in its TLS handshake ({}); {IF_PLAIN}", loss.cause)
            });
            return;
        }
        let input = std::mem::take(&mut session.input);
        let is_orderly = loss.is_orderly || session.has_ended;
        self.inner.on_lost(
            inner,
            Loss { unparsed: input.kept(), is_orderly, ..loss },
            &mut session.plain(io),
        );
    }

    fn on_unanswered(&mut self, latency: Nanos) {
        self.inner.on_unanswered(latency);
    }
}

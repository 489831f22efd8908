//! The client against the `h2` crate's server, in memory.

use std::pin::Pin;
use std::task::Poll;

use h2::server::{Builder, Connection};
use http::{HeaderMap, HeaderName, HeaderValue, Response};

use super::*;
use crate::client::first_request::Recording;
use crate::protocol::grpc::wire::{Pipe, Transport, unwatched};

#[derive(Debug, Default, PartialEq)]
struct Seen {
    fields: Vec<(Vec<u8>, Vec<u8>)>,
    body: Vec<u8>,
    end: Option<Ending>,
}

struct Pair {
    client: Session<()>,
    pipe: Pipe,
    server: Connection<Transport, Bytes>,
    accepted: Option<(http::Request<h2::RecvStream>, h2::server::SendResponse<Bytes>)>,
    seen: Seen,
    rng: fastrand::Rng,
}

impl Pair {
    fn new(builder: &Builder, rng: fastrand::Rng) -> Self {
        let ((pipe, transport), mut client, mut out) =
            (Pipe::new(), Session::new(), Recording(Vec::new()));
        client.flush(&mut out).unwrap();
        pipe.feed(&out.0);
        let Poll::Ready(server) =
            Pin::new(&mut builder.handshake(transport)).poll(&mut unwatched())
        else {
            panic!()
        };
        Self { client, pipe, server: server.unwrap(), accepted: None, seen: Seen::default(), rng }
    }

    /// Moves all bytes both ways once, cut anywhere.
    fn exchange(&mut self) {
        let (mut sent, mut answered) = (Recording(Vec::new()), Recording(Vec::new()));
        self.client.flush(&mut sent).unwrap();
        let mut rest = &sent.0[..];
        loop {
            rest = &rest[self.pipe.feed(rest)..];
            while let Poll::Ready(call) = self.server.poll_accept(&mut unwatched()) {
                self.accepted = Some(call.unwrap().unwrap());
            }
            if !self.pipe.flush(&mut answered) && rest.is_empty() {
                break;
            }
        }
        let mut on = |(): &mut (), event: Event<'_>| {
            match event {
                Event::Field(name, value) => self.seen.fields.push((name.into(), value.into())),
                Event::FieldsEnd => {}
                Event::Data(bytes) => self.seen.body.extend(bytes),
                Event::End(end) => self.seen.end = Some(end),
            }
            Next::Send(0)
        };
        let most = 1 << self.rng.u32(..16);
        for chunk in answered.0.chunks(self.rng.usize(most..2 * most)) {
            assert_eq!(self.client.feed(chunk, &mut on), Ok(chunk.len()));
        }
    }

    /// Has the server send the request's own fields and body back.
    fn echo(&mut self, fields: &[Field], body: Body) -> Seen {
        while self.client.capacity() != Capacity::Now {
            self.exchange();
        }
        self.client.open(fields.iter(), body, ());
        self.exchange();
        let (request, mut respond) = self.accepted.take().unwrap();
        let ((head, mut stream), mut received) = (request.into_parts(), Vec::new());
        while !stream.is_end_stream() {
            while let Poll::Ready(Some(chunk)) = stream.poll_data(&mut unwatched()) {
                stream.flow_control().release_capacity(chunk.as_ref().unwrap().len()).unwrap();
                received.extend(chunk.unwrap());
            }
            self.exchange();
        }
        let mut reply = respond.send_response(Response::new(()), false).unwrap();
        reply.send_data(received.into(), false).unwrap();
        reply.send_trailers(head.headers).unwrap();
        while self.seen.end.is_none() {
            self.exchange();
        }
        std::mem::take(&mut self.seen)
    }
}

fn head() -> Vec<Field> {
    let pseudo =
        [(":method", "POST"), (":scheme", "http"), (":authority", "lab"), (":path", "/a.B/C")];
    pseudo.map(|(name, value)| Field::new(name, value.as_bytes(), Indexing::Wanted)).into()
}

#[test]
fn any_fields_and_bodies_come_back_whatever_the_tables_and_windows() {
    for seed in 0..12 {
        let (mut rng, mut builder) = (fastrand::Rng::with_seed(seed), Builder::new());
        builder.header_table_size([0, 100, 4096][seed as usize % 3]);
        builder.initial_window_size(rng.u32(100..100_000)).data_frame_budget(1 << 30);
        let mut pair = Pair::new(&builder, rng.fork());
        let allowed: Vec<u8> = (0x21..=0xff).filter(|&byte| byte != 0x7f).collect();
        let mut value = |longest| {
            let len = rng.usize(1..longest);
            (0..len).map(|_| allowed[rng.usize(..allowed.len())]).collect::<Vec<_>>()
        };
        let values: Vec<_> =
            (0..40).map(|nth| value(if nth == 0 { 30_000 } else { 200 })).collect();
        for _ in 0..15 {
            let (mut fields, mut sent) = (head(), HeaderMap::new());
            for name in ["server", "x-a", "etag", "x-b"].into_iter().take(rng.usize(..5)) {
                let value = &values[rng.usize(..values.len())];
                let indexing = [Indexing::Wanted, Indexing::Pointless, Indexing::Forbidden];
                fields.push(Field::new(name, value, indexing[rng.usize(..5).saturating_sub(2)]));
                sent.insert(HeaderName::from_static(name), HeaderValue::from_bytes(value).unwrap());
            }
            let (message, count) = (vec![rng.u8(..); rng.usize(1..40_000)], rng.u64(..4));
            let seen =
                pair.echo(&fields, Body { message: message.clone().into(), count, allowed: count });
            let sent =
                sent.iter().map(|(name, value)| (name.as_str().into(), value.as_bytes().into()));
            let fields = [(b":status".into(), b"200".into())].into_iter().chain(sent).collect();
            let body = message.repeat(count as usize);
            assert!(seen == Seen { fields, body, end: Some(Ending::Complete) }, "seed {seed}");
        }
    }
}

#[test]
fn a_reply_beyond_its_window_arrives_and_a_repeated_request_is_a_byte_for_each_field() {
    let mut pair = Pair::new(
        Builder::new().initial_window_size(1 << 24).initial_connection_window_size(1 << 25),
        fastrand::Rng::with_seed(1),
    );
    let body = Body { message: vec![1; 1 << 20].into(), count: 9, allowed: 9 };
    assert_eq!(pair.echo(&head(), body).body.len(), 9 << 20);
    pair.client.out.clear();
    pair.client.open(head().iter(), Body::default(), ());
    assert_eq!(pair.client.out.len(), frame::HEADER_SIZE + head().len());
}

#[test]
fn a_server_that_pings_and_never_reads_is_not_read_either() {
    let (mut session, mut pings) = (Session::<()>::new(), b"\0\0\0\x04\0\0\0\0\0".to_vec());
    (0..100_000).for_each(|_| frame::put((frame::PING, 0), 0, &[0; 8], &mut pings));
    assert!(session.feed(&pings, &mut |(), _| Next::Done).unwrap() < pings.len() / 4);
}

#[test]
fn bodies_that_wait_for_a_window_leave_nothing_behind_when_they_end() {
    let mut session = Session::<()>::new();
    session.feed(b"\0\0\x06\x04\0\0\0\0\0\0\x04\0\0\0\0", &mut |(), _| Next::Done).unwrap();
    for nth in 0..1000 {
        let body = Body { message: vec![0; 5].into(), count: 1, allowed: 1 };
        let (id, mut reset) = (session.open(head().iter(), body, ()), Vec::new());
        assert_eq!(session.blocked, [id]);
        frame::put((frame::RST_STREAM, 0), id, &[0; 4], &mut reset);
        if nth % 2 == 0 {
            session.cancel(id);
        } else {
            session.feed(&reset, &mut |(), _| Next::Done).unwrap();
        }
    }
}

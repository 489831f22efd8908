//! The echo server: whatever comes in goes back, unless it has been given a [shape](super::shape).

use super::pattern::HEADER_SIZE;
use super::shape::{self, LEAST_DATAGRAM, MAGIC, REFUSAL, Replies, Shape};
use crate::client::datagrams::LARGEST_OVER_IPV6;
use crate::connection::{
    DatagramResponder, DatagramSink, ProtocolError, RequestCounter, Responder, ServerIo,
};

/// One core of the echo server.
pub struct EchoResponder {
    /// That of a trial. Without one, each read of a plain client counts as a request.
    shape: Option<Shape>,
    replies: Replies,
    /// Whether a datagram may ask for a larger reply, and how many did in vain.
    may_amplify: bool,
    pub(super) refused: u64,
    /// The bytes of the window, and those of them that have yet to make up a request.
    pub(super) echoed: u64,
    uncounted: usize,
}

/// What the server knows of one connection.
pub struct Session(Mode);

enum Mode {
    Plain,
    /// All that it has sent is the first so many bytes of [`MAGIC`], which were echoed.
    Undecided(usize),
    Shaped(Exchange),
}

/// The request that is being read or answered.
struct Exchange {
    shape: Shape,
    name: [u8; HEADER_SIZE],
    read: usize,
    written: usize,
}

impl Exchange {
    fn new(shape: Shape) -> Self {
        Self { shape, name: [0; HEADER_SIZE], read: 0, written: 0 }
    }
}

impl EchoResponder {
    pub(super) fn new(shape: Option<Shape>, may_amplify: bool) -> Self {
        Self { shape, replies: Replies::new(), may_amplify, refused: 0, echoed: 0, uncounted: 0 }
    }

    #[inline]
    fn count(&mut self, len: usize, counter: &mut impl RequestCounter) {
        if !counter.is_measuring() {
            return;
        }
        self.echoed += len as u64;
        match self.shape {
            Some(Shape { request: size, .. }) if len != size => {
                counter.count(((self.uncounted + len) / size) as u64);
                self.uncounted = (self.uncounted + len) % size;
            }
            _ => counter.count(1),
        }
    }

    /// Does a request's work, and counts it with its reply.
    #[inline]
    fn serve(&mut self, shape: Shape, io: &mut impl RequestCounter) {
        if shape.service_time > 0 {
            io.spend_cpu(shape.service_time);
        }
        io.count(1);
        self.echoed += if io.is_measuring() { shape.reply as u64 } else { 0 };
    }

    /// Until a reply has all been written, the last byte of its request is not taken. So it is
    /// written as room comes, and neither the next request nor the end of the input overtakes it.
    fn answer(&mut self, exchange: &mut Exchange, bytes: &[u8], io: &mut impl ServerIo) -> usize {
        let Exchange { shape, name, read, written } = exchange;
        let taken = bytes.len().min(shape.request - *read);
        name.iter_mut().skip(*read).zip(&bytes[..taken]).for_each(|(own, byte)| *own = *byte);
        *read += taken;
        if *read < shape.request {
            return taken;
        }
        if *written == 0 {
            self.serve(*shape, io);
        }
        loop {
            let part = self.replies.part(*shape, name, *written);
            io.write(part);
            *written += part.len();
            if *written == shape.reply {
                (*read, *written) = (0, 0);
                return taken;
            }
            if io.is_full() {
                *read -= 1;
                return taken - 1;
            }
        }
    }

    #[cold]
    fn decide(
        &mut self,
        mode: &mut Mode,
        matched: usize,
        bytes: &[u8],
        io: &mut impl ServerIo,
    ) -> Result<usize, ProtocolError> {
        if matched == MAGIC.len() {
            let numbers = bytes.first_chunk().ok_or(ProtocolError::Incomplete)?;
            let past_limit = || ProtocolError::Invalid("its sizes or time are past a limit".into());
            let shape = Shape::read(numbers).ok_or_else(past_limit)?;
            io.write(&shape.answer()[MAGIC.len()..]);
            *mode = Mode::Shaped(Exchange::new(shape));
            return Ok(shape::SIZE);
        }
        let start = &bytes[..bytes.len().min(MAGIC.len() - matched)];
        let is_plain = !MAGIC[matched..].starts_with(start);
        *mode = if is_plain { Mode::Plain } else { Mode::Undecided(matched + start.len()) };
        let echoed = if is_plain { bytes } else { start };
        io.write(echoed);
        if matched + start.len() < MAGIC.len() || is_plain {
            self.count(echoed.len(), io);
        }
        Ok(echoed.len())
    }
}

impl Responder for EchoResponder {
    type Connection = Session;

    fn accept(&mut self, _: usize) -> Session {
        Session(match self.shape {
            None => Mode::Undecided(0),
            Some(shape) if shape.is_plain() => Mode::Plain,
            Some(shape) => Mode::Shaped(Exchange::new(shape)),
        })
    }

    #[inline]
    fn on_data(
        &mut self,
        Session(mode): &mut Session,
        bytes: &[u8],
        io: &mut impl ServerIo,
    ) -> Result<usize, ProtocolError> {
        match *mode {
            Mode::Plain => {
                io.write(bytes);
                self.count(bytes.len(), io);
                Ok(bytes.len())
            }
            Mode::Undecided(matched) => self.decide(mode, matched, bytes, io),
            Mode::Shaped(ref mut exchange) => Ok(self.answer(exchange, bytes, io)),
        }
    }
}

impl DatagramResponder for EchoResponder {
    #[inline]
    fn on_datagram(&mut self, datagram: &[u8], io: &mut (impl DatagramSink + RequestCounter)) {
        let shape = match self.shape {
            Some(shape) => {
                Some(shape).filter(|own| !own.is_plain() && own.request == datagram.len())
            }
            None => Shape::of_datagram(datagram),
        };
        let Some(shape) = shape else {
            io.send(datagram.len(), |reply| reply.copy_from_slice(datagram));
            return self.count(datagram.len(), io);
        };
        if shape.reply > if self.may_amplify { LARGEST_OVER_IPV6 } else { datagram.len() } {
            self.refused += 1;
            return io.send(LEAST_DATAGRAM, |refusal| {
                refusal[..HEADER_SIZE].copy_from_slice(&datagram[..HEADER_SIZE]);
                refusal[HEADER_SIZE..].copy_from_slice(&REFUSAL);
            });
        }
        self.serve(shape, io);
        io.send(shape.reply, |reply| self.replies.fill(shape, datagram, reply));
    }
}

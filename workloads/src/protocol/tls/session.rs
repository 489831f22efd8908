//! One connection's records, on either side.

use std::io::{self, BufRead, IoSlice, Write};
use std::ops::Range;

use ringlab_engine::Nanos;
use rustls::Connection;

use crate::connection::{
    ClientIo, Clock, ProtocolError, Reassembly, RequestCounter, RequestId, RequestResult, Sink,
};

/// A protocol's writes gather up to this many bytes, or until it flushes, and are then encrypted. So
/// a pipeline shares a record, as it would in a server that buffers its output.
const GATHERED: usize = 64 << 10;

/// Why a session can't go on.
pub(super) enum Fault {
    Tls(rustls::Error),
    Protocol(ProtocolError),
}

pub(super) struct Session {
    pub tls: Connection,
    pub input: Reassembly,
    gathered: Vec<u8>,
    /// Whether a byte that rustls has had was reported as not taken. That keeps the stream paused,
    /// and its end from being seen, while decrypted bytes wait for the protocol.
    holds_byte: bool,
    /// Whether the peer has said that it will send no more.
    pub has_ended: bool,
    /// When a generator began a handshake under load.
    pub began: Option<Nanos>,
}

impl Session {
    pub fn new(mut tls: Connection) -> Box<Self> {
        // The sink bounds what is written.
        tls.set_buffer_limit(None);
        let (input, gathered) = (Reassembly::default(), Vec::new());
        Box::new(Self { tls, input, gathered, holds_byte: false, has_ended: false, began: None })
    }

    /// What the protocol writes to.
    #[inline]
    pub fn plain<'a, S>(&'a mut self, io: &'a mut S) -> Plain<'a, S> {
        Plain { gathered: &mut self.gathered, io }
    }

    /// Sends what the protocol has written, and TLS's own messages.
    #[inline]
    pub fn flush(&mut self, io: &mut impl Sink) {
        if !self.gathered.is_empty() {
            self.tls.writer().write_all(&self.gathered).expect("the buffer has no limit");
            self.gathered.clear();
            self.gathered.shrink_to(2 * GATHERED);
        }
        while self.tls.wants_write() {
            self.tls.write_tls(&mut Records(io)).expect("a sink takes any write");
        }
    }

    /// Flushes if the protocol would otherwise find its sink full. Says whether it did.
    #[inline]
    pub fn make_room(&mut self, io: &mut impl Sink) -> bool {
        let is_full = self.gathered.len() >= GATHERED;
        if is_full {
            self.flush(io);
        }
        is_full
    }

    /// Decrypts `bytes`, has the protocol `parse` them, and says how many it has dealt with.
    #[inline]
    pub fn receive<S: Sink>(
        &mut self,
        bytes: &[u8],
        usual_size: usize,
        io: &mut S,
        mut parse: impl FnMut(&[u8], &mut Plain<'_, S>) -> Result<usize, ProtocolError>,
    ) -> Result<usize, Fault> {
        let mut rest = &bytes[usize::from(std::mem::take(&mut self.holds_byte))..];
        loop {
            while let Ok(chunk @ [_, ..]) = self.tls.reader().into_first_chunk() {
                let mut plain = Plain { gathered: &mut self.gathered, io };
                let taken = self.input.parse(chunk, usual_size, &mut plain, &mut parse);
                let taken = taken.map_err(Fault::Protocol)?;
                self.tls.reader().consume(taken.unwrap_or(0));
                if !self.make_room(io) && taken.is_none() {
                    self.holds_byte = rest.len() < bytes.len();
                    return Ok(bytes.len() - rest.len() - usize::from(self.holds_byte));
                }
            }
            if rest.is_empty() || self.has_ended {
                return Ok(bytes.len());
            }
            let read = self
                .tls
                .read_tls(&mut rest)
                .map_err(|error| rustls::Error::General(error.to_string()));
            match read.and_then(|_| self.tls.process_new_packets()) {
                Ok(state) => self.has_ended = state.peer_has_closed(),
                Err(error) => {
                    // The alert that says why.
                    self.flush(io);
                    return Err(Fault::Tls(error));
                }
            }
        }
    }
}

struct Records<'a, S>(&'a mut S);

impl<S: Sink> Write for Records<'_, S> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, records: &[IoSlice<'_>]) -> io::Result<usize> {
        for record in records {
            self.0.write(record);
        }
        Ok(records.iter().map(|record| record.len()).sum())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A connection as the protocol inside TLS sees it.
pub(super) struct Plain<'a, S> {
    gathered: &'a mut Vec<u8>,
    io: &'a mut S,
}

impl<S: Sink> Sink for Plain<'_, S> {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        self.gathered.extend_from_slice(bytes);
    }

    #[inline]
    fn is_full(&self) -> bool {
        self.gathered.len() >= GATHERED || self.io.is_full()
    }
}

macro_rules! pass_on {
    ($of:ident: $($name:ident($($own:tt)*)($($argument:ident: $kind:ty),*) $(-> $result:ty)?;)*) => {
        impl<S: $of + Sink> $of for Plain<'_, S> {$(
            #[inline]
            fn $name(self: $($own)* Self, $($argument: $kind),*) $(-> $result)? {
                self.io.$name($($argument),*)
            }
        )*}
    };
}

pass_on! { Clock:
    now(&)() -> Nanos;
    window(&)() -> Range<Nanos>;
}

pass_on! { RequestCounter:
    count(&mut)(requests: u64);
    is_measuring(&)() -> bool;
    spend_cpu(&mut)(time: Nanos);
}

pass_on! { ClientIo:
    next_in_order(&)() -> Option<RequestId>;
    end_next(&mut)(result: RequestResult) -> Option<Nanos>;
    end(&mut)(id: RequestId, result: RequestResult) -> Option<Nanos>;
    resend(&mut)(id: RequestId);
    resend_all(&mut)();
    note_error(&mut)(explain: impl FnOnce() -> String);
    mismatch(&mut)(how: &str);
}

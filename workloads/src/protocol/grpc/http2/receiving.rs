//! What a server's frames do to a session.

use h2::Reason;

use super::frame::{
    self, ACK, END_HEADERS, END_STREAM, HEADER_SIZE, Header, LARGEST_NUMBER, LARGEST_PAYLOAD,
};
use super::{CONNECTION_WINDOW, Ending, Event, MOST_FRAMED, Next, STREAM_WINDOW, Session, hpack};
use crate::connection::stranger;

/// A server that reads nothing is not read either, once the answers to its frames are this many bytes.
const MOST_UNWRITTEN: usize = 4 * MOST_FRAMED;

/// How the server broke the protocol.
type Fault = &'static str;

const MALFORMED: Fault = "a frame had the wrong size or stream";

impl<T> Session<T> {
    /// Says how many of the server's bytes it took, or what the server speaks if that is not HTTP/2.
    /// It takes all of them unless much waits to be [flushed](Self::flush).
    #[inline]
    pub fn feed(
        &mut self,
        bytes: &[u8],
        on: &mut impl FnMut(&mut T, Event<'_>) -> Next,
    ) -> Result<usize, String> {
        if !self.is_greeted {
            let start: Vec<u8> =
                self.partial.iter().chain(bytes).take(HEADER_SIZE).copied().collect();
            other_protocol(&start).map_or(Ok(()), Err)?;
            self.is_greeted = start.len() == HEADER_SIZE;
        }
        let mut rest = bytes;
        while !rest.is_empty() && self.out.len() < MOST_UNWRITTEN && self.end.is_none() {
            if let Err(fault) = self.take_frame(&mut rest, on) {
                self.end = Some(format!("the server broke HTTP/2: {fault}"));
                self.end_streams_above(0, &Ending::Fault(fault), on);
            }
        }
        Ok(bytes.len() - if self.end.is_some() { 0 } else { rest.len() })
    }

    /// Takes bytes up to the end of the next frame. One that lies within them is not copied.
    #[inline]
    fn take_frame(
        &mut self,
        bytes: &mut &[u8],
        on: &mut impl FnMut(&mut T, Event<'_>) -> Next,
    ) -> Result<(), Fault> {
        if self.partial.is_empty()
            && let Some(header) = Header::read(bytes).filter(|own| own.len <= LARGEST_PAYLOAD)
            && let Some(whole) = bytes.split_off(..HEADER_SIZE + header.len)
        {
            return self.on_frame(header, &whole[HEADER_SIZE..], on);
        }
        let mut fill_up_to = |len: usize, partial: &mut Vec<u8>| {
            let more = len.saturating_sub(partial.len()).min(bytes.len());
            partial.extend_from_slice(bytes.split_off(..more).unwrap_or_default());
        };
        fill_up_to(HEADER_SIZE, &mut self.partial);
        let Some(header) = Header::read(&self.partial) else { return Ok(()) };
        if header.len > LARGEST_PAYLOAD {
            return Err("a frame was larger than agreed");
        }
        fill_up_to(HEADER_SIZE + header.len, &mut self.partial);
        if self.partial.len() < HEADER_SIZE + header.len {
            return Ok(());
        }
        let whole = std::mem::take(&mut self.partial);
        let handled = self.on_frame(header, &whole[HEADER_SIZE..], on);
        self.partial = whole;
        self.partial.clear();
        handled
    }

    #[inline]
    fn on_frame(
        &mut self,
        header: Header,
        payload: &[u8],
        on: &mut impl FnMut(&mut T, Event<'_>) -> Next,
    ) -> Result<(), Fault> {
        if self.unfinished.is_some() {
            return self.on_continuation(header, payload, on);
        }
        let Header { kind, flags, stream: id, len } = header;
        let was_opened = id % 2 == 1 && id < self.next_id;
        match (kind, id, len) {
            (frame::DATA, ..) if was_opened => {
                self.on_data(header, header.contents(payload).ok_or(MALFORMED)?, on);
            }
            (frame::HEADERS, ..) if was_opened => {
                let block = header.contents(payload).ok_or(MALFORMED)?;
                if flags & END_HEADERS != 0 {
                    return self.on_fields(header, block, on);
                }
                self.unfinished = Some((header, block.to_vec()));
            }
            (frame::RST_STREAM, _, 4) if was_opened => {
                let reason = frame::word(payload).ok_or(MALFORMED)?.into();
                if let Some(mut stream) = self.remove(id) {
                    on(&mut stream.owner, Event::End(Ending::Reset(reason)));
                }
            }
            (frame::SETTINGS, 0, 0) | (frame::PING, 0, 8) if flags & ACK != 0 => {}
            (frame::SETTINGS, 0, _) if len % 6 == 0 && flags & ACK == 0 => {
                self.on_settings(payload)?;
            }
            (frame::PING, 0, 8) => frame::put((frame::PING, ACK), 0, payload, &mut self.out),
            (frame::GOAWAY, 0, 8..) => self.on_goaway(payload, on),
            (frame::WINDOW_UPDATE, _, 4) if was_opened || id == 0 => {
                let of_stream = self.streams.get_mut(&id).map(|stream| &mut stream.window);
                if let Some(window) = of_stream.or((id == 0).then_some(&mut self.window)) {
                    *window += i64::from(frame::word(payload).ok_or(MALFORMED)? & LARGEST_NUMBER);
                    if *window > LARGEST_NUMBER.into() {
                        return Err("a window grew too large");
                    }
                }
                self.may_unblock |= !self.blocked.is_empty();
            }
            (frame::PUSH_PROMISE, ..) => return Err("it pushed a stream unasked"),
            (frame::DATA | frame::HEADERS | frame::RST_STREAM..=frame::CONTINUATION, ..) => {
                return Err(MALFORMED);
            }
            // Priorities, and extensions.
            _ => {}
        }
        Ok(())
    }

    #[inline]
    fn on_data(
        &mut self,
        header: Header,
        bytes: &[u8],
        on: &mut impl FnMut(&mut T, Event<'_>) -> Next,
    ) {
        let mut take = |received: &mut u32, window: u32, id| {
            *received += header.len as u32;
            if *received >= window / 2 {
                let more = std::mem::take(received).to_be_bytes();
                frame::put((frame::WINDOW_UPDATE, 0), id, &more, &mut self.out);
            }
        };
        take(&mut self.received, CONNECTION_WINDOW, 0);
        let Some(stream) = self.streams.get_mut(&header.stream) else { return };
        if header.flags & END_STREAM == 0 {
            take(&mut stream.received, STREAM_WINDOW, header.stream);
        }
        let next = on(&mut stream.owner, Event::Data(bytes));
        self.go_on(header, next, on);
    }

    #[cold]
    fn on_continuation(
        &mut self,
        header: Header,
        payload: &[u8],
        on: &mut impl FnMut(&mut T, Event<'_>) -> Next,
    ) -> Result<(), Fault> {
        let (first, mut block) = self.unfinished.take().expect("a block is unfinished");
        if (header.kind, header.stream) != (frame::CONTINUATION, first.stream) {
            return Err("another frame came in the middle of some headers");
        }
        block.extend_from_slice(payload);
        if block.len() > hpack::LARGEST_LIST {
            return Err("some headers had over 1 MiB");
        }
        if header.flags & END_HEADERS != 0 {
            return self.on_fields(first, &block, on);
        }
        self.unfinished = Some((first, block));
        Ok(())
    }

    #[inline]
    fn on_fields(
        &mut self,
        header: Header,
        block: &[u8],
        on: &mut impl FnMut(&mut T, Event<'_>) -> Next,
    ) -> Result<(), Fault> {
        // Those of a stream that was cancelled still change the table.
        let mut owner = self.streams.get_mut(&header.stream).map(|stream| &mut stream.owner);
        let mut is_valid = true;
        let show = |name: &[u8], value: &[u8]| {
            is_valid &= is_field(name, value);
            if let Some(owner) = &mut owner {
                on(owner, Event::Field(name, value));
            }
        };
        self.decoder.decode(block, show).ok_or("some headers were no HPACK, or had over 1 MiB")?;
        if !is_valid {
            return Err("a header had a byte that no header may have");
        }
        if let Some(owner) = owner {
            let next = on(owner, Event::FieldsEnd);
            self.go_on(header, next, on);
        }
        Ok(())
    }

    /// Does what a stream's owner has answered to a frame.
    #[inline]
    fn go_on(
        &mut self,
        header: Header,
        next: Next,
        on: &mut impl FnMut(&mut T, Event<'_>) -> Next,
    ) {
        let (id, has_ended) = (header.stream, header.flags & END_STREAM != 0);
        if next == Next::Send(0) && !has_ended {
            return;
        }
        let stream = self.streams.get_mut(&id).expect("it has just had an event");
        if let Next::Send(more) = next {
            if !has_ended {
                stream.body.allowed += more;
                return self.send_body(id);
            }
            on(&mut stream.owner, Event::End(Ending::Complete));
        }
        if has_ended && stream.body.count == 0 {
            self.streams.remove(&id);
        } else {
            self.cancel(id);
        }
    }

    #[cold]
    fn on_settings(&mut self, payload: &[u8]) -> Result<(), Fault> {
        self.most_streams.get_or_insert(usize::MAX);
        for &[high, low, ref value @ ..] in payload.as_chunks::<6>().0 {
            match (u16::from_be_bytes([high, low]), u32::from_be_bytes(*value)) {
                (1, size) => self.encoder.limit(size as usize),
                (3, most) => self.most_streams = Some(most as usize),
                (4, window @ ..=LARGEST_NUMBER) => {
                    let change = i64::from(window)
                        - std::mem::replace(&mut self.first_window, window.into());
                    self.streams.values_mut().for_each(|stream| stream.window += change);
                    self.may_unblock |= !self.blocked.is_empty();
                }
                (4, _) => return Err("a window was too large"),
                _ => {}
            }
        }
        frame::put((frame::SETTINGS, ACK), 0, &[], &mut self.out);
        Ok(())
    }

    #[cold]
    fn on_goaway(&mut self, payload: &[u8], on: &mut impl FnMut(&mut T, Event<'_>) -> Next) {
        let [last, reason] = [0, 4].map(|at| frame::word(&payload[at..]).unwrap_or_default());
        let (reason, words) = (Reason::from(reason), &payload[8..]);
        let words =
            if words.is_empty() { String::new() } else { format!(" {}", stranger::quote(words)) };
        let text = format!("the server sent GOAWAY {reason:?}{words}");
        self.goaway = Some((reason, text.clone()));
        self.end_streams_above(last & LARGEST_NUMBER, &Ending::AboveGoAway(reason, text), on);
    }
}

/// RFC 9113, section 8.2.1.
#[inline]
fn is_field(name: &[u8], value: &[u8]) -> bool {
    let is_bad = |byte: &u8| matches!(byte, 0..=b' ' | b'A'..=b'Z' | 0x7f..=0xff);
    let breaks = |byte: &u8| matches!(byte, 0 | b'\r' | b'\n');
    // With no early exit the loops are vectorized.
    !name.is_empty()
        && !name.iter().fold(false, |any, byte| any | is_bad(byte))
        && !value.iter().fold(false, |any, byte| any | breaks(byte))
}

/// What a server's first bytes show it to be, unless they may be those of its SETTINGS.
#[cold]
fn other_protocol(start: &[u8]) -> Option<String> {
    match start {
        [0x15 | 0x16, 3, ..] => Some("it answered in TLS".to_owned()),
        [b'H', b'T', b'T', b'P', ..] => Some("it answered in HTTP/1".to_owned()),
        [_, _, _, frame::SETTINGS, _, 0, 0, 0, 0] => None,
        _ if start.len() < HEADER_SIZE => None,
        _ => Some(format!("it began with \"{}\"", start.escape_ascii())),
    }
}

//! The frames of HTTP/2 (RFC 9113).

pub(super) const HEADER_SIZE: usize = 9;

/// What either side takes unless it has said that it takes more, which this one never does.
pub(super) const LARGEST_PAYLOAD: usize = 16_384;

pub(super) const DATA: u8 = 0;
pub(super) const HEADERS: u8 = 1;
pub(super) const RST_STREAM: u8 = 3;
pub(super) const SETTINGS: u8 = 4;
pub(super) const PUSH_PROMISE: u8 = 5;
pub(super) const PING: u8 = 6;
pub(super) const GOAWAY: u8 = 7;
pub(super) const WINDOW_UPDATE: u8 = 8;
pub(super) const CONTINUATION: u8 = 9;

pub(super) const END_STREAM: u8 = 1;
pub(super) const ACK: u8 = 1;
pub(super) const END_HEADERS: u8 = 4;
const PADDED: u8 = 8;
const PRIORITY: u8 = 0x20;

/// Stream ids and windows have 31 bits.
pub(super) const LARGEST_NUMBER: u32 = u32::MAX >> 1;

#[derive(Debug, Clone, Copy)]
pub(super) struct Header {
    pub len: usize,
    pub kind: u8,
    pub flags: u8,
    pub stream: u32,
}

impl Header {
    /// The one that `bytes` start with, if it is all there.
    #[inline]
    pub fn read(bytes: &[u8]) -> Option<Self> {
        let &[high, middle, low, kind, flags, ref stream @ ..] =
            bytes.first_chunk::<HEADER_SIZE>()?;
        let len = u32::from_be_bytes([0, high, middle, low]) as usize;
        Some(Self { len, kind, flags, stream: u32::from_be_bytes(*stream) & LARGEST_NUMBER })
    }

    /// What a DATA or HEADERS frame carries, without its padding and priority.
    #[inline]
    pub fn contents(self, mut payload: &[u8]) -> Option<&[u8]> {
        let padding = if self.flags & PADDED == 0 { 0 } else { *payload.split_off_first()? };
        let start = if self.kind == HEADERS && self.flags & PRIORITY != 0 { 5 } else { 0 };
        payload.get(start..payload.len().checked_sub(padding.into())?)
    }
}

#[inline]
pub(super) fn put((kind, flags): (u8, u8), stream: u32, payload: &[u8], out: &mut Vec<u8>) {
    let ([_, high, middle, low], id) = ((payload.len() as u32).to_be_bytes(), stream.to_be_bytes());
    out.extend_from_slice(&[high, middle, low, kind, flags, id[0], id[1], id[2], id[3]]);
    out.extend_from_slice(payload);
}

/// The first word of a payload.
pub(super) fn word(payload: &[u8]) -> Option<u32> {
    payload.first_chunk().copied().map(u32::from_be_bytes)
}

//! A batch on the wire: its length in 4 bytes and its request's id in 8, little-endian, and then it.

use ringlab_engine::StreamId;

use crate::client::pipelines::Cx;

pub(super) const HEADER: usize = 12;

pub(super) fn header(len: usize, id: u64) -> [u8; HEADER] {
    let mut header = [0; HEADER];
    header[..4].copy_from_slice(&(len as u32).to_le_bytes());
    header[4..].copy_from_slice(&id.to_le_bytes());
    header
}

/// The size of the frame that `bytes` begin, and its id, once they hold its header.
pub(super) fn peek(bytes: &[u8]) -> Option<(usize, u64)> {
    let (len, rest) = bytes.split_first_chunk()?;
    Some((HEADER + u32::from_le_bytes(*len) as usize, u64::from_le_bytes(*rest.first_chunk()?)))
}

/// Writes a frame from `offset` on, as far as the stream takes it, and says how far that was.
pub(super) fn write(id: u64, batch: &[u8], offset: usize, stream: StreamId, cx: &mut Cx) -> usize {
    // If the header doesn't fit, none of the batch does.
    cx.write(stream, &header(batch.len(), id)[offset.min(HEADER)..])
        + cx.write(stream, &batch[offset.saturating_sub(HEADER)..])
}

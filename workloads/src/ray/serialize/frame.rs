//! A batch on the wire: its length in 4 bytes and its request's id in 8, little-endian, and then it.

use crate::connection::{ProtocolError, Sink};

pub(super) const HEADER: usize = 12;

pub(super) fn write(id: u64, batch: &[u8], sink: &mut impl Sink) {
    sink.write(&(u128::from(id) << 32 | batch.len() as u128).to_le_bytes()[..HEADER]);
    sink.write(batch);
}

/// The id and the batch of the frame that `bytes` begin with. Our own batch has `usual` bytes.
pub(super) fn read(bytes: &[u8], usual: usize) -> Result<(u64, &[u8]), ProtocolError> {
    let (len, rest) = bytes.split_first_chunk().ok_or(ProtocolError::Incomplete)?;
    let len = u32::from_le_bytes(*len) as usize;
    if len > 2 * usual {
        return Err(ProtocolError::Invalid("it was far larger than a batch".to_owned()));
    }
    let (id, rest) = rest.split_first_chunk().ok_or(ProtocolError::Incomplete)?;
    Ok((u64::from_le_bytes(*id), rest.get(..len).ok_or(ProtocolError::Incomplete)?))
}

//! Why a decoder refused its input.

use std::fmt;

/// A message may quote the input, which may be huge.
const LONGEST_MESSAGE: usize = 240;

/// Why the input is not a valid batch.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DecodeError(Box<str>);

impl DecodeError {
    #[cold]
    pub(super) fn new(cause: impl fmt::Display) -> Self {
        let cause = cause.to_string();
        let printable = |letter: char| if letter.is_control() { '\u{fffd}' } else { letter };
        Self(cause.chars().take(LONGEST_MESSAGE).map(printable).collect())
    }
}

impl fmt::Display for DecodeError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for DecodeError {}

/// Returns an error with this message unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::ray::codec::DecodeError::new(format_args!($($message)+)));
        }
    };
}
pub(super) use ensure;

/// Splits off as many bytes as the input claims to have.
#[inline]
pub(super) fn take<'a>(input: &mut &'a [u8], length: usize) -> Result<&'a [u8], DecodeError> {
    input.split_off(..length).ok_or_else(|| DecodeError::new("the input ends early"))
}

#[inline]
pub(super) fn take_array<const N: usize>(input: &mut &[u8]) -> Result<[u8; N], DecodeError> {
    Ok(take(input, N)?.try_into().expect("N bytes were taken"))
}

pub(super) fn expect_end(input: &[u8]) -> Result<(), DecodeError> {
    ensure!(input.is_empty(), "{} bytes follow the end of the data", input.len());
    Ok(())
}

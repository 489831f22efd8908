//! The records of a perf buffer, as [`SamplingEvent`](crate::sys::sampling::SamplingEvent)s write them.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use perf_event_open_sys::bindings;

use crate::Nanos;

const HEADER: usize = 8;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Record<'a> {
    Sample {
        pid: i32,
        time: Nanos,
        stack: Addresses,
    },
    /// A process has mapped code.
    Map {
        pid: i32,
        start: u64,
        len: u64,
        offset: u64,
        path: &'a Path,
    },
    /// A new thread has its own process for a parent.
    Fork {
        child: i32,
        parent: i32,
    },
    Lost(u64),
    Throttle,
}

/// A stack, the innermost frame first.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Addresses {
    pub kernel: Vec<u64>,
    pub user: Vec<u64>,
}

/// Those that a profile needs.
pub(super) fn parse(mut bytes: &[u8]) -> impl Iterator<Item = Record<'_>> {
    let all = std::iter::from_fn(move || {
        let size = u16::from_ne_bytes(field(bytes, 6)?).into();
        let (record, rest) = bytes.split_at_checked(size).filter(|_| size >= HEADER)?;
        bytes = rest;
        Some(Record::of(u32::from_ne_bytes(field(record, 0)?), &record[HEADER..]))
    });
    all.flatten()
}

fn field<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}

impl<'a> Record<'a> {
    fn of(kind: u32, body: &'a [u8]) -> Option<Self> {
        let id = |at| field(body, at).map(i32::from_ne_bytes);
        let word = |at| field(body, at).map(u64::from_ne_bytes);
        Some(match kind {
            bindings::PERF_RECORD_SAMPLE => {
                let chain = body.get(24..)?.as_chunks().0.iter().copied().map(u64::from_ne_bytes);
                Self::Sample { pid: id(0)?, time: word(8)?, stack: Addresses::of(chain) }
            }
            bindings::PERF_RECORD_MMAP => {
                let path = CStr::from_bytes_until_nul(body.get(32..)?).ok()?.to_bytes();
                let path = Path::new(OsStr::from_bytes(path));
                Self::Map { pid: id(0)?, start: word(8)?, len: word(16)?, offset: word(24)?, path }
            }
            bindings::PERF_RECORD_FORK => Self::Fork { child: id(0)?, parent: id(4)? },
            bindings::PERF_RECORD_LOST => Self::Lost(word(8)?),
            bindings::PERF_RECORD_THROTTLE => Self::Throttle,
            _ => return None,
        })
    }
}

impl Addresses {
    /// In a chain, marks say whose the addresses after them are.
    fn of(chain: impl Iterator<Item = u64>) -> Self {
        let (mut stack, mut context) = (Self::default(), 0);
        for address in chain {
            match context {
                _ if address >= bindings::PERF_CONTEXT_MAX => context = address,
                bindings::PERF_CONTEXT_KERNEL => stack.kernel.push(address),
                bindings::PERF_CONTEXT_USER => stack.user.push(address),
                _ => {}
            }
        }
        stack
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(kind: u32, ids: [i32; 2], words: &[u64]) -> Vec<u8> {
        let words: Vec<u8> = words.iter().flat_map(|word| word.to_ne_bytes()).collect();
        let size = (2 * HEADER + words.len()) as u16;
        let ids = ids.map(i32::to_ne_bytes).concat();
        [&kind.to_ne_bytes()[..], &[0; 2], &size.to_ne_bytes(), &ids, &words].concat()
    }

    #[test]
    fn samples_forks_and_losses_are_read_and_the_rest_is_skipped() {
        let (kernel, user) = (bindings::PERF_CONTEXT_KERNEL, bindings::PERF_CONTEXT_USER);
        let bytes = [
            record(bindings::PERF_RECORD_SAMPLE, [7, 8], &[99, 5, kernel, 1, 2, user, 3]),
            record(bindings::PERF_RECORD_EXIT, [9, 7], &[0, 0]),
            record(bindings::PERF_RECORD_FORK, [9, 7], &[0, 0]),
            record(bindings::PERF_RECORD_LOST, [0, 0], &[12]),
        ];
        let stack = Addresses { kernel: vec![1, 2], user: vec![3] };
        let expected = [
            Record::Sample { pid: 7, time: 99, stack },
            Record::Fork { child: 9, parent: 7 },
            Record::Lost(12),
        ];
        assert_eq!(parse(&bytes.concat()).collect::<Vec<_>>(), expected);
    }
}

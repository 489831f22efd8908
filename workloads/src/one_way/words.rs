//! The messages with which the two ends of a one-way workload agree: a few 64-bit words, of which
//! the first says what they are.

use std::ops::Range;

use ringlab_engine::{Context, Nanos, StreamId};

const MOST: usize = 12;

/// The first word of a message.
pub(crate) const fn tag(name: [u8; 8]) -> u64 {
    u64::from_le_bytes(name)
}

/// Says whether the stream had room for all of it.
pub(crate) fn write<M>(stream: StreamId, words: &[u64], cx: &mut Context<M>) -> bool {
    words.iter().all(|word| cx.write(stream, &word.to_le_bytes()) == size_of::<u64>())
}

pub(crate) fn to_bytes(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

/// A window as it travels: how long from now until it opens, and until it closes.
pub(crate) fn window_from<M>(now: Nanos, cx: &Context<M>) -> [Nanos; 2] {
    [cx.window().start, cx.window().end].map(|edge| edge.saturating_sub(now))
}

/// Such a window on this host's clock, unless it is longer than any trial's.
pub(crate) fn window_at(now: Nanos, [opens, closes]: [Nanos; 2]) -> Option<Range<Nanos>> {
    const TWO_WEEKS: Nanos = 14 * 86_400 * 1_000_000_000;
    (opens <= closes && closes <= TWO_WEEKS).then(|| now + opens..now + closes)
}

/// The start of a message whose rest has yet to come.
#[derive(Debug)]
pub(crate) struct Reader {
    words: [[u8; 8]; MOST],
    len: usize,
}

impl Default for Reader {
    fn default() -> Self {
        Self { words: [[0; 8]; MOST], len: 0 }
    }
}

impl Reader {
    /// The first word of the message, once that has come. It takes from `bytes` what it needs.
    pub fn tag(&mut self, bytes: &mut &[u8]) -> Option<u64> {
        self.fill(1, bytes).then(|| u64::from_le_bytes(self.words[0]))
    }

    /// The whole message, once that has come. The next one may then begin.
    pub fn message<const N: usize>(&mut self, bytes: &mut &[u8]) -> Option<[u64; N]> {
        self.fill(N, bytes).then(|| {
            self.len = 0;
            std::array::from_fn(|at| u64::from_le_bytes(self.words[at]))
        })
    }

    fn fill(&mut self, words: usize, bytes: &mut &[u8]) -> bool {
        let taken;
        (taken, *bytes) = bytes.split_at((8 * words).saturating_sub(self.len).min(bytes.len()));
        self.words.as_flattened_mut()[self.len..][..taken.len()].copy_from_slice(taken);
        self.len += taken.len();
        self.len >= 8 * words
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_are_read_alike_wherever_they_are_cut() {
        let sent = to_bytes(&[1, 2, 3, 4, 5, 6]);
        for size in 1..=sent.len() {
            let (mut reader, mut read) = (Reader::default(), Vec::new());
            for mut part in sent.chunks(size) {
                while let Some(message) =
                    reader.tag(&mut part).and_then(|_| reader.message(&mut part))
                {
                    read.push(message);
                }
                assert!(part.is_empty());
            }
            assert_eq!(read, [[1, 2, 3], [4, 5, 6]]);
        }
    }
}

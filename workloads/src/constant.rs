//! Bytes that look random and that both ends know, whichever builds they are.

use std::cell::Cell;

use ringlab_engine::Pattern;

/// A prime number of cache lines. Copies stay aligned, two periods fit the smallest cache, and a
/// shift by any number of pages or buffers below 127 shows.
pub(crate) const PERIOD: usize = 127 * 64;

/// The pattern from its start, for writes and comparisons of up to `longest` bytes from any offset.
/// It lasts as long as the process, so that a backend can send it from where it lies.
/// The workers that one core builds share it.
pub(crate) fn pattern(longest: usize) -> Pattern {
    thread_local!(static LAST: Cell<Pattern> = Cell::default());
    if LAST.get().bytes.len() < PERIOD + longest {
        LAST.set(make(longest));
    }
    LAST.get()
}

fn make(longest: usize) -> Pattern {
    // SplitMix64.
    let word = |nth: u64| {
        let mixed = (nth + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let mixed = (mixed ^ mixed >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ mixed >> 31).to_le_bytes()
    };
    let period: Vec<u8> = (0..PERIOD as u64 / 8).flat_map(word).collect();
    let copies = 1 + longest.div_ceil(PERIOD);
    // On a cache line, as a copy between addresses that are aligned alike is the fastest.
    let memory = vec![0; copies * PERIOD + 63].leak();
    let start = memory.as_ptr().align_offset(64);
    let bytes = &mut memory[start..][..copies * PERIOD];
    bytes.chunks_exact_mut(PERIOD).for_each(|copy| copy.copy_from_slice(&period));
    Pattern { bytes, period: PERIOD }
}

/// Whether `bytes` are the pattern from `offset` on. It must be made for a whole period or more.
#[inline]
pub(crate) fn matches(pattern: Pattern, offset: u64, bytes: &[u8]) -> bool {
    let expected = &pattern.bytes[(offset % PERIOD as u64) as usize..];
    bytes.chunks(PERIOD).all(|part| expected.starts_with(part))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_stretch_matches_and_none_that_is_changed_or_shifted() {
        let (pattern, mut rng) = (pattern(100_000), fastrand::Rng::with_seed(1));
        // Other builds expect these.
        assert_eq!(pattern.bytes[..8], 0xe220_a839_7b1d_cdaf_u64.to_le_bytes());
        for _ in 0..200 {
            let offset = rng.u64(..1 << 60);
            let mut bytes =
                pattern.bytes[offset as usize % PERIOD..][..rng.usize(8..100_000)].to_vec();
            assert!(matches(pattern, offset, &bytes));
            assert!(!matches(pattern, offset + (1 << rng.u8(..30)), &bytes));
            let changed = rng.usize(..bytes.len());
            bytes[changed] ^= 1 << rng.u8(..8);
            assert!(!matches(pattern, offset, &bytes));
        }
    }
}

//! The scramble, which makes a datagram's next payload and names its next destination.

const SEEDS: (u64, u64) = (0x36b0_b1c4_7d1b_a5e1, 0x5510_9de6_a593_94b3);

pub(super) type Word = [u8; 8];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Scramble {
    /// Multiplies by odd words, which loses no bits, so destinations stay evenly spread.
    Uniform,
    /// Multiplies by any word. Payloads decay to zeros, and all traffic ends up at socket 0.
    Original,
}

/// A checksum that sees any change to one word, and words that trade places.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Checksum {
    sum: u64,
    sum_of_sums: u64,
}

impl Checksum {
    #[inline]
    pub fn add(&mut self, word: u64) {
        self.sum = self.sum.wrapping_add(word);
        self.sum_of_sums = self.sum_of_sums.wrapping_add(self.sum);
    }

    /// Covers `last` too. Each word's weight is odd, so no change to it can cancel out.
    #[inline]
    pub fn finish(mut self, last: u64) -> u64 {
        self.add(last);
        self.sum.wrapping_add(self.sum_of_sums << 1).wrapping_add(SEEDS.0)
    }

    pub fn of(words: &[Word]) -> Self {
        let mut checksum = Self::default();
        for word in words {
            checksum.add(u64::from_le_bytes(*word));
        }
        checksum
    }
}

impl Scramble {
    /// Scrambles `from` into `to`, and gives the checksums of both.
    #[inline]
    pub fn apply(self, from: &[Word], to: &mut [Word]) -> (Checksum, Checksum) {
        let (mut a, mut b) = SEEDS;
        let (mut before, mut after) = (Checksum::default(), Checksum::default());
        for (from, to) in from.iter().zip(to) {
            let word = u64::from_le_bytes(*from);
            let next = word.wrapping_add(a).wrapping_mul(b | u64::from(self == Self::Uniform));
            *to = next.to_le_bytes();
            before.add(word);
            after.add(next);
            (a, b) = (b, word);
        }
        (before, after)
    }

    /// The result of scrambling `from`. It depends on the last two words alone, and so is known
    /// before the datagram is written.
    #[inline]
    pub fn n(from: &[Word]) -> u64 {
        let last_two = from[from.len().saturating_sub(2)..].iter();
        let (a, b) = last_two.fold(SEEDS, |(_, b), word| (b, u64::from_le_bytes(*word)));
        a.wrapping_add(b)
    }

    /// Which of the other team's sockets `n` names.
    #[inline]
    pub fn destination(self, n: u64, participants: usize) -> usize {
        match self {
            Self::Uniform => (((n >> 32) * participants as u64) >> 32) as usize,
            Self::Original => (n as i64).rem_euclid(participants as i64) as usize,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The values of n as a payload is scrambled again and again.
    fn walk(scramble: Scramble, mut payload: Vec<Word>) -> impl Iterator<Item = u64> {
        std::iter::repeat_with(move || {
            let from = payload.clone();
            scramble.apply(&from, &mut payload);
            Scramble::n(&from)
        })
    }

    fn random(rng: &mut fastrand::Rng, words: usize) -> Vec<Word> {
        (0..words).map(|_| rng.u64(..).to_le_bytes()).collect()
    }

    fn check_vectors(scramble: Scramble, first: [u64; 3], of_64: [usize; 8], of_7: [usize; 8]) {
        let payload = (1..=32_u64).map(|i| i.wrapping_mul(0x9e37_79b9_7f4a_7c15).to_le_bytes());
        let ns: Vec<u64> = walk(scramble, payload.collect()).take(8).collect();
        assert_eq!(ns[..3], first);
        for (participants, expected) in [(64, of_64), (7, of_7)] {
            let named: Vec<_> = ns.iter().map(|&n| scramble.destination(n, participants)).collect();
            assert_eq!(named, expected);
        }
    }

    #[test]
    fn original_gives_what_the_haskell_function_gives() {
        let first = [0xefa6_f4a6_5354_892b, 0x1538_3c0b_27e8_7bba, 0x0066_8701_a2c0_ba70];
        check_vectors(
            Scramble::Original,
            first,
            [43, 58, 48, 0, 0, 0, 0, 0],
            [6, 1, 0, 1, 2, 1, 0, 0],
        );
    }

    #[test]
    fn uniform_gives_its_vectors() {
        let first = [0xefa6_f4a6_5354_892b, 0x2a38_c384_fd5d_90a6, 0xf7c1_a3d8_c7f8_3248];
        let of_64 = [59, 10, 61, 1, 46, 7, 15, 11];
        check_vectors(Scramble::Uniform, first, of_64, [6, 1, 6, 0, 5, 0, 1, 1]);
    }

    #[test]
    fn uniform_destinations_pass_a_chi_square_test_at_every_length() {
        let mut rng = fastrand::Rng::with_seed(3);
        for words in [1, 2, 3, 30] {
            let mut counts = [0.0_f64; 64];
            for n in walk(Scramble::Uniform, random(&mut rng, words)).take(32_000) {
                counts[Scramble::Uniform.destination(n, 64)] += 1.0;
            }
            let chi_square: f64 = counts.iter().map(|count| (count - 500.0).powi(2) / 500.0).sum();
            // The 99.9th percentile at 63 degrees of freedom.
            assert!(chi_square < 103.4, "{words} words: {chi_square}");
        }
    }

    #[test]
    fn the_checksum_sees_every_flipped_bit_and_a_swap() {
        let payload = random(&mut fastrand::Rng::with_seed(4), 30);
        let mut next = payload.clone();
        let (before, after) = Scramble::Uniform.apply(&payload, &mut next);
        assert_eq!((before, after), (Checksum::of(&payload), Checksum::of(&next)));
        for bit in 0..64 * payload.len() {
            let mut changed = payload.clone();
            changed.as_flattened_mut()[bit / 8] ^= 1 << (bit % 8);
            assert_ne!(Checksum::of(&changed).finish(9), before.finish(9), "bit {bit}");
        }
        let mut swapped = payload.clone();
        swapped.swap(3, 17);
        assert_ne!(Checksum::of(&swapped).finish(9), before.finish(9));
        assert_ne!(before.finish(8), before.finish(9));
    }
}

//! Commands that are encoded once, with room for the digits of their keys.

use super::wire;

/// Of the number in a key, which also begins that key's value.
const DIGITS: usize = 8;
pub(super) const MOST_KEYS: u64 = 100_000_000;

pub(super) const KEY: &str = "{key}";
pub(super) const VALUE: &str = "{value}";

/// Marks where digits go. It is in no text, and so in no word of a command.
const MARK: u8 = 0xff;

#[inline]
fn digits(mut key: u64) -> [u8; DIGITS] {
    let mut digits = [0; DIGITS];
    for digit in digits.iter_mut().rev() {
        (*digit, key) = (b'0' + (key % 10) as u8, key / 10);
    }
    digits
}

/// What follows the digits in every value of this size.
pub(super) fn padding(size: usize) -> Vec<u8> {
    let mut rng = fastrand::Rng::with_seed(0);
    (DIGITS..size).map(|_| rng.alphanumeric() as u8).collect()
}

/// Whether `value` is the one of this size that is stored under `key`.
#[inline]
pub(super) fn is_value_of(key: u64, value: &[u8], size: usize, padding: &[u8]) -> bool {
    let own = size.min(DIGITS);
    value.len() == size && value[..own] == digits(key)[DIGITS - own..] && value[own..] == *padding
}

#[derive(Debug, Clone)]
pub(super) struct Template {
    bytes: Vec<u8>,
    /// Where digits go, and whether they begin a key's number or a value.
    places: Vec<(std::ops::Range<usize>, bool)>,
    /// Whether a value's digits are drawn too, so that a set or a hash gets different members.
    pub varies_values: bool,
}

impl Template {
    /// `{key}` becomes `prefix` and a number, and `{value}` has `value_size` bytes.
    pub fn new(words: &[impl AsRef<str>], prefix: &str, value_size: usize) -> Self {
        let key = [prefix.as_bytes(), &[MARK; DIGITS]].concat();
        let value = [&[MARK - 1; DIGITS][..value_size.min(DIGITS)], &padding(value_size)].concat();
        let fill = |word: &str| {
            let between_keys = word.split(KEY).map(|part| {
                part.split(VALUE).map(str::as_bytes).collect::<Vec<_>>().join(&value[..])
            });
            between_keys.collect::<Vec<_>>().join(&key[..])
        };
        let bytes = wire::encode(&words.iter().map(|word| fill(word.as_ref())).collect::<Vec<_>>());
        let (mut places, mut at) = (Vec::new(), 0);
        while let Some(skipped) = bytes[at..].iter().position(|&byte| byte >= MARK - 1) {
            let (start, is_key) = (at + skipped, bytes[at + skipped] == MARK);
            at = start + if is_key { DIGITS } else { value_size.min(DIGITS) };
            places.push((start..at, is_key));
        }
        Self { bytes, places, varies_values: false }
    }

    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    /// The command, with each `{key}` drawn anew. A value is that of the key before it.
    #[inline]
    pub fn with_keys(&mut self, mut draw: impl FnMut() -> u64) -> &[u8] {
        let mut number = [b'0'; DIGITS];
        for (place, is_key) in &self.places {
            if *is_key || self.varies_values {
                number = digits(draw());
            }
            self.bytes[place.clone()].copy_from_slice(&number[DIGITS - place.len()..]);
        }
        &self.bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_and_values_are_filled_in_wherever_they_stand() {
        let words = ["MSET", KEY, VALUE, "é {key}{key}", VALUE];
        let mut keys = 120..;
        let mut template = Template::new(&words, "p:", 2);
        let filled = ["MSET", "p:00000120", "20", "é p:00000121p:00000122", "22"];
        assert_eq!(template.with_keys(|| keys.next().unwrap()), wire::encode(&filled));
        assert!(is_value_of(122, b"22", 2, &[]) && !is_value_of(121, b"22", 2, &[]));
    }
}

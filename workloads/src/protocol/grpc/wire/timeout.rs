//! `grpc-timeout`: at most eight digits, and a unit.

use http::HeaderValue;
use ringlab_engine::Nanos;

const SECOND: Nanos = 1_000_000_000;
const UNITS: [(u8, Nanos); 6] = [
    (b'n', 1),
    (b'u', 1000),
    (b'm', 1_000_000),
    (b'S', SECOND),
    (b'M', 60 * SECOND),
    (b'H', 3600 * SECOND),
];

/// `None` if the value is malformed. Beyond 584 years it is `Nanos::MAX`.
pub(crate) fn parse(value: &[u8]) -> Option<Nanos> {
    let (unit, digits) = value.split_last()?;
    let &(_, unit) = UNITS.iter().find(|(letter, _)| letter == unit)?;
    let is_number = (1..=8).contains(&digits.len()) && digits.iter().all(u8::is_ascii_digit);
    let count = || digits.iter().fold(0, |count, digit| 10 * count + Nanos::from(digit - b'0'));
    is_number.then(|| count().saturating_mul(unit))
}

/// In the finest unit that fits, rounded up so that the server never gives up first.
pub(crate) fn to_header(timeout: Nanos) -> HeaderValue {
    let mut counts = UNITS.iter().map(|&(letter, unit)| (timeout.div_ceil(unit), letter as char));
    let (count, letter) = counts.find(|&(count, _)| count < 100_000_000).expect("hours always fit");
    HeaderValue::try_from(format!("{count}{letter}")).expect("digits and a letter are valid")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timeout_is_rounded_up_only_where_it_must_be() {
        assert_eq!(to_header(99_999_999), "99999999n");
        assert_eq!(to_header(100_000_001), "100001u");
        for timeout in (0..64).map(|bits| Nanos::MAX >> bits) {
            let read = parse(to_header(timeout).as_bytes()).unwrap();
            assert!(read >= timeout && read - timeout <= timeout / 100_000, "{timeout}");
        }
    }

    #[test]
    fn malformed_values_are_refused() {
        for value in ["", "S", "1", "1s", "-1S", "+1S", "1.5S", " 1S", "123456789n"] {
            assert_eq!(parse(value.as_bytes()), None, "{value}");
        }
    }
}

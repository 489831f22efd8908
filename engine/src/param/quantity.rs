//! Numbers with units, read exactly: no value passes through floating point.

use std::time::Duration;

const SECOND: u64 = 1_000_000_000;
const TIME_UNITS: [(&str, u64); 6] = [
    ("h", 3600 * SECOND),
    ("m", 60 * SECOND),
    ("s", SECOND),
    ("ms", 1_000_000),
    ("us", 1_000),
    ("ns", 1),
];

pub(super) fn count(text: &str) -> Option<u64> {
    scaled(text, |unit| match unit {
        "" => Some(1),
        "k" => Some(1_000),
        "m" => Some(1_000_000),
        "g" => Some(1_000_000_000),
        _ => None,
    })
}

pub(super) fn size(text: &str) -> Option<u64> {
    scaled(text, |unit| match unit {
        "" | "b" => Some(1),
        "k" | "kb" | "kib" => Some(1 << 10),
        "m" | "mb" | "mib" => Some(1 << 20),
        "g" | "gb" | "gib" => Some(1 << 30),
        "t" | "tb" | "tib" => Some(1 << 40),
        _ => None,
    })
}

pub(super) fn duration(text: &str) -> Option<Duration> {
    let nanos = scaled(text, |unit| match unit {
        "" if text == "0" => Some(1),
        "min" => Some(60 * SECOND),
        "sec" => Some(SECOND),
        "µs" => Some(1_000),
        _ => TIME_UNITS.iter().find(|(name, _)| *name == unit).map(|&(_, nanos)| nanos),
    });
    nanos.map(Duration::from_nanos)
}

/// Writes a time in the largest unit that leaves a whole number.
pub(super) fn spell_duration(time: Duration) -> String {
    let nanos = time.as_nanos();
    let fits = |&&(_, size): &&(&str, u64)| nanos > 0 && nanos.is_multiple_of(size.into());
    let (unit, size) = TIME_UNITS.iter().find(fits).unwrap_or(&("s", SECOND));
    format!("{}{unit}", nanos / u128::from(*size))
}

/// Reads a decimal number and its unit. The product must be whole.
fn scaled(text: &str, scale_of: impl Fn(&str) -> Option<u64>) -> Option<u64> {
    let in_number = |c: char| c.is_ascii_digit() || c == '.' || c == '_';
    let (number, unit) = text.split_at(text.find(|c| !in_number(c)).unwrap_or(text.len()));
    let scale = scale_of(&unit.trim().to_ascii_lowercase())?;
    let number = number.replace('_', "");
    let (whole, fraction) = number.split_once('.').unwrap_or((&number, ""));
    // "1.000" is a thousand in half the world, so a bare number may not have three decimals.
    if unit.is_empty() && fraction.len() == 3 {
        return None;
    }
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let divisor = 10_u128.checked_pow(fraction.len().try_into().ok()?)?;
    let product = digits.checked_mul(scale.into())?;
    product.is_multiple_of(divisor).then(|| u64::try_from(product / divisor).ok())?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn k_is_a_thousand_things_and_1024_bytes() {
        assert_eq!(count("4k"), Some(4_000));
        assert_eq!(size("4k"), Some(4_096));
        assert_eq!([size("1MiB"), size("1TiB")], [Some(1 << 20), Some(1 << 40)]);
        for text in ["3000000", "3_000_000", "3M", "0.003g"] {
            assert_eq!(count(text), Some(3_000_000), "{text}");
        }
    }

    #[test]
    fn what_is_not_a_whole_number_is_refused() {
        for text in ["", "k", ".", "1.5", "1.000", "1.2.3", "1e6", "4x", "99999999999999999999"] {
            assert_eq!(count(text), None, "{text}");
        }
    }

    #[test]
    fn any_time_reads_back_from_its_spelling() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..1000 {
            let time = Duration::from_nanos(rng.u64(..4000) * 10_u64.pow(rng.u32(..12)));
            assert_eq!(duration(&spell_duration(time)), Some(time));
        }
    }
}

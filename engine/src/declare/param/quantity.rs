//! Numbers with units, read exactly: only a rate passes through floating point.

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
    scaled(text, count_unit)
}

fn count_unit(unit: &str) -> Option<u64> {
    match unit {
        "" => Some(1),
        "k" => Some(1_000),
        "m" => Some(1_000_000),
        "g" => Some(1_000_000_000),
        _ => None,
    }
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

/// Reads one time, or a sum of them with falling units, as in Go's `1m30s`.
pub(super) fn duration(text: &str) -> Option<Duration> {
    let (mut rest, mut nanos, mut last_unit) = (text, 0_u64, u64::MAX);
    loop {
        let (number, after) = Decimal::read(rest)?;
        let (unit, after) =
            after.split_at(after.find(|c: char| c.is_ascii_digit()).unwrap_or(after.len()));
        if rest == text && unit.is_empty() && number.digits == 0 {
            return Some(Duration::ZERO);
        }
        last_unit = time_unit(unit).filter(|&unit| unit < last_unit)?;
        nanos = nanos.checked_add(number.times(last_unit)?)?;
        if after.is_empty() {
            return Some(Duration::from_nanos(nanos));
        }
        rest = after;
    }
}

fn time_unit(unit: &str) -> Option<u64> {
    match unit.trim().to_ascii_lowercase().as_str() {
        "d" | "day" | "days" => Some(24 * 3600 * SECOND),
        "h" | "hr" | "hour" | "hours" => Some(3600 * SECOND),
        "m" | "min" | "mins" | "minute" | "minutes" => Some(60 * SECOND),
        "s" | "sec" | "secs" | "second" | "seconds" => Some(SECOND),
        "ms" | "msec" => Some(1_000_000),
        // The micro sign and the Greek letter look the same.
        "us" | "usec" | "\u{b5}s" | "\u{3bc}s" => Some(1_000),
        "ns" | "nsec" => Some(1),
        _ => None,
    }
}

/// Reads events a second: a count that may have a fraction, or one for each period, as in `30/m`
/// and `5/100ms`.
pub(super) fn rate(text: &str) -> Option<f64> {
    let (events, period) = text.split_once('/').unwrap_or((text, "s"));
    let (events, period) = (events.trim(), period.trim());
    if has_ambiguous_point(events) {
        return None;
    }
    let period = time_unit(period).or_else(|| duration(period)?.as_nanos().try_into().ok())?;
    let (number, unit) = Decimal::read(events)?;
    let scale = count_unit(&unit.trim().to_ascii_lowercase())?;
    let (events, divisor) = number.ratio(scale * SECOND)?;
    let divisor = divisor.checked_mul(period.into()).filter(|&divisor| divisor > 0)?;
    Some(events as f64 / divisor as f64)
}

/// Whether it looks like `1.500`, which is fifteen hundred in half the world.
pub(super) fn has_ambiguous_point(text: &str) -> bool {
    text.split_once('.').is_some_and(|(whole, fraction)| {
        (1..=3).contains(&whole.len())
            && !whole.starts_with('0')
            && fraction.len() == 3
            && whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit())
    })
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
    let (number, unit) = Decimal::read(text).filter(|_| !has_ambiguous_point(text))?;
    number.times(scale_of(&unit.trim().to_ascii_lowercase())?)
}

/// `digits` times ten to the power of `exponent`.
#[derive(Clone, Copy)]
struct Decimal {
    digits: u128,
    exponent: i32,
}

impl Decimal {
    /// Reads the number at the start, such as `1_000`, `2.5` or `1.5e4`, and gives what follows.
    fn read(text: &str) -> Option<(Self, &str)> {
        let text = text.strip_prefix('+').unwrap_or(text);
        let in_number = |c: char| c.is_ascii_digit() || c == '.' || c == '_';
        let (number, mut rest) = text.split_at(text.find(|c| !in_number(c)).unwrap_or(text.len()));
        let number = number.replace('_', "");
        let (whole, fraction) = number.split_once('.').unwrap_or((&number, ""));
        let digits = format!("{whole}{fraction}").parse().ok()?;
        let mut exponent = -i32::from(u8::try_from(fraction.len()).ok()?);
        if let Some(signed) = rest.strip_prefix(['e', 'E']) {
            let unsigned = signed.strip_prefix(['+', '-']).unwrap_or(signed);
            rest = unsigned.trim_start_matches(|c: char| c.is_ascii_digit());
            exponent += i32::from(signed[..signed.len() - rest.len()].parse::<i8>().ok()?);
        }
        Some((Self { digits, exponent }, rest))
    }

    /// Its product with `scale`, as a numerator and a denominator.
    fn ratio(self, scale: u64) -> Option<(u128, u128)> {
        let power = 10_u128.checked_pow(self.exponent.unsigned_abs())?;
        let product = self.digits.checked_mul(scale.into())?;
        Some(if self.exponent < 0 { (product, power) } else { (product.checked_mul(power)?, 1) })
    }

    /// Its product with `scale`, if that is whole.
    fn times(self, scale: u64) -> Option<u64> {
        let (product, divisor) = self.ratio(scale)?;
        product.is_multiple_of(divisor).then(|| u64::try_from(product / divisor).ok())?
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn k_is_a_thousand_things_and_1024_bytes() {
        assert_eq!(count("4k"), Some(4_000));
        assert_eq!(size("4k"), Some(4_096));
        assert_eq!([size("1MiB"), size("1TiB")], [Some(1 << 20), Some(1 << 40)]);
        for text in ["3000000", "3_000_000", "3M", "0.003g", "3e6", "+0.3E+7", "3.000e6"] {
            assert_eq!(count(text), Some(3_000_000), "{text}");
        }
    }

    #[test]
    fn what_is_not_a_whole_number_is_refused() {
        for text in [
            "",
            "k",
            ".",
            "1.5",
            "1.000",
            "1.2.3",
            "1e-1",
            "1e",
            "1e99",
            "4x",
            "99999999999999999999",
        ] {
            assert_eq!(count(text), None, "{text}");
        }
    }

    #[test]
    fn times_are_read_as_go_and_k6_write_them() {
        for (text, micros) in [
            ("1m30s", 90_000_000),
            ("1h 0m 0.5s", 3_600_500_000),
            ("1d12h", 129_600_000_000),
            ("2 minutes", 120_000_000),
            ("50\u{b5}s", 50),
            ("50\u{3bc}s", 50),
            ("1e-3s", 1000),
            ("0", 0),
            ("0.0", 0),
        ] {
            assert_eq!(duration(text), Some(Duration::from_micros(micros)), "{text}");
        }
        for text in ["", "1m30", "1m0", "30s1m", "1s1s", "1m.5s", "1m-5s", "s", "0.1ns", "999999d"]
        {
            assert_eq!(duration(text), None, "{text}");
        }
    }

    #[test]
    fn rates_are_read_as_vegeta_and_k6_write_them() {
        for (text, per_second) in [
            ("0.5", 0.5),
            ("0.125", 0.125),
            ("2.5k", 2500.0),
            ("1.5e4", 15_000.0),
            ("50/s", 50.0),
            ("50 / 1s", 50.0),
            ("30/m", 0.5),
            ("5/100ms", 50.0),
            ("9k/1m30s", 100.0),
        ] {
            assert_eq!(rate(text), Some(per_second), "{text}");
        }
        for text in ["", "/s", "5/", "5/0", "5/0s", "5/2", "5/s/s", "-1", "nan", "inf", "1.500/s"] {
            assert_eq!(rate(text), None, "{text}");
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

//! Commas that are meant as part of a number, where a list takes them to separate values.

use super::is_number;

/// Two neighbours in a list that could be one number with a decimal comma, as in `12,5%`.
pub(super) struct DecimalComma<'a> {
    whole: &'a str,
    fraction: &'a str,
    unit: &'a str,
    /// As they were typed, and as one value.
    pub(super) typed: String,
    pub(super) with_point: String,
}

/// A space after a comma shows that it separates. So does a bare number in front, as in `1,2,4k`,
/// though not before a share, where the numbers without a `%` are likely mistakes too.
pub(super) fn decimal_commas(text: &str) -> impl Iterator<Item = DecimalComma<'_>> {
    let items = || text.split(',');
    let before = [""].into_iter().chain(items());
    items().zip(items().skip(1)).zip(before).filter_map(|((left, right), before)| {
        let left = left.trim_start();
        let is_digit = |c: char| c.is_ascii_digit();
        // A name may come first, as in `p99=1,5ms`.
        let whole = left.rsplit('=').next().filter(|own| is_number(own))?;
        let unit = right.trim_start_matches(is_digit);
        let fraction = &right[..right.len() - unit.len()];
        let unit = unit.trim();
        (!fraction.is_empty() && (unit == "%" || !is_number(before.trim()))).then(|| DecimalComma {
            whole,
            fraction,
            unit,
            typed: format!("{left},{right}"),
            with_point: format!("{left}.{right}"),
        })
    })
}

impl DecimalComma<'_> {
    /// Nobody sweeps 12 a second and 5% of a capacity, though 500 and 50% are likely enough.
    pub(super) fn is_surely_a_share(&self) -> bool {
        self.unit == "%" && (self.whole.len() <= 2 || self.whole.len() + self.fraction.len() <= 4)
    }

    /// `1,5k` and `0,25s` are, and the common sweeps `1,1k`, `0,10ms` and `64,4k` are not.
    pub(super) fn is_likely_a_fraction(&self) -> bool {
        let is_round = self.fraction == "1" || self.fraction.ends_with('0');
        !self.unit.is_empty()
            && self.fraction.len() <= 2
            && (self.whole.len() == 1 && !is_round
                || self.whole.len() == 2 && self.fraction.ends_with('5'))
    }
}

/// Whether `item` looks like the `024` of `1,024`, which nobody means as a value of its own.
pub(super) fn is_group_of_thousands(item: &str) -> bool {
    item.len() == 3 && item.starts_with('0') && is_number(item)
}

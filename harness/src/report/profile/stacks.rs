//! Stacks in the folded form that `flamegraph.pl` and speedscope read.

use std::collections::BTreeMap;

use crate::analysis::profile::{Frame, Profile};
use crate::text::printable;

/// A line for each stack. Its figure is in nanoseconds for 1,000 operations, as it must be whole.
pub(in crate::report) fn folded(profile: &Profile<'_>) -> String {
    let mut lines: BTreeMap<String, f64> = BTreeMap::new();
    for (frames, nanos) in profile.stacks() {
        *lines.entry(frames.iter().map(name).collect::<Vec<_>>().join(";")).or_default() += nanos;
    }
    let whole = lines.into_iter().map(|(stack, nanos)| (stack, (nanos * 1000.0).round() as u64));
    whole.filter(|&(_, time)| time > 0).map(|(stack, time)| stack + &format!(" {time}\n")).collect()
}

/// Both tools know the mark of the kernel. A name that ends in a number would pass for a figure.
fn name(frame: &Frame<'_>) -> String {
    let name = printable(frame.name.trim()).replace(';', ":");
    let last_word = name.rsplit_once(' ').map(|(_, word)| word);
    let is_ambiguous = name.is_empty() || last_word.is_some_and(|word| word.parse::<f64>().is_ok());
    name + if frame.is_kernel {
        "_[k]"
    } else if is_ambiguous {
        "_"
    } else {
        ""
    }
}

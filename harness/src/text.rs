//! Wording that messages and tables share.

use std::borrow::Cow;

/// Spells out the characters that a terminal would obey instead of showing, and those that XML
/// forbids.
pub(crate) fn printable(text: &str) -> Cow<'_, str> {
    spell_commands(text, |c| c.escape_default().to_string())
}

/// The same for one line of JSON, which keeps its meaning.
pub(crate) fn printable_json(line: &str) -> Cow<'_, str> {
    spell_commands(line, |c| format!("\\u{:04x}", u32::from(c)))
}

fn spell_commands(text: &str, escape: fn(char) -> String) -> Cow<'_, str> {
    let is_command = |c: char| {
        c.is_control()
            || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    if !text.contains(is_command) {
        return text.into();
    }
    let spell = |c: char| if is_command(c) { escape(c) } else { c.into() };
    text.chars().map(spell).collect::<String>().into()
}

/// A name as records spell it, from any spelling that a user may type.
pub(crate) fn snake_case(name: &str) -> String {
    name.trim().to_lowercase().replace(['-', ' ', '\u{a0}'], "_")
}

/// The remedy for an unknown name: the nearest valid one, and all of them if few or none is near.
pub(crate) fn suggest<'a>(unknown: &str, valid: impl IntoIterator<Item = &'a str>) -> String {
    let valid: Vec<&str> = valid.into_iter().collect();
    // Likeness takes time and memory by the product of two lengths.
    let start = |name: &str| snake_case(name).chars().take(64).collect::<String>();
    let unknown = start(unknown);
    let likeness = |name: &str| {
        let name = start(name);
        // Edit distance finds slips of the finger, and shared pairs of letters find missing words.
        strsim::normalized_damerau_levenshtein(&unknown, &name)
            + strsim::sorensen_dice(&unknown, &name)
    };
    match valid.iter().rev().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        None => "there is none to choose from".to_owned(),
        Some(nearest) if valid.len() == 1 => format!("the only one is '{nearest}'"),
        Some(nearest) if likeness(nearest) < 0.5 => format!("there are: {}", valid.join(", ")),
        Some(nearest) if valid.len() <= 8 => {
            format!("did you mean '{nearest}'? There are: {}", valid.join(", "))
        }
        Some(nearest) => format!("did you mean '{nearest}'?"),
    }
}

/// A count with its noun, as in `1 round` and `1,200 trials`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count as u64), if count == 1 { "" } else { "s" })
}

/// A whole number with commas between its thousands.
pub(crate) fn grouped(number: u64) -> String {
    match number / 1000 {
        0 => number.to_string(),
        thousands => format!("{},{:03}", grouped(thousands), number % 1000),
    }
}

/// A message without its figures, so that those which differ only in them count as one kind.
pub(crate) fn shape(message: &str) -> String {
    message.chars().filter(|c| c.is_alphabetic()).collect()
}

/// A word that a POSIX shell reads back as `word`.
pub(crate) fn shell_word(word: &str) -> Cow<'_, str> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-+=,./:@%".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        word.into()
    } else {
        format!("'{}'", word.replace('\'', r"'\''")).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn terminal_commands_are_spelled_out() {
        assert_eq!(printable("a\x1b[2J\nb\u{202e}é"), r"a\u{1b}[2J\nb\u{202e}é");
    }

    #[test]
    fn the_nearest_name_survives_slips_and_missing_words() {
        let valid = ["cores", "cpus", "payload_size", "participants", "uring_sqpoll", "repeat"];
        for (typed, meant) in [("coers", "cores"), ("size", "payload_size"), ("sqpoll", "uring_")] {
            let remedy = suggest(typed, valid);
            assert!(remedy.starts_with(&format!("did you mean '{meant}")), "{typed}: {remedy}");
        }
        assert!(suggest("seed", valid).starts_with("there are: cores, cpus"));
    }

    #[test]
    fn thousands_keep_their_zeros() {
        assert_eq!(grouped(3_000_012), "3,000,012");
        assert_eq!(counted(1, "round"), "1 round");
    }
}

//! A peer's own words in a message, and naming what it speaks when that is not what was expected.

use std::sync::{Mutex, PoisonError};

/// What this process sends and must never store, though a server may say it back.
static SECRETS: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// From now on no quote has this, or its last word, as a token is that of `Bearer TOKEN`.
pub(crate) fn keep_secret(secret: &str) {
    let mut secrets = SECRETS.lock().unwrap_or_else(PoisonError::into_inner);
    for own in [secret].into_iter().chain(secret.rsplit([' ', '=']).find(|word| word.len() > 3)) {
        if !own.is_empty() && secrets.iter().all(|known| known != own) {
            secrets.push(own.to_owned());
        }
    }
}

/// A peer's text without secrets, cut short and fit to print.
#[cold]
pub(crate) fn printable(text: &str) -> String {
    let secrets = SECRETS.lock().unwrap_or_else(PoisonError::into_inner);
    let text = secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "***"));
    text.chars().take(LONGEST_QUOTE).map(|c| if c.is_control() { ' ' } else { c }).collect()
}

/// So much of a peer's text goes into a message.
const LONGEST_QUOTE: usize = 200;

/// What a peer that began with these bytes speaks, worded to follow "it".
#[cold]
pub(crate) fn describe(bytes: &[u8]) -> String {
    let name = match bytes {
        [0x15 | 0x16, 3, ..] => "TLS",
        [b'H', b'T', b'T', b'P', b'/', ..] => "HTTP/1",
        [_, _, _, 4 | 7, _, 0, 0, 0, 0, ..] | [b'P', b'R', b'I', b' ', b'*', ..] => {
            "HTTP/2, as gRPC does"
        }
        [b'-', b'E', b'R', b'R', ..] | [b'*', b'0'..=b'9', ..] => "RESP, as Redis does",
        _ => return format!("began with \"{}\"", bytes[..bytes.len().min(24)].escape_ascii()),
    };
    format!("speaks {name}")
}

#[cold]
pub(crate) fn quote(text: &[u8]) -> String {
    format!("\"{}\"", printable(&String::from_utf8_lossy(text)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_that_a_server_says_back_is_not_quoted_even_in_part() {
        keep_secret("Bearer made-up-token");
        assert_eq!(quote(b"bad token made-up-token\n"), "\"bad token *** \"");
        assert!(printable(&format!("{}made-up-token", "a".repeat(195))).ends_with("a***"));
    }
}

//! What a server said when it ended a connection.

use h2::Reason;

use crate::connection::stranger;

/// The code and the text of the server's GOAWAY, if that is what `error` is.
#[cold]
pub(super) fn describe(error: &h2::Error) -> Option<String> {
    let reason: Reason = error.reason().filter(|_| error.is_go_away() && error.is_remote())?;
    // `h2` shows the text only here, already escaped.
    let shown = error.to_string();
    let text = shown.split_once(" (b\"").and_then(|(_, text)| text.strip_suffix("\")"));
    let text =
        text.map(|text| format!(" {}", stranger::quote(text.as_bytes()))).unwrap_or_default();
    Some(format!("the server sent GOAWAY {reason:?}{text}"))
}

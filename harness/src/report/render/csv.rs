//! CSV that a spreadsheet can open safely.

use csv::{Terminator, WriterBuilder};

use crate::text::printable;

pub const LF: Terminator = Terminator::Any(b'\n');

/// The fields of `rows` must be numbers, or have been through [`escape`].
pub fn render<'a>(
    header: impl Iterator<Item = &'a str>,
    rows: impl IntoIterator<Item = Vec<String>>,
    end: Terminator,
) -> String {
    let mut writer = WriterBuilder::new().terminator(end).from_writer(Vec::new());
    for row in [header.map(escape).collect()].into_iter().chain(rows) {
        writer.write_record(row).expect("all rows have one length");
    }
    let bytes = writer.into_inner().expect("a Vec takes any write");
    String::from_utf8(bytes).expect("fields are UTF-8")
}

/// A spreadsheet would run a text that starts like a formula. An apostrophe keeps it text.
pub fn escape(text: &str) -> String {
    let text = printable(text);
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@']);
    format!("{}{text}", if is_formula { "'" } else { "" })
}

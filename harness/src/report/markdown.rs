//! GitHub's Markdown, in which users' text stays text.

use super::document::{Align, Block, Column, Table};
use crate::text::printable;

pub(super) fn draw(document: &[Block]) -> String {
    let blocks = document.iter().map(|block| match block {
        Block::Heading(heading) => format!("## {}\n", escape(heading)),
        Block::Lines(lines) => lines.iter().map(|line| item(line)).collect(),
        Block::Table(table) => draw_table(table),
    });
    blocks.filter(|block| !block.is_empty()).collect::<Vec<_>>().join("\n")
}

fn item(line: &str) -> String {
    // At the start of an item, these would open a list or a rule.
    let line = escape(line.trim_start());
    let digits = line.bytes().take_while(u8::is_ascii_digit).count();
    let openers: &[char] = if digits == 0 { &['-', '+'] } else { &['.', ')'] };
    let (number, rest) = line.split_at(digits);
    format!("- {number}{}{rest}\n", if rest.starts_with(openers) { "\\" } else { "" })
}

fn draw_table(table: &Table) -> String {
    let columns = table.columns();
    let row = |cell: &dyn Fn(&Column) -> String| {
        format!(
            "| {} |\n",
            columns.iter().map(|column| cell(column)).collect::<Vec<_>>().join(" | ")
        )
    };
    let mut text =
        table.title.as_ref().map_or(String::new(), |title| format!("### {}\n\n", escape(title)));
    text += &row(&|column| escape(&column.heading));
    text += &row(&|column| if column.align == Align::Right { "---:" } else { "---" }.to_owned());
    for index in 0..columns.first().map_or(0, |column| column.cells.len()) {
        text += &row(&|column| escape(&column.cells[index].text));
    }
    text
}

fn escape(text: &str) -> String {
    let chars: Vec<char> = printable(text).chars().collect();
    let is_word = |index: usize| chars.get(index).is_some_and(|c| c.is_alphanumeric());
    let mut escaped = String::new();
    for (index, &c) in chars.iter().enumerate() {
        match c {
            '<' => escaped += "&lt;",
            '>' => escaped += "&gt;",
            '&' => escaped += "&amp;",
            // Inside a word, as in io_uring, it means nothing.
            '_' if index > 0 && is_word(index - 1) && is_word(index + 1) => escaped.push(c),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '#' | '$' => escaped.extend(['\\', c]),
            _ => escaped.push(c),
        }
    }
    escaped
}

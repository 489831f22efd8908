//! GitHub's Markdown.

use crate::report::document::{Block, Column, Table};
use crate::text::printable;

pub(in crate::report) fn render(blocks: &[Block]) -> String {
    let blocks = blocks.iter().map(|block| match block {
        Block::Answer(text) => paragraph(text),
        Block::Heading(heading) => format!("## {}\n", escape(heading)),
        Block::Lines(lines) => {
            lines.iter().map(|line| "- ".to_owned() + &paragraph(line)).collect()
        }
        Block::Table(own) => table(own),
        Block::Folded(summary, blocks) => {
            format!("<details><summary>{summary}</summary>\n\n{}\n</details>\n", render(blocks))
        }
        Block::Command(command) => fenced(&printable(command)),
    });
    blocks.filter(|block| !block.is_empty()).collect::<Vec<_>>().join("\n")
}

fn paragraph(line: &str) -> String {
    // At its start, these would open a list or a rule.
    let line = escape(line.trim_start());
    let digits = line.bytes().take_while(u8::is_ascii_digit).count();
    let openers: &[char] = if digits == 0 { &['-', '+'] } else { &['.', ')'] };
    let (number, rest) = line.split_at(digits);
    format!("{number}{}{rest}\n", if rest.starts_with(openers) { "\\" } else { "" })
}

/// After a list, an indented block would be read as a paragraph of the last item.
fn fenced(code: &str) -> String {
    let longest = code.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}\n{code}\n{fence}\n")
}

fn table(table: &Table) -> String {
    let row = |cell: &dyn Fn(&Column) -> String| {
        format!("| {} |\n", table.columns().map(cell).collect::<Vec<_>>().join(" | "))
    };
    let title = table.title.as_ref().map(|title| format!("### {}\n\n", escape(title)));
    let mut text = title.unwrap_or_default() + &row(&|column| escape(&column.heading));
    text += &row(&|column| if column.is_right_aligned { "---:" } else { "---" }.to_owned());
    text.extend((0..table.row_count()).map(|index| row(&|column| escape(&column.cells[index].0))));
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

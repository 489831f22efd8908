//! Aligned tables, at most 100 columns wide.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::document::{Align, Block, Column, Table};
use crate::console::Tone;
use crate::text::printable;

const WIDTH: usize = 100;
const GAP: &str = "  ";
const WIDEST_CELL: usize = 48;
const HANGING_INDENT: &str = "    ";

pub(super) fn draw(document: &[Block], colour: bool) -> String {
    let mut paragraphs: Vec<Vec<String>> = Vec::new();
    let mut follows_heading = false;
    for block in document {
        match block {
            Block::Heading(heading) => paragraphs.push(strong(heading, colour)),
            Block::Lines(lines) => {
                let heading = paragraphs.pop_if(|_| follows_heading).unwrap_or_default();
                paragraphs.push(
                    heading.into_iter().chain(lines.iter().flat_map(|line| wrap(line))).collect(),
                );
            }
            Block::Table(table) => {
                let mut title = table.title.as_ref().map(|title| strong(title, colour));
                for part in split(table) {
                    paragraphs
                        .push([title.take().unwrap_or_default(), rows(&part, colour)].concat());
                }
            }
        }
        follows_heading = matches!(block, Block::Heading(_));
    }
    let paragraphs = paragraphs.iter().filter(|lines| !lines.is_empty());
    paragraphs.map(|lines| lines.join("\n") + "\n").collect::<Vec<_>>().join("\n")
}

/// The room that columns take, with a gap after each.
pub(super) fn span(columns: &[Column]) -> usize {
    columns.iter().map(|column| width(column) + GAP.len()).sum()
}

/// Cuts a text to `room` columns, and marks the cut.
pub(crate) fn shorten(text: &str, room: usize) -> String {
    if text.width() <= room { text.to_owned() } else { format!("{}…", prefix(text, room - 1)) }
}

fn prefix(text: &str, room: usize) -> &str {
    let mut used = 0;
    let overflows = |c: char| {
        used += c.width().unwrap_or(0);
        used > room
    };
    &text[..text.find(overflows).unwrap_or(text.len())]
}

fn strong(text: &str, colour: bool) -> Vec<String> {
    wrap(text).iter().map(|line| Tone::Strong.paint(line, colour)).collect()
}

fn wrap(text: &str) -> Vec<String> {
    let text = printable(text);
    let (mut rest, mut indent) = (text.as_ref(), "");
    let mut lines = Vec::new();
    while !rest.is_empty() {
        let fitting = prefix(rest, WIDTH - indent.len());
        let space = fitting.rfind(' ').filter(|&space| space > 0 && fitting.len() < rest.len());
        let (line, after) = rest.split_at(space.unwrap_or(fitting.len()));
        lines.push(format!("{indent}{line}"));
        (rest, indent) = (after.trim_start(), HANGING_INDENT);
    }
    lines
}

/// Deals a table's columns out to as many tables as it takes, each with the keys.
fn split(table: &Table) -> Vec<Vec<&Column>> {
    let keys = || table.keys.iter().collect::<Vec<_>>();
    let (mut parts, mut current) = (Vec::new(), keys());
    let mut used = span(&table.keys);
    for group in &table.groups {
        if used + span(group) > WIDTH + GAP.len() && current.len() > table.keys.len() {
            parts.push(std::mem::replace(&mut current, keys()));
            used = span(&table.keys);
        }
        used += span(group);
        current.extend(group);
    }
    parts.push(current);
    parts
}

fn shown(text: &str) -> String {
    shorten(&printable(text), WIDEST_CELL)
}

fn width(column: &Column) -> usize {
    let texts = column.cells.iter().map(|cell| &cell.text).chain([&column.heading]);
    texts.map(|text| shown(text).width()).max().unwrap_or(0)
}

fn rows(columns: &[&Column], colour: bool) -> Vec<String> {
    let mut rows: Vec<String> = Vec::new();
    for column in columns {
        let width = width(column);
        let rule = "-".repeat(width);
        let head = [(column.heading.as_str(), Tone::Plain), (&rule, Tone::Plain)];
        let cells = column.cells.iter().map(|cell| (cell.text.as_str(), cell.tone));
        rows.resize(head.len() + column.cells.len(), String::new());
        for (row, (text, tone)) in rows.iter_mut().zip(head.into_iter().chain(cells)) {
            let text = shown(text);
            let padding = " ".repeat(width - text.width());
            let text = if text.is_empty() { text } else { tone.paint(&text, colour) };
            row.extend(match column.align {
                Align::Left => [&text, &padding, GAP],
                Align::Right => [&padding, &text, GAP],
            });
        }
    }
    rows.iter().map(|row| row.trim_end().to_owned()).collect()
}

//! Text and tables as wide as the terminal, or 100 columns wide in a pipe.

use anstyle::Style;
use comfy_table::{CellAlignment, Color, ContentArrangement, Row, presets};
use unicode_width::UnicodeWidthStr;

use crate::report::document::{Block, Cell, Column, Table, Tone};
use crate::text::{self, PIPED_WIDTH, Screen, printable};

const GAP: u16 = 2;
const WIDEST_CELL: usize = 48;

pub(in crate::report) fn render(blocks: &[Block], screen: Screen) -> String {
    let width = screen.width.map_or(PIPED_WIDTH, usize::from);
    let wrap = |line: &String| text::wrap(line, "    ", width);
    let bold = if screen.has_colour { Style::new().bold() } else { Style::new() };
    let heading = |line: &String| format!("{bold}{}{bold:#}\n", wrap(line).trim_end());
    let mut text = String::new();
    let mut follows_heading = false;
    for block in blocks {
        let paragraph = match block {
            Block::Answer(text) => {
                format!("{bold}{}{bold:#}\n", text::wrap(text, "", width).trim_end())
            }
            Block::Heading(line) => heading(line),
            Block::Lines(lines) => lines.iter().filter(|line| !line.is_empty()).map(wrap).collect(),
            Block::Table(table) => {
                let parts: Vec<_> =
                    split(table, width).iter().map(|part| grid(part, screen)).collect();
                table.title.as_ref().map(heading).unwrap_or_default() + &parts.join("\n")
            }
            Block::Folded(_, blocks) => render(blocks, screen),
            Block::Command(command) => text::wrap_command(command, width),
        };
        let continues = follows_heading && matches!(block, Block::Lines(_));
        if !(continues || text.is_empty() || paragraph.is_empty()) {
            text.push('\n');
        }
        text += &paragraph;
        follows_heading = matches!(block, Block::Heading(_) | Block::Answer(_));
    }
    text
}

/// The width of some columns, with a gap after each.
pub(in crate::report) fn span<'a>(columns: impl IntoIterator<Item = &'a Column>) -> usize {
    columns.into_iter().map(|column| column_width(column) + usize::from(GAP)).sum()
}

/// Splits a table into as many as it takes to fit `width`, each with the keys.
fn split(table: &Table, width: usize) -> Vec<Table> {
    let keys = || Table::new(table.keys.clone(), []);
    let (mut parts, mut part) = (Vec::new(), keys());
    for group in &table.groups {
        if !part.groups.is_empty() && span(part.columns().chain(group)) > width + usize::from(GAP) {
            parts.push(std::mem::replace(&mut part, keys()));
        }
        part.groups.push(group.clone());
    }
    parts.push(part);
    parts
}

fn shown(text: &str) -> String {
    text::shorten(&printable(text), WIDEST_CELL)
}

fn column_width(column: &Column) -> usize {
    let texts = column.cells.iter().map(|Cell(text, _)| text).chain([&column.heading]);
    texts.map(|text| shown(text).width()).max().unwrap_or(0)
}

fn grid(table: &Table, screen: Screen) -> String {
    let mut grid = comfy_table::Table::new();
    grid.load_style(presets::NOTHING).force_no_tty().style_text_only();
    if screen.has_colour {
        grid.enforce_styling();
    }
    // Cells wrap only on a terminal. Scripts rely on one line for each row.
    if let Some(width) = screen.width {
        grid.set_content_arrangement(ContentArrangement::Dynamic);
        grid.set_width(width.saturating_add(GAP));
    }
    grid.set_header(table.columns().map(|column| shown(&column.heading)));
    // The crate's own rule would run through the gaps.
    let mut rule = Row::from(table.columns().map(|column| "-".repeat(column_width(column))));
    rule.max_height(1);
    grid.set_truncation_indicator("").add_row(rule);
    for row in 0..table.row_count() {
        grid.add_row(table.columns().map(|column| cell(&column.cells[row])));
    }
    for (drawn, column) in grid.column_iter_mut().zip(table.columns()) {
        drawn.set_padding((0, GAP));
        if column.is_right_aligned {
            drawn.set_cell_alignment(CellAlignment::Right);
        }
    }
    grid.trim_fmt() + "\n"
}

fn cell(Cell(text, tone): &Cell) -> comfy_table::Cell {
    let cell = comfy_table::Cell::new(shown(text));
    match tone {
        Tone::Plain => cell,
        Tone::Good => cell.fg(Color::DarkGreen),
        Tone::Doubtful => cell.fg(Color::DarkYellow),
        Tone::Bad => cell.fg(Color::DarkRed),
    }
}

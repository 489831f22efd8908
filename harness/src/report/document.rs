//! Headings, paragraphs and tables, in no format yet. All text is raw, for each format to escape.

use crate::console::Tone;

pub(super) enum Block {
    Heading(String),
    /// Statements that each start a line.
    Lines(Vec<String>),
    Table(Table),
}

pub(super) struct Table {
    pub(super) title: Option<String>,
    /// The columns that name a row. They are repeated if the table has to be split.
    pub(super) keys: Vec<Column>,
    /// The other columns, in groups that a split keeps together.
    pub(super) groups: Vec<Vec<Column>>,
}

#[derive(Clone)]
pub(super) struct Column {
    pub(super) heading: String,
    pub(super) align: Align,
    pub(super) cells: Vec<Cell>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Align {
    Left,
    Right,
}

#[derive(Clone, Default)]
pub(super) struct Cell {
    pub(super) text: String,
    pub(super) tone: Tone,
}

impl Table {
    /// All columns, for a format that never splits a table.
    pub(super) fn columns(&self) -> Vec<&Column> {
        self.keys.iter().chain(self.groups.iter().flatten()).collect()
    }
}

impl Column {
    pub(super) fn new<C: Into<Cell>>(
        heading: &str,
        align: Align,
        cells: impl IntoIterator<Item = C>,
    ) -> Self {
        Self { heading: heading.to_owned(), align, cells: cells.into_iter().map(C::into).collect() }
    }

    /// The column, unless all its cells are empty.
    pub(super) fn if_used(self) -> Option<Self> {
        self.cells.iter().any(|cell| !cell.text.is_empty()).then_some(self)
    }
}

impl Cell {
    pub(super) fn toned(text: &str, tone: Tone) -> Self {
        Self { text: text.to_owned(), tone }
    }
}

impl From<String> for Cell {
    fn from(text: String) -> Self {
        Self { text, tone: Tone::Plain }
    }
}

//! Headings, paragraphs and tables, in no format yet. All text is raw, for each format to escape.

use ringlab_engine::metric::Better;

use crate::analysis::comparison::Change;
use crate::analysis::{Conclusion, Withheld};

pub(super) enum Block {
    /// What was found, as a paragraph that stands out.
    Answer(String),
    Heading(String),
    /// Statements that each start a line.
    Lines(Vec<String>),
    Table(Table),
    /// A summary, and blocks that are hidden until a click on it. A terminal shows the blocks.
    Folded(&'static str, Vec<Block>),
    /// A command line to copy.
    Command(String),
}

pub(super) struct Table {
    pub title: Option<String>,
    /// The columns that name a row. They are repeated if the table has to be split.
    pub keys: Vec<Column>,
    /// The other columns, in groups that a split keeps together.
    pub groups: Vec<Vec<Column>>,
}

#[derive(Clone)]
pub(super) struct Column {
    pub heading: String,
    pub is_right_aligned: bool,
    pub cells: Vec<Cell>,
}

#[derive(Clone)]
pub(super) struct Cell(pub String, pub Tone);

/// What a cell means, which shows as its colour.
#[derive(Clone, Copy)]
pub(super) enum Tone {
    Plain,
    Good,
    Doubtful,
    Bad,
}

impl From<Table> for Block {
    fn from(table: Table) -> Self {
        Self::Table(table)
    }
}

impl Table {
    /// A table that may be split between any two of `columns`.
    pub fn new(keys: Vec<Column>, columns: impl IntoIterator<Item = Column>) -> Self {
        Self { title: None, keys, groups: columns.into_iter().map(|own| vec![own]).collect() }
    }

    /// Adds columns that stay together.
    pub fn with_group(mut self, columns: Vec<Column>) -> Self {
        self.groups.push(columns);
        self
    }

    pub fn titled(self, title: &str) -> Self {
        Self { title: Some(title.to_owned()), ..self }
    }

    pub fn columns(&self) -> impl Iterator<Item = &Column> {
        self.keys.iter().chain(self.groups.iter().flatten())
    }

    pub fn row_count(&self) -> usize {
        self.columns().next().map_or(0, |column| column.cells.len())
    }
}

impl Column {
    pub fn left(heading: &str, cells: impl IntoIterator<Item: Into<Cell>>) -> Self {
        let cells = cells.into_iter().map(Into::into).collect();
        Self { heading: heading.to_owned(), is_right_aligned: false, cells }
    }

    pub fn right(heading: &str, cells: impl IntoIterator<Item: Into<Cell>>) -> Self {
        Self { is_right_aligned: true, ..Self::left(heading, cells) }
    }

    /// The column, unless all its cells are empty.
    pub fn if_used(self) -> Option<Self> {
        self.cells.iter().any(|Cell(text, _)| !text.is_empty()).then_some(self)
    }
}

impl From<String> for Cell {
    fn from(text: String) -> Self {
        Self(text, Tone::Plain)
    }
}

/// `None` is an empty cell.
impl<T: Into<Cell>> From<Option<T>> for Cell {
    fn from(content: Option<T>) -> Self {
        content.map_or(String::new().into(), T::into)
    }
}

/// Its conclusion, or the reason why it can't have another than undecided.
impl From<&Change<'_>> for Cell {
    fn from(change: &Change<'_>) -> Self {
        let judgement = change.judgement;
        let (text, tone) = match (judgement.conclusion, judgement.withheld) {
            _ if judgement.vetoed => ("more failures", Tone::Doubtful),
            (_, Some(Withheld::NothingSucceeded)) => ("nothing succeeded", Tone::Bad),
            (_, Some(Withheld::GeneratorAgainstServer)) => ("not comparable", Tone::Doubtful),
            // No number of rounds makes such a metric better or worse.
            (Conclusion::Undecided, _) if change.metric.better == Better::Neither => {
                ("", Tone::Plain)
            }
            (own @ Conclusion::Better, _) => (own.word(), Tone::Good),
            (own @ Conclusion::Worse, _) => (own.word(), Tone::Bad),
            (own, _) => (own.word(), Tone::Plain),
        };
        Self(text.to_owned(), tone)
    }
}

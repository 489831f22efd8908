//! The points of a table, and the key columns that name them.

use std::iter;

use ringlab_engine::options::{BACKEND, CORES, TARGET};
use ringlab_engine::param::Value;

use crate::model::Experiment;
use crate::report::document::{Cell, Column, Table};
use crate::report::render::terminal;
use crate::report::units::NONE;

/// Wider keys would leave no room for a ratio with its interval and verdict.
const WIDEST_KEYS: usize = 52;

pub(super) struct Rows {
    pub points: Vec<usize>,
    keys: Vec<Column>,
}

impl Rows {
    /// If the keys are too wide, the rows get numbers, and a legend that explains those.
    pub fn new(experiment: &Experiment, points: Vec<usize>) -> (Self, Option<Table>) {
        let values = |name| points.iter().map(move |&point| experiment.points[point].value(name));
        let mut names: Vec<&str> = experiment.swept.iter().map(String::as_str).collect();
        // What is compared varies fastest down a table, so it stands next to the figures.
        names.sort_by_key(|name| experiment.compare_by.as_deref() == Some(name));
        if names.is_empty() {
            let mut usual = [TARGET.name, BACKEND.name, CORES.name].into_iter();
            names.extend(usual.find(|name| values(name).any(|value| value.is_some())));
        }
        let column = |name| {
            let is_number = |value| matches!(value, Some(&Value::Number(_) | &Value::Fraction(_)));
            let cells = values(name).map(|value| value.map_or(NONE.to_owned(), Value::to_string));
            Column { is_right_aligned: values(name).any(is_number), ..Column::left(name, cells) }
        };
        let keys: Vec<Column> = names.into_iter().map(column).collect();
        if terminal::span(&keys) <= WIDEST_KEYS {
            return (Self { points, keys }, None);
        }
        let numbers = vec![Column::right("point", (1..=points.len()).map(|n| n.to_string()))];
        (Self { points, keys: numbers.clone() }, Some(Table::new(numbers, keys)))
    }

    /// Each point's row `times` times, which may be none.
    pub fn repeated(&self, times: impl Fn(usize) -> usize) -> Self {
        let rows =
            || self.points.iter().zip(0..).flat_map(|row| iter::repeat_n(row, times(*row.0)));
        let key = |key: &Column| Column {
            cells: rows().map(|(_, row): (_, usize)| key.cells[row].clone()).collect(),
            ..key.clone()
        };
        let points = rows().map(|(&point, _)| point).collect();
        Self { points, keys: self.keys.iter().map(key).collect() }
    }

    pub fn any(&self, test: impl Fn(usize) -> bool) -> bool {
        self.points.iter().copied().any(test)
    }

    pub fn left<C: Into<Cell>>(&self, heading: &str, cell: impl Fn(usize) -> C) -> Column {
        Column::left(heading, self.points.iter().copied().map(cell))
    }

    pub fn right<C: Into<Cell>>(&self, heading: &str, cell: impl Fn(usize) -> C) -> Column {
        Column::right(heading, self.points.iter().copied().map(cell))
    }

    pub fn table(&self, columns: impl IntoIterator<Item = Column>) -> Table {
        Table::new(self.keys.clone(), columns)
    }
}

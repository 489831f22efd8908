//! The points of a table, and the columns that name them.

use ringlab_engine::options::{BACKEND, CORES, TARGET};
use ringlab_engine::param::Value;

use crate::model::Experiment;
use crate::report::document::{Align, Cell, Column, Table};
use crate::report::{terminal, units};

/// Wider keys would leave no room for a ratio with its interval and verdict.
const WIDEST_KEYS: usize = 52;

pub(super) struct Rows {
    points: Vec<usize>,
    keys: Vec<Column>,
}

impl Rows {
    /// If the keys are too wide, the rows get numbers, and a table that explains those.
    pub(super) fn new(experiment: &Experiment, points: Vec<usize>) -> (Self, Option<Table>) {
        let mut names: Vec<&str> = experiment.swept.iter().map(String::as_str).collect();
        // What is compared varies fastest down a table, so it stands next to the figures.
        names.sort_by_key(|name| experiment.compare_by.as_deref() == Some(name));
        if names.is_empty() {
            let has =
                |name: &&str| experiment.points.iter().any(|point| point.value(name).is_some());
            names.extend([TARGET.name, BACKEND.name, CORES.name].into_iter().find(has));
        }
        let column = |name: &str| {
            let values = || points.iter().map(|&point| experiment.points[point].value(name));
            let has_numbers =
                values().any(|value| matches!(value, Some(Value::Number(_) | Value::Fraction(_))));
            let cells =
                values().map(|value| value.map_or(units::NONE.to_owned(), Value::to_string));
            Column::new(name, if has_numbers { Align::Right } else { Align::Left }, cells)
        };
        let keys: Vec<Column> = names.into_iter().map(column).collect();
        if terminal::span(&keys) <= WIDEST_KEYS {
            return (Self { points, keys }, None);
        }
        let numbers = Column::new("point", Align::Right, (1..=points.len()).map(|n| n.to_string()));
        let rows = Self { points, keys: vec![numbers] };
        let legend = rows.table(None, keys.into_iter().map(|key| vec![key]).collect());
        (rows, Some(legend))
    }

    pub(super) fn only(&self, keep: impl Fn(usize) -> bool) -> Self {
        let narrow = |key: &Column| {
            let cells = key.cells.iter().zip(&self.points).filter(|&(_, &point)| keep(point));
            Column::new(&key.heading, key.align, cells.map(|(cell, _)| cell.clone()))
        };
        let points = self.points.iter().copied().filter(|&point| keep(point)).collect();
        Self { points, keys: self.keys.iter().map(narrow).collect() }
    }

    /// Repeats each point's row for each of its `parts`, and gives those in the order of the rows.
    pub(super) fn spread<'a, T>(&self, parts: impl Fn(usize) -> &'a [T]) -> (Self, Vec<&'a T>) {
        let of_row =
            |(row, &point): (usize, &usize)| parts(point).iter().map(move |part| (row, part));
        let (rows, parts): (Vec<usize>, _) =
            self.points.iter().enumerate().flat_map(of_row).unzip();
        let repeat = |key: &Column| {
            Column::new(&key.heading, key.align, rows.iter().map(|&row| key.cells[row].clone()))
        };
        let points = rows.iter().map(|&row| self.points[row]).collect();
        (Self { points, keys: self.keys.iter().map(repeat).collect() }, parts)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.points.is_empty()
    }

    pub(super) fn any(&self, test: impl Fn(usize) -> bool) -> bool {
        self.points.iter().copied().any(test)
    }

    pub(super) fn column<C: Into<Cell>>(
        &self,
        heading: &str,
        align: Align,
        cell: impl Fn(usize) -> C,
    ) -> Column {
        Column::new(heading, align, self.points.iter().copied().map(cell))
    }

    pub(super) fn table(&self, title: Option<&str>, groups: Vec<Vec<Column>>) -> Table {
        Table { title: title.map(str::to_owned), keys: self.keys.clone(), groups }
    }
}

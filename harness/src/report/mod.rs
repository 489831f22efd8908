//! Results as text. Tables for people are laid out once, as a document that two formats draw.

mod charts;
mod comparison;
mod csv;
mod document;
pub(crate) mod files;
mod hlog;
mod json;
mod layout;
mod markdown;
mod page;
pub(crate) mod terminal;
pub(crate) mod units;

use std::io;

use clap::ValueEnum;
use clap::builder::PossibleValue;

pub(crate) use comparison::figures::describe as describe_change;
pub(crate) use comparison::{LUDWIG_FOLDERS, ludwig_files};
pub(crate) use hlog::write_logs;
pub(crate) use page::{comparison_pictures, run_pictures};

use self::document::{Align, Block, Column, Table};
use crate::analysis::Results;
use crate::console;
use crate::model::{Plan, TimeEstimate};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    Table,
    Markdown,
    Csv,
    Json,
}

impl Format {
    pub(crate) fn results(self, results: &Results<'_>) -> String {
        match self {
            Self::Table => {
                terminal::draw(&layout::results(results), console::has_colour(&io::stdout()))
            }
            Self::Markdown => markdown::draw(&layout::results(results)),
            Self::Csv => csv::results(results),
            Self::Json => json::results(results),
        }
    }

    /// What `--dry-run` prints.
    pub(crate) fn plan(self, plan: &Plan, estimate: &TimeEstimate) -> String {
        match self {
            Self::Table => {
                terminal::draw(&layout::plan(plan, estimate), console::has_colour(&io::stdout()))
            }
            Self::Markdown => markdown::draw(&layout::plan(plan, estimate)),
            Self::Csv => csv::plan(plan),
            Self::Json => json::plan(plan, estimate),
        }
    }
}

impl ValueEnum for Format {
    fn value_variants<'a>() -> &'a [Self] {
        &[Self::Table, Self::Markdown, Self::Csv, Self::Json]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(match self {
            Self::Table => PossibleValue::new("table"),
            Self::Markdown => PossibleValue::new("markdown").alias("md"),
            Self::Csv => PossibleValue::new("csv"),
            Self::Json => PossibleValue::new("json"),
        })
    }
}

/// A table of texts, for the terminal.
pub(crate) fn plain_table(headings: &[&str], rows: &[Vec<String>]) -> String {
    let column = |(index, heading): (usize, &&str)| {
        Column::new(heading, Align::Left, rows.iter().map(|row| row[index].clone()))
    };
    let keys = headings.iter().enumerate().map(column).collect();
    terminal::draw(&[Block::Table(Table { title: None, keys, groups: Vec::new() })], false)
}

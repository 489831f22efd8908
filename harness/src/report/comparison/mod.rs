//! A comparison of runs, in every format.

pub(super) mod figures;
mod json;
pub(super) mod layout;
mod sheets;

use std::io;

pub(crate) use sheets::{LUDWIG_FOLDERS, ludwig_files};

use super::{Format, markdown, terminal};
use crate::analysis::comparison::{Comparison, Outcome};
use crate::console;

/// With more points than this, Markdown folds their tables away.
const UNFOLDED_POINTS: usize = 2;

impl Format {
    pub(crate) fn comparison(
        self,
        comparison: &Comparison<'_>,
        gate: Option<&Outcome<'_>>,
    ) -> String {
        let summary = || layout::summary(comparison);
        let points = || layout::points(comparison, gate);
        match self {
            Self::Table => {
                let parts = [summary(), points(), layout::conclusion(comparison, gate)];
                let blocks: Vec<_> = parts.into_iter().flatten().collect();
                terminal::draw(&blocks, console::has_colour(&io::stdout()))
            }
            Self::Markdown => {
                let mut head = summary();
                head.extend(layout::conclusion(comparison, gate));
                let (head, points) = (markdown::draw(&head), markdown::draw(&points()));
                if comparison.pairs.len() > UNFOLDED_POINTS {
                    format!(
                        "{head}\n<details><summary>Each point</summary>\n\n{points}\n</details>\n"
                    )
                } else {
                    format!("{head}\n{points}")
                }
            }
            Self::Csv => sheets::flat(comparison),
            Self::Json => json::comparison(comparison, gate),
        }
    }
}

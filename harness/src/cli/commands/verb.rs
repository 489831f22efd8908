//! A subcommand of a workload's own.

use ringlab_engine::{Console, Result, Subcommand};
use serde_json::Value;

use crate::plan::{self, Setting};
use crate::{Exit, console, report, text};

pub(crate) fn verb(verb: &Subcommand, settings: &[Setting]) -> Result<Exit> {
    (verb.run)(&plan::verb_params(verb, settings)?, &mut Stdout).map(|()| Exit::Done)
}

struct Stdout;

impl Console for Stdout {
    fn line(&mut self, text: &str) -> Result<()> {
        console::print(&format!("{}\n", text::printable(text)))
    }

    fn table(&mut self, headings: &[&str], rows: &[Vec<String>]) -> Result<()> {
        console::print(&report::plain_table(headings, rows))
    }

    fn json(&mut self, value: &Value) -> Result<bool> {
        console::offer(&format!("{}\n", text::printable_json(&value.to_string())))
    }
}

//! A workload's own commands, declared as data.

use crate::Result;
use crate::param::{Param, Params};

/// `ringlab NAME SUBCOMMAND …`
#[derive(Debug, Clone, Copy)]
pub struct Command {
    /// The word after `ringlab`, which none of its own commands may have.
    pub name: &'static str,
    /// One line for `--help`.
    pub about: &'static str,
    /// What it can do.
    pub subcommands: &'static [Subcommand],
}

/// One thing that a [`Command`] does.
#[derive(Debug, Clone, Copy)]
pub struct Subcommand {
    /// The word after the command's.
    pub name: &'static str,
    /// One line for `--help`.
    pub about: &'static str,
    /// A value that must follow the subcommand, with no flag.
    pub operand: Option<Param>,
    /// The flags that must be given.
    pub required: &'static [Param],
    /// The other flags.
    pub optional: &'static [Param],
    /// Whole command lines, for `--help`.
    pub examples: &'static [&'static str],
    /// Does it, given the operand and the flags, with defaults filled in.
    pub run: fn(&Params, &mut dyn Console) -> Result<()>,
}

impl Subcommand {
    /// Its operand, and then its flags.
    pub fn params(&self) -> impl Iterator<Item = &Param> {
        self.operand.iter().chain(self.required).chain(self.optional)
    }
}

/// Standard output. Each call is flushed, and no text in it can command a terminal.
pub trait Console {
    /// Prints a line for people.
    fn line(&mut self, text: &str) -> Result<()>;

    /// Prints aligned columns. Each row has a cell for each heading.
    fn table(&mut self, headings: &[&str], rows: &[Vec<String>]) -> Result<()>;

    /// Prints one line of JSON, and says whether anyone still reads.
    fn json(&mut self, value: &serde_json::Value) -> Result<bool>;
}

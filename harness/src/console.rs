//! Standard output for results, and standard error for everything else.

use std::env;
use std::io::{self, IsTerminal, Write};

use ringlab_engine::{Error, Result};

use crate::text;

/// What a piece of text means, which a terminal shows as colour.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Tone {
    #[default]
    Plain,
    Strong,
    Good,
    Doubtful,
    Bad,
}

impl Tone {
    pub(crate) fn paint(self, text: &str, colour: bool) -> String {
        let code = match self {
            Self::Strong if colour => 1,
            Self::Good if colour => 32,
            Self::Doubtful if colour => 33,
            Self::Bad if colour => 31,
            _ => return text.to_owned(),
        };
        format!("\x1b[{code}m{text}\x1b[0m")
    }
}

/// Whether `stream` is a terminal that understands escape sequences.
pub(crate) fn is_interactive(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && env::var_os("TERM").is_none_or(|term| term != "dumb")
}

pub(crate) fn has_colour(stream: &impl IsTerminal) -> bool {
    is_interactive(stream) && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// Prints results. A reader that has seen enough and closed the pipe is no error.
pub(crate) fn print(results: &str) -> Result<()> {
    offer(results).map(drop)
}

/// Prints results, and says whether there is still a reader.
pub(crate) fn offer(results: &str) -> Result<bool> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(results.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::Failed(format!("could not write to standard output: {error}")))
        }
        written => Ok(written.is_ok()),
    }
}

/// Writes to standard error as is. A failure there has nowhere to go, and must not end a run.
pub(crate) fn emit(raw: &str) {
    let _ = io::stderr().write_all(raw.as_bytes());
}

pub(crate) fn note(message: &str) {
    emit(&format!("{}\n", text::printable(message)));
}

pub(crate) fn warning(message: &str) {
    labelled("warning:", Tone::Doubtful, message);
}

pub(crate) fn error(message: &str) {
    labelled("error:", Tone::Bad, message);
}

fn labelled(label: &str, tone: Tone, message: &str) {
    let label = tone.paint(label, has_colour(&io::stderr()));
    emit(&format!("{label} {}\n", text::printable(message)));
}

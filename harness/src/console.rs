//! Standard output for results, and standard error for everything else.

use std::io::{self, Write};

use anstream::stream::RawStream;
use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use ringlab_engine::{Error, Result};

use crate::text::printable;

pub(crate) fn has_colour(stream: &impl RawStream) -> bool {
    AutoStream::choice(stream) != ColorChoice::Never
}

/// The number of columns, if standard output is a terminal that knows its size.
pub(crate) fn width() -> Option<u16> {
    let size = rustix::termios::tcgetwinsize(io::stdout()).ok()?;
    (size.ws_col > 0).then_some(size.ws_col)
}

/// Prints results. A reader that has seen enough and closed the pipe is no error.
pub(crate) fn print(results: &str) -> Result<()> {
    offer(results).map(drop)
}

/// Prints results, and says whether there is still a reader.
pub(crate) fn offer(results: &str) -> Result<bool> {
    // Not through anstream, which would also strip a DEL from users' text in JSON.
    let mut stdout = io::stdout().lock();
    match stdout.write_all(results.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::Failed(format!("could not write to standard output: {error}")))
        }
        written => Ok(written.is_ok()),
    }
}

pub(crate) fn note(message: &str) {
    say(Style::new(), "", message);
}

pub(crate) fn warning(message: &str) {
    say(AnsiColor::Yellow.on_default(), "warning: ", message);
}

pub(crate) fn error(message: &str) {
    say(AnsiColor::Red.on_default(), "error: ", message);
}

fn say(style: Style, label: &str, message: &str) {
    // One write, so that the lines of several processes don't mix.
    let style = if has_colour(&io::stderr()) { style } else { Style::new() };
    let line = format!("{style}{label}{style:#}{}\n", printable(message));
    // A failure here can't be reported anywhere, and must not end a run.
    let _ = io::stderr().write_all(line.as_bytes());
}

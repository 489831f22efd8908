//! Standard output for results, and standard error for everything else.

use std::io::{self, Write};

use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use ringlab_engine::{Error, Result};

use crate::text::{Screen, printable};

pub(crate) fn screen() -> Screen {
    let width = rustix::termios::tcgetwinsize(io::stdout()).ok().map(|size| size.ws_col);
    let has_colour = AutoStream::choice(&io::stdout()) != ColorChoice::Never;
    Screen { width: width.filter(|&width| width > 0), has_colour }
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
    let has_colour = AutoStream::choice(&io::stderr()) != ColorChoice::Never;
    let style = if has_colour { style } else { Style::new() };
    let line = format!("{style}{label}{style:#}{}\n", printable(message));
    // A failure here can't be reported anywhere, and must not end a run.
    let _ = io::stderr().write_all(line.as_bytes());
}

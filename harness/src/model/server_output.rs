//! What an outside server printed during one trial.

use serde::{Deserialize, Serialize};

use super::Outcome;
use crate::text;

/// How much of it a failure's cause quotes.
const QUOTED_LINES: usize = 5;
const QUOTED_WIDTH: usize = 300;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct ServerOutput {
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl ServerOutput {
    /// The end of its stderr, or else of its stdout, to follow the cause of a failure.
    fn quote(&self) -> String {
        let streams = [("stderr", &self.stderr), ("stdout", &self.stdout)];
        let Some((name, text)) = streams.iter().find(|(_, text)| !text.trim().is_empty()) else {
            return String::new();
        };
        let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
        let last = lines.rev().take(QUOTED_LINES).map(|line| text::shorten(line, QUOTED_WIDTH));
        let mut last: Vec<String> = last.collect();
        last.reverse();
        format!("; the server's {name} ends: {}", last.join(" | "))
    }
}

impl Outcome {
    /// If it is a failure, with the end of what its server printed.
    pub(crate) fn quoting(mut self, output: Option<&ServerOutput>) -> Self {
        let cause = match &mut self {
            Self::Failed(cause) => Some(cause),
            Self::Measured(measured) => measured.report.failure.as_mut(),
            Self::Skipped(_) => None,
        };
        if let Some((cause, output)) = cause.zip(output) {
            *cause += &output.quote();
        }
        self
    }
}

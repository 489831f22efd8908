//! The output formats. Each escapes users' text, so that it stays text.

pub(super) mod csv;
pub(super) mod html;
pub(super) mod markdown;
pub(super) mod terminal;

//! What each subcommand does, from its arguments to its exit status.

mod compare;
mod dump;
mod report;
mod resume;
mod run;
mod serve;
mod upload;
mod verb;

pub(crate) use compare::compare;
pub(crate) use report::report;
pub(crate) use resume::resume;
pub(crate) use run::run;
pub(crate) use serve::serve;
pub(crate) use verb::verb;

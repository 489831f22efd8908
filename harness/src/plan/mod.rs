//! From flags or an experiment file to a plan, and the order of its trials.
//!
//! Flags and files both become [`Draft`](draft::Draft)s, which are expanded to points and checked
//! as a whole before the first trial.

mod build;
pub(crate) mod calibration;
mod check;
mod draft;
mod expand;
mod file;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod hostlist;
mod hosts;
pub(crate) mod schedule;
mod serve;
mod verb;
mod view;

use ringlab_engine::{Entry, Error, Result};

pub(crate) use build::{Request, build};
pub(crate) use check::{check, require_runnable};
pub(crate) use draft::Setting;
pub(crate) use hosts::{cpus_needed, parse_hosts};
pub(crate) use serve::serve_point;
pub(crate) use verb::verb_params;
pub(crate) use view::View;

use crate::text;

pub(crate) fn find_workload<'a>(workloads: &'a [Entry], name: &str) -> Result<&'a Entry> {
    let is_named = |entry: &&Entry| text::snake_case(entry.info().name) == text::snake_case(name);
    workloads.iter().find(is_named).ok_or_else(|| {
        let remedy = text::suggest(name, workloads.iter().map(|entry| entry.info().name));
        Error::Usage(format!("there is no workload '{name}'; {remedy}"))
    })
}

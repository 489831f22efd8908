//! Mistakes in what workloads declare, refused before one name can silently stand for another.

use std::collections::HashSet;

use ringlab_engine::{Entry, Error, Result};

/// The options of `run` and the keys of experiment files that are no parameters.
const TAKEN: &[&str] = &[
    "about",
    "compare_by",
    "dry_run",
    "dump",
    "experiment",
    "format",
    "help",
    "hosts",
    "launch_timeout",
    "launcher",
    "metrics",
    "name",
    "out",
    "quiet",
    "remote_binary",
    "repeat",
    "resume",
    "seed",
    "strict",
    "subject",
    "upload",
    "variant",
    "workload",
];

pub(crate) fn check(workloads: &[Entry]) -> Result<()> {
    if let Some(name) = repeated(workloads.iter().map(|entry| entry.info().name)) {
        return Err(Error::Usage(format!("two workloads are called '{name}'; rename one")));
    }
    workloads.iter().try_for_each(|entry| {
        let name = entry.info().name;
        check_one(entry).map_err(|mistake| Error::Usage(format!("the workload {name} {mistake}")))
    })
}

fn check_one(entry: &Entry) -> std::result::Result<(), String> {
    let info = entry.info();
    if info.metrics.is_empty() {
        return Err("has no headline; give it a metric with Info::metrics".to_owned());
    }
    let params = entry.params().map(|param| param.name).chain(TAKEN.iter().copied());
    if let Some(name) = repeated(params) {
        return Err(format!("has a parameter '{name}', and that name is taken; rename it"));
    }
    if let Some(name) = repeated(entry.metrics().map(|metric| metric.name)) {
        return Err(format!("has a metric '{name}', and that name is taken; rename it"));
    }
    let params = info.params.iter().map(|param| param.name);
    let mut names = params.chain(info.metrics.iter().map(|metric| metric.name));
    if let Some(name) = names.find(|name| !is_snake_case(name)) {
        return Err(format!("has the name '{name}'; write it in snake_case"));
    }
    for param in info.params {
        if let Some(Err(cause)) = param.default.map(|text| param.parse(text)) {
            return Err(format!("has a wrong default for --{}: {cause}", param.flag()));
        }
    }
    Ok(())
}

fn repeated(mut names: impl Iterator<Item = &'static str>) -> Option<&'static str> {
    let mut seen = HashSet::new();
    names.find(|name| !seen.insert(*name))
}

fn is_snake_case(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '_'))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{BUILT_IN, cli, text};

    #[test]
    fn every_option_of_run_is_a_parameter_or_taken() {
        let command = cli::described(BUILT_IN);
        let params = BUILT_IN.iter().flat_map(Entry::params).map(|param| param.name);
        let known: Vec<_> = params.chain(TAKEN.iter().copied()).collect();
        let options = command.find_subcommand("run").unwrap().get_arguments();
        let names = options.map(|option| text::snake_case(option.get_id().as_str()));
        assert_eq!(names.filter(|name| !known.contains(&&**name)).collect::<Vec<_>>(), [""; 0]);
    }
}

//! Where a run's figures come from: the machine, and the command that repeats the run.

use std::path::Path;

use super::Section;
use crate::analysis::comparison;
use crate::model::Manifest;
use crate::report::document::{Align, Block, Column, Table};
use crate::text::shell_word;

/// The facts that are shown without a click.
const MAIN_FACTS: [&str; 10] = [
    "hosts",
    "hostname",
    "cpu_model",
    "cpus_online",
    "kernel",
    "os",
    "virtualisation.hypervisor",
    "ringlab version",
    "ringlab commit",
    "ringlab profile",
];
/// Flags that name a place which the run has since filled.
const USED_UP: [&str; 2] = ["--out", "--upload"];

/// `whose` follows the heading.
pub(super) fn sections(manifest: &Manifest, whose: &str) -> [Section; 4] {
    let facts = comparison::facts(manifest, manifest.hosts.len());
    let table = |is_main: bool| {
        let rows = || facts.iter().filter(|(name, _)| is_main_fact(name) == is_main);
        Block::Table(Table {
            title: None,
            keys: vec![Column::new("fact", Align::Left, rows().map(|(name, _)| name.clone()))],
            groups: vec![vec![Column::new(
                "value",
                Align::Left,
                rows().map(|(_, own)| own.clone()),
            )]],
        })
    };
    [
        Section::Open(vec![Block::Heading(format!("Machine{whose}")), table(true)]),
        Section::Folded("All that is known of the machine".to_owned(), vec![table(false)]),
        Section::Open(vec![Block::Heading(format!("Repeat this run{whose}"))]),
        Section::Command(command(manifest)),
    ]
}

/// Further hosts' facts are named as in `host 2.kernel`.
fn is_main_fact(name: &str) -> bool {
    let of_further = name.strip_prefix("host ").and_then(|name| name.split_once('.'));
    MAIN_FACTS.contains(&of_further.map_or(name, |(_, fact)| fact))
}

fn command(manifest: &Manifest) -> String {
    let mut given = manifest.command.iter().map(String::as_str);
    let program = given.next().and_then(|path| Path::new(path).file_name()?.to_str());
    let mut words = vec![program.unwrap_or("ringlab")];
    while let Some(word) = given.next() {
        match word.split_once('=') {
            Some((flag, _)) if USED_UP.contains(&flag) => {}
            None if USED_UP.contains(&word) => drop(given.next()),
            _ => words.push(word),
        }
    }
    let seed = manifest.plan.seed.to_string();
    if !words.iter().any(|word| word.split('=').next() == Some("--seed")) {
        words.extend(["--seed", &seed]);
    }
    words.into_iter().map(shell_word).collect::<Vec<_>>().join(" ")
}

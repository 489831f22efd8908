//! A run or a comparison with its charts, for readers who were not there.

use std::path::Path;

use ringlab_engine::Result;

use super::charts::{self, Chart};
use super::document::{Block, Column, Table};
use super::render::html;
use super::results::finding;
use super::{comparison, results};
use crate::analysis::Results;
use crate::analysis::comparison::{Comparison, Outcome, facts};
use crate::model::Manifest;
use crate::text::{FileNames, shell_word};

/// The facts of a machine that are shown without a click.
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
/// A repeat of a run leaves these out, as the run now fills the places that they name.
const OUTPUT_FLAGS: [&str; 2] = ["--out", "--upload"];

/// A page in no format yet. All text is raw.
pub(crate) struct Page {
    pub(super) title: String,
    pub(super) findings: Vec<String>,
    /// What a reader must know before the charts.
    pub(super) alerts: Vec<String>,
    /// The charts of each experiment, under its name.
    pub(super) charts: Vec<(String, Vec<Chart>)>,
    pub(super) blocks: Vec<Block>,
}

impl Page {
    pub(crate) fn of_run(results: &Results<'_>) -> Result<Self> {
        let manifest = &results.run.manifest;
        let mut blocks = results::document(results);
        blocks.extend(provenance(manifest, ""));
        Ok(Self {
            title: manifest.plan.name.clone(),
            findings: finding::sentences(results),
            alerts: finding::alerts(results),
            charts: charts::of_run(results)?,
            blocks,
        })
    }

    pub(crate) fn of_comparison(runs: &Comparison<'_>, gate: Option<&Outcome<'_>>) -> Self {
        let mut blocks = comparison::introduction(runs);
        blocks.extend(comparison::conclusion(runs, gate));
        blocks.extend(comparison::points(runs, gate));
        for (role, input) in comparison::inputs(runs) {
            blocks.extend(provenance(&input.run.manifest, &format!(" ({role}, {})", input.place)));
        }
        let [base, other] = [&runs.base, &runs.other].map(|side| {
            let places: Vec<&str> = side.inputs.iter().map(|input| input.place.as_str()).collect();
            if runs.base.name == runs.other.name { places.join(", ") } else { side.name.clone() }
        });
        Self {
            title: format!("{other} against {base}"),
            findings: vec![comparison::finding(runs)],
            alerts: comparison::alerts(runs, gate),
            charts: charts::of_comparison(runs),
            blocks,
        }
    }

    pub(crate) fn html(&self) -> Result<String> {
        html::render(self)
    }

    /// Each chart's file name and SVG.
    pub(crate) fn plots(&self) -> Result<Vec<(String, String)>> {
        let (mut plots, mut names) = (Vec::new(), FileNames::default());
        for (experiment, charts) in &self.charts {
            for chart in charts {
                let name = format!("{experiment} {}", chart.title);
                let name = name.replace("/s", " per s").replace("/op", " per op").to_lowercase();
                plots.push((names.claim(&name) + ".svg", chart.svg()?));
            }
        }
        Ok(plots)
    }
}

/// The machine of a run, and the command that repeats the run. `whose` follows the headings.
fn provenance(manifest: &Manifest, whose: &str) -> [Block; 5] {
    // Further hosts' facts are named as in `host 2.kernel`.
    let is_main = |(name, _): &(String, String)| {
        let of_further = name.strip_prefix("host ").and_then(|name| name.split_once('.'));
        MAIN_FACTS.contains(&of_further.map_or(name, |(_, fact)| fact))
    };
    let (main, rest) = facts(manifest, manifest.hosts.len()).into_iter().partition(is_main);
    let table = |(names, values): (Vec<String>, Vec<String>)| {
        Table::new(vec![Column::left("fact", names)], [Column::left("value", values)]).into()
    };
    [
        Block::Heading(format!("Machine{whose}")),
        table(main),
        Block::Folded("All that is known of the machine", vec![table(rest)]),
        Block::Heading(format!("Repeat this run{whose}")),
        Block::Command(command(manifest)),
    ]
}

fn command(manifest: &Manifest) -> String {
    let mut given = manifest.command.iter().map(String::as_str);
    let program = given.next().and_then(|path| Path::new(path).file_name()?.to_str());
    let mut words = vec![program.unwrap_or("ringlab")];
    while let Some(word) = given.next() {
        match word.split_once('=') {
            Some((flag, _)) if OUTPUT_FLAGS.contains(&flag) => {}
            None if OUTPUT_FLAGS.contains(&word) => drop(given.next()),
            _ => words.push(word),
        }
    }
    let seed = manifest.plan.seed.to_string();
    if !words.iter().any(|word| word.split('=').next() == Some("--seed")) {
        words.extend(["--seed", &seed]);
    }
    words.into_iter().map(shell_word).collect::<Vec<_>>().join(" ")
}

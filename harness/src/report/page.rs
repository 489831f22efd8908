//! A run or a comparison with its charts, for readers who were not there.

use ringlab_engine::Result;

use super::charts::{self, Gallery};
use super::comparison;
use super::document::{Block, Column, Table};
use super::render::html;
use super::results::{Report, Section};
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
    pub(super) parts: Vec<Part>,
}

pub(super) enum Part {
    Blocks(Vec<Block>),
    /// What a reader must know before the charts.
    Alerts(Vec<String>),
    /// The charts that open the page, which need no heading.
    Ratios(Vec<Gallery>),
    Charts(Gallery),
}

impl Page {
    pub(crate) fn of_run(results: &Results<'_>) -> Result<Self> {
        let manifest = &results.run.manifest;
        let Report { answer, alerts, sections, ending } = Report::of(results);
        let ratios = charts::ratios::of_run(results);
        let mut parts = vec![Part::Blocks(answer), Part::Alerts(alerts), Part::Ratios(ratios)];
        for (Section { main, details }, own) in sections.into_iter().zip(charts::of_run(results)?) {
            parts.extend([Part::Blocks(main), Part::Charts(own), Part::Blocks(details)]);
        }
        parts.extend([Part::Blocks(vec![ending]), Part::Blocks(provenance(manifest, "").into())]);
        Ok(Self { title: manifest.plan.name.clone(), parts })
    }

    pub(crate) fn of_comparison(runs: &Comparison<'_>, gate: Option<&Outcome>) -> Self {
        let mut parts = vec![
            Part::Blocks(vec![Block::Answer(comparison::finding(runs))]),
            Part::Alerts(comparison::alerts(runs, gate)),
            Part::Ratios(vec![charts::ratios::of_comparison(runs)]),
            Part::Blocks(comparison::conclusion(runs, gate)),
            Part::Blocks(comparison::introduction(runs)),
        ];
        parts.extend(charts::of_comparison(runs).into_iter().map(Part::Charts));
        parts.push(Part::Blocks(comparison::points(runs, gate)));
        for (role, input) in comparison::inputs(runs) {
            let whose = format!(" ({role}, {})", input.place);
            parts.push(Part::Blocks(provenance(&input.run.manifest, &whose).into()));
        }
        let [base, other] = [&runs.base, &runs.other].map(|side| {
            let places: Vec<&str> = side.inputs.iter().map(|input| input.place.as_str()).collect();
            if runs.base.name == runs.other.name { places.join(", ") } else { side.name.clone() }
        });
        Self { title: format!("{other} against {base}"), parts }
    }

    pub(crate) fn html(&self) -> Result<String> {
        html::render(self)
    }

    /// Each chart's file name and SVG.
    pub(crate) fn plots(&self) -> Result<Vec<(String, String)>> {
        let (mut plots, mut names) = (Vec::new(), FileNames::default());
        let galleries = self.parts.iter().flat_map(|part| match part {
            Part::Ratios(all) => &all[..],
            Part::Charts(own) => std::slice::from_ref(own),
            Part::Blocks(_) | Part::Alerts(_) => &[],
        });
        for Gallery { experiment, charts } in galleries {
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
    let mut words = manifest.command_without(&OUTPUT_FLAGS);
    let seed = manifest.plan.seed.to_string();
    if !words.iter().any(|word| word.split('=').next() == Some("--seed")) {
        words.extend(["--seed", &seed]);
    }
    words.into_iter().map(shell_word).collect::<Vec<_>>().join(" ")
}

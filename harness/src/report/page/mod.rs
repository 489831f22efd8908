//! Pages and plots: a run or a comparison as pictures, for people who were not there.

mod finding;
mod html;
mod provenance;

use std::path::PathBuf;

use ringlab_engine::Result;

use super::document::Block;
use super::files::Names;
use super::{comparison, layout};
use crate::analysis::Results;
use crate::analysis::comparison::{Comparison, Decision, Outcome};
use crate::cli::Exports;
use crate::console;
use crate::report::charts::{self, Chart};
use crate::text::counted;

/// Each file's path and text.
type Files = Vec<(PathBuf, String)>;

/// A page in no format yet. All text is raw.
struct Page {
    title: String,
    findings: Vec<String>,
    /// What a reader must know before the charts.
    alerts: Vec<String>,
    /// The charts of each experiment, under its name.
    charts: Vec<(String, Vec<Chart>)>,
    sections: Vec<Section>,
}

enum Section {
    Open(Vec<Block>),
    Folded(String, Vec<Block>),
    Command(String),
}

pub(crate) fn run_pictures(results: &Results<'_>, exports: &Exports) -> Result<Files> {
    if exports.html.is_none() && exports.plots.is_none() {
        return Ok(Files::new());
    }
    let (run, details) = (results.run, results.run.details()?);
    let mut charts = Vec::new();
    for (findings, trials) in results.experiments.iter().zip(&run.trials) {
        let sweep = charts::of_run(findings, trials, &details)?;
        charts.push((sweep.name.to_owned(), sweep.charts()));
    }
    let mut sections = vec![Section::Open(layout::results(results))];
    sections.extend(provenance::sections(&run.manifest, ""));
    let findings = finding::of_run(results);
    let alerts = finding::alerts(results);
    Page { title: run.manifest.plan.name.clone(), findings, alerts, charts, sections }
        .files(exports)
}

pub(crate) fn comparison_pictures(
    comparison: &Comparison<'_>,
    gate: Option<&Outcome<'_>>,
    exports: &Exports,
) -> Result<Files> {
    if exports.html.is_none() && exports.plots.is_none() {
        return Ok(Files::new());
    }
    let mut charts = vec![(String::new(), charts::of_changes(comparison))];
    charts.extend(
        charts::of_comparison(comparison).iter().map(|own| (own.name.to_owned(), own.charts())),
    );
    let mut sections = vec![
        Section::Open(comparison::layout::summary(comparison)),
        Section::Open(comparison::layout::conclusion(comparison, gate)),
        Section::Open(comparison::layout::points(comparison, gate)),
    ];
    for (role, side) in [("base", &comparison.base), ("experimental", &comparison.other)] {
        for input in side.inputs {
            sections.extend(provenance::sections(
                &input.run.manifest,
                &format!(" ({role}, {})", input.place),
            ));
        }
    }
    let of_gate = gate.into_iter().flat_map(|gate| {
        let decision = match gate.decision() {
            Decision::Passed => None,
            Decision::Undecided => Some(format!("The gate is undecided: {}", gate.doubts[0])),
            Decision::Tripped => Some(format!("The gate tripped: {}", gate.reasons[0])),
        };
        decision.into_iter().chain(gate.notes.iter().map(|note| format!("For the gate: {note}")))
    });
    let troubled = comparison
        .pairs
        .iter()
        .filter(|pair| comparison.points(pair).iter().any(|own| !own.notes.is_empty()));
    let troubled = Some(troubled.count()).filter(|&count| count > 0).map(|count| {
        format!("Warnings or failures at {}; the tables have them.", counted(count, "point"))
    });
    let [base, other] = [&comparison.base, &comparison.other].map(|side| {
        let places: Vec<&str> = side.inputs.iter().map(|input| input.place.as_str()).collect();
        let is_namesake = comparison.base.name == comparison.other.name;
        if is_namesake { places.join(", ") } else { side.name.clone() }
    });
    let page = Page {
        title: format!("{other} against {base}"),
        findings: vec![comparison::layout::finding(comparison)],
        alerts: of_gate
            .chain(comparison::layout::caveats(comparison))
            .chain(troubled)
            .chain(comparison::layout::drift(comparison))
            .collect(),
        charts,
        sections,
    };
    page.files(exports)
}

impl Page {
    fn files(&self, exports: &Exports) -> Result<Files> {
        let mut files = Files::new();
        if let Some(folder) = &exports.plots {
            let mut names = Names::default();
            for (group, charts) in &self.charts {
                for chart in charts {
                    let name = format!("{group} {}", chart.title)
                        .replace("/s", " per s")
                        .replace("/op", " per op");
                    files.push((
                        folder.join(format!("{}.svg", names.claim(&name.to_lowercase()))),
                        chart.svg()?,
                    ));
                }
            }
            if files.is_empty() {
                console::warning("--plots: no point has a figure, so there is no chart");
            }
        }
        if let Some(path) = &exports.html {
            files.push((path.clone(), html::draw(self)?));
        }
        Ok(files)
    }
}

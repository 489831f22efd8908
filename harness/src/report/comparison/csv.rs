//! A comparison as CSV: the files of Ludwig's benchmark summary, or one flat table.

use std::path::{Path, PathBuf};

use ::csv::Terminator;
use serde_json::json;

use crate::analysis::comparison::{Change, Comparison};
use crate::report::render::csv::{LF, escape, render};
use crate::text::{FileNames, file_name};

pub(crate) const LUDWIG_FOLDERS: [&str; 2] = ["performance_metrics", "resource_usage_metrics"];

const FIGURES: [&str; 5] =
    ["Diff", "Diff Percentage", "Interval Low Percentage", "Interval High Percentage", "Verdict"];

type Row = Vec<String>;

/// Each file's path and text. A point stands for Ludwig's dataset, and a process for its tag.
pub(crate) fn ludwig_files(comparison: &Comparison<'_>) -> Vec<(PathBuf, String)> {
    let (base, other) = (&comparison.base.name, &comparison.other.name);
    let runs = format!("{}-{}", file_name(base), file_name(other));
    // Readers that key columns by their heading would lose one of two with the same name.
    let sides = [(base, "base"), (other, "experimental")]
        .map(|(name, side)| if base == other { format!("{name} ({side})") } else { name.clone() });
    let file = |keys: &[&str], mut rows: Vec<Row>| {
        rows.sort_by(|one, two| one[keys.len() - 1].cmp(&two[keys.len() - 1]));
        let header = keys.iter().copied().chain(sides.iter().map(String::as_str)).chain(FIGURES);
        render(header, rows, Terminator::CRLF)
    };
    let (mut files, mut folders) = (Vec::new(), FileNames::default());
    for pair in comparison.compared() {
        let folder = folders.claim(&pair.label);
        let path =
            |kind: &str, stem: &str| Path::new(kind).join(&folder).join(format!("{stem}.csv"));
        let [base, other] = comparison.points(pair);
        let keys = [folder.as_str(), &other.experiment.workload];
        let rows = pair.performance().filter_map(|change| row(&keys, change)).collect();
        let text = file(&["Dataset Name", "Output Feature Name", "Metric Name"], rows);
        files.push((path(LUDWIG_FOLDERS[0], &runs), text));

        let mut tags = FileNames::default();
        for (role, changes) in &pair.processes {
            let mut rows: Vec<Row> = changes.iter().filter_map(|own| row(&[role], own)).collect();
            let [before, after] = [base.ok as f64, other.ok as f64];
            let counts = [before, after, after - before].map(|count| count.to_string());
            let rest =
                [percent(Some(after / before - 1.0)), String::new(), String::new(), String::new()];
            rows.push([&[escape(role), "num_runs".to_owned()][..], &counts, &rest].concat());
            let path = path(LUDWIG_FOLDERS[1], &format!("{}-{runs}", tags.claim(role)));
            files.push((path, file(&["Code Block Tag", "Metric Name"], rows)));
        }
    }
    files
}

/// A row for each point, process and metric. A performance metric has no process.
pub(in crate::report) fn flat(comparison: &Comparison<'_>) -> String {
    let mut rows = Vec::new();
    for pair in comparison.compared() {
        let mut add = |role: &str, change: &Change<'_>| {
            let conclusion = change.judgement.conclusion.word().to_owned();
            let own = row(&[&pair.label, role], change);
            rows.extend(own.map(|own| [own, vec![conclusion]].concat()));
        };
        pair.performance().for_each(|change| add("", change));
        for (role, changes) in &pair.processes {
            for change in changes {
                add(role, change);
            }
        }
    }
    let header = "point process metric base experimental difference percentage low_percentage \
                  high_percentage verdict conclusion";
    render(header.split(' '), rows, LF)
}

/// Only a metric that both sides have a figure for gets a row.
fn row(keys: &[&str], change: &Change<'_>) -> Option<Row> {
    let texts = keys.iter().copied().chain([change.metric.name.as_str()]).map(escape);
    let figures = [change.base?, change.other?, change.difference()?].map(|own| own.to_string());
    let (low, high) = change.share_bounds().unzip();
    let verdict = json!(change.judgement.verdict).as_str().unwrap_or_default().to_owned();
    let percentages = [change.share(), low, high].map(percent);
    Some(texts.chain(figures).chain(percentages).chain([verdict]).collect())
}

fn percent(share: Option<f64>) -> String {
    // Adding zero takes the sign off a negative one.
    share.map(|share| ((share * 1e5).round() / 1e3 + 0.0).to_string()).unwrap_or_default()
}

//! What the variants' commands really changed: the kernel's settings, and the build.

use std::collections::BTreeSet;

use indexmap::IndexSet;
use ringlab_engine::options::{BINARY, SETUP};

use crate::analysis::{ChangedSetting, Findings};
use crate::model::{Binary, BuildIdentity, DEBUG_CAVEAT, Experiment, Manifest};
use crate::report::document::{Block, Column, Table};
use crate::report::units::NONE;

pub(super) fn blocks(manifest: &Manifest, findings: &Findings<'_>) -> Vec<Block> {
    if !manifest.has_commands {
        return Vec::new();
    }
    let mut blocks = Vec::from_iter(settings(findings));
    blocks.extend(builds(manifest, findings.experiment));
    blocks
}

fn settings(findings: &Findings<'_>) -> Option<Block> {
    let rows = &findings.settings;
    let Some(first) = rows.first() else {
        let mut points = findings.experiment.points.iter().zip(&findings.summaries);
        let has_setup = points.any(|(point, own)| own.ok > 0 && point.value(SETUP.name).is_some());
        let line = "No set-up changed a network sysctl or an MTU that ringlab records.";
        return has_setup.then(|| Block::Lines(vec![line.to_owned()]));
    };
    let name = |row: &ChangedSetting| match &row.of {
        Some(process) => format!("{} ({process})", row.name),
        None => row.name.clone(),
    };
    let spell = |values: &BTreeSet<String>| match values.iter().cloned().collect::<Vec<_>>()[..] {
        [] => NONE.to_owned(),
        ref all => all.join(" or "),
    };
    let before = rows.iter().map(|row| row.before.clone().unwrap_or(NONE.to_owned()));
    let of_variant = |variant: &String| {
        Column::left(variant, rows.iter().map(|row| spell(&row.variants[variant])))
    };
    let columns = [Column::left("before the run", before)];
    let columns = columns.into_iter().chain(first.variants.keys().map(of_variant));
    let table = Table::new(vec![Column::left("setting", rows.iter().map(name))], columns);
    Some(table.titled("Settings in the trials").into())
}

/// The facts that differ stand in a table, and the others in a line.
fn builds(manifest: &Manifest, experiment: &Experiment) -> Vec<Block> {
    let paths: IndexSet<_> = experiment.points.iter().map(|own| own.params.text(&BINARY)).collect();
    let used = manifest.binaries.iter().filter(|binary| paths.contains(&Some(&*binary.path)));
    let mut builds: Vec<_> = used.map(|binary| (binary.name(), &binary.identity)).collect();
    if builds.is_empty() {
        return Vec::new();
    }
    let (version, commit) = (manifest.version.clone(), manifest.commit.clone());
    let own = BuildIdentity { version, commit, build: manifest.build.clone() };
    if paths.contains(&None) {
        builds.insert(0, ("the one that made the run".to_owned(), &own));
    }
    let (mut columns, mut shared) = (Vec::new(), Vec::new());
    for (index, (fact, first)) in builds[0].1.facts().into_iter().enumerate() {
        let values = builds.iter().map(|(_, identity)| identity.facts()[index].1);
        if values.clone().all(|value| value == first) {
            shared.push(format!("{fact} {first}"));
        } else {
            columns.push(Column::left(fact, values.map(str::to_owned)));
        }
    }
    let subject = match (builds.len(), columns.is_empty()) {
        (1, _) => "The binary has",
        (_, true) => "All binaries are one and the same build, with",
        (_, false) => "All binaries have",
    };
    let names = Column::left("binary", builds.iter().map(|(name, _)| name.clone()));
    let table = (!columns.is_empty()).then(|| Table::new(vec![names], columns).titled("Builds"));
    let line = (!shared.is_empty()).then(|| format!("{subject} {}.", shared.join(", ")));
    let used = manifest.binaries.iter().filter(|binary| paths.contains(&Some(&*binary.path)));
    let debug = used.filter(|binary| binary.identity.build.is_debug());
    let caveat = |binary: &Binary| format!("{} is {DEBUG_CAVEAT}.", binary.name());
    let lines = Block::Lines(line.into_iter().chain(debug.map(caveat)).collect());
    table.map(Block::Table).into_iter().chain([lines]).collect()
}

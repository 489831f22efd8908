//! The examples with which each `--help` ends.

use ringlab_engine::Entry;

pub(super) const HEADING: &str = "Examples:";

/// What follows the options: some remarks, and then whole command lines.
pub(super) fn after(remarks: &str, lines: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let program = super::program();
    let indented = |line: &str| match line.strip_prefix("ringlab ") {
        Some(arguments) => format!("  {program} {arguments}"),
        None => format!("  {line}"),
    };
    let lines: Vec<String> = lines.into_iter().map(|line| indented(line.as_ref())).collect();
    let examples = if lines.is_empty() { String::new() } else { format!("{HEADING}\n") };
    format!("{remarks}\n\n{examples}{}", lines.join("\n")).trim().to_owned()
}

/// Those that were declared, or else the bare command, so that there is always one.
fn or_bare(declared: &[&str], bare: String) -> Vec<String> {
    if declared.is_empty() {
        vec![bare]
    } else {
        declared.iter().map(|&line| line.into()).collect()
    }
}

pub(super) fn of_workload(workload: &Entry) -> Vec<String> {
    or_bare(workload.examples(), format!("ringlab run {}", workload.info().name))
}

pub(super) fn of_server(name: &str, workload: &Entry) -> Vec<String> {
    or_bare(workload.server_examples(), format!("ringlab serve {name}"))
}

/// The first of each workload, and then `others`.
pub(super) fn overview(workloads: &[Entry], others: &[&str]) -> Vec<String> {
    let firsts = workloads.iter().map(|workload| of_workload(workload).remove(0));
    firsts.chain(others.iter().map(|&line| line.to_owned())).collect()
}

//! A trial's trace, in the Chrome format that Perfetto opens.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use ringlab_engine::{Report, Role, Site};
use serde_json::{Value, json};

const FOLDER: &str = "traces";

/// Writes the next file of the run in `run`, and gives its path from there.
pub(super) fn write(run: &Path, processes: &[(Site, Report)]) -> io::Result<String> {
    fs::create_dir_all(run.join(FOLDER))?;
    let mut number = fs::read_dir(run.join(FOLDER))?.count();
    let (name, mut file) = loop {
        number += 1;
        let name = format!("{FOLDER}/{number:04}.json");
        match File::create_new(run.join(&name)) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            file => break (name, file?),
        }
    };
    let events: Vec<Value> = (1..)
        .zip(processes)
        .flat_map(|(pid, (site, report))| events(pid, site.role, report))
        .collect();
    file.write_all(json!({"displayTimeUnit": "ns", "traceEvents": events}).to_string().as_bytes())?;
    Ok(name)
}

/// The paths of a run's traces, from its folder.
pub(super) fn paths_in(run: &Path) -> io::Result<Vec<String>> {
    let entries = match fs::read_dir(run.join(FOLDER)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?,
    };
    let mut paths = Vec::new();
    for entry in entries {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_numbered =
            name.strip_suffix(".json").is_some_and(|stem| stem.parse::<u64>().is_ok());
        // A run may come from anyone, so a link in it must not get another file uploaded.
        if is_numbered && entry.file_type()?.is_file() {
            paths.push(format!("{FOLDER}/{name}"));
        }
    }
    paths.sort();
    Ok(paths)
}

/// Times are microseconds from the start of the window.
fn events(pid: u32, role: Role, report: &Report) -> impl Iterator<Item = Value> {
    let label = move |kind, tid, name: Value| json!({"ph": "M", "name": kind, "pid": pid, "tid": tid, "args": {"name": name}});
    let cores = (0..report.cores.len())
        .map(move |core| label("thread_name", core + 1, format!("core {core}").into()));
    let spans = report.trace.iter().map(move |span| {
        let [start, length] = [span.start_ns, span.elapsed_ns].map(|ns| ns as f64 / 1000.0);
        json!({"ph": "X", "name": span.name, "pid": pid, "tid": span.core + 1, "ts": start, "dur": length})
    });
    let mut name = json!(role);
    if let Some((role, host)) = name.as_str().zip(report.host.as_ref()) {
        name = format!("{role} on {host}").into();
    }
    [label("process_name", 0, name)].into_iter().chain(cores).chain(spans)
}

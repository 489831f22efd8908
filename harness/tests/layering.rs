//! No import runs backwards. This reads the sources, and follows re-exports to their modules.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

/// A folder or file, and the other top-level modules of its crate that it may import. Where
/// several rows cover a file, the last one holds.
const ALLOWED: &[(&str, &str)] = &[
    ("harness/src/cli", "run report plan exec store analysis machine model console text"),
    ("harness/src/run", "plan exec store analysis model text"),
    ("harness/src/run/progress", "report analysis model console text"),
    ("harness/src/report", "analysis stats model text"),
    ("harness/src/analysis", "stats model text"),
    ("harness/src/plan", "stats model text"),
    ("harness/src/exec", "machine model text"),
    ("harness/src/store", "model text"),
    ("harness/src/machine", "model text"),
    ("harness/src/model", "text"),
    ("harness/src/stats", ""),
    ("harness/src/console.rs", "text"),
    ("harness/src/text.rs", ""),
    (
        "engine/src/entry",
        "trial client workload options backend report declare cpu peers site error",
    ),
    (
        "engine/src/trial",
        "workload options backend report declare reactor host cpu sys peers site warning histogram error",
    ),
    // A backend declares its own options, and reports what was in effect.
    ("engine/src/backend", "report declare reactor sys warning error"),
    ("engine/src/declare", "reactor cpu warning error"),
    ("engine/src/reactor", "sys histogram error"),
    ("engine/src/profile", "host cpu sys error"),
    ("engine/src/host", "sys error"),
    ("engine/src/cpu", "error"),
    ("engine/src/sys", "error"),
    ("workloads/src/connection", ""),
    ("workloads/src/client", "connection"),
    ("workloads/src/server", "connection"),
    ("workloads/src/protocol", "client server connection constant either lists"),
    ("workloads/src/exchange", ""),
    ("workloads/src/stream", "protocol client server constant one_way"),
    ("workloads/src/flood", "client server one_way"),
    ("workloads/src/grpc", "ray protocol client connection lists"),
    ("workloads/src/one_way", ""),
    ("workloads/src/ray", "protocol client server connection either lists"),
];

#[test]
fn no_import_runs_backwards() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let rows = ALLOWED
        .iter()
        .flat_map(|row| files(&root.join(row.0)).into_iter().zip(std::iter::repeat(row)));
    let mut faults = Vec::new();
    for (file, (_, allowed)) in rows.collect::<HashMap<_, _>>() {
        let src = file.ancestors().find(|folder| folder.ends_with("src")).unwrap();
        let modules = modules_by_name(src);
        let own = file.strip_prefix(src).unwrap().with_extension("");
        let depth = own.iter().filter(|&part| part != "mod").count();
        let code = code(&file);
        for prefix in ["crate::".to_owned(), "super::".repeat(depth)] {
            for path in code.split(&prefix).skip(1).flat_map(paths) {
                let Some(module) = modules.get(path[0]) else { continue };
                if !own.starts_with(module) && !allowed.split(' ').any(|name| name == module) {
                    faults.push(format!(
                        "{} imports {} of {module}",
                        file.display(),
                        path.join("::")
                    ));
                }
            }
        }
    }
    faults.sort();
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}

/// The sources at `path`, without tests and fuzz targets, which may import anything.
fn files(path: &Path) -> Vec<PathBuf> {
    if path.is_file() {
        let is_test = path.ends_with("tests.rs") || path.ends_with("fuzzing.rs");
        let is_rust = path.extension().is_some_and(|extension| extension == "rs");
        return Vec::from_iter((is_rust && !is_test).then(|| path.to_owned()));
    }
    let entries = fs::read_dir(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    entries.flat_map(|entry| files(&entry.unwrap().path())).collect()
}

/// A file without its comments and its tests.
fn code(file: &Path) -> String {
    let text = fs::read_to_string(file).unwrap();
    let lines = text.lines().take_while(|&line| line != "mod tests {");
    lines.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n")
}

/// The top-level module of each name in a crate's root: the modules, and what the root imports.
fn modules_by_name(src: &Path) -> HashMap<String, String> {
    let root = code(&src.join("lib.rs"));
    let declared: Vec<_> = root.split("mod ").skip(1).flat_map(paths).collect();
    let imported = root.split("use ").skip(1).flat_map(paths);
    let own = imported.filter(|path| declared.iter().any(|module| module[0] == path[0]));
    let all = own.chain(declared.clone());
    all.map(|path| (path[path.len() - 1].to_owned(), path[0].to_owned())).collect()
}

/// The segments of each path in the path or `use` tree with which `text` starts.
fn paths(text: &str) -> Vec<Vec<&str>> {
    let is_punctuation = |c: char| !c.is_alphanumeric() && c != '_';
    let (mut all, mut path, mut open_braces) = (Vec::new(), Vec::new(), Vec::new());
    for piece in text.split_inclusive(is_punctuation) {
        path.extend(Some(piece.trim_end_matches(is_punctuation)).filter(|word| !word.is_empty()));
        match piece.chars().last() {
            Some(':') => {}
            Some('{') => open_braces.push(path.len()),
            _ if open_braces.is_empty() => break,
            Some(end @ (',' | '}')) => {
                all.push(path.clone());
                open_braces.truncate(open_braces.len() - usize::from(end == '}'));
                path.truncate(open_braces.last().copied().unwrap_or(0));
            }
            _ => {}
        }
    }
    all.into_iter().chain([path]).filter(|path| !path.is_empty()).collect()
}

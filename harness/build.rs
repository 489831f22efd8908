//! Stamps the binary with the last commit that changed its sources, and notes the `quick` profile.
//!
//! Cargo recompiles the crate whenever this script reruns. So the script watches the sources and
//! not `HEAD`, and a commit of anything else relinks nothing.

use std::env;
use std::path::Path;
use std::process::Command;

const SOURCES: [&str; 9] = [
    "src",
    "build.rs",
    "Cargo.toml",
    "../engine/src",
    "../engine/Cargo.toml",
    "../workloads/src",
    "../workloads/Cargo.toml",
    "../Cargo.toml",
    "../Cargo.lock",
];

fn main() {
    watch("build.rs");
    // Cargo names a custom profile only in the path of its output.
    let out = env::var("OUT_DIR").expect("Cargo sets OUT_DIR");
    if out.rsplit_once("/build/").is_some_and(|(profile, _)| profile.ends_with("/quick")) {
        println!("cargo::rustc-env=RINGLAB_PROFILE=quick");
    }
    // A copy inside somebody else's repository must not take that repository's commit.
    if !Path::new("../.git").exists() {
        return;
    }
    SOURCES.into_iter().for_each(watch);
    let commit = git("rev-list -1 --abbrev-commit --abbrev=12 HEAD --", &SOURCES);
    let changes = git("--no-optional-locks status --porcelain --", &SOURCES);
    let is_clean = changes.is_some_and(|changes| changes.is_empty());
    // Committing edited sources changes the stamp and touches no source file.
    if !is_clean && let Some(reflog) = git("rev-parse --git-path", &["logs/HEAD"]) {
        watch(&reflog);
    }
    if let Some(commit) = commit.filter(|commit| !commit.is_empty()) {
        let suffix = if is_clean { "" } else { "-dirty" };
        println!("cargo::rustc-env=RINGLAB_COMMIT={commit}{suffix}");
    }
}

/// A path that is missing would rerun the script on every build.
fn watch(path: &str) {
    if Path::new(path).exists() {
        println!("cargo::rerun-if-changed={path}");
    }
}

fn git(command: &str, paths: &[&str]) -> Option<String> {
    let output = Command::new("git").args(command.split(' ')).args(paths).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

//! Stamps the binary with the commit that it was built from.

use std::path::Path;
use std::process::Command;

const SOURCES: [&str; 8] = [
    "src",
    "Cargo.toml",
    "../engine/src",
    "../engine/Cargo.toml",
    "../workloads/src",
    "../workloads/Cargo.toml",
    "../Cargo.toml",
    "../Cargo.lock",
];

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // A copy inside somebody else's repository must not take that repository's commit.
    if !Path::new("../.git").exists() {
        return;
    }
    let reflog = git(&["rev-parse", "--git-path", "logs/HEAD"]);
    for path in SOURCES.into_iter().chain(reflog.as_deref()) {
        if Path::new(path).exists() {
            println!("cargo::rerun-if-changed={path}");
        }
    }
    if let Some(commit) = git(&["rev-parse", "--short=12", "HEAD"]) {
        let status = [&["--no-optional-locks", "status", "--porcelain", "--"], &SOURCES[..]];
        let is_clean = git(&status.concat()).is_some_and(|changes| changes.is_empty());
        println!(
            "cargo::rustc-env=RINGLAB_COMMIT={commit}{}",
            if is_clean { "" } else { "-dirty" }
        );
    }
}

fn git(args: &[&str]) -> Option<String> {
    let output = Command::new("git").args(args).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

//! The server of the tests: a C program, built with the compiler that Rust links with.

use std::fs;
use std::path::Path;
use std::process::{self, Command};
use std::sync::LazyLock;

use crate::support::finish;

pub static PROGRAM: LazyLock<String> = LazyLock::new(|| {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/servers/server.c");
    let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join("echo-server");
    // Another run of the tests may be using the last one.
    let fresh = program.with_extension(process::id().to_string());
    finish(Command::new("cc").args(["-O1", "-pthread", source, "-o"]).arg(&fresh)).exits(0);
    fs::rename(fresh, &program).unwrap();
    program.into_os_string().into_string().unwrap()
});

/// The command of `server.c` with these options.
pub fn server(options: &str) -> String {
    format!("'{}' {{ip}} {{port}} {options}", *PROGRAM)
}

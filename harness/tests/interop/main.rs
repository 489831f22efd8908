//! ringlab against programs that others wrote. `make interop` installs them.

mod socat;
#[allow(dead_code, reason = "the other tests use the rest")]
#[path = "../cli/support.rs"]
mod support;

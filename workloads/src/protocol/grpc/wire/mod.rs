//! gRPC over HTTP/2, as both the server and the generator speak it.
//!
//! The server's `h2` runs with no runtime. It reads and writes a [`Pipe`], and moves bytes only while its
//! connection is polled. [`Wakeups`] tells which of its streams then have news.

mod framing;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
pub(crate) mod header;
mod pipe;
pub(crate) mod reflection;
mod status;
pub(crate) mod text;
pub(crate) mod timeout;
mod wakeups;

pub(crate) use framing::{BadMessage, Deframer, LARGEST_MESSAGE, encode, frame};
pub(crate) use pipe::{Pipe, Transport};
pub(crate) use status::Code;
pub(crate) use wakeups::{Wakeups, unwatched};

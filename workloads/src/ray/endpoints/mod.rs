//! The table of endpoints: what one is, the store that keeps them, and the commands that change them.
//!
//! It knows no protocol. A server learns of changes by being a [`Live`] table.

pub(crate) mod admin;
mod commands;
mod dispatch;
mod endpoint;
mod folder;
mod keeper;
mod rules;
mod store;
mod table;
pub(crate) mod terms;

use std::io;
use std::path::Path;

pub(crate) use admin::Running;
pub(crate) use commands::COMMAND;
pub(crate) use endpoint::{Change, Endpoint, Live, Occupancy};
pub(crate) use keeper::Keeper;
use ringlab_engine::Error;
use ringlab_engine::param::{Kind, Param};
pub(crate) use store::stored;
pub(crate) use table::{MOST_ENDPOINTS, Table};
pub(crate) use terms::Terms;

pub(crate) const STATE: Param =
    Param::new("state", Kind::Text("DIR"), "The folder that keeps the table of endpoints");

/// For `map_err`, with `action` worded to stand between "could not" and the path.
fn could_not<E: Into<io::Error>>(action: &str, path: &Path) -> impl FnOnce(E) -> Error {
    move |error| Error::Failed(format!("could not {action} {}: {}", path.display(), error.into()))
}

//! The table of endpoints: its store on disk, its admin socket, and the commands that change it.
//!
//! Nothing here knows gRPC. A server implements [`LiveTable`] to be told of each change.

pub(crate) mod admin;
mod commands;
pub(crate) mod deployment;
mod endpoint;
mod folder;
mod store;
mod table;

use std::io;
use std::path::Path;

pub(crate) use admin::AdminServer;
pub(crate) use commands::COMMAND;
pub(crate) use deployment::DeploymentConfig;
pub(crate) use endpoint::{Change, Endpoint, LiveTable, Occupancy};
use ringlab_engine::Error;
use ringlab_engine::param::{Kind, Param};
pub(crate) use store::{Store, stored};
pub(crate) use table::{MOST_ENDPOINTS, Table};

pub(crate) const STATE: Param =
    Param::new("state", Kind::Text("DIR"), "The folder that keeps the table of endpoints");

/// For `map_err`, with `action` worded to stand between "could not" and the path.
fn could_not<E: Into<io::Error>>(action: &str, path: &Path) -> impl FnOnce(E) -> Error {
    move |error| Error::Failed(format!("could not {action} {}: {}", path.display(), error.into()))
}

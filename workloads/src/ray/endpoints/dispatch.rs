//! Takes a command's request to the running server, or to the store if none runs.

use std::path::Path;

use ringlab_engine::{Error, Result};

use super::admin::protocol::{Listed, Reply, Request};
use super::admin::{Reached, reach};
use super::folder::Folder;
use super::keeper::Update;
use super::store::Store;
use super::{Endpoint, Keeper};

pub(super) fn ask(dir: &Path, request: Request) -> Result<Reply> {
    request.check()?;
    // Only what has something to store makes the folder.
    let folder = match request {
        Request::Set(_) => Some(Folder::make(dir)?),
        _ => Folder::find(dir)?,
    };
    let folder = match folder.map(reach).transpose()? {
        Some(Reached::Server(mut server)) => return server.ask(&request),
        Some(Reached::Store(folder)) => Some(folder),
        None => None,
    };
    Ok(match (request, folder) {
        (Request::Set(endpoint), Some(folder)) => {
            Reply::Updated(Keeper::load(folder)?.set(endpoint)?)
        }
        (Request::Delete(name), Some(folder)) => {
            Reply::Updated(Keeper::load(folder)?.delete(&name)?)
        }
        (Request::List, Some(folder)) => {
            Reply::Listed(Keeper::load(folder)?.table().into_iter().map(unserved).collect())
        }
        // Without reading it, as this is also the way out of a damaged store.
        (Request::Clear, Some(folder)) => {
            let mut store = Store::new(folder);
            let existed = store.remove()?;
            store.sync()?;
            Reply::Cleared { existed, is_served: false }
        }
        (Request::Delete(_), None) => Reply::Updated(Update::default()),
        (Request::List, None) => Reply::Listed(Vec::new()),
        (Request::Clear, None) => Reply::Cleared { existed: false, is_served: false },
        _ => return Err(no_server(dir)),
    })
}

fn unserved(endpoint: Endpoint) -> Listed {
    Listed { endpoint, ongoing: None, queued: None, held: None }
}

pub(super) fn no_server(dir: &Path) -> Error {
    Error::Failed(format!(
        "no server is running on {}; start `ringlab serve grpc` with this --state",
        dir.display()
    ))
}

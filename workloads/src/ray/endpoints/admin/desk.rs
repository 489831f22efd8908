//! What a running server does for each request. Nothing here touches a client's socket, so no
//! client can hold up another.

use std::io;
use std::sync::{Arc, Mutex};

use ringlab_engine::{Error, Result};

use super::feed::Feed;
use super::lock;
use super::protocol::{Listed, Reply};
use crate::ray::endpoints::keeper::Update;
use crate::ray::endpoints::{Keeper, Live, Occupancy};

pub(super) struct Desk {
    state: Mutex<State>,
    pub feed: Feed,
}

struct State {
    keeper: Keeper,
    live: Box<dyn Live>,
}

impl Desk {
    pub fn new(keeper: Keeper, live: Box<dyn Live>) -> Self {
        Self { state: Mutex::new(State { keeper, live }), feed: Feed::new() }
    }

    /// The disk comes first and the cores next, so whoever hears of a change can rely on it.
    pub fn update(&self, update: impl FnOnce(&mut Keeper) -> Result<Update>) -> Result<Reply> {
        let mut state = lock(&self.state);
        let update = update(&mut state.keeper)?;
        if let Some(change) = &update.change {
            state.live.apply(change);
            self.feed.publish(change.clone());
        }
        Ok(Reply::Updated(update))
    }

    pub fn hold(&self, name: &str, held: bool) -> Result<Reply> {
        let mut state = lock(&self.state);
        if state.keeper.table.get(name).is_none() {
            return Err(Error::Usage(format!(
                "there is no endpoint '{name}'; `ringlab endpoints list` shows those there are"
            )));
        }
        let before = state.live.occupancy(name).held;
        state.live.hold(name, held);
        Ok(Reply::Held { before })
    }

    pub fn clear(&self) -> Result<Reply> {
        Ok(Reply::Cleared { existed: lock(&self.state).keeper.clear()?, is_served: true })
    }

    pub fn remove_socket(&self) -> io::Result<()> {
        lock(&self.state).keeper.folder().remove_socket()
    }

    pub fn list(&self) -> Reply {
        let state = lock(&self.state);
        let listed = state.keeper.table.endpoints().map(|endpoint| {
            let Occupancy { ongoing, queued, held } = state.live.occupancy(&endpoint.name);
            let endpoint = endpoint.clone();
            Listed { endpoint, ongoing: Some(ongoing), queued: Some(queued), held: Some(held) }
        });
        Reply::Listed(listed.collect())
    }

    pub fn table(&self) -> Reply {
        let state = lock(&self.state);
        let (version, rows) = (self.feed.version(), state.keeper.table.snapshot());
        drop(state);
        Reply::Table { version, endpoints: rows.into_iter().map(Arc::unwrap_or_clone).collect() }
    }
}

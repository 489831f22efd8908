//! The table of endpoints: what one is, the store that keeps them, and the commands that change them.
//!
//! It knows no protocol. A server learns of changes by being a [`Live`] table.

mod endpoint;
pub(crate) mod terms;

pub(crate) use endpoint::{Change, Endpoint, Live, Occupancy};
pub(crate) use terms::Terms;

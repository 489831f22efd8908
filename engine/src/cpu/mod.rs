//! Which CPUs there are, and which of them a trial's threads get.

mod list;
mod pin;
mod placement;
mod topology;

pub use list::{parse_list, spell_list};
pub(crate) use pin::{check_pinned, pin};
pub(crate) use placement::{Placement, Request, Seat, place};
pub use topology::{Cpu, Topology};

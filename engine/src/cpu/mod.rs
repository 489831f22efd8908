//! Which CPUs there are, and which of them a trial's threads get.

mod list;
mod pair;
mod pin;
mod placement;
mod topology;

pub use list::{parse_list, spell_list};
pub(crate) use pair::{place_last, place_pair};
pub(crate) use pin::{check_pinned, pin};
pub(crate) use placement::{Assignment, CoreCpus, Placement, Request, place};
pub use topology::{Cpu, Topology};

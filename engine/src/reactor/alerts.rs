//! Troubles that whoever runs a server should hear of when they begin, and not only in its report.

use std::sync::OnceLock;

/// Each kind once, in the order in which they began. A core neither allocates nor prints for one.
#[derive(Default)]
pub(crate) struct Alerts([OnceLock<&'static str>; 16]);

impl Alerts {
    /// One that is known costs only reads.
    pub fn raise(&self, text: &'static str) {
        for place in &self.0 {
            if *place.get_or_init(|| text) == text {
                return;
            }
        }
    }

    pub fn get(&self, index: usize) -> Option<&'static str> {
        self.0.get(index)?.get().copied()
    }
}

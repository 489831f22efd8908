//! Samples the stacks of other processes of this host, and names their functions.
//!
//! It works from outside, so that it serves any program and any build alike, and so that reading
//! the samples is no part of the CPU time that they explain.

mod access;
mod address_space;
mod kernel_symbols;
mod period;
mod recording;
mod records;
mod sampler;
mod symbols;

use serde::{Deserialize, Serialize};

pub use access::Access;
pub use recording::Recording;
pub use sampler::Sampler;
pub use symbols::Symbols;

/// The one frame that stands for the kernel where it can't be seen.
pub const HIDDEN_KERNEL: &str = "[kernel]";
/// A kernel frame for the end of a system call. That runs with interrupts off, so a timer that is
/// due then fires at the first instruction of user space.
pub const SYSTEM_CALL_RETURN: &str = "[return from system call]";

/// What the processes of one side of a trial did in its window. The fields are those of records.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Samples {
    /// The nanoseconds that one stands for. There are none if they were taken by cycles.
    pub period_ns: Option<u64>,
    /// How many the kernel could not store, of any process.
    pub lost: u64,
    /// How often the kernel paused the sampling as too costly.
    pub throttled: u64,
    /// What hides the kernel, and the remedy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernel_hidden: Option<String>,
    /// Whether no sample was taken in the kernel at all.
    pub is_user_only: bool,
    /// At most this share of the time is of threads that ran too briefly to be sampled.
    pub brief_share: f64,
    /// Whether the time of interrupts is in the samples, but not in the processes' CPU time.
    pub irq_time_accounting: bool,
    /// The names of functions. Code without a symbol has its file's, as in `[libc.so.6]`.
    pub frames: Vec<String>,
    /// Each distinct stack.
    pub stacks: Vec<CountedStack>,
}

/// How often a stack was seen, and its frames in user space and in the kernel. Those are positions
/// in [`Samples::frames`], the outermost first.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CountedStack(pub u64, pub Vec<usize>, pub Vec<usize>);

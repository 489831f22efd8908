//! The native backends allocate nothing per message.
//!
//! This is the binary's only test, so every thread but its own belongs to a trial.
#![allow(unsafe_code)]

#[allow(dead_code, reason = "the other tests use the rest")]
#[path = "cli/support.rs"]
mod support;

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};

use ringlab_engine::{Entry, Error};
use ringlab_workloads::Exchange;

static ON_CORES: AtomicU64 = AtomicU64::new(0);

thread_local!(static IS_SUPERVISOR: Cell<bool> = const { Cell::new(false) });

struct Counting;

// SAFETY: every call goes to the system's allocator. Growing and zeroing come through `alloc`.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ON_CORES.fetch_add(u64::from(!IS_SUPERVISOR.get()), Ordering::Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// How many more allocations 50,000 receives take than 1,000, unless this machine can't run them.
fn growth(mode: &[(&str, &str)]) -> Option<u64> {
    let allocations = |receives| {
        let entry = Entry::of::<Exchange>();
        let common = [("receives", receives), ("cores", "2"), ("oversubscribe", "on")];
        let point = entry.parse_point(&[&common, mode].concat()).unwrap();
        let before = ON_CORES.load(Ordering::Relaxed);
        match entry.run(&point, 1) {
            Err(Error::Unavailable(cause)) => {
                support::skip(&cause);
                return None;
            }
            result => assert_eq!(result.unwrap().failure, None),
        }
        Some(ON_CORES.load(Ordering::Relaxed) - before)
    };
    let few = allocations("1000")?;
    Some(allocations("50k")?.saturating_sub(few))
}

#[test]
fn more_messages_take_no_more_allocations() {
    IS_SUPERVISOR.set(true);
    let (epoll, uring) = (("backend", "epoll"), ("backend", "io_uring"));
    for mode in [
        &[epoll][..],
        &[epoll, ("epoll_trigger", "level"), ("epoll_batch", "1"), ("counter", "each")],
        &[epoll, ("in_flight", "20"), ("socket_buffer", "4k")],
        &[uring],
        &[uring, ("uring_buffer_ring", "off"), ("uring_skip_success", "off")],
        &[uring, ("uring_entries", "2"), ("uring_buffers", "16"), ("uring_plain_send", "off")],
    ] {
        assert_eq!(growth(mode).unwrap_or(0), 0, "{mode:?}");
    }
    // This crate allocates for each operation, which shows that the count would notice.
    assert!(growth(&[("backend", "tokio-uring")]).is_none_or(|growth| growth > 49_000));
}

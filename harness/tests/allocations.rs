//! The native backends allocate nothing per message.
//!
//! This is the binary's only test, so that no other trial is counted.
#![allow(unsafe_code)]

#[allow(dead_code, reason = "the other tests use the rest")]
#[path = "cli/support.rs"]
mod support;

#[allow(dead_code, reason = "the other tests use the rest")]
#[path = "cli/echo/mocks.rs"]
mod mocks;

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicU64, Ordering};

use ringlab_engine::{Entry, Error};
use ringlab_workloads::{ALL, Echo, Exchange, Flood, Stream};

static ON_CORES: AtomicU64 = AtomicU64::new(0);

/// A thread's name can be read without allocating.
fn is_core() -> bool {
    let mut name = [0_u8; 16];
    // SAFETY: the kernel writes at most 16 bytes.
    unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
    name.starts_with(b"ringlab-")
}

struct Counting;

// SAFETY: every call goes to the system's allocator. Growing and zeroing come through `alloc`.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ON_CORES.fetch_add(u64::from(is_core()), Ordering::Relaxed);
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

type Given<'a> = &'a [(&'a str, &'a str)];

/// How many more allocations the longer of two trials takes, unless this machine can't run them.
///
/// Now and then a trial of any length takes two more, and what messages take shows in every try.
fn growth(entry: Entry, lengths: [(&str, &str); 2], given: &[Given<'_>]) -> Option<u64> {
    let mut least = u64::MAX;
    for _ in 0..3 {
        least = least.min(growth_in_one_try(entry, lengths, given)?);
        if least == 0 {
            break;
        }
    }
    Some(least)
}

fn growth_in_one_try(entry: Entry, lengths: [(&str, &str); 2], given: &[Given<'_>]) -> Option<u64> {
    let [few, many] = lengths.map(|length| {
        let has_server = given.concat().iter().all(|own| own.0 != "target");
        let cores = if has_server { "cores" } else { "client_cores" };
        let common = [length, (cores, "2"), ("oversubscribe", "on")];
        let point = entry.parse_point(&[&common, &given.concat()[..]].concat()).unwrap();
        let before = ON_CORES.load(Ordering::Relaxed);
        match entry.run(&point, 1) {
            Err(Error::Unavailable(cause)) => {
                support::skip(&cause);
                return None;
            }
            result => assert_eq!(result.unwrap().failure, None),
        }
        Some(ON_CORES.load(Ordering::Relaxed) - before)
    });
    Some(many?.saturating_sub(few?))
}

#[test]
fn more_messages_take_no_more_allocations() {
    let (epoll, uring) = (("backend", "epoll"), ("backend", "io_uring"));
    let exchange = |mode| {
        growth(Entry::of::<Exchange>(), [("receives", "1000"), ("receives", "50k")], &[mode])
    };
    let modes: [Given<'_>; 8] = [
        &[epoll],
        &[epoll, ("epoll_scan", "on")],
        &[epoll, ("epoll_trigger", "level"), ("epoll_batch", "1"), ("counter", "each")],
        &[epoll, ("in_flight", "20"), ("socket_buffer", "4k")],
        &[uring],
        &[uring, ("uring_scan", "on")],
        &[uring, ("uring_buffer_ring", "off"), ("uring_skip_success", "off")],
        &[uring, ("uring_entries", "2"), ("uring_buffers", "16"), ("uring_plain_send", "off")],
    ];
    for mode in modes {
        assert_eq!(exchange(mode).unwrap_or(0), 0, "{mode:?}");
    }
    // This crate allocates for each operation, which shows that the count would notice.
    assert!(exchange(&[("backend", "tokio-uring")]).is_none_or(|growth| growth > 49_000));

    let loads: [Given<'_>; 8] = [
        &[],
        &[("protocol", "udp")],
        &[("rate", "5k"), ("arrivals", "poisson")],
        &[("requests_per_connection", "2")],
        &[("payload_size", "1m"), ("connections", "2")],
        &[("response_size", "16k"), ("service_time", "1us"), ("idle_connections", "9")],
        &[("protocol", "unix"), ("send_buffer", "64k")],
        &[("protocol", "udp"), ("pipeline", "4"), ("udp_gso", "on"), ("udp_gro", "on")],
    ];
    let streams: [Given<'_>; 2] = [
        &[("direction", "both"), ("connections", "4"), ("sockopt", "TCP_QUICKACK=1")],
        &[("direction", "both"), ("connections", "4"), ("rate", "10MiB"), ("write_size", "1k")],
    ];
    let floods: [Given<'_>; 2] =
        [&[("rate", "20k")], &[("rate", "1M"), ("udp_gso", "on"), ("udp_gro", "on")]];
    let requests: [Given<'_>; 2] =
        [&[("rate", "5k"), ("payload_size", "1k")], &[("pipeline", "4")]];
    let named = |name| *ALL.iter().find(|entry| entry.info().name == name).unwrap();
    let redis = mocks::empty_redis().to_string();
    for backend in ["epoll", "io_uring"] {
        let given = [
            ("client_backend", backend),
            ("target", &redis),
            ("warmup", "0"),
            ("connections", "2"),
        ];
        let load = [("fill", "off"), ("distribution", "zipf")];
        let growth =
            growth(named("resp"), [("duration", "20ms"), ("duration", "300ms")], &[&given, &load]);
        // The server is a thread, which may not have run within the shorter trial.
        assert!(growth.unwrap_or(0) < 10, "{backend}: {growth:?}");
    }
    let loads = (loads.map(|load| (Entry::of_pair::<Echo>(), load)).into_iter())
        .chain(streams.map(|load| (Entry::of_pair::<Stream>(), load)))
        .chain(floods.map(|load| (Entry::of_pair::<Flood>(), load)))
        .chain(requests.map(|load| (named("http"), load)));
    for (backend, (entry, load)) in loads.flat_map(|load| [("epoll", load), ("io_uring", load)]) {
        let both = [("backend", backend), ("client_backend", backend), ("warmup", "0")];
        let growth = growth(entry, [("duration", "1ms"), ("duration", "300ms")], &[&both, load]);
        assert_eq!(growth.unwrap_or(0), 0, "{backend} {load:?}");
    }
}

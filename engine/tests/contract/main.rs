//! The contract on `Worker`, checked on every backend and in each of their main modes.

mod backend;
mod conversation;
mod datagrams;
mod failures;
mod script;
mod streams;
mod turns;

use backend::Backend;

/// One test for each behaviour, in a module that is named after the backend.
macro_rules! suite {
    ($name:ident, $backend:expr, $($group:ident),*) => {
        mod $name {
            use super::*;
            const BACKEND: Backend = $backend;
            $($group!();)*
        }
    };
}

macro_rules! tests {
    ($($module:ident::$test:ident),* $(,)?) => {
        $(#[test] fn $test() { $module::$test(BACKEND) })*
    };
}

macro_rules! of_datagrams {
    () => {
        tests![
            datagrams::all_sizes_arrive_whole_over_ipv4,
            datagrams::all_sizes_arrive_with_their_source_over_ipv6,
            datagrams::a_burst_is_received_or_counted_as_dropped,
            datagrams::a_refused_send_is_reported_and_the_next_one_goes,
            datagrams::the_last_send_leaves_before_its_core_stops,
            datagrams::a_busy_socket_starves_no_other,
        ];
    };
}

macro_rules! of_single_streams {
    () => {
        tests![
            streams::many_bytes_cross_both_ways_and_each_side_sees_the_end,
            streams::a_paused_reader_stops_the_writer_and_loses_nothing,
            streams::a_reset_reaches_the_peer_and_a_closed_stream_is_silent,
            streams::a_reset_ends_a_stream_that_is_stuck_in_a_write,
            streams::a_refused_connect_is_reported,
            streams::connections_are_spread_evenly_and_the_excess_is_closed,
            streams::places_are_used_again_under_churn,
        ];
    };
}

macro_rules! of_streams {
    () => {
        of_single_streams!();
        tests![streams::an_idle_stream_holds_back_no_close];
    };
}

macro_rules! everywhere {
    () => {
        of_datagrams!();
        of_streams!();
        tests![
            turns::all_cores_share_one_window,
            turns::a_turn_follows_a_deadline,
            turns::a_flood_of_mail_arrives_in_order,
            failures::a_trial_without_progress_fails,
        ];
    };
}

macro_rules! on_real_sockets {
    () => {
        tests![
            datagrams::an_oversized_datagram_is_flagged,
            turns::each_core_is_on_its_cpu,
            failures::ports_are_free_once_a_trial_ends,
            failures::a_panic_fails_the_trial,
        ];
    };
}

macro_rules! sleeping {
    () => {
        tests![turns::mail_wakes_a_sleeping_core, turns::a_core_without_work_is_idle];
    };
}

macro_rules! precise {
    () => {
        tests![turns::timers_are_finer_than_a_millisecond];
    };
}

macro_rules! spinning {
    () => {
        tests![turns::a_spinning_core_never_sleeps_and_still_shows_as_idle];
    };
}

/// Where each connection has a worker of its own, and no worker has mail.
macro_rules! of_single_connections {
    () => {
        of_single_streams!();
        tests![
            turns::all_cores_share_one_window,
            turns::a_turn_follows_a_deadline,
            turns::a_core_without_work_is_idle,
        ];
    };
}

const fn real(params: &'static [(&'static str, &'static str)]) -> Backend {
    Backend::Real(params)
}

const EPOLL: (&str, &str) = ("backend", "epoll");
const URING: (&str, &str) = ("backend", "io_uring");
const SCAN: (&str, &str) = ("uring_scan", "on");
const LEVEL: Backend = real(&[EPOLL, ("epoll_trigger", "level"), ("epoll_batch", "1")]);
const SINGLE_SHOT: Backend = real(&[URING, ("uring_multishot", "off")]);
const TINY: Backend = real(&[URING, ("uring_entries", "1"), ("uring_buffers", "2")]);
const SQPOLL: Backend = real(&[URING, ("uring_sqpoll", "on")]);
const ZERO_COPY: Backend = real(&[URING, ("uring_zero_copy", "on")]);
const PLAIN: Backend = real(&[
    URING,
    ("uring_single_issuer", "off"),
    ("uring_registered_files", "off"),
    ("uring_buffer_ring", "off"),
    ("uring_skip_success", "off"),
    ("uring_plain_send", "off"),
    ("uring_batch_submit", "off"),
    ("uring_registered_ring", "off"),
    ("uring_coop_taskrun", "off"),
    ("uring_direct_close", "off"),
]);
const COOPERATIVE: Backend = real(&[URING, ("uring_coop_taskrun", "on")]);
const DIRECT: Backend = real(&[URING, ("uring_direct_accept", "on")]);
const BUNDLES: (&str, &str) = ("uring_bundles", "on");
const INCREMENTAL: (&str, &str) = ("uring_incremental_buffers", "on");
const SHARED_BUFFERS: Backend = real(&[URING, BUNDLES, INCREMENTAL]);
const FIXED: Backend = real(&[URING, ("uring_zero_copy", "on"), ("uring_fixed_buffers", "on")]);
const EPOLL_ZERO_COPY: Backend = real(&[EPOLL, ("epoll_zero_copy", "on")]);
const COMPIO: Backend = real(&[("backend", "compio")]);
const THREADS: Backend = real(&[("backend", "threads")]);

suite!(sim, Backend::Simulated, everywhere, precise);
suite!(epoll, real(&[EPOLL]), everywhere, on_real_sockets, sleeping, precise);
suite!(epoll_level, LEVEL, everywhere, on_real_sockets, sleeping);
suite!(epoll_spin, real(&[EPOLL, ("epoll_spin", "on")]), everywhere, spinning);
suite!(epoll_scan, real(&[EPOLL, ("epoll_scan", "on")]), everywhere, on_real_sockets, spinning);
suite!(epoll_zero_copy, EPOLL_ZERO_COPY, of_datagrams, of_streams, on_real_sockets);
suite!(epoll_napi, real(&[EPOLL, ("epoll_napi", "50us")]), of_datagrams, of_streams);
suite!(io_uring, real(&[URING]), everywhere, on_real_sockets, sleeping, precise);
suite!(io_uring_plain, PLAIN, everywhere, on_real_sockets, sleeping);
// It differs from the default only where registered sockets close late.
suite!(io_uring_registered, real(&[URING, ("uring_registered_files", "on")]), of_streams);
suite!(io_uring_single_shot, SINGLE_SHOT, everywhere, on_real_sockets);
suite!(io_uring_tiny, TINY, everywhere, on_real_sockets);
suite!(io_uring_sqpoll, SQPOLL, everywhere, on_real_sockets);
suite!(io_uring_zero_copy, ZERO_COPY, everywhere, on_real_sockets);
suite!(io_uring_fixed_buffers, FIXED, of_datagrams, of_streams);
suite!(io_uring_cooperative, COOPERATIVE, everywhere, sleeping);
suite!(io_uring_direct, DIRECT, of_streams);
suite!(io_uring_bundles, real(&[URING, BUNDLES, ("read_size", "4k")]), of_streams);
suite!(io_uring_incremental, real(&[URING, INCREMENTAL]), of_streams);
suite!(io_uring_shared_buffers, SHARED_BUFFERS, of_streams);
suite!(
    io_uring_min_wait,
    real(&[URING, ("uring_min_wait", "200us")]),
    everywhere,
    sleeping,
    precise
);
suite!(io_uring_napi, real(&[URING, ("uring_napi", "50us")]), everywhere);
suite!(io_uring_spin, real(&[URING, ("uring_spin", "on")]), everywhere, spinning);
suite!(io_uring_scan, real(&[URING, SCAN]), everywhere, on_real_sockets, spinning);
suite!(io_uring_scan_tiny, real(&[URING, SCAN, ("uring_buffers", "2")]), of_datagrams);
suite!(io_uring_scan_plain, real(&[URING, SCAN, ("uring_buffer_ring", "off")]), of_datagrams);
suite!(tokio, real(&[("backend", "tokio")]), everywhere, on_real_sockets, sleeping);
suite!(tokio_uring, real(&[("backend", "tokio-uring")]), everywhere, on_real_sockets, sleeping);
suite!(compio, COMPIO, everywhere, on_real_sockets, sleeping, precise);
suite!(threads, THREADS, of_datagrams, of_single_connections, on_real_sockets, precise);

//! Finding what this kernel's io_uring can do, by trying it. A version number would mislead, as
//! vendors backport features and sandboxes take them away.
//!
//! Probes use Unix sockets, so that the kernel's UDP counters show only a trial's datagrams.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::sync::OnceLock;
use std::time::Duration;

use io_uring::types::Fd;
use io_uring::{Parameters, cqueue, opcode, squeue};

use super::buffers::Buffers;
use super::options::{self, Kernel};
use super::refusal::refused;
use super::ring::{Completion, Modes, Op, Ring};
use super::{memlock, napi, quirks};
use crate::param::Param;
use crate::sys::process;
use crate::{Error, Feature, Result};

/// An option, the first Linux that had it, and a way to try it.
type Probe = (Param, &'static str, fn() -> io::Result<()>);

const PROBES: [Probe; 10] = [
    (options::SINGLE_ISSUER, "6.0", || {
        try_modes(Modes { single_issuer: true, ..Modes::default() })
    }),
    (options::DEFER_TASKRUN, "6.1", || {
        try_modes(Modes { single_issuer: true, defer_taskrun: true, ..Modes::default() })
    }),
    (options::REGISTERED_FILES, "5.1", try_registered_files),
    (options::BUFFER_RING, "5.19", || try_buffer_ring(None)),
    (options::MULTISHOT, "6.0", || try_buffer_ring(Some(0))),
    (options::SKIP_SUCCESS, "5.17", try_skip_success),
    (options::PLAIN_SEND, "6.1", try_plain_send),
    (options::ZERO_COPY, "6.1", try_zero_copy),
    (options::SQPOLL, "5.13", || try_modes(Modes { sqpoll: true, ..Modes::default() })),
    (options::NAPI, "6.9", || {
        napi::register(&Ring::plain()?.uring, Duration::from_micros(1), false)
    }),
];

pub(super) const THIS_KERNEL: Kernel =
    Kernel { missing, closes_late: quirks::closes_late, refuses_table: quirks::refuses_table };

/// Fails unless a plain ring works, and gives that ring's features.
pub(crate) fn basics() -> Result<Parameters> {
    static BASICS: OnceLock<Result<Parameters>> = OnceLock::new();
    let try_basics = || {
        let mut ring = Ring::plain().map_err(|error| refused(&error))?;
        let params = ring.uring.params().clone();
        if !params.is_feature_ext_arg() {
            return Err(Error::Unavailable(
                "this kernel's io_uring has no timed waits, which came with Linux 5.11; use a \
                 newer kernel, or --backend epoll"
                    .to_owned(),
            ));
        }
        // SAFETY: a no-op points at nothing.
        unsafe { complete(&mut ring, opcode::Nop::new().build()) }
            .map_err(|error| refused(&error))?;
        Ok(params)
    };
    BASICS.get_or_init(try_basics).clone()
}

/// Why an option doesn't work here, if it doesn't. Each is tried at most once.
pub(super) fn missing(option: &Param) -> Option<String> {
    static FOUND: [OnceLock<Option<String>>; PROBES.len()] = [const { OnceLock::new() }; _];
    let index = PROBES.iter().position(|(probed, ..)| probed.name == option.name)?;
    let (_, since, attempt) = PROBES[index];
    let explain = |error| {
        if memlock::is_exhausted(&error) {
            refused(&error).to_string()
        } else {
            format!("{error}; it came with Linux {since}")
        }
    };
    FOUND[index].get_or_init(|| attempt().err().map(explain)).clone()
}

/// Whether a multishot receive can be given a limit in bytes, as it can since Linux 6.17.
pub(super) fn limits_receives() -> bool {
    static FOUND: OnceLock<bool> = OnceLock::new();
    *FOUND.get_or_init(|| try_buffer_ring(Some(1)).is_ok())
}

pub(super) fn features() -> Result<Vec<Feature>> {
    let iowait = (!basics()?.is_feature_no_iowait())
        .then(|| "waits count as iowait; that can be avoided since Linux 6.15".to_owned());
    let options =
        PROBES.iter().map(|(option, ..)| Feature { name: option.name, missing: missing(option) });
    let late = missing(&options::REGISTERED_FILES).or_else(|| {
        let why = "a registered socket closes late, so TCP does without; mended in Linux 6.13";
        quirks::closes_late().then(|| why.to_owned())
    });
    let charged = memlock::charges_rings().map_err(|error| refused(&error))?;
    let charged = charged.then(|| "rings count as locked memory, against ulimit -l".to_owned());
    let others = [
        Feature { name: "uring_registered_streams", missing: late },
        Feature { name: "uring_no_iowait", missing: iowait },
        Feature { name: "uring_no_memlock", missing: charged },
    ];
    Ok(options.chain(others).collect())
}

/// Runs one request to its first completion, and then ends it.
///
/// # Safety
///
/// What `entry` points at must outlive the call, and be leaked if that fails.
unsafe fn complete(ring: &mut Ring, entry: squeue::Entry) -> io::Result<Completion> {
    let give_up = process::now() + 5_000_000_000;
    // SAFETY: the caller's promise.
    unsafe { ring.push(entry, Op::Receive, 0)? };
    while ring.completions.is_empty() && process::now() < give_up {
        ring.turn(100_000_000)?;
    }
    let first = ring.completions.first().copied();
    ring.quiesce(&[(Op::Receive, 0, 0)])?;
    first.ok_or_else(|| io::ErrorKind::TimedOut.into())
}

fn try_modes(modes: Modes) -> io::Result<()> {
    let mut ring = Ring::new(modes, 4, 8, None)?;
    // SAFETY: a no-op points at nothing.
    unsafe { complete(&mut ring, opcode::Nop::new().build())? }.outcome().map(drop)
}

fn try_registered_files() -> io::Result<()> {
    let socket = UnixDatagram::unbound()?;
    Ring::plain()?.uring.submitter().register_files(&[socket.as_raw_fd()])
}

fn try_skip_success() -> io::Result<()> {
    supported_if(Ring::plain()?.uring.params().is_feature_skip_cqe_on_success())
}

fn supported_if(works: bool) -> io::Result<()> {
    if works { Ok(()) } else { Err(io::ErrorKind::Unsupported.into()) }
}

/// Unix sockets have no zero-copy, so this can only ask whether the kernel knows the requests.
fn try_zero_copy() -> io::Result<()> {
    let mut known = io_uring::Probe::new();
    Ring::plain()?.uring.submitter().register_probe(&mut known)?;
    supported_if(
        [opcode::SendZc::CODE, opcode::SendMsgZc::CODE].map(|op| known.is_supported(op))
            == [true; 2],
    )
}

/// Receives one byte, after which only a multishot request without a limit goes on.
fn try_buffer_ring(multishot: Option<u32>) -> io::Result<()> {
    let (near, far) = UnixDatagram::pair()?;
    far.send(b"?")?;
    let mut ring = Ring::plain()?;
    // SAFETY: the buffers are leaked.
    let completion = unsafe {
        let buffers = Box::leak(Box::new(Buffers::new(&ring.uring, 0, Some(2), 1, 8)?));
        complete(&mut ring, buffers.request(Fd(near.as_raw_fd()), 0, multishot, 0))?
    };
    let goes_on = cqueue::more(completion.flags);
    supported_if(completion.outcome()? == 1 && goes_on == (multishot == Some(0)))
}

/// A kernel that ignores the address fails too, as the socket is not connected.
fn try_plain_send() -> io::Result<()> {
    let name = format!("ringlab-probe-{}-{}", std::process::id(), process::now());
    let socket = UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(name)?)?;
    let address = Box::leak(Box::new(socket2::SockRef::from(&socket).local_addr()?));
    let send = opcode::Send::new(Fd(socket.as_raw_fd()), b"?".as_ptr(), 1)
        .dest_addr(address.as_ptr().cast())
        .dest_addr_len(address.len());
    // SAFETY: the byte is static and the address is leaked.
    unsafe { complete(&mut Ring::plain()?, send.build())? }.outcome().map(drop)
}

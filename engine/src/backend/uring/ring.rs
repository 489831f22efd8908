//! One ring: submitting, waiting, and knowing when the kernel holds nothing more.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::time::Duration;

use io_uring::types::{SubmitArgs, Timespec};
use io_uring::{EnterFlags, IoUring, cqueue, opcode, squeue};

use super::memlock;
use crate::Nanos;
use crate::sys::{process, ring};

/// How long a SQPOLL thread polls an empty queue before it sleeps.
const POLLER_IDLE_MS: u32 = 1000;

/// The switches in effect.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Modes {
    pub single_issuer: bool,
    pub defer_taskrun: bool,
    pub coop_taskrun: bool,
    pub registered_ring: bool,
    pub registered_files: bool,
    pub direct_close: bool,
    pub direct_accept: bool,
    pub buffer_ring: bool,
    pub multishot: bool,
    pub bundles: bool,
    pub incremental: bool,
    pub skip_success: bool,
    pub plain_send: bool,
    pub batch_submit: bool,
    pub sqpoll: bool,
    pub zero_copy: bool,
    pub fixed_buffers: bool,
    pub spin: bool,
    /// Whether streams are registered on a kernel that would close them late.
    pub closes_late: bool,
}

/// What a request is for. It travels in `user_data`, above a tag and an index.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Op {
    Receive,
    Send,
    /// A send that completes only if it fails.
    SilentSend,
    Accept,
    /// An accept into the table of files.
    DirectAccept,
    /// Gives a socket of that table a descriptor: for a stream, or to hand it to another core.
    Install,
    HandOver,
    Connect,
    Read,
    Write,
    /// A write that completes only if it fails or is short.
    SilentWrite,
    /// Registers or closes a socket, and completes only if it fails.
    ChangeFile,
    Doorbell,
    Alarm,
    Cancel,
}

impl Op {
    const ALL: [Self; Self::Cancel as usize + 1] = [
        Self::Receive,
        Self::Send,
        Self::SilentSend,
        Self::Accept,
        Self::DirectAccept,
        Self::Install,
        Self::HandOver,
        Self::Connect,
        Self::Read,
        Self::Write,
        Self::SilentWrite,
        Self::ChangeFile,
        Self::Doorbell,
        Self::Alarm,
        Self::Cancel,
    ];

    #[inline]
    fn is_silent(self) -> bool {
        matches!(self, Self::SilentSend | Self::SilentWrite | Self::ChangeFile)
    }

    fn brings_descriptor(self) -> bool {
        matches!(self, Self::Accept | Self::Install | Self::HandOver)
    }

    #[inline]
    fn user_data(self, index: u32, tag: u8) -> u64 {
        (self as u64) << 40 | u64::from(tag) << 32 | u64::from(index)
    }
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Completion {
    pub op: Op,
    pub tag: u8,
    pub index: u32,
    pub result: i32,
    pub flags: u32,
}

impl Completion {
    #[inline]
    pub fn outcome(&self) -> io::Result<usize> {
        usize::try_from(self.result).map_err(|_| io::Error::from_raw_os_error(-self.result))
    }

    /// The connection that an accept or an install has brought.
    ///
    /// # Safety
    ///
    /// The completion must be as the ring gave it, and neither it nor a copy may be asked again.
    pub unsafe fn descriptor(&self) -> io::Result<OwnedFd> {
        assert!(self.op.brings_descriptor());
        // SAFETY: the result of such a request is a new descriptor, which by the caller's promise
        // nothing else owns.
        self.outcome().map(|fd| unsafe { OwnedFd::from_raw_fd(fd as RawFd) })
    }
}

/// What the ring has had to do, since someone last took these counts.
#[derive(Debug, Default)]
pub(super) struct RingCounts {
    pub syscalls: u64,
    pub sq_full: u64,
    pub cq_overflows: u64,
}

pub(super) struct Ring {
    pub uring: IoUring,
    pub counts: RingCounts,
    /// What has been read from the completion queue, and not yet handled.
    pub completions: Vec<Completion>,
    sqpoll: bool,
    batch_submit: bool,
    wait_flags: EnterFlags,
    /// Its index among the thread's registered rings, if it is one.
    registered_as: Option<u32>,
    /// How many completions a wait wants during its first so many nanoseconds.
    pub min_wait: Option<(u32, Nanos)>,
    /// Requests whose last completion has yet to be read.
    outstanding: usize,
}

impl Ring {
    /// The calling thread must be the only one to use it.
    pub fn new(modes: Modes, sq: u32, cq: u32, poller_cpu: Option<usize>) -> io::Result<Self> {
        let mut builder = IoUring::builder();
        builder.setup_cqsize(cq);
        if modes.single_issuer {
            builder.setup_single_issuer();
        }
        if modes.defer_taskrun {
            builder.setup_defer_taskrun().setup_taskrun_flag();
        }
        if modes.coop_taskrun {
            builder.setup_coop_taskrun().setup_taskrun_flag();
        }
        if modes.sqpoll {
            builder.setup_sqpoll(POLLER_IDLE_MS);
        }
        if let Some(cpu) = poller_cpu {
            builder.setup_sqpoll_cpu(cpu as u32);
        }
        let uring = memlock::when_free(|| builder.build(sq))?;
        let mut wait_flags = EnterFlags::GETEVENTS;
        // Waiting for the network is not iowait, which would also keep the CPU's clock up.
        wait_flags.set(EnterFlags::NO_IOWAIT, uring.params().is_feature_no_iowait());
        let registered_as =
            modes.registered_ring.then(|| ring::register_descriptor(uring.as_raw_fd()));
        Ok(Self {
            registered_as: registered_as.transpose()?,
            min_wait: None,
            uring,
            counts: RingCounts::default(),
            completions: Vec::new(),
            sqpoll: modes.sqpoll,
            batch_submit: modes.batch_submit,
            wait_flags,
            outstanding: 0,
        })
    }

    /// A small ring with no tuning, for probes.
    pub fn plain() -> io::Result<Self> {
        Self::new(Modes::default(), 4, 8, None)
    }

    /// Queues a request.
    ///
    /// # Safety
    ///
    /// All that it points at must stay in place until its last completion has been collected, or
    /// [`Self::quiesce`] has succeeded.
    #[inline]
    pub unsafe fn push(&mut self, entry: squeue::Entry, op: Op, index: u32) -> io::Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.push_tagged(entry, op, index, 0) }
    }

    /// Queues one of several requests that are alike.
    ///
    /// # Safety
    ///
    /// As for [`Self::push`].
    #[inline]
    pub unsafe fn push_tagged(
        &mut self,
        entry: squeue::Entry,
        op: Op,
        index: u32,
        tag: u8,
    ) -> io::Result<()> {
        let entry = entry.user_data(op.user_data(index, tag));
        // SAFETY: the caller's promise.
        while unsafe { self.uring.submission().push(&entry) }.is_err() {
            self.make_room()?;
        }
        self.outstanding += usize::from(!op.is_silent());
        if self.batch_submit { Ok(()) } else { self.enter(EnterFlags::empty(), 0) }
    }

    /// Asks a request to end. The cancel's own completion has the same index.
    pub fn cancel(&mut self, op: Op, index: u32, tag: u8) -> io::Result<()> {
        let cancel = opcode::AsyncCancel::new(op.user_data(index, tag)).build();
        // SAFETY: a cancel points at nothing.
        unsafe { self.push(cancel, Op::Cancel, index) }
    }

    #[cold]
    fn make_room(&mut self) -> io::Result<()> {
        self.counts.sq_full += 1;
        self.enter(if self.sqpoll { EnterFlags::SQ_WAIT } else { EnterFlags::empty() }, 0)
    }

    /// Submits what is queued, waits at most `timeout` for a completion, and collects all of them.
    /// `Nanos::MAX` is no timeout.
    #[inline]
    pub fn turn(&mut self, timeout: Nanos) -> io::Result<()> {
        let idle = self.completions.is_empty() && self.uring.completion().is_empty();
        if timeout > 0 && idle {
            self.enter(self.wait_flags, timeout)?;
        } else {
            let queue = self.uring.submission();
            let has_work = queue.taskrun() || (!self.sqpoll && !queue.is_empty());
            drop(queue);
            self.enter(if has_work { EnterFlags::GETEVENTS } else { EnterFlags::empty() }, 0)?;
        }
        self.collect();
        if self.uring.submission().cq_overflow() {
            self.collect_overflow()?;
        }
        Ok(())
    }

    /// The kernel keeps what doesn't fit, and hands it over at the next enter.
    #[cold]
    fn collect_overflow(&mut self) -> io::Result<()> {
        self.counts.cq_overflows += 1;
        while self.uring.submission().cq_overflow() {
            self.enter(EnterFlags::GETEVENTS, 0)?;
            self.collect();
        }
        match self.uring.completion().overflow() {
            0 => Ok(()),
            lost => Err(io::Error::other(format!("the kernel lost {lost} completions"))),
        }
    }

    /// Whether the kernel has taken every request.
    #[inline]
    pub fn has_submitted_all(&mut self) -> bool {
        self.uring.submission().is_empty()
    }

    pub fn submit_all(&mut self) -> io::Result<()> {
        while !self.has_submitted_all() {
            self.turn(0)?;
            std::thread::yield_now();
        }
        Ok(())
    }

    #[inline]
    fn collect(&mut self) {
        for entry in self.uring.completion() {
            let (data, result, flags) = (entry.user_data(), entry.result(), entry.flags());
            let (op, tag, index) =
                (Op::ALL[(data >> 40) as usize], (data >> 32) as u8, data as u32);
            self.outstanding -= usize::from(!op.is_silent() && !cqueue::more(flags));
            self.completions.push(Completion { op, tag, index, result, flags });
        }
    }

    /// Makes a system call only if there is something for it to do.
    #[inline]
    fn enter(&mut self, mut flags: EnterFlags, timeout: Nanos) -> io::Result<()> {
        let queue = self.uring.submission();
        let queued = queue.len() as u32;
        if self.sqpoll && queued > 0 && queue.need_wakeup() {
            flags |= EnterFlags::SQ_WAKEUP;
        }
        drop(queue);
        if flags.is_empty() && (self.sqpoll || queued == 0) {
            return Ok(());
        }
        self.counts.syscalls += 1;
        let (wanted, min_wait) =
            self.min_wait.filter(|_| timeout > 0).unwrap_or(((timeout > 0).into(), 0));
        // The kernel would let the minimum outlast the timeout. Without one it would wait for all.
        let micros = (min_wait.min(timeout) / 1000) as u32;
        let wanted = if micros == 0 { wanted.min(1) } else { wanted };
        let timespec = Timespec::from(Duration::from_nanos(timeout));
        let args = SubmitArgs::new().timespec(&timespec).min_wait_usec(micros);
        let args = (1..Nanos::MAX).contains(&timeout).then_some(&args);
        let mut own_flags = flags;
        own_flags.set(EnterFlags::REGISTERED_RING, self.registered_as.is_some());
        let name = self.registered_as.map_or(self.uring.as_raw_fd(), |index| index as RawFd);
        // SAFETY: whoever pushed a request has promised that its memory stays in place.
        let entered = unsafe { ring::enter(name, [queued, wanted], own_flags, args) };
        match entered.as_ref().map_err(io::Error::raw_os_error) {
            Err(Some(libc::ETIME | libc::EINTR)) => {}
            // Older kernels take no more requests while completions are backed up.
            Err(Some(libc::EBUSY | libc::EAGAIN)) => {
                self.collect();
                if !flags.contains(EnterFlags::GETEVENTS) {
                    self.enter(EnterFlags::GETEVENTS, 0)?;
                }
            }
            _ => drop(entered?),
        }
        Ok(())
    }

    /// Cancels `requests`, which must name all that could wait, and reaps every completion.
    pub fn quiesce(&mut self, requests: &[(Op, u32, u8)]) -> io::Result<()> {
        const ROUND: Nanos = 100_000_000;
        // A cancel misses a request that is between two attempts, so it may take another round.
        for _ in 0..50 {
            requests.iter().try_for_each(|&(op, index, tag)| self.cancel(op, index, tag))?;
            let round_end = process::now() + ROUND;
            while self.outstanding > 0 && process::now() < round_end {
                self.turn(ROUND)?;
                for done in self.completions.drain(..).filter(|done| done.op.brings_descriptor()) {
                    // SAFETY: nobody has handled it, and it leaves the list here.
                    drop(unsafe { done.descriptor() });
                }
            }
            if self.outstanding == 0 {
                return Ok(());
            }
        }
        Err(io::Error::other(format!("{} requests would not end", self.outstanding)))
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        if let Some(index) = self.registered_as {
            // If this fails, the ring is freed when its thread ends.
            drop(ring::unregister_descriptor(self.uring.as_raw_fd(), index));
        }
    }
}

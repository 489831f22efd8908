//! Rings as locked memory. Linux 5.11, and 6.14 to at least 7.0, charge them to `ulimit -l`, which
//! all of a user's processes share.

use std::time::{Duration, Instant};
use std::{io, thread};

use io_uring::IoUring;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// How long the kernel may take to free the rings that were closed.
const PATIENCE: Duration = Duration::from_secs(1);

/// Makes a ring or a buffer ring. A closed ring is freed in the background, so those of the probes
/// or of the last trial may still be in the way.
pub(crate) fn when_free<T>(make: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    let is_limited = getrlimit(Resource::Memlock).current.is_some();
    retry(if is_limited { PATIENCE } else { Duration::ZERO }, make)
}

fn retry<T>(patience: Duration, mut make: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    let start = Instant::now();
    loop {
        match make() {
            Err(error) if is_exhausted(&error) && start.elapsed() < patience => {
                thread::sleep(Duration::from_millis(5));
            }
            result => return result,
        }
    }
}

pub(super) fn is_exhausted(error: &io::Error) -> bool {
    error.raw_os_error() == Some(libc::ENOMEM)
}

/// Whether this user's rings are charged. It lowers the process's limit for a moment, which unlike
/// filling it takes nothing from the user's other processes.
pub(super) fn charges_rings() -> io::Result<bool> {
    let limit = getrlimit(Resource::Memlock);
    setrlimit(Resource::Memlock, Rlimit { current: Some(0), ..limit })?;
    let made = IoUring::new(1);
    setrlimit(Resource::Memlock, limit)?;
    match made {
        Err(error) if is_exhausted(&error) => Ok(true),
        made => made.map(|_| false),
    }
}

/// What a ring with so many entries and provided buffers is charged.
pub(super) fn ring_bytes(sq: u32, cq: u32, buffers: usize) -> usize {
    const HEADER: usize = 512;
    let (sq, cq) = (sq as usize, cq as usize);
    let parts = [64 * sq, HEADER + 16 * cq + 4 * sq, 16 * buffers];
    parts.iter().map(|bytes| bytes.next_multiple_of(rustix::param::page_size())).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_lack_of_memory_is_waited_out() {
        let answer = |patience, errnos: &[i32]| {
            let mut errors = errnos.iter().map(|&errno| io::Error::from_raw_os_error(errno));
            let made = retry(patience, || errors.next().map_or(Ok(()), Err));
            made.err().and_then(|error| error.raw_os_error())
        };
        assert_eq!(answer(Duration::MAX, &[libc::ENOMEM; 3]), None);
        assert_eq!(answer(Duration::MAX, &[libc::ENOMEM, libc::EINVAL]), Some(libc::EINVAL));
        assert_eq!(answer(Duration::ZERO, &[libc::ENOMEM]), Some(libc::ENOMEM));
    }
}

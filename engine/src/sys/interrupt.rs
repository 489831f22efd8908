//! Ending another thread's blocking system call, with a signal that does nothing else.
//!
//! It is `SIGURG`, which a process ignores by default and gets only if it asks for it.
#![allow(unsafe_code)]

use std::io;
use std::os::unix::thread::JoinHandleExt;
use std::ptr::null_mut;
use std::thread::JoinHandle;

extern "C" fn do_nothing(_: libc::c_int) {}

/// Lets the threads that the caller starts from now on be interrupted.
pub(crate) fn allow() -> io::Result<()> {
    // SAFETY: all zeros is an action with an empty mask and no flags, so that no call is restarted.
    // The handler is safe anywhere, and both calls only read what they are given.
    let result = unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = do_nothing as *const () as usize;
        let mut set = action.sa_mask;
        libc::sigaddset(&raw mut set, libc::SIGURG);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &raw const set, null_mut());
        libc::sigaction(libc::SIGURG, &raw const action, null_mut())
    };
    super::checked(result as isize).map(drop)
}

/// It is lost on a thread that has yet to block, so repeat it until that has answered.
pub(crate) fn send<T>(thread: &JoinHandle<T>) {
    // SAFETY: the id is valid until the thread is joined, even if it has ended.
    unsafe { libc::pthread_kill(thread.as_pthread_t() as _, libc::SIGURG) };
}

//! A timer that stays set from one sleep to the next.
//!
//! A wait with a timeout starts and cancels a timer each time, though most deadlines are far off and
//! only ever move further. So those get one timer, which is set again only after it has fired.
//! Where the timer is the CPU's next, that also spares programming the hardware twice in each sleep.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create,
    timerfd_settime,
};

use crate::reactor::{Count, Reactor};
use crate::{Nanos, Worker};

/// A nearer deadline is likely to end its sleep, and is not worth a system call.
const NEAREST: Nanos = 5_000_000;

pub(super) struct Alarm {
    timer: OwnedFd,
    /// `Nanos::MAX` while it is not set.
    due: Nanos,
}

impl Alarm {
    pub fn new() -> io::Result<Self> {
        let timer = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?;
        Ok(Self { timer, due: Nanos::MAX })
    }

    /// Takes the timeout of the reactor's last pause, and gives the one that the wait still needs.
    /// That is `Nanos::MAX` if the alarm will end the wait in time.
    #[inline]
    pub fn cover(
        &mut self,
        timeout: Nanos,
        reactor: &mut Reactor<impl Worker>,
    ) -> io::Result<Nanos> {
        let deadline = reactor.wakes_at();
        if timeout == 0 || (self.due > deadline && timeout < NEAREST) {
            return Ok(timeout);
        }
        if self.due > deadline {
            reactor.count(Count::Syscalls, 1);
            self.set(deadline)?;
        }
        Ok(Nanos::MAX)
    }

    #[cold]
    fn set(&mut self, due: Nanos) -> io::Result<()> {
        let time = |time: Nanos| Timespec {
            tv_sec: (time / 1_000_000_000) as i64,
            tv_nsec: (time % 1_000_000_000) as _,
        };
        let once = Itimerspec { it_interval: time(0), it_value: time(due) };
        timerfd_settime(&self.timer, TimerfdTimerFlags::ABSTIME, &once)?;
        self.due = due;
        Ok(())
    }

    /// Call it when the timer has become readable. It stays so until it is set again.
    pub fn on_fired(&mut self) {
        self.due = Nanos::MAX;
    }
}

impl AsFd for Alarm {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.timer.as_fd()
    }
}

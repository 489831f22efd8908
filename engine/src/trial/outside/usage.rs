//! What an outside server used in the window, from the readings around it.
//!
//! A process's clock is exact, and covers its threads that have ended. A child that ends takes its
//! clock along. Its time is then in its parent's sum, in ticks, if the parent waits for it. Else only
//! perf's inherited task clock has it, which misses a part of each context switch and exit.

use super::meter::Window;
use crate::Nanos;
use crate::host::{Member, Snapshot};
use crate::sys::perf::Event;

/// In a window of this length, the parents' ticks are closer to the truth than perf.
const LONG_WINDOW: Nanos = 1_000_000_000;

/// Where the CPU time comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Source {
    Clocks,
    /// With the sums of reaped children, each of which is rounded to this many ticks.
    ClocksAndTicks(u64),
    Perf,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct CpuUsage {
    pub source: Source,
    pub total: Nanos,
    pub user: Option<Nanos>,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Switches {
    pub all: u64,
    pub sleeps: Option<u64>,
    /// How long its threads were ready to run and had no CPU.
    pub waiting: Option<Nanos>,
}

/// What became of the children that ended between two snapshots.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Ended {
    None,
    /// By this many parents.
    Reaped(u64),
    /// The kernel has discarded their times.
    Discarded,
}

/// Each process of `after` that `before` has too, as it was then and as it is.
fn survivors<'a>(
    before: &'a Snapshot,
    after: &'a Snapshot,
) -> impl Iterator<Item = (i32, &'a Member, &'a Member)> {
    after.processes.iter().filter_map(|(pid, now)| Some((*pid, before.processes.get(pid)?, now)))
}

fn gone<'a>(before: &'a Snapshot, after: &'a Snapshot) -> impl Iterator<Item = &'a Member> {
    let gone = before.processes.iter().filter(|(pid, _)| !after.processes.contains_key(pid));
    gone.map(|(_, process)| process)
}

fn ended_children(before: &Snapshot, after: &Snapshot) -> Ended {
    let is_ignoring = |pid| before.processes.get(&pid).is_some_and(|own| own.ignores_sigchld);
    let has_child = |pid| after.processes.values().any(|own| own.parent == pid);
    // A child may come and go unseen, but its parent then has copy-on-write faults. A process that
    // only inherited the setting and has no child is taken not to fork.
    let may_have_forked = |(pid, then, now): (i32, &Member, &Member)| {
        now.ignores_sigchld
            && now.page_faults > then.page_faults
            && (!is_ignoring(now.parent) || has_child(pid))
    };
    let is_machine_idle = before.last_pid.is_some() && before.last_pid == after.last_pid;
    let has_reaped = |(pid, now): &(&i32, &Member)| {
        now.reaped.page_faults > before.processes.get(pid).map_or(0, |own| own.reaped.page_faults)
    };
    let parents = after.processes.iter().filter(has_reaped).count() as u64;
    if gone(before, after).any(|own| parents == 0 || is_ignoring(own.parent))
        || !is_machine_idle && survivors(before, after).any(may_have_forked)
    {
        Ended::Discarded
    } else if parents > 0 {
        Ended::Reaped(parents)
    } else {
        Ended::None
    }
}

/// A thread that came and went shows as time in its process's clock that no live thread has.
fn has_thread_ended(before: &Snapshot, after: &Snapshot) -> bool {
    let of_live = |process: &Member| {
        process.threads.values().map(|thread| Some(thread.time?.running)).sum::<Option<Nanos>>()
    };
    after.processes.iter().any(|(pid, now)| {
        let unborn = Member::default();
        let then = before.processes.get(pid).unwrap_or(&unborn);
        // The clock was read before and after the threads, which bounds what they ran meanwhile.
        let has_more_of_dead = of_live(now).zip(of_live(then)).is_some_and(|(live, were_live)| {
            now.clocks.total + were_live > then.total_afterwards + live
        });
        has_more_of_dead || then.threads.keys().any(|id| !now.threads.contains_key(id))
    })
}

/// Whether any thread or child has started or ended between two snapshots.
pub(super) fn starts_tasks(before: &Snapshot, after: &Snapshot) -> bool {
    !before.threads().map(|(id, _)| id).eq(after.threads().map(|(id, _)| id))
        || has_thread_ended(before, after)
        || ended_children(before, after) != Ended::None
}

fn scaled(amount: u64, part: u64, whole: u64) -> u64 {
    (u128::from(amount) * u128::from(part))
        .checked_div(whole.into())
        .map_or(amount, |own| own as u64)
}

impl Window {
    pub fn length(&self) -> Nanos {
        self.span.end - self.span.start
    }

    /// Scales what was counted from `time` on to the whole window.
    fn since_opening(&self, amount: u64, time: Nanos) -> u64 {
        scaled(amount, self.length(), self.span.end.saturating_sub(time))
    }

    /// The clocks of the processes that outlived the window, between its edges.
    fn of_survivors(&self) -> [Nanos; 3] {
        let [first, last] = &self.edges;
        let mut sums = [0; 3];
        for (pid, process) in &self.after.processes {
            let start = first.clocks.get(pid).copied().unwrap_or_default();
            let end = last.clocks.get(pid).unwrap_or(&process.clocks);
            sums[0] += end.total.saturating_sub(start.total);
            sums[1] += end.sampled_user.saturating_sub(start.sampled_user);
            sums[2] += end.sampled.saturating_sub(start.sampled);
        }
        sums.map(|sum| self.since_opening(sum, first.time))
    }

    /// The time of the children that were reaped, in all and in user mode.
    fn of_reaped(&self) -> [Nanos; 2] {
        let sum = |snapshot: &Snapshot, part: fn(&Member) -> Nanos| -> Nanos {
            snapshot.processes.values().map(part).sum()
        };
        let growth = |reaped: fn(&Member) -> Nanos, own: fn(&Member) -> Nanos| {
            let earlier: Nanos = gone(&self.before, &self.after).map(own).sum();
            let all = sum(&self.after, reaped).saturating_sub(sum(&self.before, reaped) + earlier);
            self.since_opening(all, self.before.began)
        };
        [
            growth(|process| process.reaped.total, |process| process.clocks.total),
            growth(|process| process.reaped.user, |process| process.clocks.sampled_user),
        ]
    }

    /// `None` if children have ended whose time nothing has kept.
    pub fn cpu(&self) -> Option<CpuUsage> {
        let [total, mut sampled_user, mut sampled] = self.of_survivors();
        if sampled == 0 {
            // No tick found it running, so its whole life must tell.
            let all = || self.after.processes.values().map(|process| process.clocks);
            sampled_user = all().map(|clocks| clocks.sampled_user).sum();
            sampled = all().map(|clocks| clocks.sampled).sum();
        }
        let user = scaled(total, sampled_user.min(sampled), sampled);
        let perf = self.count(Event::TaskClock);
        match ended_children(&self.before, &self.after) {
            Ended::None => Some(CpuUsage { source: Source::Clocks, total, user: Some(user) }),
            Ended::Reaped(parents) if perf.is_none() || self.length() >= LONG_WINDOW => {
                let ([more, more_user], source) =
                    (self.of_reaped(), Source::ClocksAndTicks(2 * parents));
                Some(CpuUsage {
                    source,
                    total: total + more,
                    user: Some(user + more_user.min(more)),
                })
            }
            Ended::Reaped(_) | Ended::Discarded => {
                let total = total.max(self.since_opening(perf?, self.edges[0].time));
                Some(CpuUsage { source: Source::Perf, total, user: None })
            }
        }
    }

    /// `None` if threads have ended, and perf may not count inside the kernel.
    pub fn switches(&self) -> Option<Switches> {
        let (before, after) = (&self.before, &self.after);
        if has_thread_ended(before, after) || ended_children(before, after) != Ended::None {
            let all = self.since_opening(self.count(Event::ContextSwitches)?, self.edges[0].time);
            return Some(Switches { all, sleeps: None, waiting: None });
        }
        let sums = |snapshot: &Snapshot| {
            let threads = || snapshot.threads().map(|(_, thread)| thread);
            [
                snapshot.processes.values().map(|process| process.clocks.total).sum::<u64>(),
                threads().map(|thread| thread.sleeps).sum(),
                threads().map(|thread| thread.preemptions).sum(),
                threads().filter_map(|thread| Some(thread.time?.waiting)).sum(),
            ]
        };
        let (then, now) = (sums(before), sums(after));
        let [cpu, counts @ ..] = [0, 1, 2, 3].map(|at| now[at].saturating_sub(then[at]));
        // The snapshots lie a little outside the window, which has this share of their CPU time.
        let [sleeps, preemptions, waiting] =
            counts.map(|count| scaled(count, self.of_survivors()[0], cpu));
        Some(Switches { all: sleeps + preemptions, sleeps: Some(sleeps), waiting: Some(waiting) })
    }
}

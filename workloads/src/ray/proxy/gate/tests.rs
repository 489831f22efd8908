use std::collections::BTreeSet;
use std::thread;

use super::codel::{INTERVAL, TARGET};
use super::*;
use crate::ray::endpoints::deployment::{Distribution, Work};

const MS: Nanos = 1_000_000;
const POLICIES: [QueuePolicy; 3] = [QueuePolicy::Fifo, QueuePolicy::Lifo, QueuePolicy::Codel];

fn deployment(ongoing: u32, queued: i32, queue_policy: QueuePolicy) -> DeploymentConfig {
    DeploymentConfig {
        max_ongoing_requests: ongoing,
        max_queued_requests: queued,
        queue_policy,
        service_time_ns: 5 * MS,
        service_distribution: Distribution::Fixed,
        service_work: Work::Wait,
    }
}

fn gate(deployment: DeploymentConfig) -> Gate {
    Gate::new(deployment, Arc::default())
}

/// The nth call to enter has ticket n.
fn caller(call: u64) -> CallRef {
    CallRef { core: 0, call }
}

fn counts(gate: &Gate) -> (u64, u64) {
    (gate.occupancy().ongoing, gate.occupancy().queued)
}

#[test]
fn a_burst_takes_the_free_permits_first_and_then_the_queue() {
    let (gate, notices) = (gate(deployment(3, 1, QueuePolicy::Fifo)), &mut Notices::new());
    let burst: Vec<_> = (1..=5).map(|call| gate.enter(caller(call), 0, notices)).collect();
    assert!(burst[..3].iter().all(|call| matches!(call, Admission::Running(..))));
    let refused = Admission::Refused { queued: 1, limit: 1 };
    assert_eq!(burst[3..], [Admission::Queued(Ticket(4), None), refused]);
}

#[test]
fn the_policy_says_who_is_next_and_the_permit_is_theirs_from_when_it_fell_free() {
    for (policy, next, start) in [(QueuePolicy::Fifo, 2, 25), (QueuePolicy::Lifo, 3, 30)] {
        let (deployment, notices) = (deployment(1, -1, policy), &mut Notices::new());
        let gate = gate(deployment);
        for call in 1..=3 {
            gate.enter(caller(call), 10 * call, notices);
        }
        assert!(gate.finish(Ticket(1), caller(1), 25, notices));
        assert_eq!(*notices, [(caller(next), Decision::Run(start, deployment))]);
    }
}

#[test]
fn a_call_that_is_cancelled_before_it_hears_of_its_permit_passes_it_on() {
    let (gate, notices) = (gate(deployment(1, -1, QueuePolicy::Fifo)), &mut Notices::new());
    for call in 1..=3 {
        gate.enter(caller(call), 0, notices);
    }
    gate.finish(Ticket(1), caller(1), 1, notices);
    gate.withdraw(Ticket(2), 2, notices);
    assert_eq!(notices.iter().map(|(caller, _)| caller.call).collect::<Vec<_>>(), [2, 3]);
    assert_eq!(counts(&gate), (1, 0));
}

#[test]
fn only_an_instant_call_with_a_free_permit_may_skip_the_lock() {
    let instant = DeploymentConfig { service_time_ns: 0, ..deployment(1, 1, QueuePolicy::Fifo) };
    let (gate, notices) = (gate(instant), &mut Notices::new());
    assert!(!gate.is_open(), "the first call sets the peak");
    gate.enter(caller(1), 0, notices);
    assert!(!gate.is_open());
    gate.finish(Ticket(1), caller(1), 0, notices);
    assert!(gate.is_open());
    gate.hold(true, 0, notices);
    assert!(!gate.is_open());
    gate.hold(false, 0, notices);
    assert!(gate.is_open());
    gate.set_terms(DeploymentConfig { service_time_ns: 1, ..instant }, 0, notices);
    assert!(!gate.is_open());
}

/// Five permits of 5 ms under an open loop, with timers that fire up to 2 ms late. Gives the arrival
/// and the wait of each call that ran.
fn load(policy: QueuePolicy, arrivals: impl Iterator<Item = Nanos>) -> Vec<(Nanos, Nanos)> {
    let (gate, notices) = (gate(deployment(5, -1, policy)), &mut Notices::new());
    let (mut arrived, mut ends, mut waits) = (vec![0], BTreeSet::new(), Vec::new());
    for now in arrivals {
        let tick = now - now % (2 * MS);
        arrived.push(now);
        let new = caller(arrived.len() as u64 - 1);
        if let Admission::Running(_, deployment) = gate.enter(new, now, notices) {
            notices.push_back((new, Decision::Run(now, deployment)));
        }
        loop {
            if let Some((CallRef { call, .. }, decision)) = notices.pop_front() {
                if let Decision::Run(start, _) = decision {
                    waits.push((arrived[call as usize], start - arrived[call as usize]));
                    ends.insert((start + 5 * MS, call));
                }
            } else if let Some(&(end, call)) = ends.first().filter(|(end, _)| *end <= tick) {
                ends.pop_first();
                gate.finish(Ticket(call), caller(call), end, notices);
            } else {
                break;
            }
        }
    }
    waits
}

#[test]
fn late_timers_cost_no_capacity_and_codel_bounds_the_wait() {
    let thrice_capacity = || (0..30_000).map(|call| call * MS / 3);
    let longest_after = |waits: &[(Nanos, Nanos)], time| {
        waits.iter().filter(|(arrival, _)| *arrival >= time).map(|&(_, wait)| wait).max().unwrap()
    };
    let fifo = load(QueuePolicy::Fifo, thrice_capacity());
    let codel = load(QueuePolicy::Codel, thrice_capacity());
    assert!(fifo.len() >= 9990 && codel.len() >= 9990, "{} and {}", fifo.len(), codel.len());
    assert!(longest_after(&fifo, 0) > 6000 * MS);
    assert!(longest_after(&codel, 0) <= INTERVAL);
    assert!(longest_after(&codel, INTERVAL + TARGET) <= TARGET);
}

#[test]
fn codel_lets_bursts_through() {
    let bursts = (0..5).flat_map(|burst| {
        let calls = std::iter::repeat_n(0, 60).chain((1..50).map(|call| call * 4 * MS));
        calls.map(move |time| time + burst * 200 * MS)
    });
    assert_eq!(load(QueuePolicy::Codel, bursts.clone()).len(), bursts.count());
}

#[test]
fn codel_says_when_to_sweep_a_queue_that_does_not_move() {
    let (gate, notices) = (gate(deployment(1, -1, QueuePolicy::Codel)), &mut Notices::new());
    gate.enter(caller(1), 0, notices);
    assert_eq!(gate.enter(caller(2), MS, notices), Admission::Queued(Ticket(2), Some(101 * MS)));
    assert_eq!(gate.sweep(Ticket(2), 100 * MS, notices), Some(101 * MS));
    assert_eq!(gate.sweep(Ticket(2), 101 * MS, notices), None);
    assert_eq!(*notices, [(caller(2), Decision::Dropped(INTERVAL))]);
    let soon = gate.enter(caller(3), 102 * MS, notices);
    assert_eq!(soon, Admission::Queued(Ticket(3), Some(102 * MS + TARGET)));
}

#[test]
fn a_sweep_is_never_due_again_at_once() {
    let (gate, notices) = (gate(deployment(1, -1, QueuePolicy::Codel)), &mut Notices::new());
    for (call, now) in [(1, 0), (2, 0), (3, 99 * MS), (4, 98 * MS)] {
        gate.enter(caller(call), now, notices);
    }
    assert_eq!(gate.sweep(Ticket(4), 103 * MS, notices), Some(104 * MS));
    assert_eq!(gate.sweep(Ticket(4), 104 * MS, notices), None);
}

#[test]
fn calls_that_wait_are_told_when_to_sweep_once_the_policy_is_codel() {
    let (gate, notices) = (gate(deployment(1, -1, QueuePolicy::Fifo)), &mut Notices::new());
    for (call, now) in [(1, 0), (2, 0), (3, 199 * MS)] {
        gate.enter(caller(call), now, notices);
    }
    gate.set_terms(deployment(1, -1, QueuePolicy::Lifo), 200 * MS, notices);
    gate.set_terms(deployment(1, -1, QueuePolicy::Codel), 200 * MS, notices);
    let told = [(caller(2), Decision::Dropped(200 * MS)), (caller(3), Decision::Sweep(204 * MS))];
    assert_eq!(*notices, told);
}

/// Notices are heard late, as mail is, while calls are cancelled and the config change.
#[test]
fn no_history_leaks_a_permit_or_forgets_a_call() {
    for seed in 0..300 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let any_terms = |rng: &mut fastrand::Rng| {
            deployment(rng.u32(1..5), [-1, 1, 4][rng.usize(..3)], POLICIES[rng.usize(..3)])
        };
        let mut deployment = any_terms(&mut rng);
        let (gate, mail) = (gate(deployment), &mut Notices::new());
        // Each call that is under way, and whether it knows that it runs.
        let (mut calls, mut entered, mut now) = (BTreeMap::new(), 0, 0);
        for step in 0..5000 {
            now += rng.u64(..3 * MS);
            let (before, is_ending) = (counts(&gate), step >= 2000);
            let some =
                calls.iter().nth(rng.usize(..=calls.len())).map(|(&call, &runs)| (call, runs));
            match (rng.u8(..20), some) {
                _ if step == 2000 && seed % 2 == 0 => gate.close(now, mail),
                _ if step == 2000 => gate.hold(false, now, mail),
                (0..5, _) if !is_ending => {
                    entered += 1;
                    match gate.enter(caller(entered), now, mail) {
                        Admission::Running(..) => calls.insert(entered, true),
                        Admission::Queued(..) => calls.insert(entered, false),
                        Admission::Refused { queued, limit } => {
                            assert!(queued >= limit && queued as u64 == counts(&gate).1);
                            None
                        }
                    };
                }
                (5, Some((call, _))) if !is_ending => {
                    calls.remove(&call);
                    gate.withdraw(Ticket(call), now, mail);
                }
                (6, _) if !is_ending => gate.hold(rng.u8(..4) == 0, now, mail),
                (7, _) if !is_ending => {
                    deployment = any_terms(&mut rng);
                    gate.set_terms(deployment, now, mail);
                }
                (8..15, Some((call, true))) => {
                    calls.remove(&call);
                    if !gate.finish(Ticket(call), caller(call), now, mail) {
                        calls.insert(call, false);
                    }
                }
                _ => match mail.pop_front() {
                    Some((caller, Decision::Run(..))) => {
                        calls.entry(caller.call).and_modify(|runs| *runs = true);
                    }
                    Some((_, Decision::Sweep(_))) | None => {}
                    Some((caller, _)) => drop(calls.remove(&caller.call)),
                },
            }
            let ((ongoing, queued), permits) =
                (counts(&gate), deployment.max_ongoing_requests.into());
            assert!(ongoing <= before.0.max(permits), "seed {seed}");
            assert!(queued <= before.1.max(deployment.max_queued_requests as u64), "seed {seed}");
            assert!(queued == 0 || ongoing >= permits, "seed {seed}: a permit is idle");
            assert!(ongoing + queued <= calls.len() as u64, "seed {seed}: a permit has leaked");
        }
        assert_eq!((calls.len(), counts(&gate)), (0, (0, 0)), "seed {seed}");
    }
}

#[test]
fn threads_together_keep_the_limits() {
    let peaks = Arc::<Peaks>::default();
    let gate = Gate::new(deployment(2, 1, QueuePolicy::Fifo), Arc::clone(&peaks));
    let work = || {
        let notices = &mut Notices::new();
        for _ in 0..5000 {
            for admission in [(); 4].map(|()| gate.enter(caller(0), 0, notices)) {
                if let Admission::Running(ticket, _) | Admission::Queued(ticket, _) = admission {
                    gate.withdraw(ticket, 0, notices);
                }
            }
        }
    };
    thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(work))));
    assert_eq!(counts(&gate), (0, 0));
    assert_eq!((peaks.ongoing.load(Relaxed), peaks.queued.load(Relaxed)), (2, 1));
}

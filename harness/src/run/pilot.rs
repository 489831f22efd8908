//! Pilot trials, which pick what was given as `auto`. The points of a group get the same.

use std::time::{Duration, Instant};

use ringlab_engine::options::{CLIENT_CORES, CORES, DURATION, PILOT_INTERVAL, WARMUP};
use ringlab_engine::param::{Params, Value};
use ringlab_engine::{Decision, Result, WarningKind};

use super::budget::Budget;
use super::progress::{Narrowing, Progress};
use super::{Runner, Task};
use crate::analysis::pilot;
use crate::model::{Extra, Group, Plan, Point, Record, Status, Timing, resolve};
use crate::plan::schedule::{self, Rounds};

const INTERVAL: Duration = Duration::from_millis(5);
/// After this share of its budget, a group repeats no pilot.
const MOST_OF_BUDGET: f64 = 0.25;
/// A machine's own wandering can look like a slow start, and doesn't come back at each try.
const MOST_TRIES: usize = 5;
/// The fewest rounds of a profile have eight trials, and this leaves room for their pilot.
const TRIALS_PER_PROFILE: u32 = 12;
/// That of the trials that look for the generator's cores.
const FOR_CORES: Timing = Timing::of_ms(50, 200);

/// The pilots of one group.
struct Pilot<'a, 'r> {
    runner: &'a mut Runner<'r>,
    progress: &'a mut dyn Progress,
    window: Duration,
    /// After this, no trial is repeated to confirm another.
    deadline: Instant,
}

impl Runner<'_> {
    /// Says whether anything was left to pick.
    pub(super) fn run_pilots(
        &mut self,
        plan: &mut Plan,
        budget: &mut Budget,
        progress: &mut Narrowing<'_>,
    ) -> Result<bool> {
        let is_unpicked = |point: &Point| point.piloted.as_ref().is_some_and(|own| !own.is_picked);
        let all = plan.points().filter(|point| point.skipped.is_none()).count();
        let window = plan.pilot_timing().duration;
        let (mut rounds, mut has_picked) = (Rounds::of(plan), false);
        for (index, rounds) in rounds.iter_mut().enumerate() {
            for group in plan.experiments[index].groups() {
                if !group.points().any(|point| is_unpicked(&plan.experiments[index].points[point]))
                {
                    continue;
                }
                let (began, size) = (Instant::now(), group.points().count());
                let share = budget.share(index, size, all).min(Duration::from_hours(1));
                let deadline = began + share.mul_f64(MOST_OF_BUDGET);
                let mut pilot = Pilot { runner: self, progress, window, deadline };
                let mut values = Params::default();
                let cores = pilot.client_cores(&tasks(plan, rounds, &group))?;
                values.set(CLIENT_CORES.name, Value::Number(cores));
                pick(&mut plan.experiments[index].points, &group, &values, false);
                let timing = pilot.timing(&tasks(plan, rounds, &group))?;
                pick(&mut plan.experiments[index].points, &group, &timing.values(), true);
                budget.charge(index, began.elapsed());
                has_picked = true;
            }
        }
        Ok(has_picked)
    }

    /// The timing of a group's profiled trials. A warm-up that the user chose holds, and so does
    /// that of an outside server, which may be slow to compile itself.
    pub(super) fn pilot_for_profile(
        &mut self,
        tasks: &[Task<'_>],
        progress: &mut dyn Progress,
    ) -> Result<Timing> {
        let (plan, mut timing) = (tasks[0].plan, Timing::SHORTEST_PROFILED);
        let time = plan.profile_time_of(tasks[0].experiment());
        let window = (time / 16).clamp(2 * timing.duration, plan.pilot_timing().duration);
        for &task in tasks {
            let Ok(load) = self.profiled_load(task, progress)? else { continue };
            let is_outside = self.workload(task)?.commands_of(&load).server.is_some();
            let is_default =
                |own: &Duration| [Duration::ZERO, Timing::DEFAULT.warmup].contains(own);
            let [warmup, duration] =
                [WARMUP, DURATION].map(|own| task.point().resolved().duration(&own));
            let given = warmup.filter(|own| is_outside || !is_default(own));
            let deadline = Instant::now() + time.mul_f64(MOST_OF_BUDGET);
            let mut pilot = Pilot { runner: self, progress, window, deadline };
            let needed =
                pilot.needs(task, &timing.imposed_on(&load), given, pilot::enough_to_sample)?;
            let needed = needed.unwrap_or(timing);
            let warmup = given.unwrap_or(needed.warmup);
            // A window is worth its warm-up, but outlasts the point's own only where time allows.
            let longest = duration.unwrap_or(Duration::MAX).max(time / TRIALS_PER_PROFILE);
            timing =
                timing.max(Timing { warmup, duration: needed.duration.max(warmup).min(longest) });
        }
        Ok(timing)
    }
}

fn tasks<'a>(plan: &'a Plan, rounds: &mut Rounds, group: &Group) -> Vec<Task<'a>> {
    group
        .points()
        .map(|point| Task { plan, slot: rounds.slot(point, 0), base: group.base })
        .collect()
}

fn pick(points: &mut [Point], group: &Group, values: &Params, is_picked: bool) {
    for point in group.points() {
        let Some(piloted) = &mut points[point].piloted else { continue };
        piloted.is_picked = is_picked;
        for (name, value) in values.iter() {
            if piloted.values.get(name).is_some() {
                piloted.values.set(name, value.clone());
            }
        }
    }
}

fn leaves(task: Task<'_>, name: &str) -> bool {
    task.point().piloted.as_ref().is_some_and(|piloted| piloted.values.get(name).is_some())
}

fn has_warning(record: &Record, is_meant: impl Fn(WarningKind) -> bool) -> bool {
    record.typed_warnings().iter().any(|warning| is_meant(warning.kind))
}

impl Pilot<'_, '_> {
    fn trial(&mut self, task: Task<'_>, params: &Params) -> Result<Option<Record>> {
        let record =
            self.runner.trial(task, params, self.progress)?.into_extra(Extra::Pilot, &task.slot);
        self.runner.journal.append(&record)?;
        self.progress.calibrated(task, &record);
        // The point's own trials will fail too, and say why.
        Ok(Some(record).filter(|record| record.status == Status::Ok))
    }

    /// A point's hardest load that needs no calibration: the closed loop, if its rate follows from one.
    fn uncalibrated(&self, task: Task<'_>) -> Result<Params> {
        let params = task.point().resolved();
        let first = schedule::first_calibration(self.runner.workload(task)?, &params, &params);
        Ok(first.map_or(params, |first| first.point))
    }

    /// Doubles the generator's cores while it is the bottleneck at any point, and CPUs are free.
    fn client_cores(&mut self, tasks: &[Task<'_>]) -> Result<u64> {
        let tasks: Vec<_> =
            tasks.iter().copied().filter(|&own| leaves(own, CLIENT_CORES.name)).collect();
        let mut cores = 1;
        for &task in &tasks {
            let mut params = self.uncalibrated(task)?;
            if params.get(DURATION.name).is_some() {
                params = FOR_CORES.imposed_on(&params);
            }
            while let Some(more) = self.more_cores(&tasks, cores)? {
                let mut run = |cores| {
                    params.set(CLIENT_CORES.name, Value::Number(cores));
                    self.trial(task, &params)
                };
                let is_bound =
                    |own: Record| has_warning(&own, WarningKind::is_generator_bottleneck);
                // With --oversubscribe, no check refuses CPUs that are taken.
                let has_room =
                    |own: Record| !has_warning(&own, |own| own == WarningKind::Oversubscribed);
                if !(run(cores)?.is_some_and(is_bound) && run(more)?.is_some_and(has_room)) {
                    break;
                }
                cores = more;
            }
        }
        Ok(cores)
    }

    /// The most cores above `cores`, up to twice as many, with which all the points can run.
    fn more_cores(&mut self, tasks: &[Task<'_>], cores: u64) -> Result<Option<u64>> {
        for more in (cores + 1..=2 * cores).rev() {
            let with_more = |task: &Task<'_>| {
                let mut point = task.point().for_check();
                point.params.set(CLIENT_CORES.name, Value::Number(more));
                point
            };
            let points: Vec<Point> = tasks.iter().map(with_more).collect();
            let problems =
                self.runner.controller.check(self.runner.workload(tasks[0])?, &points)?;
            if CORES.parse(&more.to_string()).is_ok() && problems.iter().all(Option::is_none) {
                return Ok(Some(more));
            }
        }
        Ok(None)
    }

    /// The shortest that suits every point. Where all pilots fail, it is the default.
    fn timing(&mut self, tasks: &[Task<'_>]) -> Result<Timing> {
        let (mut timing, mut subjects) = (None, Vec::new());
        let is_left =
            |task: &&Task<'_>| leaves(**task, DURATION.name) || leaves(**task, WARMUP.name);
        for &task in tasks.iter().filter(is_left) {
            let is_search =
                self.runner.workload(task)?.calibration_count(&task.point().params).each_round > 0;
            let params = if is_search {
                self.uncalibrated(task)?
            } else {
                let (decision, _) =
                    self.runner.calibrate(task, &task.point().resolved(), self.progress)?;
                let Ok(Decision::Run(settled)) = decision else { continue };
                settled
            };
            let (given, experiment) = (task.point().params.duration(&WARMUP), task.experiment());
            let enough = |record: &Record| {
                pilot::enough(record, experiment.precision, pilot::quantile(experiment))
            };
            let Some(needed) = self.needs(task, &params, given, enough)? else { continue };
            let least = if is_search { Timing::SHORTEST_IN_SEARCH } else { Timing::SHORTEST };
            timing = Some(timing.unwrap_or(Timing::SHORTEST).max(least).max(needed));
            subjects.push((task, params));
        }
        let Some(mut timing) = timing else { return Ok(Timing::DEFAULT) };
        for (task, params) in subjects {
            timing = self.confirm(task, &params, timing)?;
        }
        Ok(timing)
    }

    /// What one point needs, from a trial that has a fine time series, and no warm-up unless one was
    /// `given`.
    fn needs(
        &mut self,
        task: Task<'_>,
        params: &Params,
        given: Option<Duration>,
        enough: impl Fn(&Record) -> Timing,
    ) -> Result<Option<Timing>> {
        // A workload that runs to a count has no duration to replace.
        if params.get(DURATION.name).is_none() {
            return Ok(None);
        }
        let timing = Timing { warmup: given.unwrap_or_default(), duration: self.window };
        let mut fine = timing.imposed_on(params);
        fine.set(PILOT_INTERVAL.name, INTERVAL.into());
        let (mut needed, mut warmups) = (None, Vec::new());
        while let Some(record) = self.trial(task, &fine)? {
            warmups.push(given.map_or(pilot::settling_time(&record.intervals), |_| Duration::ZERO));
            warmups.sort_unstable();
            // A quick start at the first try is believed. After a slow one it takes two.
            let (warmup, own) = (warmups[usize::from(warmups.len() > 1)], enough(&record));
            needed = Some(Timing { warmup: warmup.max(own.warmup), ..own });
            let is_last =
                warmups.len() == MOST_TRIES || Instant::now() + timing.length() > self.deadline;
            if is_last || warmup <= own.warmup {
                break;
            }
        }
        if needed.is_some() {
            return Ok(needed);
        }
        // It may have failed only because it is slow to start.
        let timing = Timing { warmup: given.unwrap_or(Timing::DEFAULT.warmup), ..timing };
        let record = self.trial(task, &timing.imposed_on(params))?;
        Ok(record.map(|record| timing.max(enough(&record))))
    }

    /// Lengthens `timing` while the workload itself finds it too short.
    fn confirm(&mut self, task: Task<'_>, params: &Params, mut timing: Timing) -> Result<Timing> {
        let mut is_repeat = false;
        while Instant::now() + timing.length() < self.deadline {
            let own = resolve(&task.point().params, &timing.values());
            let time = |param| own.duration(param).unwrap_or_default();
            let tried = Timing { warmup: time(&WARMUP), duration: time(&DURATION) };
            let record = self.trial(task, &tried.imposed_on(params))?;
            let longer = |kind, time: Duration, most: Duration| {
                let is_short =
                    record.as_ref().is_none_or(|own| has_warning(own, |own| own == kind));
                if is_short && time < most { pilot::round_up(3 * time).min(most) } else { time }
            };
            let next = Timing {
                warmup: longer(WarningKind::ShortWarmup, timing.warmup, Timing::DEFAULT.warmup),
                duration: longer(
                    WarningKind::ShortWindow,
                    timing.duration,
                    Timing::DEFAULT.duration,
                ),
            };
            if next == timing {
                break;
            }
            // One short trial may just have been disturbed.
            if is_repeat {
                timing = next;
            }
            is_repeat = !is_repeat;
        }
        Ok(timing)
    }
}

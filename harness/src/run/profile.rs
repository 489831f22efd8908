//! Profiled rounds, which run between the others so that both see the same hours.
//!
//! In each, every point of a group has a sampled trial and a plain one, which shows what the
//! sampling costs.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use ringlab_engine::metric::{self, CPU_PER_OP};
use ringlab_engine::param::Params;
use ringlab_engine::{Decision, Report, Result};
use serde_json::Value;

use super::progress::{BarOnly, Progress};
use super::{Runner, Task};
use crate::model::profile::{COUNTS, ProcessProfile, SubjectProfile, WithAndWithout};
use crate::model::{FORMAT, Group, Measurement, Outcome, ProfileRecord, Run, Subject, Timing};
use crate::plan::schedule::Rounds;

/// A value, or why a trial has none.
type OrCause<T> = std::result::Result<T, String>;

/// How far to go on with a group's profiled rounds.
#[derive(Clone, Copy)]
pub(super) struct Goal {
    pub(super) share: f64,
    /// What is left of a budget. A first round runs in any case.
    pub(super) time: Duration,
}

impl Runner<'_> {
    /// `group` is one of the experiment's profiled groups. Gives the time that it took.
    pub(super) fn profile(
        &mut self,
        run: &mut Run,
        (experiment, group): (usize, &[usize]),
        goal: Goal,
        progress: &mut dyn Progress,
    ) -> Result<Duration> {
        let (began, mut round_time) = (Instant::now(), Duration::ZERO);
        let mut rounds = Rounds::of(&run.manifest.plan).swap_remove(experiment);
        loop {
            let points = run.still_profiled(experiment, group);
            let (round, mut since) = (run.profiled_rounds(experiment, &points), Instant::now());
            let is_reached = round.is_multiple_of(2)
                && run.profiled_share(experiment, group) >= goal.share.min(1.0);
            if is_reached || round > 0 && began.elapsed() + round_time >= goal.time {
                break;
            }
            let (plan, records) = (&run.manifest.plan, &mut run.profiles[experiment]);
            let base = plan.experiments[experiment].baselines()[points[0]].unwrap_or(points[0]);
            let order = Group { base: points[0], rivals: points[1..].to_vec() };
            let slots = rounds.of_group(&order, round).into_iter();
            let tasks: Vec<_> = slots.map(|slot| Task { plan, slot, base }).collect();
            let timing = match group.iter().find_map(|&point| records[point].values().next()) {
                Some(first) => first.timing(),
                None => self.pilot_for_profile(&tasks, &mut BarOnly(progress))?,
            };
            let round_began = Instant::now();
            for task in tasks {
                if records[task.slot.point].contains_key(&round) {
                    continue;
                }
                let mut record = self.profile_point(task, timing, &mut BarOnly(progress))?;
                let took = std::mem::replace(&mut since, Instant::now()).elapsed();
                record.took_ns = took.as_nanos() as u64;
                self.journal.keep_profile(&record)?;
                progress.profiled(task, took, record.cause.as_deref());
                // The report reads them from the file.
                record.profiles.iter_mut().for_each(|own| own.processes.clear());
                records[task.slot.point].insert(round, record);
            }
            round_time = round_began.elapsed();
        }
        Ok(began.elapsed())
    }

    /// A point's load in a profiled trial: with its rate settled, and with no count to end it.
    pub(super) fn profiled_load(
        &mut self,
        task: Task<'_>,
        progress: &mut dyn Progress,
    ) -> Result<OrCause<Params>> {
        let key = (task.slot.experiment, task.slot.point);
        let mut params = match self.last_found.get(&key) {
            Some(found) => found.clone(),
            None => match self.calibrate(task, &task.point().resolved(), progress)?.0 {
                Ok(Decision::Run(settled)) => settled,
                Ok(Decision::Adopt(found, _)) => {
                    self.last_found.entry(key).or_insert(found.point).clone()
                }
                Err(error) => return Ok(Err(error.to_string())),
            },
        };
        if let Some(count) = self.workload(task)?.info().count {
            params.remove(count.name);
        }
        Ok(Ok(params))
    }

    fn profile_point(
        &mut self,
        task: Task<'_>,
        timing: Timing,
        progress: &mut dyn Progress,
    ) -> Result<ProfileRecord> {
        let mut record = ProfileRecord {
            format: FORMAT,
            experiment: task.slot.experiment,
            point: task.slot.point,
            round: task.slot.round,
            warmup_ns: timing.warmup.as_nanos() as u64,
            duration_ns: timing.duration.as_nanos() as u64,
            took_ns: 0,
            cause: None,
            headline: None,
            profiles: Vec::new(),
        };
        let trials = match self.profiled_load(task, progress)? {
            Ok(load) => self.sampled_and_plain(task, &timing.imposed_on(&load), progress)?,
            Err(cause) => Err(cause),
        };
        let profiles = trials.and_then(|both| {
            let headline = &task.experiment().metrics[0].name;
            record.headline = with_and_without(&both, |own| figure(&own.report, headline));
            task.point().profiled.iter().map(|&subject| of_subject(subject, &both)).collect()
        });
        match profiles {
            Ok(profiles) => record.profiles = profiles,
            Err(cause) => record.cause = Some(cause),
        }
        Ok(record)
    }

    /// Which of the two runs first changes every second round, as the points' order does each round.
    fn sampled_and_plain(
        &mut self,
        task: Task<'_>,
        params: &Params,
        progress: &dyn Progress,
    ) -> Result<OrCause<[Measurement; 2]>> {
        let mut both = [Measurement::default(), Measurement::default()];
        let is_plain_first = task.slot.round / 2 % 2 == 1;
        for is_plain in [is_plain_first, !is_plain_first] {
            let sampled = if is_plain { &[][..] } else { &task.point().profiled };
            let (workload, seed) = (self.workload(task)?, task.slot.seed);
            let (started_at, outcome) =
                self.controller
                    .run_trial(workload, params, seed, sampled, || progress.draw(task))?;
            let cause = match outcome {
                Outcome::Skipped(cause) | Outcome::Failed(cause) => Some(cause),
                Outcome::Measured(measured) => {
                    both[usize::from(is_plain)] = *measured;
                    both[usize::from(is_plain)].report.failure.take()
                }
            };
            let outcome = cause.clone().map_or(Outcome::Measured(Box::default()), Outcome::Failed);
            self.keep_server_output(&self.record(task, started_at, outcome))?;
            if let Some(cause) = cause {
                return Ok(Err(cause));
            }
        }
        Ok(Ok(both))
    }
}

fn figure(report: &Report, name: &str) -> Option<f64> {
    report.metrics.get(name).and_then(Value::as_f64)
}

fn with_and_without(
    [sampled, plain]: &[Measurement; 2],
    figure: impl Fn(&Measurement) -> Option<f64>,
) -> Option<WithAndWithout> {
    Some(WithAndWithout { sampled: figure(sampled)?, plain: figure(plain)? })
}

fn of_subject(subject: Subject, both: &[Measurement; 2]) -> OrCause<SubjectProfile> {
    let [Measurement { processes, samples, .. }, plain] = both;
    let cpu = if subject == Subject::Generator { metric::CLIENT_CPU } else { CPU_PER_OP };
    let cpu_per_op_ns = with_and_without(both, |own| own.report.get(&cpu));
    let own = samples.iter().map(|(index, samples)| (&processes[*index], samples));
    let own: Vec<_> = own.filter(|((site, _), _)| Subject::of(site.role) == subject).collect();
    // A trial's costs are those of its side under test.
    let count = |name: &str| match subject {
        Subject::UnderTest => figure(&plain.report, name),
        Subject::Generator => {
            let each = plain.processes.iter().filter(|(site, _)| Subject::of(site.role) == subject);
            Some(each.map(|(_, own)| figure(own, name)).sum::<Option<f64>>()? / own.len() as f64)
        }
    };
    let counts: BTreeMap<String, f64> =
        COUNTS.iter().filter_map(|&name| Some((name.to_owned(), count(name)?))).collect();
    let processes = own.iter().map(|&((_, report), samples)| {
        Some(ProcessProfile { cpu_ns: report.get(&metric::CPU_TIME)?, samples: samples.clone() })
    });
    match (cpu_per_op_ns, processes.collect::<Option<Vec<_>>>()) {
        _ if own.is_empty() => Err("the trial ended before its window had closed".to_owned()),
        (Some(cpu_per_op_ns), Some(processes)) => {
            Ok(SubjectProfile { subject, cpu_per_op_ns, counts, processes })
        }
        _ => Err("the trial has no figure for the CPU time of each operation".to_owned()),
    }
}

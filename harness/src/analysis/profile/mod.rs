//! Where the CPU time of each operation goes, and where two points differ in that.

mod costs;
mod difference;
mod point;
mod rules;

use std::collections::BTreeMap;

pub(crate) use costs::Function;
pub(crate) use difference::{Difference, FUNCTIONS, Gap};
pub(crate) use point::{Frame, Profile, SamplingEffect};
pub(crate) use rules::Category;

use crate::model::{Experiment, Point, ProfileRecords, Subject};
use costs::{Reading, Source};
use difference::Design;

const SUBJECTS: [Subject; 2] = [Subject::UnderTest, Subject::Generator];

/// The profiles that share a table. The others are compared with the first.
pub(crate) struct Breakdown<'a> {
    pub(crate) subject: Subject,
    /// In a run, the position of each profile's point in its experiment.
    pub(crate) points: Vec<usize>,
    pub(crate) profiles: Vec<Profile<'a>>,
    /// One for each profile but the first.
    pub(crate) differences: Vec<Difference<'a>>,
}

/// A point whose profiled trials went wrong.
pub(crate) struct ProfileFailure {
    pub(crate) point: usize,
    pub(crate) cause: String,
    /// How many rounds did, and how many there were.
    pub(crate) rounds: [usize; 2],
    /// Whether that leaves it without a profile.
    pub(crate) is_total: bool,
}

/// A point, with its records in each of its runs.
pub(crate) type Pooled<'a> = (&'a Experiment, &'a Point, Vec<&'a ProfileRecords>);

fn all_sources(records: &ProfileRecords, subject: Subject) -> impl Iterator<Item = Source<'_>> {
    records.values().filter_map(move |record| {
        Some(Source { record, profile: record.profiles.iter().find(|own| own.subject == subject)? })
    })
}

/// Those that say something, by round. There are none unless one has a sample.
fn sources(records: &ProfileRecords, subject: Subject) -> BTreeMap<usize, Source<'_>> {
    let usable = || all_sources(records, subject).filter(|source| source.is_informative());
    let has_samples = usable().any(Source::has_samples);
    usable().filter(|_| has_samples).map(|source| (source.record.round, source)).collect()
}

impl<'a> Breakdown<'a> {
    /// One for each group and subject. `records` has those of each point.
    pub(super) fn of_experiment(own: &'a Experiment, records: &'a [ProfileRecords]) -> Vec<Self> {
        let (groups, baselines) = (own.profiled_groups(), own.baselines());
        let comparisons = groups.iter().map(|group| group.len() - 1).sum();
        let mut all = Vec::new();
        for (subject, group) in
            SUBJECTS.iter().flat_map(|&own| groups.iter().map(move |at| (own, at)))
        {
            let members = group.iter().map(|&point| (point, sources(&records[point], subject)));
            let members: Vec<_> = members.filter(|(_, sources)| !sources.is_empty()).collect();
            let has_baseline = members.first().is_some_and(|own| baselines[own.0] == Some(own.0));
            let together = has_baseline.then(|| Self::paired(own, subject, &members, comparisons));
            match together.flatten() {
                Some(together) => all.push(together),
                None => {
                    all.extend(
                        members.chunks(1).filter_map(|one| Self::paired(own, subject, one, 0)),
                    );
                }
            }
        }
        all
    }

    /// Of the rounds that all `members` have, so that each difference is that of two columns.
    fn paired(
        experiment: &'a Experiment,
        subject: Subject,
        members: &[(usize, BTreeMap<usize, Source<'a>>)],
        comparisons: usize,
    ) -> Option<Self> {
        let is_shared = |round: &&usize| members.iter().all(|(_, own)| own.contains_key(round));
        let rounds: Vec<&usize> = members[0].1.keys().filter(is_shared).collect();
        rounds.first()?;
        let reading = Reading::of(members.iter().map(|(_, own)| own.values().collect()));
        let profiles = members.iter().map(|(point, sources)| {
            let run = rounds.iter().map(|round| sources[round]).collect();
            Profile::of((experiment, &experiment.points[*point]), vec![run], reading)
        });
        let points = members.iter().map(|&(point, _)| point).collect();
        Some(Self::new(subject, points, profiles.collect(), Design::Paired, comparisons))
    }

    /// One for each subject that both sides of a comparison of runs have.
    pub(super) fn between_runs(both: [&Pooled<'a>; 2], comparisons: usize) -> Vec<Self> {
        let of_subject = |subject| {
            let runs = both.map(|(_, _, runs)| {
                let all = runs.iter().map(|run| sources(run, subject).into_values().collect());
                all.filter(|run: &Vec<_>| !run.is_empty()).collect::<Vec<_>>()
            });
            runs.iter().all(|own| !own.is_empty()).then_some(())?;
            let reading = Reading::of(runs.iter().map(|own| own.iter().flatten().collect()));
            let profile =
                |(own, runs): (&Pooled<'a>, _)| Profile::of((own.0, own.1), runs, reading);
            let profiles = both.into_iter().zip(runs).map(profile).collect();
            Some(Self::new(subject, Vec::new(), profiles, Design::Unpaired, comparisons))
        };
        SUBJECTS.into_iter().filter_map(of_subject).collect()
    }

    fn new(
        subject: Subject,
        points: Vec<usize>,
        profiles: Vec<Profile<'a>>,
        design: Design,
        comparisons: usize,
    ) -> Self {
        let against_first = |other| Difference::of([&profiles[0], other], design, comparisons);
        let differences = profiles[1..].iter().map(against_first).collect();
        Self { subject, points, profiles, differences }
    }
}

impl ProfileFailure {
    pub(super) fn of_experiment(experiment: &Experiment, records: &[ProfileRecords]) -> Vec<Self> {
        let of_point = |(point, records): (usize, &ProfileRecords)| {
            // A subject that was asked for later has no record until its rounds run.
            let subjects = || experiment.points[point].profiled.iter().copied();
            let causes: Vec<&String> = records.values().flat_map(|own| &own.cause).collect();
            let is_tried = |&subject: &Subject| {
                !causes.is_empty() || all_sources(records, subject).next().is_some()
            };
            let is_total = subjects().filter(is_tried).any(|own| sources(records, own).is_empty());
            let of_subject =
                |own| all_sources(records, own).filter(|at| at.has_brief_threads()).count();
            let (cause, failed) = match (&causes[..], subjects().map(of_subject).max()) {
                ([first, ..], _) => ((*first).clone(), causes.len()),
                ([], Some(brief @ 1..)) => (BRIEF_THREADS.to_owned(), brief),
                ([], _) if is_total => (NO_SAMPLE.to_owned(), records.len()),
                ([], _) => return None,
            };
            Some(Self { point, cause, rounds: [failed, records.len()], is_total })
        };
        records.iter().enumerate().filter_map(of_point).collect()
    }
}

const NO_SAMPLE: &str = "no sample fell into a window; raise the load";
const BRIEF_THREADS: &str = "its threads each run too briefly to be sampled one by one; set \
                             kernel.perf_event_paranoid to 0, or run as root";

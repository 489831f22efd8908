//! What a node can be asked between trials.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::net::UdpSocket;
use std::{fs, path};

use ringlab_engine::param::{Kind, Params, Value};
use ringlab_engine::{Entry, Error, Result, Role, Site};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Fleet;
use crate::machine::doctor;
use crate::model::Point;
use crate::plan::find_workload;

/// How many points go into one message.
const BATCH: usize = 500;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Question {
    /// Whether the host can play these sites of these points. The answer is a [`Verdict`] for each.
    Check {
        workload: String,
        points: Vec<(Params, Vec<Site>)>,
    },
    /// The answer is the text of `ringlab doctor`.
    Diagnose,
    Doctor(doctor::Errand),
}

/// A digest of the files that the point reads, or why it can't run.
#[derive(Serialize, Deserialize)]
enum Verdict {
    Runs(Option<u64>),
    Refused(Error),
}

impl Question {
    /// Runs in the node, on a thread of its own, and so may take its time.
    pub(super) fn answer(self, workloads: &[Entry]) -> Result<serde_json::Value> {
        Ok(match self {
            Self::Check { workload, points } => {
                let workload = find_workload(workloads, &workload)?;
                let verdict = |(point, sites): &(Params, Vec<Site>)| {
                    check(workload, point, sites).map_or_else(Verdict::Refused, Verdict::Runs)
                };
                json!(points.iter().map(verdict).collect::<Vec<_>>())
            }
            Self::Diagnose => json!(doctor::diagnose()),
            Self::Doctor(errand) => errand.run()?,
        })
    }
}

fn check(workload: &Entry, point: &Params, sites: &[Site]) -> Result<Option<u64>> {
    workload.check(point, sites)?;
    let listening = sites.iter().filter(|site| site.role != Role::Client);
    for address in listening.filter_map(|site| site.address) {
        UdpSocket::bind((address, 0)).map_err(|error| {
            Error::Failed(format!(
                "could not listen on {address}: {error}; give an address of the host's own, as \
                 NAME=ADDRESS"
            ))
        })?;
    }
    if sites.iter().all(|site| site.role == Role::Server) {
        return Ok(None);
    }
    let mut hasher = DefaultHasher::new();
    files(workload, point).for_each(|(_, path)| fs::read(path).ok().hash(&mut hasher));
    Ok(Some(hasher.finish()))
}

/// The parameters of a point that name a file, with their paths.
fn files<'a>(workload: &Entry, point: &'a Params) -> impl Iterator<Item = (&'a str, &'a str)> {
    let params = workload.info().params.iter().filter(|param| matches!(param.kind, Kind::File));
    params.filter_map(|param| Some((param.name, point.text(param)?)))
}

impl Fleet {
    /// The point as a node gets it. A launcher starts that in a folder of its own choice, so files
    /// go by their full paths.
    pub(super) fn for_nodes(&self, workload: &Entry, point: &Params) -> Params {
        let mut sent = point.clone();
        for (name, file) in files(workload, point).filter(|_| self.is_remote()) {
            if let Ok(full) = path::absolute(file) {
                sent.set(name, Value::Text(full.to_string_lossy().into_owned()));
            }
        }
        sent
    }

    /// Why each point can't run, as the hosts that would run it see it.
    pub(crate) fn check(
        &mut self,
        workload: &Entry,
        points: &[Point],
    ) -> Result<Vec<Option<Error>>> {
        if !self.is_remote() {
            let check = |point: &Params| workload.check(point, &workload.sites(point, &[])?);
            return Ok(points.iter().map(|point| check(&point.params).err()).collect());
        }
        let mut problems = Vec::new();
        for batch in points.chunks(BATCH) {
            let placed = |point: &Point| {
                (self.for_nodes(workload, &point.params), self.sites(workload, &point.params))
            };
            let placed: Vec<_> = batch.iter().map(placed).collect();
            let answers: Vec<Vec<Verdict>> = self.ask(|host| {
                let own = |(point, sites): &(Params, Result<Vec<Site>>)| {
                    let own = sites.iter().flatten().filter(|site| site.host == host);
                    (point.clone(), own.copied().collect())
                };
                let points = placed.iter().map(own).collect();
                Question::Check { workload: workload.info().name.to_owned(), points }
            })?;
            problems.extend(placed.into_iter().enumerate().map(|(index, (point, sites))| {
                let verdicts: Vec<_> = answers.iter().map(|own| &own[index]).collect();
                sites.err().or_else(|| self.problem(workload, &point, &verdicts))
            }));
        }
        Ok(problems)
    }

    fn problem(&self, workload: &Entry, point: &Params, verdicts: &[&Verdict]) -> Option<Error> {
        let (mut digests, mut refusals) = (HashSet::new(), Vec::new());
        for (host, verdict) in verdicts.iter().enumerate() {
            match verdict {
                Verdict::Runs(digest) => digests.extend(*digest),
                Verdict::Refused(error) => refusals.push((host, error)),
            }
        }
        // Wrong usage comes first, as no other machine would mend it.
        let first = refusals.iter().min_by_key(|(_, error)| !matches!(error, Error::Usage(_)));
        let Some(&(_, error)) = first else {
            let (_, path) = files(workload, point).next().filter(|_| digests.len() > 1)?;
            return Some(Error::Usage(format!(
                "{path} is not the same on all hosts; copy one file to each"
            )));
        };
        let alike = refusals.iter().filter(|(_, other)| *other == error).map(|&(host, _)| host);
        let place = self.spell(alike);
        Some(error.clone().reworded(|cause| format!("{place}: {cause}")))
    }
}

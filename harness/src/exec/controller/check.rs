//! Whether points can run, as the hosts that would run them see it.

use std::collections::HashSet;
use std::path;

use ringlab_engine::options::BINARY;
use ringlab_engine::param::{Params, Value};
use ringlab_engine::{Entry, Error, Result, Site};

use super::Controller;
use crate::exec::node::files;
use crate::exec::protocol::{Checked, Query};
use crate::model::Point;

/// How many points go into one message.
pub(super) const BATCH: usize = 500;

impl Controller {
    /// The point as a node gets it. A launcher may start the node in any folder, so the paths of
    /// files are made absolute.
    pub(super) fn for_nodes(&self, workload: &Entry, point: &Params) -> Params {
        let mut sent = point.clone();
        let binary = workload.commands_of(point).binary.map(|path| (BINARY.name, path));
        for (name, file) in files(workload, point).chain(binary).filter(|_| self.is_remote()) {
            if let Ok(full) = path::absolute(file) {
                sent.set(name, Value::Text(full.to_string_lossy().into_owned()));
            }
        }
        sent
    }

    /// For each point, why it can't run, if it can't.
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
            let answers: Vec<Vec<Checked>> = self.ask(|host| {
                let own = |(point, sites): &(Params, Result<Vec<Site>>)| {
                    let own = sites.iter().flatten().filter(|site| site.host == host);
                    (point.clone(), own.copied().collect())
                };
                let points = placed.iter().map(own).collect();
                Query::Check { workload: workload.info().name.to_owned(), points }
            })?;
            problems.extend(placed.into_iter().enumerate().map(|(index, (point, sites))| {
                let checks: Vec<_> = answers.iter().map(|own| &own[index]).collect();
                sites.err().or_else(|| self.problem(workload, &point, &checks))
            }));
        }
        Ok(problems)
    }

    fn problem(&self, workload: &Entry, point: &Params, checks: &[&Checked]) -> Option<Error> {
        let (mut digests, mut refusals) = (HashSet::new(), Vec::new());
        for (host, check) in checks.iter().enumerate() {
            match check {
                Ok(digest) => digests.extend(*digest),
                Err(error) => refusals.push((host, error)),
            }
        }
        // A usage error comes first, as it would occur on any machine.
        let first = refusals.iter().min_by_key(|(_, error)| !matches!(error, Error::Usage(_)));
        let Some(&(_, error)) = first else {
            let (_, path) = files(workload, point).next().filter(|_| digests.len() > 1)?;
            return Some(Error::Usage(format!(
                "{path} is not the same on all hosts; copy one file to each"
            )));
        };
        let alike = refusals.iter().filter(|(_, other)| *other == error).map(|&(host, _)| host);
        let hosts = self.spell(alike);
        Some(error.clone().reworded(|cause| format!("{hosts}: {cause}")))
    }
}

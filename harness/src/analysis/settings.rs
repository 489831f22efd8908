//! The kernel's settings that an experiment's trials really had, where those were not the run's.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::{IndexMap, IndexSet};
use ringlab_engine::param::Value;
use serde::Serialize;

use crate::model::{Experiment, Manifest, Settings, Status, Trial, Trials};

#[derive(Debug, PartialEq, Eq, Serialize)]
pub(crate) struct ChangedSetting {
    pub(crate) name: String,
    /// The role and host of the process that it is of, unless it is of all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) of: Option<String>,
    /// What `run.json` has.
    pub(crate) before: Option<String>,
    /// Each value that a variant's good trials had. Without variants, under the experiment's name.
    pub(crate) variants: IndexMap<String, BTreeSet<String>>,
}

pub(crate) fn changed(
    manifest: &Manifest,
    experiment: &Experiment,
    trials: &[Trials],
) -> Vec<ChangedSetting> {
    let mut groups: IndexMap<String, Vec<&Trial>> = IndexMap::new();
    for (point, trials) in experiment.points.iter().zip(trials) {
        let name = point.variant.as_ref().map_or(experiment.name.clone(), Value::to_string);
        let good = trials.values().filter(|trial| trial.status == Status::Ok);
        groups.entry(name).or_default().extend(good);
    }
    groups.retain(|_, trials| !trials.is_empty());
    let processes = || groups.values().flatten().flat_map(|trial| &trial.settings);
    let places: IndexSet<(&str, &str)> = processes().map(|own| (&*own.role, &*own.host)).collect();
    let names: BTreeSet<&String> = processes().flat_map(|own| own.changed.0.keys()).collect();
    let machine = |host| {
        let listed = manifest.hosts.iter().find(|own| own.name == host);
        Settings::of_machine(listed.map_or(&manifest.machine, |own| &own.machine))
    };
    let recorded: BTreeMap<_, _> = places.iter().map(|&(_, host)| (host, machine(host))).collect();

    let at_place = |name: &String, &(role, host): &(&str, &str)| {
        let before = recorded[host].0.get(name);
        let value = |trial: &&Trial| {
            let process = trial.settings.iter().find(|own| own.role == role && own.host == host);
            process.and_then(|own| own.changed.0.get(name)).or(before).cloned()
        };
        let values = |trials: &Vec<&Trial>| trials.iter().filter_map(value).collect();
        let variants = groups.iter().map(|(variant, trials)| (variant.clone(), values(trials)));
        let (name, before) = (name.clone(), before.cloned());
        ChangedSetting { name, of: None, before, variants: variants.collect() }
    };
    let mut all = Vec::new();
    for name in names {
        let mut rows: Vec<_> = places.iter().map(|place| at_place(name, place)).collect();
        if rows.iter().all(|row| *row == rows[0]) {
            rows.truncate(1);
        } else {
            for (row, (role, host)) in rows.iter_mut().zip(&places) {
                let is_spread = manifest.hosts.len() > 1;
                row.of = Some(if is_spread { format!("{role} on {host}") } else { (*role).into() });
            }
        }
        all.extend(rows.into_iter().filter(ChangedSetting::is_news));
    }
    all
}

impl ChangedSetting {
    /// The MTU of a virtual interface is in no `run.json`, and matters only if it varies.
    fn is_news(&self) -> bool {
        let values: BTreeSet<_> = self.variants.values().flatten().chain(&self.before).collect();
        values.len() > 1 || self.variants.values().any(BTreeSet::is_empty) && !values.is_empty()
    }
}

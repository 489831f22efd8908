//! What differs besides the figures: machines, versions, and what was in effect.

use indexmap::{IndexMap, IndexSet};
use ringlab_engine::options::BACKEND;
use serde::Serialize;
use serde_json::Value;

use super::identity::is_backend_option;
use super::{Input, PooledPoint, Side};
use crate::model::{Detail, Manifest};

/// With more values than this, only the first and the last are given.
const LISTED_VALUES: usize = 3;

const PROFILE: &str = "ringlab profile";

/// Parts of the names of facts that older runs don't have, or have only some of.
const NEWER_FACTS: [&str; 3] =
    ["irq_time_accounting", "sysctls.net.core.", "sysctls.net.ipv4.tcp_"];

/// One fact, as each side has it.
#[derive(Serialize)]
pub(crate) struct Difference {
    pub(crate) name: String,
    pub(crate) base: Option<String>,
    pub(crate) other: Option<String>,
}

/// Values by their dotted path, such as `sysctls.net.core.somaxconn`.
type Facts = IndexMap<String, String>;

/// A run's build, its hosts, and the machines of the first `hosts` of them. Hosts after the
/// first are numbered, so that two runs' machines are matched whatever their names.
pub(crate) fn facts(manifest: &Manifest, hosts: usize) -> Facts {
    let mut facts = Facts::from([("ringlab version".to_owned(), manifest.version.clone())]);
    facts.extend(manifest.commit.clone().map(|commit| ("ringlab commit".to_owned(), commit)));
    facts.extend(manifest.build.profile.clone().map(|profile| (PROFILE.to_owned(), profile)));
    for binary in &manifest.binaries {
        let own = binary.identity.facts();
        facts.extend(own.map(|(fact, value)| (format!("{} {fact}", binary.name()), value.into())));
    }
    facts.extend(manifest.host_names().map(|names| ("hosts".to_owned(), names)));
    for (name, value) in manifest.machine.as_object().into_iter().flatten() {
        flatten(name.clone(), value, &mut facts);
    }
    for (host, number) in manifest.hosts.iter().zip(1..=hosts).skip(1) {
        flatten(format!("host {number}"), &host.machine, &mut facts);
    }
    facts
}

pub(super) fn of_machines(base: &Side<'_>, other: &Side<'_>) -> Vec<Difference> {
    let count = |input: &Input| input.run.manifest.hosts.len().max(1);
    // A host that one side lacks is one difference, and not one for each of its facts.
    let shared = base.inputs.iter().chain(other.inputs).map(count).min().unwrap_or(1);
    let has_other_build =
        base.inputs.iter().chain(other.inputs).any(|own| own.run.manifest.build.is_not_release());
    let of_run = |input: &Input| {
        let mut all = Facts::from([("number of hosts".to_owned(), count(input).to_string())]);
        all.extend(facts(&input.run.manifest, shared));
        // Older runs don't have it, which is no difference unless a debug or quick build is in play.
        if !has_other_build {
            all.shift_remove(PROFILE);
        }
        all
    };
    let mut differences =
        between(&[base, other].map(|side| side.inputs.iter().map(of_run).collect()));
    let is_unrecorded = |own: &Difference| own.base.is_none() || own.other.is_none();
    let is_newer = |own: &Difference| NEWER_FACTS.iter().any(|part| own.name.contains(part));
    differences.retain(|own| !(is_newer(own) && is_unrecorded(own)));
    differences
}

pub(super) fn in_effect(base: &PooledPoint<'_>, other: &PooledPoint<'_>) -> Vec<Difference> {
    let of_trials = |point: &PooledPoint<'_>| {
        let of_trial = |detail: &Detail| {
            let mut facts = Facts::new();
            for (name, value) in &detail.effective {
                flatten(name.clone(), value, &mut facts);
            }
            let settings = detail.processes.iter().take(1).flat_map(|own| &own.settings.0);
            facts.extend(settings.map(|(name, value)| (format!("settings.{name}"), value.clone())));
            facts
        };
        point.details().map(of_trial).collect()
    };
    let mut differences = between(&[base, other].map(of_trials));
    // Two backends always have different options.
    let [one, two] = [base, other].map(|own| own.point.value(BACKEND.name));
    differences.retain(|own| one == two || !is_backend_option(&own.name));
    // What an older build didn't record may well have been the same.
    match [base, other].map(PooledPoint::records_less) {
        [true, false] => differences.retain(|own| own.base.is_some()),
        [false, true] => differences.retain(|own| own.other.is_some()),
        _ => {}
    }
    differences
}

fn between(sides: &[Vec<Facts>; 2]) -> Vec<Difference> {
    let names: IndexSet<&String> = sides.iter().flatten().flat_map(Facts::keys).collect();
    let difference = |name: &String| {
        let [base, other] = sides.each_ref().map(|side| {
            side.iter()
                .filter_map(|facts| facts.get(name))
                .map(String::as_str)
                .collect::<IndexSet<_>>()
        });
        (base != other).then(|| Difference {
            name: name.clone(),
            base: spell(base),
            other: spell(other),
        })
    };
    names.into_iter().filter_map(difference).collect()
}

fn spell(values: IndexSet<&str>) -> Option<String> {
    let mut values = Vec::from_iter(values);
    values.sort_by_key(|value| (value.len(), *value));
    match values[..] {
        [] => None,
        [first, .., last] if values.len() > LISTED_VALUES => Some(format!("{first} … {last}")),
        _ => Some(values.join(" or ")),
    }
}

fn flatten(path: String, value: &Value, facts: &mut Facts) {
    let inner = |name: &str| format!("{path}.{name}");
    match value {
        Value::Null => {}
        Value::Object(fields) => {
            fields.iter().for_each(|(name, value)| flatten(inner(name), value, facts));
        }
        Value::Array(items) if items.iter().all(|item| item["name"].is_string()) => {
            for item in items {
                let mut fields = item.as_object().cloned().unwrap_or_default();
                let name = fields.shift_remove("name").unwrap_or_default();
                flatten(inner(&plain(&name)), &fields.into(), facts);
            }
        }
        // A list of CPUs or threads reads best as one list for each of their fields.
        Value::Array(items) if items.iter().all(Value::is_object) => {
            let fields = items.iter().filter_map(Value::as_object).flat_map(|item| item.keys());
            for name in fields.collect::<IndexSet<_>>() {
                flatten(inner(name), &items.iter().map(|item| item[name].clone()).collect(), facts);
            }
        }
        Value::Array(items) => {
            facts.insert(path, items.iter().map(plain).collect::<Vec<_>>().join(" "));
        }
        _ => drop(facts.insert(path, plain(value))),
    }
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

//! What points are called, so that no two of a comparison look alike.

use std::collections::{HashMap, HashSet};

use indexmap::{IndexMap, IndexSet};
use ringlab_engine::param::Value;

use super::identity::Identities;
use super::{PooledPoint, Side};
use crate::model::VARIANT;

/// Finds the parameters that tell each point from the others of its group.
pub(super) fn name_points(sides: [&mut Side<'_>; 2], identities: &Identities<'_>) {
    let mut groups: HashMap<&str, Vec<&mut PooledPoint<'_>>> = HashMap::new();
    for point in sides.into_iter().flat_map(|side| &mut side.points) {
        groups.entry(point.group).or_default().push(point);
    }
    for points in groups.values_mut() {
        let mut values: IndexMap<&str, (HashSet<&Value>, usize, bool)> = IndexMap::new();
        for own in points.iter() {
            for (name, value) in own.point.params.iter() {
                let (seen, holders, was_given) = values.entry(name).or_default();
                if seen.insert(value) {
                    *was_given |= !identities.is_default(own.experiment, name, value);
                }
                *holders += 1;
            }
        }
        let count = points.len();
        values.retain(|_, (seen, holders, given)| seen.len() > 1 || *holders < count && *given);
        for own in points {
            let set_by_variants: Vec<&String> =
                own.experiment.variants.values().flatten().collect();
            let is_told = |name: &str| {
                own.experiment.swept.iter().any(|swept| swept == name)
                    || !set_by_variants.iter().any(|set| *set == name)
            };
            let variant = own.point.variant.as_ref().map(|_| VARIANT);
            let names = variant.into_iter().chain(values.keys().copied().filter(|n| is_told(n)));
            own.label_params = names.map(str::to_owned).collect();
        }
    }
}

/// Such as `exchange, backend epoll → io_uring, cores 2`. A lone point is given twice.
pub(super) fn label(base: &PooledPoint<'_>, other: &PooledPoint<'_>) -> String {
    let differs = |name: &&str| base.identity.ignored.get(name) != other.identity.ignored.get(name);
    let ignored = base.identity.ignored.keys().chain(other.identity.ignored.keys());
    let label_params = base.label_params.iter().chain(&other.label_params).map(String::as_str);
    let names: IndexSet<&str> = label_params.chain(ignored.copied().filter(differs)).collect();
    let is_told =
        |name: &str| base.label_params.iter().chain(&other.label_params).any(|own| own == name);
    let describe = |name: &str| match (base.point.value(name), other.point.value(name)) {
        (Some(before), Some(after)) if before != after => {
            Some(format!("{name} {before} → {after}"))
        }
        (before, after) => Some(format!("{name} {}", before.or(after).filter(|_| is_told(name))?)),
    };
    let parts = [base.group.to_owned()].into_iter().chain(names.into_iter().filter_map(describe));
    parts.collect::<Vec<_>>().join(", ")
}

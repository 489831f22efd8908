//! The `profiles` of a run's JSON and of a comparison's.

use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use crate::analysis::profile::{Breakdown, Category, Difference, Gap, Profile, SamplingEffect};
use crate::model::profile::COUNTS;

/// One for each profile. Each but the first has its `difference` from that.
pub(in crate::report) fn profiles(breakdown: &Breakdown<'_>) -> impl Iterator<Item = Value> {
    let base = &breakdown.profiles[0];
    let differences = breakdown.differences.iter().map(|own| difference(own, base));
    let differences = [Value::Null].into_iter().chain(differences);
    breakdown.profiles.iter().zip(differences).map(|(profile, difference)| {
        let mut functions: IndexMap<&str, f64> = IndexMap::new();
        for &((name, _), nanos) in &profile.functions {
            *functions.entry(name).or_default() += nanos;
        }
        let categories = categories(profile).map(|own| (own.name(), profile.of_category(own)));
        let counts = COUNTS.iter().map(|&name| (name, profile.count(name)));
        let hidden = profile.processes().find_map(|own| own.samples.kernel_hidden.as_ref());
        json!({
            "experiment": profile.experiment.name,
            "variant": profile.point.variant,
            "params": profile.point.params,
            "subject": breakdown.subject,
            "total_ns": profile.total,
            "categories": categories.collect::<IndexMap<_, _>>(),
            "functions": functions,
            "difference": difference,
            "counts": counts.collect::<IndexMap<_, _>>(),
            "trials": profile.trials(),
            "events": profile.events(),
            "samples": profile.samples(),
            "lost_samples": profile.lost_samples(),
            "kernel_hidden": hidden,
            "headline_when_sampled": profile.effect_on_headline().map(effect),
            "cpu_when_sampled": profile.effect_on_cpu().map(effect),
        })
    })
}

/// A part of the kernel that can't be seen is left out, and is not 0.
fn categories(profile: &Profile<'_>) -> impl Iterator<Item = Category> {
    let always = [Category::user_space(), Category::unexplained()];
    Category::all().filter(move |own| {
        always.contains(own) || (*own == Category::kernel()) == profile.hides_kernel()
    })
}

fn difference(difference: &Difference<'_>, base: &Profile<'_>) -> Value {
    let categories =
        difference.categories.iter().map(|(own, &at)| (own.name().to_owned(), gap(at)));
    json!({
        "base": base.point.params,
        "base_variant": base.point.variant,
        "total": gap(difference.total),
        "categories": categories.collect::<Map<_, _>>(),
    })
}

fn gap(gap: Gap) -> Value {
    let (low, high) = gap.interval.unzip();
    json!({"ns": gap.size(), "low": low, "high": high})
}

fn effect((ratio, interval): SamplingEffect) -> Value {
    let (low, high) = interval.unzip();
    json!({"ratio": ratio, "low": low, "high": high})
}

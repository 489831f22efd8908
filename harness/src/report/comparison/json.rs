//! A comparison as one object, with every figure unrounded.

use serde_json::{Value, json};

use crate::analysis::CostOwner;
use crate::analysis::comparison::{
    Change, Comparison, Outcome, Pair, PooledPoint, Side, Unmatched,
};
use crate::model::FORMAT;
use crate::report::results::json::number;
use crate::report::{gate, profile};

pub(in crate::report) fn comparison(comparison: &Comparison<'_>, gate: Option<&Outcome>) -> String {
    let (mut overall, mut of_processes) = (Vec::new(), Vec::new());
    for pair in &comparison.pairs {
        overall.extend(pair.overall.iter().map(|own| change(comparison, pair, own)));
        for (role, changes) in &pair.processes {
            for mut entry in changes.iter().map(|own| change(comparison, pair, own)) {
                entry["process"] = json!(role);
                of_processes.push(entry);
            }
        }
    }
    let pair = |pair: &Pair<'_>| {
        let [base, other] = comparison.points(pair).map(point);
        json!({"label": pair.label, "base": base, "other": other, "effective": pair.effective})
    };
    let profiles = comparison.breakdowns.iter().flat_map(|(pair, breakdown)| {
        profile::json::profiles(breakdown).zip(["base", "experimental"]).map(|(mut entry, side)| {
            (entry["point"], entry["side"]) = (json!(comparison.pairs[*pair].label), json!(side));
            entry
        })
    });
    let object = json!({
        "format": FORMAT,
        "finding": super::finding(comparison),
        "base": side(&comparison.base),
        "experimental": side(&comparison.other),
        "differences": comparison.differences,
        "points": comparison.pairs.iter().map(pair).collect::<Value>(),
        "only_in_base": unmatched(&comparison.only_base, &comparison.base),
        "only_in_experimental": unmatched(&comparison.only_other, &comparison.other),
        "damage": comparison.damage().collect::<Vec<_>>(),
        "gate": gate.map(gate::json),
        "comparisons": overall,
        "resource_usage": of_processes,
        "profiles": profiles.collect::<Value>(),
    });
    format!("{object:#}\n")
}

fn side(side: &Side<'_>) -> Value {
    let runs = side.inputs.iter().map(|input| {
        let manifest = &input.run.manifest;
        json!({"name": manifest.plan.name, "place": input.place, "started_at": manifest.started_at})
    });
    json!({"name": side.name, "runs": runs.collect::<Value>()})
}

fn point(point: &PooledPoint<'_>) -> Value {
    json!({
        "workload": point.experiment.workload,
        "experiment": point.experiment.name,
        "variant": point.point.variant,
        "params": point.point.params,
        "status": point.state,
        "runs": point.runs(),
        "trials": {"ok": point.ok, "failed": point.failed},
        "notes": point.notes,
        "costs_of": CostOwner::of_point(point.experiment, point.point),
    })
}

fn unmatched(points: &[Unmatched], side: &Side<'_>) -> Value {
    points.iter().map(|unmatched| point(&side.points[unmatched.point])).collect()
}

fn change(comparison: &Comparison<'_>, pair: &Pair<'_>, change: &Change<'_>) -> Value {
    let [base, other] = comparison.points(pair);
    let (low, high) = change.share_bounds().map(|(low, high)| (1.0 + low, 1.0 + high)).unzip();
    json!({
        "point": pair.label,
        "base": base.point.params,
        "other": other.point.params,
        "metric": change.metric.name,
        "base_value": number(change.base),
        "other_value": number(change.other),
        "difference": number(change.difference()),
        "ratio": change.ratio(),
        "low": low,
        "high": high,
        "verdict": change.judgement.verdict,
        "conclusion": change.judgement.conclusion,
        "judged": pair.judged().is_some_and(|judged| std::ptr::eq(judged, change)),
        "vetoed": change.judgement.vetoed,
        "withheld": change.judgement.withheld,
        "covers_drift": change.bounds.is_some() && base.runs().max(other.runs()) > 1,
    })
}

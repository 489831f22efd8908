//! What is said of precision: how near a run came to it, or which command would decide a table.

use std::time::Duration;

use indexmap::IndexSet;
use ringlab_engine::metric::Better;
use ringlab_engine::options::{CLIENT_CORES, DURATION, WARMUP};

use crate::analysis::{Attainment, Conclusion, Findings, Results};
use crate::model::{Manifest, StopCause};
use crate::report::document::Block;
use crate::report::units::{plus_minus, rough_time};
use crate::text::{counted, shell_word};

/// A command that decides a table leaves these out: they name places that are taken, or are replaced.
const REPLACED_FLAGS: [&str; 5] = ["--out", "--upload", "--repeat", "--precision", "--budget"];

/// How far the measurement got and how to take it further, in lines that follow the answer.
pub(super) fn advice(results: &Results<'_>, findings: &Findings<'_>) -> Vec<Block> {
    // More rounds decide nothing that is withheld, vetoed, or has no better direction.
    let is_undecided = findings.of_judged().compared().any(|(_, own)| {
        let judgement = own.change.judgement;
        let has_direction = own.change.metric.better != Better::Neither;
        judgement.conclusion == Conclusion::Undecided
            && has_direction
            && !judgement.vetoed
            && judgement.withheld.is_none()
    });
    let manifest = &results.run.manifest;
    // The default margin is twice the precision, which leaves nothing undecided.
    let deciding = findings.experiment.margin() / 2.0;
    let percent = plus_minus(deciding).replace('±', "");
    let resume = |flags: String| {
        format!(
            "ringlab run --resume {} {flags}{}",
            shell_word(&results.place),
            manifest.resume_flags()
        )
    };
    let attained = findings.attainment.as_ref();
    let mut lines = Vec::from_iter(attained.and_then(|own| shortfall(own, findings.rounds)));
    let is_decidable = is_undecided && deciding > 0.0;
    let next = match attained {
        None if is_decidable => {
            Some(("To decide it:", format!("{} --precision {percent}", repeat_command(manifest))))
        }
        Some(Attainment { shortfall: Some(StopCause::Budget), time_needed: Some(time), .. }) => {
            Some(("To go on:", resume(format!("--budget {}", budget_for(*time)))))
        }
        Some(own) if is_decidable && own.widest > Some(deciding) => {
            Some(("To decide it:", resume(format!("--precision {percent}"))))
        }
        _ => None,
    };
    let (purpose, command) = next.unzip();
    lines.extend(purpose.map(str::to_owned));
    [Block::Lines(lines)].into_iter().chain(command.map(Block::Command)).collect()
}

fn shortfall(attained: &Attainment, rounds: usize) -> Option<String> {
    let wanted = plus_minus(attained.precision);
    let ended = match attained.shortfall? {
        StopCause::TrialLimit => "The run has the most trials that one may have, and ended",
        _ => "The budget ran out",
    };
    let Some(widest) = attained.widest else {
        return Some(format!(
            "{ended} after {}, before there was an interval.",
            counted(rounds, "round")
        ));
    };
    let needed =
        attained.time_needed.map(|time| format!(" That would take about {} more.", about(time)));
    let reached = plus_minus(widest);
    let state = match (attained.within, attained.count) {
        (within, count) if within == count => {
            format!(
                "at {reached}, but after too few rounds to be sure of the precision of {wanted}"
            )
        }
        (_, 1) => format!("at {reached}, short of the precision of {wanted}"),
        (within, count) => format!(
            "with {} of {count} intervals short of the precision of {wanted}, the widest at {reached}",
            count - within
        ),
    };
    Some(format!("{ended} {state}.{}", needed.unwrap_or_default()))
}

/// How the figures were made: the precision reached, and what the pilot picked.
pub(super) fn method(findings: &Findings<'_>) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(Attainment { widest: Some(widest), precision, count, shortfall: None, .. }) =
        findings.attainment
    {
        let is_alone = findings.of_judged().comparisons.iter().all(Option::is_none);
        let subject = match (is_alone, count) {
            (true, 1) => "The point's geometric mean is",
            (true, _) => "Each point's geometric mean is",
            (false, 1) => "The judged ratio is",
            (false, _) => "Each judged ratio is",
        };
        lines.push(format!(
            "{subject} known to {}; the aim was {}.",
            plus_minus(widest),
            plus_minus(precision)
        ));
    }
    let piloted = || findings.experiment.points.iter().filter_map(|point| point.piloted.as_ref());
    let picked = [DURATION, WARMUP, CLIENT_CORES].into_iter().filter_map(|param| {
        let values =
            piloted().filter(|own| own.is_picked).filter_map(|own| own.values.get(param.name));
        let values: IndexSet<String> = values.map(ToString::to_string).collect();
        (!values.is_empty())
            .then(|| format!("{} {}", param.name, Vec::from_iter(values).join(" or ")))
    });
    let picked: Vec<String> = picked.collect();
    lines.extend((!picked.is_empty()).then(|| format!("A pilot picked {}.", picked.join(", "))));
    if findings.lacks_long_trials && !findings.experiment.is_open() {
        lines.push(
            "No long trial has checked the short ones, for lack of budget or of a ratio."
                .to_owned(),
        );
    }
    lines
}

/// The command of a run, without [`REPLACED_FLAGS`].
fn repeat_command(manifest: &Manifest) -> String {
    let words = manifest.command_without(&REPLACED_FLAGS);
    words.into_iter().map(shell_word).collect::<Vec<_>>().join(" ")
}

/// To two digits, as it is only an estimate.
fn about(time: Duration) -> String {
    let seconds = time.as_secs_f64();
    match seconds {
        ..90.0 => rough_time(time),
        ..5400.0 => format!("{:.0} minutes", seconds / 60.0),
        ..172_800.0 => format!("{:.0} hours", seconds / 3600.0),
        _ => format!("{:.0} days", seconds / 86_400.0),
    }
}

/// With room to spare, and at most the week that a budget may be.
fn budget_for(needed: Duration) -> String {
    let minutes = (1.5 * needed.as_secs_f64() / 60.0).ceil().max(1.0);
    if minutes < 120.0 {
        format!("{minutes}m")
    } else {
        format!("{}h", (minutes / 60.0).ceil().min(168.0))
    }
}

//! HdrHistogram's interval logs, one for each good trial.
//!
//! The `hdrhistogram` crate's writer is not used, as it rounds times to milliseconds and maxima to
//! microseconds, and leaves out the legend.

use std::collections::HashMap;

use jiff::Timestamp;
use ringlab_engine::histogram::{self, Histogram};
use ringlab_engine::options::WARMUP;
use ringlab_engine::{Error, Interval, Result};

use crate::model::Run;
use crate::text::FileNames;

const HEAD: &str = "#[Histogram log format version 1.3]
#[Values are nanoseconds, and Interval_Max is milliseconds]";
const LEGEND: &str =
    r#""StartTimestamp","Interval_Length","Interval_Max","Interval_Compressed_Histogram""#;

/// Hands each log's file name and text to `take`, one at a time, as all together can be large.
pub(crate) fn each_interval_log(run: &Run, take: impl Fn(&str, &str) -> Result<()>) -> Result<()> {
    let (mut names, mut by_line) = (FileNames::default(), HashMap::new());
    for (experiment, trials) in run.manifest.plan.experiments.iter().zip(&run.trials) {
        for (point, trials) in experiment.points.iter().zip(trials) {
            let name = format!("{} {}", experiment.name, point.describe(&experiment.swept));
            let name = names.claim(&name);
            let warmup = point.resolved().duration(&WARMUP).unwrap_or_default();
            for (round, trial) in trials {
                by_line.insert(trial.line, (format!("{name}.round-{round}.hlog"), warmup));
            }
        }
    }
    let mut outcome =
        Err(Error::Failed("--hlog: no good trial has latencies, so there is no log".to_owned()));
    run.each_detail(|line, detail| {
        let (detail, (name, warmup)) = (detail?, &by_line[&line]);
        let started = detail.started_at.and_then(|time| time.parse::<Timestamp>().ok());
        let text = log(started.and_then(|time| time.checked_add(*warmup).ok()), &detail.intervals);
        let text = text.map_err(|problem| {
            Error::Usage(format!(
                "a histogram on line {line} of trials.jsonl is damaged ({problem}); delete that line"
            ))
        })?;
        if let Some(text) = text {
            take(name, &text)?;
            outcome = Ok(());
        }
        Ok(())
    })?;
    outcome
}

/// `None` if no interval has latencies.
fn log(
    start: Option<Timestamp>,
    intervals: &[Interval],
) -> std::result::Result<Option<String>, String> {
    let decode = |own: &Interval| own.latency.as_deref().map(histogram::decode).transpose();
    let histograms = intervals.iter().map(decode).collect::<std::result::Result<Vec<_>, _>>()?;
    // An interval without a reply stays in the log, since that is what a stall looks like.
    let Some(empty) = histograms.iter().flatten().next().map(Histogram::new_from) else {
        return Ok(None);
    };
    let mut lines = vec![HEAD.to_owned()];
    if let Some(start) = start {
        let seconds = start.as_millisecond() as f64 / 1e3;
        lines.push(format!("#[StartTime: {seconds:.3} (seconds since epoch), {start:.3}]"));
    }
    lines.push(LEGEND.to_owned());
    for (interval, own) in intervals.iter().zip(&histograms) {
        let own = own.as_ref().unwrap_or(&empty);
        let [start, length] = [interval.start_ns, interval.elapsed_ns].map(|ns| ns as f64 / 1e9);
        let max = own.max() as f64 / 1e6;
        lines.push(format!("{start:.6},{length:.6},{max:.6},{}", histogram::encode(own)));
    }
    Ok(Some(lines.join("\n") + "\n"))
}

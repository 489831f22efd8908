//! HdrHistogram's interval logs, one for each good trial.

use std::collections::HashMap;
use std::fmt::Write;
use std::path::Path;

use jiff::Timestamp;
use ringlab_engine::histogram::{self, Histogram};
use ringlab_engine::options::WARMUP;
use ringlab_engine::{Error, Interval, Result};

use super::files::{self, Names};
use crate::model::Run;

const LEGEND: &str =
    r#""StartTimestamp","Interval_Length","Interval_Max","Interval_Compressed_Histogram""#;

pub(crate) fn write_logs(run: &Run, folder: &Path) -> Result<()> {
    let experiments = &run.manifest.plan.experiments;
    let (mut names, mut by_line) = (Names::default(), HashMap::new());
    for (experiment, trials) in experiments.iter().zip(&run.trials) {
        for (point, trials) in experiment.points.iter().zip(trials) {
            let name =
                names.claim(&format!("{} {}", experiment.name, point.describe(&experiment.swept)));
            let warmup = point.params.duration(&WARMUP).unwrap_or_default();
            for (round, trial) in trials {
                by_line.insert(trial.line, (format!("{name}.round-{round}.hlog"), warmup));
            }
        }
    }
    let mut logs = 0;
    run.each_detail(|line, detail| {
        let (detail, (name, warmup)) = (detail?, &by_line[&line]);
        if detail.intervals.iter().all(|interval| interval.latency.is_none()) {
            return Ok(());
        }
        let started = detail.started_at.and_then(|time| time.parse::<Timestamp>().ok());
        let text = log(started.and_then(|time| time.checked_add(*warmup).ok()), &detail.intervals);
        let text = text.map_err(|problem| {
            Error::Usage(format!(
                "a histogram on line {line} of trials.jsonl is damaged ({problem}); delete that line"
            ))
        })?;
        logs += 1;
        files::write(&folder.join(name), &text)
    })?;
    if logs == 0 {
        return Err(Error::Failed(
            "--hlog: no good trial has latencies, so there is no log".to_owned(),
        ));
    }
    Ok(())
}

fn log(start: Option<Timestamp>, intervals: &[Interval]) -> std::result::Result<String, String> {
    let decode =
        |interval: &Interval| interval.latency.as_deref().map(histogram::decode).transpose();
    let histograms = intervals.iter().map(decode).collect::<std::result::Result<Vec<_>, _>>()?;
    // An interval without a reply stays in the log, since that is what a stall looks like.
    let empty = Histogram::new_from(histograms.iter().flatten().next().ok_or("there is none")?);
    let mut text = "#[Histogram log format version 1.3]\n".to_owned();
    text += "#[Values are nanoseconds, and Interval_Max is milliseconds]\n";
    if let Some(start) = start {
        let seconds = start.as_millisecond() as f64 / 1e3;
        writeln!(text, "#[StartTime: {seconds:.3} (seconds since epoch), {start:.3}]")
            .expect("a String takes any write");
    }
    text.extend([LEGEND, "\n"]);
    for (interval, own) in intervals.iter().zip(&histograms) {
        let own = own.as_ref().unwrap_or(&empty);
        let [start, length] = [interval.start_ns, interval.elapsed_ns].map(|ns| ns as f64 / 1e9);
        let (max, encoded) = (own.max() as f64 / 1e6, histogram::encode(own));
        writeln!(text, "{start:.6},{length:.6},{max:.6},{encoded}")
            .expect("a String takes any write");
    }
    Ok(text)
}

//! Profiles, from stacks that the tests write or that were recorded. None needs to sample.

mod files;
mod pictures;
mod plans;
mod recorded;
mod tables;

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use crate::support::{Lab, list};

const ROUNDS: usize = 8;
const FILE: &str = "run/profiles.jsonl.gz";

/// Folded stacks, in which `|` divides user space from the kernel, each with its samples.
type Stacks<'a> = &'a [(&'a str, u64)];

/// At 10 ns a sample, these are 2,000 ns and 1,500.
const EPOLL: Stacks<'_> = &[
    ("main;turn|", 20),
    ("main;syscall|do_syscall_64", 60),
    ("main;syscall|do_syscall_64;do_epoll_wait;_raw_spin_lock", 20),
    ("main;syscall|do_syscall_64;__sys_sendto;udp_sendmsg", 100),
];
const URING: Stacks<'_> = &[
    ("main;turn|", 20),
    ("main;enter|do_syscall_64;io_submit_sqes", 30),
    ("main;enter|do_syscall_64;io_submit_sqes;udp_sendmsg", 100),
];

fn process(stacks: Stacks<'_>) -> Value {
    let mut frames: Vec<String> = Vec::new();
    let mut numbers = |part: &str| -> Vec<usize> {
        let number = |name: &str| {
            frames.iter().position(|own| own == name).unwrap_or_else(|| {
                frames.push(name.to_owned());
                frames.len() - 1
            })
        };
        part.split(';').filter(|name| !name.is_empty()).map(number).collect()
    };
    let counted = |&(stack, count): &(&str, u64)| {
        let (user, kernel) = stack.split_once('|').unwrap();
        json!([count, numbers(user), numbers(kernel)])
    };
    let counted: Value = stacks.iter().map(counted).collect();
    let samples: u64 = stacks.iter().map(|own| own.1).sum();
    json!({"cpu_ns": samples * 1000, "period_ns": 1000, "frames": frames, "stacks": counted})
}

/// The stored run, whose two points on one core have these stacks in each round. The machine's
/// speed differs from round to round, and `udp_sendmsg` gains or loses a sample.
fn lab_with(both: [Stacks<'_>; 2], edit: impl Fn(&mut Value)) -> Lab {
    let (lab, mut file) = (Lab::with_stored_run(), Vec::new());
    let mut manifest = lab.manifest();
    let experiment = &mut manifest["experiments"][0];
    experiment["profile_ns"] = json!(ROUNDS);
    let points = experiment["points"].as_array_mut().unwrap().iter_mut().enumerate();
    for ((index, point), stacks) in points.filter(|(_, own)| own["params"]["cores"] == 1).zip(both)
    {
        point["profiled"] = json!(["under_test"]);
        for round in 0..ROUNDS {
            let mut stacks = stacks.to_vec();
            for (_, count) in
                stacks.iter_mut().filter(|own| index > 0 && own.0.ends_with("udp_sendmsg"))
            {
                *count = *count + 2 * (round as u64 / 2 % 2) - 1;
            }
            let cpu = stacks.iter().map(|own| own.1).sum::<u64>() as f64 * [9.5, 10.5][round % 2];
            let profile = json!({
                "subject": "under_test", "cpu_per_op_ns": {"sampled": cpu * 1.02, "plain": cpu},
                "counts": {"syscalls_per_op": 0.5}, "processes": [process(&stacks)],
            });
            let mut record = json!({
                "format": 1, "experiment": 0, "point": index, "round": round, "warmup_ns": 10_000_000,
                "duration_ns": 50_000_000, "took_ns": 1, "headline": {"sampled": 97, "plain": 100},
                "profiles": [profile],
            });
            edit(&mut record);
            let mut member = GzEncoder::new(&mut file, Compression::fast());
            writeln!(member, "{record}").unwrap();
        }
    }
    lab.write("run/run.json", manifest.to_string());
    lab.write(FILE, file);
    lab
}

pub fn profiled_lab() -> Lab {
    lab_with([EPOLL, URING], |_| {})
}

/// The same, with one more field in each process.
fn lab_where(field: &str, value: &Value) -> Lab {
    lab_with([EPOLL, URING], |record| record["profiles"][0]["processes"][0][field] = value.clone())
}

fn profiles(lab: &Lab) -> Vec<Value> {
    list(&lab.run("report run --format json").json()["profiles"]).to_vec()
}

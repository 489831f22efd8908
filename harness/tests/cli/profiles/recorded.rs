//! The rules on stacks that real kernels gave, and a stored profile that later versions must read.

use std::fs::File;
use std::io::read_to_string;

use flate2::read::GzDecoder;

use super::{lab_with, profiles};
use crate::support::{Lab, list};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");

/// Each line of a file has a load, its backend, a stack in the kernel, and that one's samples.
#[test]
fn under_5_percent_are_unexplained_on_each_kernel() {
    for kernel in ["6.1", "6.12", "7.3"] {
        let file = File::open(format!("{FIXTURES}/kernel-stacks/linux-{kernel}.txt.gz")).unwrap();
        let text = read_to_string(GzDecoder::new(file)).unwrap();
        let lines: Vec<Vec<&str>> = text.lines().map(|line| line.split('\t').collect()).collect();
        for load in ["exchange", "tcp", "udp", "churn", "bulk"] {
            let both = ["epoll", "io_uring"].map(|backend| {
                let own = lines.iter().filter(|fields| fields[..2] == [load, backend]);
                own.map(|fields| (fields[2], fields[3].parse().unwrap())).collect::<Vec<_>>()
            });
            let all = profiles(&lab_with([&both[0], &both[1]], |_| {}));
            let share = |point: usize, name| {
                all[point]["categories"][name].as_f64().unwrap()
                    / all[point]["total_ns"].as_f64().unwrap()
            };
            let place =
                format!("{load} on {kernel}: {} {}", all[0]["categories"], all[1]["categories"]);
            assert!(share(0, "unexplained") < 0.05 && share(1, "unexplained") < 0.05, "{place}");
            assert!(share(0, "io_uring") == 0.0 && share(1, "io_uring") > 0.0, "{place}");
            assert!(share(0, "epoll") > 0.0 && share(1, "epoll") == 0.0, "{place}");
            assert!(share(0, "loopback_receive") > 0.0, "{place}");
        }
    }
}

#[test]
fn the_first_format_of_profiles_is_read() {
    let lab = Lab::new();
    let results = lab.run(&format!("report {FIXTURES}/profile-1 --format json")).json();
    let subjects: Vec<_> = list(&results["profiles"]).iter().map(|own| &own["subject"]).collect();
    assert_eq!(subjects, ["under_test", "under_test", "generator", "generator"]);
    assert!(results["profiles"][1]["categories"]["io_uring"].as_f64() > Some(0.0));
}

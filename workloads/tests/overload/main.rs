//! The load generator against servers in trouble, in virtual time: no figure is wrong in silence.

mod cases;
mod http2;
mod model;
mod property;

use model::{LOG, MODEL, Model, ModelServer, Protocol, Served};
use ringlab_engine::param::Params;
use ringlab_engine::sim::{self, Faults};
use ringlab_engine::{Entry, Nanos, Report};
use ringlab_workloads::{ALL, Admission, Echo};

const MS: Nanos = 1_000_000;
const PROTOCOLS: [Protocol; 3] = [Protocol::Tcp, Protocol::Udp, Protocol::Grpc];

/// What the generator reported, and what the server really did.
struct Trial {
    report: Report,
    log: Vec<Served>,
}

fn entry(protocol: Protocol) -> &'static Entry {
    let name = if protocol == Protocol::Grpc { "admission" } else { "echo" };
    ALL.iter().find(|entry| entry.info().name == name).unwrap()
}

/// `given` is as on a command line, without the dashes.
fn point(protocol: Protocol, given: &str) -> Params {
    let udp = ["protocol", "udp"].into_iter().filter(|_| protocol == Protocol::Udp);
    let words: Vec<_> = udp.chain(given.split_whitespace()).collect();
    let pairs: Vec<_> = words.chunks(2).map(|pair| (pair[0], pair[1])).collect();
    entry(protocol).parse_point(&pairs).unwrap()
}

fn run_point(model: Model, point: &Params, seed: u64, faults: Faults) -> Trial {
    MODEL.set(model);
    let [_, report] = match model.protocol {
        Protocol::Grpc => sim::run_pair::<ModelServer, Admission>(point, seed, faults),
        _ => sim::run_pair::<ModelServer, Echo>(point, seed, faults),
    }
    .unwrap();
    assert_eq!(report.failure, None);
    Trial { report, log: LOG.take() }
}

fn run(model: Model, given: &str) -> Trial {
    let trial = run_point(model, &point(model.protocol, given), 1, Faults::default());
    println!("{model:?}\n{given}\n{:?}", trial.report.warnings);
    trial
}

impl Trial {
    /// Zero if it is undefined.
    fn figure(&self, name: &str) -> f64 {
        self.report.metrics[name].as_f64().unwrap_or(0.0)
    }

    fn count(&self, name: &str) -> u64 {
        self.figure(name).round() as u64
    }

    fn warns(&self, words: &str) -> bool {
        self.report.warnings.iter().any(|warning| warning.message.contains(words))
    }
}

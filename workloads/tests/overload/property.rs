//! For any server and load: the figures are the model's truth, or a warning says what is wrong.

use ringlab_engine::Nanos;
use ringlab_engine::sim::Faults;

use crate::model::{GoAway, Model, Order, Protocol, Served};
use crate::{MS, PROTOCOLS, Trial, point, run_point};

/// Every model can serve this many requests a second.
const CAPACITY: f64 = 200.0;
const CONNECTIONS: usize = 8;

#[derive(Debug)]
struct Case {
    model: Model,
    /// As a share of the capacity, in an open loop.
    load: Option<f64>,
    is_poisson: bool,
    warmup: Nanos,
    window: Nanos,
    timeout: Nanos,
}

impl Case {
    fn any(seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let protocol = rng.choice(PROTOCOLS).unwrap();
        let service = rng.choice([5, 5, 20, 20, 200, 1500]).unwrap() * MS;
        let orders = [Order::Oldest, Order::Newest, Order::Random, Order::Priority];
        let goaway = (protocol == Protocol::Grpc && rng.bool()).then(|| rng.u32(20..100));
        let starves = (rng.usize(1..CONNECTIONS), rng.choice([300, 3000]).unwrap() * MS);
        let load = rng.choice([0.0, 0.0, 0.1, 0.4, 0.7, 0.95, 1.1, 1.3, 2.0, 3.0]).unwrap();
        Self {
            model: Model {
                protocol,
                order: rng.choice(orders).unwrap(),
                workers: (CAPACITY * service as f64 / 1e9).round() as usize,
                service,
                is_exponential: rng.u8(..4) == 0,
                starves: (goaway.is_none() && rng.u8(..4) == 0).then_some(starves),
                goaway: goaway.map(|after| GoAway { after, error: None }),
            },
            load: (load > 0.0).then_some(load),
            is_poisson: load > 0.0 && rng.u8(..4) == 0,
            warmup: rng.choice([0, 100, 500, 2000]).unwrap() * MS,
            window: rng.choice([1000, 2000]).unwrap() * MS,
            timeout: rng.choice([400, 30_000, 30_000, 30_000]).unwrap() * MS,
        }
    }

    fn run(&self, seed: u64) -> Trial {
        let Self { warmup, window, timeout, .. } = self;
        let rate = self.load.map(|load| format!("rate {:.0}", load * CAPACITY)).unwrap_or_default();
        let arrivals = if self.is_poisson { "poisson" } else { "constant" };
        let given = format!(
            "connections {CONNECTIONS} {rate} arrivals {arrivals} warmup {warmup}ns duration {window}ns \
             request_timeout {timeout}ns"
        );
        run_point(self.model, &point(self.model.protocol, &given), seed, Faults::default())
    }

    fn is_random(&self) -> bool {
        self.is_poisson || self.model.is_exponential
    }

    /// What holds with or without a warning.
    fn check_counts(&self, trial: &Trial) -> Result<(), String> {
        let (window, timeout) = (0..self.window as i64, self.timeout as i64);
        let is_good = |own: &&Served| own.answered.is_some_and(|at| at - own.arrived < timeout);
        let good = trial.log.iter().filter(is_good);
        let inside = good.filter(|own| window.contains(&own.answered.unwrap())).count() as f64;
        let was_under_way = |own: &&Served| {
            let ended = own.answered.unwrap_or(i64::MAX).min(own.arrived + timeout);
            own.arrived < window.end && ended >= 0
        };
        let under_way = trial.log.iter().filter(was_under_way).count() as f64;
        // The two sides see the window's edges a few microseconds apart.
        let slack = CONNECTIONS as f64 * if self.load.is_some() { 0.5 } else { 2.0 };
        let replies = trial.figure("replies_per_s") * self.window as f64 / 1e9;
        let shown = trial.figure("offered") + trial.figure("carried_over");
        ensure((replies - inside).abs() <= slack, format!("{replies} replies of {inside}"))?;
        // A call may wait for a new connection, where the server doesn't see it.
        let is_extra = shown > under_way + slack && self.model.goaway.is_none();
        ensure(shown >= under_way - slack && !is_extra, format!("{shown} of {under_way} show"))?;
        ensure(trial.count("rejected") + trial.count("failed") == 0, "a request was lost".into())
    }

    /// What a trial without a warning promises.
    fn check_figures(&self, trial: &Trial) -> Result<(), String> {
        let (rate, seconds) = (trial.figure("ok_per_s"), self.window as f64 / 1e9);
        // A random server's capacity in so short a window is itself random.
        let tolerance = if self.model.is_exponential { 0.2 } else { 0.07 };
        ensure(rate <= CAPACITY * (1.0 + tolerance), format!("{rate} a second, above capacity"))?;
        let timed_out = trial.figure("timed_out");
        if self.load.is_some() {
            let good = trial.figure("offered_per_s") - timed_out / seconds;
            // Replies are the arrivals of a moment before, which Poisson's make another count.
            let chance = if self.is_poisson { 4.0 * (good / seconds).sqrt() } else { 0.0 };
            for figure in [rate, trial.figure("replies_per_s")] {
                let is_close =
                    (figure - good).abs() <= (0.06 * good).max(2.5 / seconds).max(chance);
                ensure(is_close, format!("{figure} a second, of {good}"))?;
            }
        } else if timed_out == 0.0 {
            let latency = ringlab_engine::histogram::decode(&trial.report.histograms["latency"])?;
            let under_way = rate * latency.mean() / 1e9;
            let is_close = (under_way / CONNECTIONS as f64 - 1.0).abs() < 0.16;
            ensure(is_close, format!("{under_way} under way, by Little's law"))?;
        }
        let longest_shown =
            if timed_out > 0.0 { self.timeout as f64 } else { trial.figure("latency_max_ns") };
        let waited = |own: &Served| {
            own.answered.unwrap_or(i64::MAX).min(own.arrived + self.timeout as i64)
                - own.arrived.max(0)
        };
        let in_time = trial.log.iter().filter(|own| own.arrived < self.window as i64 - MS as i64);
        let longest = in_time.map(waited).max().unwrap_or(0) as f64;
        let is_shown = longest <= (2.0 * longest_shown).max(0.05 * self.window as f64) + MS as f64;
        ensure(is_shown, format!("a wait of {longest} ns, and none over {longest_shown} shows"))
    }

    /// That a warning names the real trouble, and that a healthy server gets none.
    fn check_warnings(&self, trial: &Trial) -> Result<(), String> {
        let (Some(load), None) = (self.load, self.model.starves) else { return Ok(()) };
        let has_settled = self.warmup >= 5 * self.model.service;
        let is_overloaded = trial.warns("overloaded:");
        if load <= 0.7 {
            ensure(!is_overloaded || self.is_random(), "called overloaded".into())?;
            let is_healthy = has_settled && !self.is_random() && self.model.service < self.timeout;
            ensure(!is_healthy || trial.report.warnings.is_empty(), "healthy, and warned of".into())
        } else {
            let is_plain = has_settled && (load >= 2.0 || (load > 1.2 && !self.is_random()));
            let is_shown = is_overloaded || trial.count("timed_out") > 0;
            ensure(!is_plain || is_shown, "not called overloaded".into())
        }
    }
}

fn ensure(holds: bool, otherwise: String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(otherwise) }
}

fn check(seeds: std::ops::Range<u64>) {
    let (mut wrong, mut silent, all) = (Vec::new(), 0, seeds.clone().count());
    for seed in seeds {
        let case = Case::any(seed);
        let trial = case.run(seed);
        let is_silent = trial.report.warnings.is_empty();
        silent += usize::from(is_silent);
        let figures = if is_silent { case.check_figures(&trial) } else { Ok(()) };
        if let Err(how) = case.check_counts(&trial).and(figures).and(case.check_warnings(&trial)) {
            wrong.push(format!("seed {seed}: {how}\n  {case:?}\n  {:?}", trial.report.warnings));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert!(silent > all / 5, "warning of everything is no answer: {silent} of {all} had none");
}

#[test]
fn figures_are_true_or_warned_of() {
    check(0..75);
}

#[test]
fn figures_are_true_or_warned_of_for_other_seeds() {
    check(75..150);
}

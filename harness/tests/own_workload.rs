//! A lab's own crate: this program has a workload that misbehaves on request, and tests the
//! command line that `ringlab::main` gives it by running itself.

use std::process::{Command, ExitCode};
use std::{env, fs};

use ringlab_engine::metric::{Better, Metric, Unit};
use ringlab_engine::param::{Kind, Param};
use ringlab_engine::{
    Context, Entry, Error, Info, Limits, Nanos, Outcome, Report, Result, Setup, Trial, Worker,
    Workload,
};
use serde_json::{Value, json};
use tempfile::TempDir;

const FAULTS: Kind = Kind::Choice(&["none", "prints", "panics", "fails", "unavailable"]);
const FAULT: Param = Param::new("fault", FAULTS, "What goes wrong").default("none");
const PRICE: Param = Param::new("price", Kind::Count(1, 100), "What it reports").default("1");
const COST: Metric = Metric::new("cost_ns", "cost", Unit::Ns, Better::Lower);

struct Faulty {
    fault: String,
    price: Option<u64>,
}

struct Idler;

impl Workload for Faulty {
    type Worker = Idler;

    const INFO: Info = Info {
        name: "faulty",
        about: "Does nothing, badly",
        params: &[FAULT, PRICE],
        count: None,
        metrics: &[COST],
    };

    fn new(trial: &Trial<'_>) -> Result<Self> {
        let fault = trial.params.text(&FAULT).unwrap().to_owned();
        Ok(Self { fault, price: trial.params.number(&PRICE) })
    }

    fn limits(&self) -> Limits {
        Limits::default()
    }

    fn worker(&self, _: &mut Setup<'_>) -> Result<Idler> {
        match self.fault.as_str() {
            "unavailable" => Err(Error::Unavailable("the device is missing".to_owned())),
            _ => Ok(Idler),
        }
    }

    fn report(&self, _: &[Idler], _: &Outcome, report: &mut Report) {
        report.set(&COST, self.price);
        match self.fault.as_str() {
            "prints" => print!("a stray remark"),
            "panics" => panic!("a bug in the workload"),
            "fails" => report.fail("the books don't balance"),
            _ => {}
        }
    }
}

impl Worker for Idler {
    type Mail = ();

    fn end_turn(&mut self, _: &mut Context<()>) -> Option<Nanos> {
        None
    }

    fn is_drained(&self) -> bool {
        true
    }
}

/// Set for the copies of this program that act as ringlab.
const AS_RINGLAB: &str = "OWN_WORKLOAD_AS_RINGLAB";

fn main() -> ExitCode {
    if env::var_os(AS_RINGLAB).is_some() {
        return ringlab::main(&[&[Entry::of::<Faulty>()], ringlab_workloads::ALL].concat());
    }
    its_declarations_serve_flags_and_verdicts();
    each_fault_costs_only_its_trial();
    one_file_holds_two_workloads();
    println!("test own_workload ... ok");
    ExitCode::SUCCESS
}

fn run(folder: &TempDir, args: &str, status: i32) -> Value {
    let args = format!("run {args} --backend epoll --duration 10ms --warmup 0 --format json");
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(args.split(' ')).env(AS_RINGLAB, "1").current_dir(folder);
    let output = command.output().unwrap();
    assert_eq!(output.status.code(), Some(status), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

fn its_declarations_serve_flags_and_verdicts() {
    let results = run(&TempDir::new().unwrap(), "faulty --price 4,2 --repeat 3", 0);
    let found = &results["comparisons"][0];
    assert_eq!([&found["metric"], &found["verdict"]], ["cost_ns", "better"]);
    assert!((found["ratio"].as_f64().unwrap() - 0.5).abs() < 1e-9, "{found}");
}

fn each_fault_costs_only_its_trial() {
    let args = "faulty --fault prints,panics,fails,unavailable --repeat 2";
    let results = run(&TempDir::new().unwrap(), args, 1);
    let expected = [
        ("ok", "", json!(1)),
        ("failed", "a bug in the workload", Value::Null),
        ("failed", "the books don't balance", Value::Null),
        ("skipped", "the device is missing", Value::Null),
    ];
    for (index, (status, cause, cost)) in expected.into_iter().enumerate() {
        let point = &results["points"][index];
        assert_eq!((&point["trials"][status], &point["metrics"]["cost_ns"]), (&json!(2), &cost));
        assert!(point["notes"].to_string().contains(cause), "{}", point["notes"]);
    }
}

fn one_file_holds_two_workloads() {
    let folder = TempDir::new().unwrap();
    let experiment = |name| format!("[[experiment]]\nname = '{name}'\nworkload = '{name}'\n");
    let study = format!("price = 7\n{}{}", experiment("faulty"), experiment("exchange"));
    fs::write(folder.path().join("study.toml"), study).unwrap();
    let points = &run(&folder, "study.toml --participants 32", 0)["points"];
    let own = |index: usize| ["price", "participants"].map(|name| &points[index]["params"][name]);
    assert_eq!(json!([own(0), own(1)]), json!([[7, null], [null, 32]]));
}

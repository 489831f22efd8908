//! A workload whose parameters have the names of the options for variants by command.

use ringlab::{
    Better, Info, Kind, Limits, Metric, Outcome, Param, Report, Result, Setup, Trial, Unit,
    Workload,
};
use tempfile::TempDir;

use crate::faulty::Idler;

const NAMES: [Param; 3] = [
    Param::new("setup", Kind::Text("TEXT"), "What to say first").default("hello"),
    Param::new("binary", Kind::Count(1, 9), "Bits").default("1"),
    Param::new("allow_commands", Kind::Count(1, 9), "Commands at once").default("1"),
];
const PRODUCT: Metric = Metric::new("product", "product", Unit::Count, Better::Higher);

pub struct Shell(u64);

impl Workload for Shell {
    type Worker = Idler;

    const INFO: Info = Info::new("shell", "Multiplies").params(&NAMES).metrics(&[PRODUCT]);

    fn new(trial: &Trial<'_>) -> Result<Self> {
        let letters = trial.params.required(&NAMES[0], ringlab::Params::text)?.len() as u64;
        let numbers = NAMES.iter().filter_map(|param| trial.params.number(param));
        Ok(Self(letters * numbers.product::<u64>()))
    }

    fn limits(&self) -> Limits {
        Limits::default()
    }

    fn worker(&self, _: &mut Setup<'_>) -> Result<Idler> {
        Ok(Idler)
    }

    fn report(&self, _: &[Idler], _: &Outcome, report: &mut Report) {
        report.set(&PRODUCT, self.0);
    }
}

pub fn its_parameters_are_no_commands() {
    let folder = TempDir::new().unwrap();
    let file =
        "workload = 'shell'\nduration = '10ms'\nrepeat = 1\nsetup = 'a=false'\nbinary = [2, 3]";
    std::fs::write(folder.path().join("own.toml"), file).unwrap();
    for args in [
        "shell --setup a=false --binary 2,3 --allow-commands 5 --repeat 1 --wrapper env",
        "own.toml --allow-commands 5",
    ] {
        let results = crate::run(&folder, args, 0);
        let products = [0, 1].map(|point| &results["points"][point]["metrics"]["product"]);
        assert_eq!(products, [70, 105]);
    }
    // The program's other workloads have the options.
    let [_, error] = crate::ringlab(&folder, "", "run faulty --setup a=false --backend epoll", 1);
    assert!(error.contains("the set-up `false` exited with status 1"), "{error}");
}

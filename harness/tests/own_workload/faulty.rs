//! A workload that misbehaves on request, and others that are declared wrongly.

use ringlab::{
    Better, Context, Entry, Error, Info, Kind, Limits, Metric, Nanos, Outcome, Param, Report,
    Result, Setup, Trial, Unit, Worker, Workload,
};

const FAULTS: Kind = Kind::Choice(&["none", "prints", "panics", "fails", "unavailable", "unsized"]);
const FAULT: Param = Param::new("fault", FAULTS, "What goes wrong").default("none");
const PRICE: Param = Param::new("price", Kind::Count(1, 100), "What it reports").default("1");
/// It has the name of an option that came later.
const OWN_GATE: Param = Param::new("fail_on_regression", Kind::Count(1, 9), "Its own");
const COST: Metric = Metric::new("cost_ns", "cost", Unit::Ns, Better::Lower);

const FAULTY: Info = Info::new("faulty", "Does nothing, badly").metrics(&[COST]);

/// The right declaration, and then wrong ones.
const INFOS: [Info; 7] = [
    FAULTY.params(&[OWN_GATE, FAULT, PRICE]),
    FAULTY.params(&[Param::new("cores", Kind::Switch, "")]),
    FAULTY.params(&[Param::new("seed", Kind::Switch, "")]),
    FAULTY.params(&[Param::new("Sea-level", Kind::Switch, "")]),
    FAULTY.params(&[PRICE.default("0")]),
    FAULTY.metrics(&[Metric::new("cpu_ns", "", Unit::Ns, Better::Lower)]),
    FAULTY.metrics(&[]),
];

/// Each entry that is to be refused beside the built-in ones, with a part of the reason.
pub const MISDECLARED: [(Entry, &str); 7] = [
    (Entry::of::<Faulty<1>>(), "a parameter 'cores', and that name is taken"),
    (Entry::of::<Faulty<2>>(), "a parameter 'seed', and that name is taken"),
    (Entry::of::<Faulty<3>>(), "'Sea-level'; write it in snake_case"),
    (Entry::of::<Faulty<4>>(), "a wrong default for --price"),
    (Entry::of::<Faulty<5>>(), "a metric 'cpu_ns', and that name is taken"),
    (Entry::of::<Faulty<6>>(), "has no headline"),
    (ringlab::BUILT_IN[0], "two workloads are called"),
];

pub struct Faulty<const DECLARATION: usize = 0> {
    fault: String,
    price: Option<u64>,
}

pub struct Idler;

impl<const DECLARATION: usize> Workload for Faulty<DECLARATION> {
    type Worker = Idler;

    const INFO: Info = INFOS[DECLARATION];

    fn new(trial: &Trial<'_>) -> Result<Self> {
        let fault = trial.params.text(&FAULT).unwrap().to_owned();
        Ok(Self { fault, price: trial.params.number(&PRICE) })
    }

    fn limits(&self) -> Limits {
        let mut limits = Limits::default();
        limits.streams = usize::from(self.fault == "unsized");
        limits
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

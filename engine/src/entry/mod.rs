//! A workload with its type erased, which is all that the harness knows of it.

mod commands;
mod point;
mod processes;
mod scheme;

pub use commands::PointCommands;

use crate::metric::{self, Metric};
use crate::options::LISTEN;
use crate::param::{Param, Params};
use crate::trial::{self, Job};
use crate::{
    Client, Command, Error, GeneratorHooks, Info, PointRules, Ready, Report, Result, Workload,
};

type OnReady<'a> = Box<dyn FnOnce(Ready) + 'a>;

/// The declarations and functions of one [`Workload`] type.
#[derive(Debug, Clone, Copy)]
struct ErasedWorkload {
    info: &'static Info,
    /// A thin pointer, as entries are copied.
    examples: &'static &'static [&'static str],
    spans_hosts: bool,
    check: fn(&Job<'_>) -> Result<()>,
    run: fn(&Job<'_>, OnReady<'_>) -> Result<Report>,
    conclude: fn(&Params, &[Report], &mut Report),
}

impl ErasedWorkload {
    const fn of<W: Workload>() -> Self {
        Self {
            info: &W::INFO,
            examples: &W::EXAMPLES,
            spans_hosts: W::SPANS_HOSTS,
            check: trial::check::<W>,
            run: trial::run::<W>,
            conclude: W::conclude,
        }
    }

    /// Stands for a server that only others have written.
    const fn absent<W: Workload>() -> Self {
        fn refuse<T>() -> Result<T> {
            Err(Error::Usage(
                "ringlab has no server of this protocol; give --target the address of one, or \
                 --server NAME=COMMAND to start one for each trial"
                    .to_owned(),
            ))
        }
        Self {
            info: &W::INFO,
            examples: &W::EXAMPLES,
            spans_hosts: false,
            check: |_| refuse(),
            run: |_, _| refuse(),
            conclude: |_, _, _| {},
        }
    }
}

/// What only a client-and-server workload has.
#[derive(Debug, Clone, Copy)]
struct Pair {
    server: ErasedWorkload,
    judge: fn(&mut Report, &Report, Option<&Report>),
    hooks: &'static GeneratorHooks,
}

/// One process that stands in for the pair, unless a parameter has a certain value.
#[derive(Debug, Clone, Copy)]
struct Alone {
    workload: ErasedWorkload,
    mode: &'static Param,
    paired: &'static str,
}

type Dump = fn(&Params) -> Result<Vec<u8>>;

/// A workload with its type erased, as `ringlab::main` takes it.
#[derive(Debug, Clone, Copy)]
pub struct Entry {
    /// The only process, or the client.
    main: ErasedWorkload,
    pair: Option<Pair>,
    alone: Option<Alone>,
    dump: Option<Dump>,
    commands: &'static [Command],
    rules: Option<PointRules>,
    /// A thin pointer, as entries are copied.
    schemes: &'static &'static [&'static str],
    is_yielding: bool,
    has_server: bool,
}

impl Entry {
    /// The entry for a workload that is one process.
    pub const fn of<W: Workload>() -> Self {
        Self {
            main: ErasedWorkload::of::<W>(),
            pair: None,
            alone: None,
            dump: None,
            commands: &[],
            rules: None,
            schemes: &(&[] as &[&str]),
            is_yielding: false,
            has_server: true,
        }
    }

    /// The entry for a load generator and its server.
    pub const fn of_pair<C: Client>() -> Self {
        let pair =
            Pair { server: ErasedWorkload::of::<C::Server>(), judge: C::judge, hooks: &C::HOOKS };
        Self { pair: Some(pair), ..Self::of::<C>() }
    }
}

#[doc(hidden)]
impl Entry {
    /// The entry for a load generator that needs `--target` or `--server`.
    pub const fn of_generator<C: Client>() -> Self {
        let pair = Pair {
            server: ErasedWorkload::absent::<C::Server>(),
            judge: C::judge,
            hooks: &C::HOOKS,
        };
        Self { pair: Some(pair), has_server: false, ..Self::of::<C>() }
    }

    /// Whether `ringlab serve` offers its server.
    pub fn serves(&self) -> bool {
        self.has_server && self.server_info().is_some()
    }

    /// Lets `W` run in place of the pair unless `mode` is `paired`. It opens no socket, and so has
    /// no backend. Its parameters and metrics must be among the pair's.
    pub const fn or_alone<W: Workload>(self, mode: &'static Param, paired: &'static str) -> Self {
        Self { alone: Some(Alone { workload: ErasedWorkload::of::<W>(), mode, paired }), ..self }
    }

    /// Gives it `--dump`, which writes what `dump` makes of a point.
    pub const fn with_dump(self, dump: fn(&Params) -> Result<Vec<u8>>) -> Self {
        Self { dump: Some(dump), ..self }
    }

    /// Gives it subcommands of its own.
    pub const fn with_commands(self, commands: &'static [Command]) -> Self {
        Self { commands, ..self }
    }

    /// The subcommands that it adds to the command line.
    pub fn commands(&self) -> &'static [Command] {
        self.commands
    }

    /// Lets its parameters and tables depend on the point.
    pub const fn with_rules(self, rules: PointRules) -> Self {
        Self { rules: Some(rules), ..self }
    }

    /// Lets its addresses start with these, as in `grpc://lab:9000`.
    pub const fn with_schemes(self, schemes: &'static &'static [&'static str]) -> Self {
        Self { schemes, ..self }
    }

    /// Lets a lab's own workload of the same name, which may be older, stand in its place.
    pub const fn yielding(self) -> Self {
        Self { is_yielding: true, ..self }
    }

    /// These without any that [yield](Self::yielding) to another of them.
    pub fn without_displaced(all: &[Self]) -> Vec<Self> {
        let is_displaced = |own: &Self| {
            own.is_yielding
                && all
                    .iter()
                    .any(|other| !other.is_yielding && other.info().name == own.info().name)
        };
        all.iter().filter(|own| !is_displaced(own)).copied().collect()
    }

    /// What makes the bytes of `--dump`, if it has that.
    pub fn dump(&self) -> Option<impl Fn(&Params) -> Result<Vec<u8>> + use<>> {
        self.dump
    }

    /// The parameter that decides whether it has a backend and a client, and its value that does.
    pub fn mode(&self) -> Option<(&'static Param, &'static str)> {
        self.alone.map(|alone| (alone.mode, alone.paired))
    }

    /// What runs in place of the pair, given these parameters.
    fn alone(&self, given: &Params) -> Option<ErasedWorkload> {
        let is_chosen =
            |alone: &Alone| given.text(alone.mode).or(alone.mode.default) != Some(alone.paired);
        // A point of `ringlab serve` has no mode.
        self.alone
            .filter(|alone| is_chosen(alone) && given.get(LISTEN.name).is_none())
            .map(|alone| alone.workload)
    }

    /// The pair, unless this point has none.
    fn pair(&self, point: &Params) -> Option<Pair> {
        self.pair.filter(|_| self.alone(point).is_none())
    }

    /// The workload's name, and its own parameters and metrics.
    pub fn info(&self) -> &Info {
        self.main.info
    }

    /// The same of its server, as `ringlab serve` offers that.
    pub fn server_info(&self) -> Option<&Info> {
        self.pair.as_ref().filter(|pair| pair.hooks.stands_alone).map(|pair| pair.server.info)
    }

    /// The workload's [examples](Workload::EXAMPLES).
    pub fn examples(&self) -> &'static [&'static str] {
        self.main.examples
    }

    /// Those of its server.
    pub fn server_examples(&self) -> &'static [&'static str] {
        self.pair.map_or(&[], |pair| *pair.server.examples)
    }

    /// Every metric of its trials, the headline first.
    pub fn metrics(&self) -> impl Iterator<Item = Metric> + use<> {
        let of_pair = self.pair.map(|_| metric::OF_PAIR).into_iter().flatten();
        let own = self.info().metrics;
        let operation = own.first().and_then(|headline| headline.operation);
        let common = metric::common().map(move |metric| {
            if metric.name == metric::CPU_PER_OP.name {
                Metric { operation, ..metric }
            } else {
                metric
            }
        });
        own.iter().copied().chain(common).chain(of_pair).chain(self.socket_metrics())
    }

    fn socket_metrics(&self) -> impl Iterator<Item = Metric> + use<> {
        let own = self.info().metrics;
        metric::OF_SOCKETS
            .into_iter()
            .filter(|metric| own.iter().all(|own| own.name != metric.name))
    }

    /// Whether the default tables have a metric for a point.
    pub fn shows(&self, point: &Params, metric: &Metric) -> bool {
        if let Some(rules) = self.rules {
            return (rules.shows)(metric, point);
        }
        let is_headline = self.metrics().next().is_some_and(|first| first.name == metric.name);
        is_headline || (metric.shown && self.measures(point, metric))
    }

    /// Whether a metric says anything of a point.
    fn measures(&self, point: &Params, metric: &Metric) -> bool {
        let Some(alone) = self.alone(point) else { return true };
        let of_loop = [metric::SYSCALLS.each, metric::OPS_PER_TURN, metric::IDLE];
        let common =
            metric::common().filter(|own| of_loop.iter().all(|other| other.name != own.name));
        alone.info.metrics.iter().copied().chain(common).any(|own| own.name == metric.name)
    }
}

//! The commands of a run: checking them before any trial, and what they leave changed after the last.

use indexmap::{IndexMap, IndexSet};
use ringlab_engine::param::Params;
use ringlab_engine::{Entry, Error, Result, Site};

use super::Controller;
use super::check::BATCH;
use crate::exec::Notify;
use crate::exec::protocol::Query;
use crate::model::{Binary, BuildIdentity, Manifest, Plan, Settings, command, find_workload};

/// What a run's trials need to know of its commands. Without this, the controller runs none.
pub(super) struct RunCommands {
    pub(super) binaries: Vec<Binary>,
    /// Each host's settings in `run.json`. There are none if no command could change any.
    pub(super) recorded: Vec<Settings>,
    /// The same before the first trial, which may be that of a resumed run.
    pub(super) initial: Vec<Settings>,
    /// The teardowns whose last run failed, or was lost with its node.
    pub(super) unfinished: IndexSet<String>,
    /// Tells this run's hooks from those of others on the same host.
    pub(super) nonce: u64,
    pub(super) warn: Notify,
}

impl Controller {
    /// Refuses a plan that names a program which its host lacks. It runs nothing.
    pub(crate) fn find_programs(&mut self, workloads: &[Entry], plan: &Plan) -> Result<()> {
        let query = |workload, points| Query::FindPrograms { workload, points };
        self.ask_of_commands::<()>(workloads, plan, query, |_, _, ()| {})
    }

    /// Runs each binary of a plan to learn which build it is, and refuses one that can't take part.
    pub(crate) fn inspect_binaries(
        &mut self,
        workloads: &[Entry],
        plan: &Plan,
    ) -> Result<Vec<Binary>> {
        let mut all: Vec<Binary> = Vec::new();
        let query = |workload, points| Query::InspectBinaries { workload, points };
        let keep = |host: Option<&str>, paths: &IndexMap<_, _>, found: IndexMap<String, _>| {
            for (sent, identity) in found {
                let typed: &IndexSet<String> = &paths[&sent];
                for path in typed.iter().cloned() {
                    let (host, identity) =
                        (host.map(str::to_owned), BuildIdentity::clone(&identity));
                    let binary = Binary { path, host, identity };
                    if !all.contains(&binary) {
                        all.push(binary);
                    }
                }
            }
        };
        self.ask_of_commands(workloads, plan, query, keep)?;
        // Hosts may differ in their architecture, and so in the build ID.
        let is_rival = |one: &Binary, other: &Binary| {
            one.path == other.path && one.identity.facts()[..3] != other.identity.facts()[..3]
        };
        match all.iter().find_map(|one| Some((one, all.iter().find(|other| is_rival(one, other))?)))
        {
            Some((one, other)) => Err(Error::Usage(format!(
                "--binary: {} is another build than {}; copy one to each host",
                other.name(),
                one.name()
            ))),
            None => Ok(all),
        }
    }

    /// Puts a query to each host about its sites of the points that have commands. `take` gets the
    /// host's name, the binaries' paths as typed by their paths as sent, and the answer.
    fn ask_of_commands<T: serde::de::DeserializeOwned>(
        &mut self,
        workloads: &[Entry],
        plan: &Plan,
        query: impl Fn(String, Vec<(Params, Vec<Site>)>) -> Query,
        mut take: impl FnMut(Option<&str>, &IndexMap<String, IndexSet<String>>, T),
    ) -> Result<()> {
        for experiment in &plan.experiments {
            let workload = find_workload(workloads, &experiment.workload)?;
            let (mut placed, mut paths) = (Vec::new(), IndexMap::<_, IndexSet<_>>::new());
            for point in experiment.points.iter().filter(|point| point.skipped.is_none()) {
                if command::of_point(workload, &point.params).is_empty() {
                    continue;
                }
                let point = point.for_check();
                let sent = self.for_nodes(workload, &point.params);
                let binary = |params| workload.commands_of(params).binary.map(str::to_owned);
                if let Some((sent, typed)) = binary(&sent).zip(binary(&point.params)) {
                    paths.entry(sent).or_default().insert(typed);
                }
                placed.push((sent, self.sites(workload, &point.params)?));
            }
            for batch in placed.chunks(BATCH) {
                let answers: Vec<Result<T>> = self.ask(|host| {
                    let own = |(point, sites): &(Params, Vec<Site>)| {
                        let own = sites.iter().filter(|site| site.host == host);
                        (point.clone(), own.copied().collect())
                    };
                    query(workload.info().name.to_owned(), batch.iter().map(own).collect())
                })?;
                for (host, answer) in answers.into_iter().enumerate() {
                    let answer = answer
                        .map_err(|error| error.reworded(|cause| self.on_host(host, cause)))?;
                    take(self.is_remote().then(|| &*self.hosts[host].name), &paths, answer);
                }
            }
        }
        Ok(())
    }

    /// Lets trials run the commands of their points. `warn` is for what no record can hold.
    pub(crate) fn allow_commands(
        &mut self,
        workloads: &[Entry],
        manifest: &Manifest,
        warn: Notify,
    ) -> Result<()> {
        let mut changes_settings = false;
        for experiment in &manifest.plan.experiments {
            let workload = find_workload(workloads, &experiment.workload)?;
            changes_settings |= experiment.points.iter().any(|point| {
                let own = workload.commands_of(&point.params);
                own.setup.or(own.teardown).or(own.wrapper).or(own.client_wrapper).is_some()
            });
        }
        let initial: Vec<Settings> =
            if changes_settings { self.ask(|_| Query::Settings)? } else { Vec::new() };
        let machine =
            |host: usize| manifest.hosts.get(host).map_or(&manifest.machine, |own| &own.machine);
        self.commands = Some(RunCommands {
            binaries: manifest.binaries.clone(),
            recorded: (0..initial.len()).map(|host| Settings::of_machine(machine(host))).collect(),
            initial,
            unfinished: IndexSet::new(),
            nonce: fastrand::u64(..),
            warn,
        });
        Ok(())
    }

    /// Whether trials have a set-up, a teardown or a wrapper, or are compared with some that do.
    pub(super) fn has_hooks_or_wrappers(&self) -> bool {
        self.commands.as_ref().is_some_and(|run| !run.recorded.is_empty())
    }

    /// Warns of each setting that is no longer what it was before the first trial.
    pub(super) fn warn_of_changed_settings(&mut self) {
        let Some(RunCommands { initial, warn, .. }) = self.commands.take() else { return };
        if initial.is_empty() {
            return;
        }
        let lost: Vec<usize> = (0..initial.len()).filter(|&at| self.writer(at).is_none()).collect();
        let now = match &lost[..] {
            [] => self.ask::<Settings>(|_| Query::Settings),
            _ => Err(Error::Failed(format!("the node on {} is gone", self.spell(lost)))),
        };
        let now = match now {
            Ok(now) => now,
            Err(error) => return warn(&format!("the run may have left settings changed: {error}")),
        };
        for (host, (then, now)) in initial.iter().zip(now).enumerate() {
            for (name, value) in now.changed_from(then).0 {
                let Some(was) = then.0.get(&name) else { continue };
                let warning = format!(
                    "{name} is left at {value}, and was {was} before the run; set it back, and undo \
                     each --setup with a --teardown"
                );
                warn(&self.on_host(host, &warning));
            }
        }
    }

    /// A message with its host in front, if hosts were named.
    pub(super) fn on_host(&self, host: usize, message: &str) -> String {
        if self.is_remote() { format!("{}: {message}", self.spell([host])) } else { message.into() }
    }
}

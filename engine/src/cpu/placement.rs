//! Choosing a CPU for every thread of a trial.

use std::collections::HashMap;

use super::{Cpu, Topology, spell_list};
use crate::{Error, Result};

/// The order in which CPUs are handed out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Placement {
    /// Physical cores, node by node; then their siblings.
    Compact,
    /// Physical cores, from each node in turn; then their siblings.
    Spread,
    /// All siblings of one core before the next core.
    Smt,
}

/// What a trial asks for.
#[derive(Debug, Clone)]
pub(crate) struct Request {
    /// `None` asks for as many as there is room for.
    pub cores: Option<usize>,
    pub cpus: Option<Vec<usize>>,
    pub placement: Placement,
    /// Whether each core has a kernel thread that needs a CPU of its own.
    pub pollers: bool,
    pub oversubscribe: bool,
}

/// Where one core's threads run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct CoreCpus {
    pub worker: Cpu,
    pub poller: Option<Cpu>,
}

impl CoreCpus {
    pub fn all(&self) -> impl Iterator<Item = Cpu> {
        std::iter::once(self.worker).chain(self.poller)
    }
}

#[derive(Debug)]
pub(crate) struct Assignment {
    pub core_cpus: Vec<CoreCpus>,
    /// Why threads share CPUs, if they do.
    pub shortage: Option<String>,
}

impl Assignment {
    /// The CPU of each thread.
    pub fn cpus(&self) -> impl Iterator<Item = Cpu> {
        self.core_cpus.iter().flat_map(CoreCpus::all)
    }
}

impl Request {
    /// How many cores the trial has, whether or not they fit.
    pub fn cores_on(&self, cpus: usize) -> usize {
        let usable = self.cpus.as_ref().map_or(cpus, Vec::len);
        self.cores.unwrap_or((usable / (1 + usize::from(self.pollers))).max(1))
    }
}

pub(crate) fn place(topology: &Topology, request: &Request) -> Result<Assignment> {
    place_in(&ordered(topology, request.placement), request)
}

/// Hands out the CPUs of `order`, the first ones first.
pub(super) fn place_in(order: &[Cpu], request: &Request) -> Result<Assignment> {
    let usable = match &request.cpus {
        Some(ids) => ids.iter().map(|&id| find(order, id)).collect::<Result<_>>()?,
        None => order.to_vec(),
    };
    let cores = request.cores_on(order.len());
    let mut core_cpus: Vec<CoreCpus> = usable
        .iter()
        .cycle()
        .take(cores)
        .map(|&cpu| CoreCpus { worker: cpu, poller: None })
        .collect();
    let mut shortage = (cores > usable.len()).then(|| {
        let source = if request.cpus.is_some() { "--cpus lists" } else { "this process may use" };
        format!("{cores} cores need {cores} CPUs, and {source} {}", describe(&usable))
    });
    if request.pollers {
        place_pollers(&mut core_cpus, &usable, order);
        if 2 * cores > order.len() {
            shortage = Some(format!(
                "SQPOLL takes a CPU of its own for each core, which makes {} CPUs, and this \
                 process may use {}",
                2 * cores,
                describe(order)
            ));
        }
    }
    match shortage {
        Some(shortage) if !request.oversubscribe => Err(Error::Unavailable(format!(
            "{shortage}; use fewer --cores, or share CPUs with --oversubscribe"
        ))),
        _ => Ok(Assignment { core_cpus, shortage }),
    }
}

/// Workers are placed first, so that they have the same CPUs with pollers as without.
fn place_pollers(core_cpus: &mut [CoreCpus], preferred: &[Cpu], all: &[Cpu]) {
    let mut on_cpu = HashMap::<usize, usize>::new();
    let mut on_core = HashMap::<usize, usize>::new();
    for cpus in &*core_cpus {
        *on_cpu.entry(cpus.worker.id).or_default() += 1;
        *on_core.entry(cpus.worker.core).or_default() += 1;
    }
    let listed = preferred.iter().map(|cpu| (false, cpu));
    let candidates: Vec<(bool, &Cpu)> = listed.chain(all.iter().map(|cpu| (true, cpu))).collect();
    for cpus in core_cpus {
        let &(_, best) = candidates
            .iter()
            .min_by_key(|&&(unlisted, cpu)| {
                let threads = (on_cpu.get(&cpu.id).copied(), cpu.id == cpus.worker.id);
                (threads, unlisted, on_core.get(&cpu.core).copied(), cpu.node != cpus.worker.node)
            })
            .expect("a topology has a CPU");
        *on_cpu.entry(best.id).or_default() += 1;
        *on_core.entry(best.core).or_default() += 1;
        cpus.poller = Some(*best);
    }
}

pub(super) fn ordered(topology: &Topology, placement: Placement) -> Vec<Cpu> {
    let mut cpus = topology.cpus.clone();
    cpus.sort_by_key(|cpu| (cpu.node, cpu.package, cpu.core, cpu.id));
    // Ranks count only CPUs in the mask: one whose sibling is outside has the core to itself.
    let mut on_core = HashMap::<usize, usize>::new();
    let mut on_node = HashMap::<(usize, usize), usize>::new();
    let mut ranked: Vec<((usize, usize), Cpu)> = Vec::new();
    for cpu in cpus {
        let sibling = on_core.entry(cpu.core).and_modify(|rank| *rank += 1).or_default();
        let nth = on_node.entry((cpu.node, *sibling)).and_modify(|rank| *rank += 1).or_default();
        let rank = match placement {
            Placement::Compact => (*sibling, 0),
            Placement::Spread => (*sibling, *nth),
            Placement::Smt => (0, 0),
        };
        ranked.push((rank, cpu));
    }
    ranked.sort_by_key(|&(rank, _)| rank);
    ranked.into_iter().map(|(_, cpu)| cpu).collect()
}

fn find(cpus: &[Cpu], id: usize) -> Result<Cpu> {
    cpus.iter().copied().find(|cpu| cpu.id == id).ok_or_else(|| {
        Error::Unavailable(format!(
            "CPU {id} is outside this process's affinity mask, which has {}; choose --cpus among \
             those, or start ringlab under a wider taskset or cpuset",
            describe(cpus)
        ))
    })
}

fn describe(cpus: &[Cpu]) -> String {
    let mut ids: Vec<usize> = cpus.iter().map(|cpu| cpu.id).collect();
    ids.sort_unstable();
    format!("{} (CPU {})", ids.len(), spell_list(&ids))
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    /// Two sockets of four cores, numbered as Xeons and EPYCs are: CPU n and n + 8 are siblings.
    pub fn two_sockets(mask: impl IntoIterator<Item = usize>) -> Topology {
        let cpu = |id| Cpu { id, core: id % 8, node: id % 8 / 4, package: id % 8 / 4 };
        Topology { cpus: mask.into_iter().map(cpu).collect() }
    }

    pub fn request(cores: Option<usize>, placement: Placement) -> Request {
        Request { cores, cpus: None, placement, pollers: false, oversubscribe: false }
    }

    fn cpus(topology: &Topology, request: &Request) -> Vec<usize> {
        place(topology, request).unwrap().core_cpus.iter().map(|cpus| cpus.worker.id).collect()
    }

    fn pollers(topology: &Topology, request: &Request) -> Vec<usize> {
        place(topology, request).unwrap().core_cpus.iter().map(|s| s.poller.unwrap().id).collect()
    }

    #[test]
    fn each_placement_has_its_order() {
        let order = |placement| cpus(&two_sockets(0..16), &request(None, placement));
        assert_eq!(order(Placement::Compact), (0..16).collect::<Vec<_>>());
        assert_eq!(
            order(Placement::Spread),
            [0, 4, 1, 5, 2, 6, 3, 7, 8, 12, 9, 13, 10, 14, 11, 15]
        );
        assert_eq!(order(Placement::Smt), [0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15]);
    }

    #[test]
    fn the_order_follows_the_hardware_and_not_the_numbers() {
        // Neighbours are siblings, and cores alternate between the sockets.
        let cpu = |id| Cpu { id, core: id / 2 * 2, node: id / 2 % 2, package: id / 2 % 2 };
        let topology = Topology { cpus: (0..8).map(cpu).collect() };
        let order = |placement| cpus(&topology, &request(None, placement));
        assert_eq!(order(Placement::Compact), [0, 4, 2, 6, 1, 5, 3, 7]);
        assert_eq!(order(Placement::Spread), [0, 2, 4, 6, 1, 3, 5, 7]);
        assert_eq!(order(Placement::Smt), [0, 1, 4, 5, 2, 3, 6, 7]);
    }

    #[test]
    fn a_cpu_whose_sibling_is_masked_counts_as_a_physical_core() {
        let topology = two_sockets([1, 5, 9, 10]);
        assert_eq!(cpus(&topology, &request(None, Placement::Compact)), [1, 10, 5, 9]);
    }

    #[test]
    fn listed_cpus_are_used_in_order_and_must_be_in_the_mask() {
        let listed = Request { cpus: Some(vec![7, 2, 3]), ..request(Some(2), Placement::Compact) };
        assert_eq!(cpus(&two_sockets(0..16), &listed), [7, 2]);
        let error = place(&two_sockets(0..4), &listed).unwrap_err();
        assert!(matches!(&error, Error::Unavailable(why) if why.contains("CPU 7")), "{error}");
    }

    #[test]
    fn a_poller_gets_a_free_core_near_its_own() {
        let topology = two_sockets(0..16);
        let with_pollers =
            |cores, placement| Request { pollers: true, ..request(cores, placement) };
        assert_eq!(pollers(&topology, &with_pollers(Some(2), Placement::Spread)), [1, 5]);
        assert_eq!(pollers(&topology, &with_pollers(Some(3), Placement::Compact)), [3, 4, 5]);
        let all = pollers(&topology, &with_pollers(None, Placement::Compact));
        assert_eq!(all, (8..16).collect::<Vec<_>>());
        let listed =
            Request { cpus: Some(vec![0, 8]), ..with_pollers(Some(1), Placement::Compact) };
        assert_eq!(pollers(&topology, &listed), [8]);
    }

    #[test]
    fn too_many_threads_need_oversubscribe() {
        let topology = two_sockets(0..2);
        let three = request(Some(3), Placement::Compact);
        let two_polled = Request { pollers: true, ..request(Some(2), Placement::Compact) };
        for request in [three, two_polled] {
            assert!(
                place(&topology, &request).unwrap_err().to_string().contains("--oversubscribe")
            );
            let allowed = Request { oversubscribe: true, ..request };
            assert!(place(&topology, &allowed).unwrap().shortage.is_some());
            assert_eq!(cpus(&topology, &allowed)[..2], [0, 1]);
        }
    }
}

//! Warnings for hosts that are really parts of one machine.

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;

use ringlab_engine::options::{BACKEND, SERVER, TARGET};
use ringlab_engine::param::Params;
use ringlab_engine::{Report, Site, Warning, WarningKind};

use super::Controller;

const OWN_CPUS: &str = "give each its own CPUs, with --cpus and --client-cpus or a cpuset";

impl Controller {
    /// If hosts have one network stack, as two names of one machine have, or the nodes of a
    /// launcher that ignores its host. Network namespaces each have their own.
    pub(crate) fn loopback(&self) -> Option<Warning> {
        let nodes = self.nodes.iter().enumerate();
        let stacks =
            nodes.filter_map(|(host, node)| Some((host, node.handshake.network_namespace?)));
        let all_loopback = self.hosts.len() > 1
            && self.hosts.iter().all(|host| host.address.is_some_and(|ip| ip.is_loopback()));
        let hosts =
            self.sharing(stacks).or(all_loopback.then(|| self.spell(0..self.hosts.len())))?;
        let message = format!(
            "{hosts} share a machine and its network stack, so what they send each other stays on \
             loopback and crosses no network; check the names, and that --launcher goes to {{host}}"
        );
        Some(Warning::new(WarningKind::Loopback, message))
    }

    /// If the only host was given an address, which no traffic then uses.
    pub(super) fn unused_address(&self, point: &Params) -> Option<Warning> {
        let [host] = self.hosts() else { return None };
        let has_server = [BACKEND, SERVER].iter().any(|param| point.get(param.name).is_some());
        let has_both_ends = has_server && point.get(TARGET.name).is_none();
        let address = host.address.filter(|ip| has_both_ends && !ip.is_loopback())?;
        let message = format!(
            "one host runs the whole trial over its loopback, and nothing goes to {address}; name a \
             second host to measure a network"
        );
        Some(Warning::new(WarningKind::Loopback, message))
    }

    /// Advice for hosts that may use the same CPUs, before any trial has chosen.
    pub(crate) fn common_cpus(&self) -> Option<String> {
        let nodes = self.nodes.iter().enumerate();
        let usable =
            nodes.flat_map(|(host, node)| node.handshake.cpus.iter().map(move |cpu| (host, cpu)));
        Some(format!("{} share a machine and its CPUs; {OWN_CPUS}", self.sharing(usable)?))
    }

    /// If the processes of different hosts pinned threads to one CPU.
    pub(super) fn shared_cpus(&self, processes: &[(Site, Report)]) -> Option<Warning> {
        let pinned = processes
            .iter()
            .flat_map(|(site, report)| report.threads.iter().map(|thread| (site.host, thread.cpu)));
        let hosts = self.sharing(pinned)?;
        let message =
            format!("{hosts} share a machine, and pinned threads to the same CPUs; {OWN_CPUS}");
        Some(Warning::new(WarningKind::Oversubscribed, message))
    }

    /// Names the hosts that use a resource which another host of the same machine uses too.
    fn sharing<R: Eq + Hash>(&self, claims: impl Iterator<Item = (usize, R)>) -> Option<String> {
        let mut users: HashMap<_, BTreeSet<usize>> = HashMap::new();
        for (host, resource) in claims {
            if let Some(machine) = &self.nodes[host].handshake.boot_id {
                users.entry((machine, resource)).or_default().insert(host);
            }
        }
        let hosts: BTreeSet<usize> =
            users.into_values().filter(|own| own.len() > 1).flatten().collect();
        (!hosts.is_empty()).then(|| self.spell(hosts))
    }
}

//! Hosts that are parts of one machine, and the warnings that this calls for.

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;

use ringlab_engine::options::{BACKEND, TARGET};
use ringlab_engine::param::Params;
use ringlab_engine::{Report, Site};

use super::Fleet;

impl Fleet {
    /// A warning if hosts have one network stack, as two names of one machine have, or the nodes of
    /// a launcher that goes nowhere. Namespaces each have their own.
    pub(crate) fn loopback(&self) -> Option<String> {
        let stack = |host: usize| {
            let identity = self.identity(host);
            identity.boot_id.as_ref().zip(identity.network_namespace.as_ref())
        };
        let all = 0..self.hosts().len();
        let mut sharing = with_a_common_key(all.clone().filter_map(|own| Some((own, stack(own)?))));
        let is_loopback =
            |&host: &usize| self.hosts()[host].address.is_some_and(|ip| ip.is_loopback());
        if sharing.is_empty() && all.len() > 1 && all.clone().all(|host| is_loopback(&host)) {
            sharing.extend(all);
        }
        (!sharing.is_empty()).then(|| {
            format!(
                "{} share a machine and its network stack, so what they send each other stays on \
                 loopback and crosses no network; check the names, and that --launcher goes to {{host}}",
                self.spell(sharing)
            )
        })
    }

    /// A warning if the only host was given an address, which no traffic then uses.
    pub(super) fn unused_address(&self, point: &Params) -> Option<String> {
        let [host] = self.hosts() else { return None };
        let has_both_ends = point.get(BACKEND.name).is_some() && point.get(TARGET.name).is_none();
        let address = host.address.filter(|ip| has_both_ends && !ip.is_loopback())?;
        Some(format!(
            "one host runs the whole trial over its loopback, and nothing goes to {address}; name a \
             second host to measure a network"
        ))
    }

    /// Advice for hosts of one machine that may use the same CPUs, before any trial has chosen.
    pub(crate) fn common_cpus(&self) -> Option<String> {
        let usable = self.hosts().iter().enumerate().flat_map(|(place, host)| {
            let machine = self.identity(place).boot_id.as_ref();
            let cpus = host.machine["topology"].as_array().into_iter().flatten();
            cpus.filter_map(move |cpu| Some((place, (machine?, cpu["id"].as_u64()?))))
        });
        let sharing = with_a_common_key(usable);
        (!sharing.is_empty()).then(|| {
            format!(
                "{} share a machine and its CPUs; give each its own, with --cpus and --client-cpus \
                 or a cpuset",
                self.spell(sharing)
            )
        })
    }

    /// A warning if the processes of different hosts pinned threads to one CPU of one machine.
    pub(super) fn shared_cpus(&self, processes: &[(Site, Report)]) -> Option<String> {
        let pinned = processes.iter().flat_map(|(site, report)| {
            let machine = self.identity(site.host).boot_id.as_ref();
            report.threads.iter().filter_map(move |own| Some((site.host, (machine?, own.cpu))))
        });
        let sharing = with_a_common_key(pinned);
        (!sharing.is_empty()).then(|| {
            format!(
                "{} share a machine, and pinned threads to the same CPUs; give each its own CPUs, \
                 with --cpus and --client-cpus or a cpuset",
                self.spell(sharing)
            )
        })
    }
}

/// The hosts that have a key which another host has too.
fn with_a_common_key<K: Eq + Hash>(keys: impl Iterator<Item = (usize, K)>) -> BTreeSet<usize> {
    let mut owners: HashMap<K, BTreeSet<usize>> = HashMap::new();
    for (host, key) in keys {
        owners.entry(key).or_default().insert(host);
    }
    owners.into_values().filter(|hosts| hosts.len() > 1).flatten().collect()
}

//! The hosts of a run, and what its points need of them.

use std::io;
use std::net::{IpAddr, ToSocketAddrs};

use ringlab_engine::options::{CLIENT_PREFIX, CORES};
use ringlab_engine::param::{ITEM_SEPARATOR, Value, parse_ip};
use ringlab_engine::{Entry, Error, Result, Role};

use super::Setting;
use super::hostlist::{self, MOST_HOSTS};
use crate::model::{Host, Plan, find_workload};

/// The option that gives each core a kernel thread, which needs a CPU of its own.
const POLLERS: &str = "uring_sqpoll";

/// Reads `NAME[=ADDRESS],…`, where both may be Slurm host lists. The items of a file's list may hold commas.
pub(crate) fn parse_hosts(setting: &Setting) -> Result<Vec<Host>> {
    parse_with(setting, |name| Ok((name, 0).to_socket_addrs()?.map(|own| own.ip()).collect()))
}

type LookUp = fn(&str) -> io::Result<Vec<IpAddr>>;

pub(super) fn parse_with(setting: &Setting, look_up: LookUp) -> Result<Vec<Host>> {
    let items = named(&setting.text).map_err(|problem| setting.error(problem))?;
    let mut found: Vec<(&str, Vec<IpAddr>)> = Vec::new();
    for (name, address) in &items {
        let (name, address) = (name.as_str(), address.as_deref());
        if found.iter().any(|(other, _)| *other == name) {
            return Err(setting.error(format!("'{name}' is there twice; name each host once")));
        }
        let addresses = match address {
            None if items.len() == 1 => Ok(Vec::new()),
            // ssh takes USER@HOST.
            _ => {
                resolve(address.unwrap_or_else(|| name.rsplit('@').next().unwrap_or(name)), look_up)
            }
        };
        let addresses = addresses.map_err(|problem| {
            setting.error(format!(
                "{problem}; say where the other hosts reach it, as NAME=ADDRESS: {name}=10.0.0.1"
            ))
        })?;
        found.push((name, addresses));
    }
    let of_family = |is_v4| {
        let pick =
            |(_, own): &(_, Vec<IpAddr>)| own.iter().copied().find(|ip| ip.is_ipv4() == is_v4);
        found.iter().map(pick).collect::<Option<Vec<IpAddr>>>()
    };
    let addresses = of_family(true).or_else(|| of_family(false)).unwrap_or_default();
    if addresses.is_empty() && found.len() > 1 {
        return Err(setting.error(
            "some hosts have only IPv4 and others only IPv6; give all one kind, as NAME=ADDRESS",
        ));
    }
    for (place, address) in addresses.iter().enumerate() {
        if let Some(first) = addresses[..place].iter().position(|other| other == address) {
            return Err(setting.error(format!(
                "'{}' and '{}' both have the address {address}; give each its own, as NAME=ADDRESS",
                found[first].0, found[place].0
            )));
        }
    }
    let host = |(place, (name, _)): (usize, &(&str, _))| Host {
        name: (*name).to_owned(),
        address: addresses.get(place).copied(),
        machine: serde_json::Value::Null,
    };
    Ok(found.iter().enumerate().map(host).collect())
}

/// Each host's name, and its address if that is given.
fn named(text: &str) -> std::result::Result<Vec<(String, Option<String>)>, String> {
    let items = if text.contains(ITEM_SEPARATOR) {
        text.split(ITEM_SEPARATOR).collect()
    } else {
        hostlist::split(text.trim())
    };
    let mut hosts = Vec::new();
    for item in items.into_iter().map(str::trim) {
        let (name, address) = item
            .rsplit_once('=')
            .map_or((item, None), |(name, own)| (name.trim(), Some(own.trim())));
        if name.is_empty() {
            return Err("a host has no name; write a,b or a=10.0.0.1,b=10.0.0.2".to_owned());
        }
        if holds_address(name) || address.is_none() && holds_names(name) {
            return Err(format!("'{item}' is more than one host; part them with commas"));
        }
        let names = hostlist::expand(name)?;
        let addresses = address.map(hostlist::expand).transpose()?;
        if addresses.as_ref().is_some_and(|own| own.len() != names.len()) {
            return Err(format!(
                "'{item}' has not as many addresses as names; write node[1-2]=10.0.0.[1-2]"
            ));
        }
        let mut addresses = addresses.into_iter().flatten();
        for mut name in names {
            // No launcher knows a host by the prefix length that `ip address` prints.
            if name.contains('/')
                && let Some(ip) = parse_ip(&name)?
            {
                name = ip.to_string();
            }
            hosts.push((name, addresses.next()));
        }
        if hosts.len() > MOST_HOSTS {
            return Err(hostlist::too_many());
        }
    }
    Ok(hosts)
}

/// Whether a name has swallowed another host, as in `a=10.0.0.1 b=10.0.0.2`.
fn holds_address(name: &str) -> bool {
    let ends = |c: char| c.is_whitespace() || "=;[]/".contains(c);
    let rest = name.split_once('=').map_or("", |(_, rest)| rest);
    rest.split(ends).any(|word| word.parse::<IpAddr>().is_ok())
}

/// Whether it is names with spaces between them, which `srun` would take for a list.
fn holds_names(name: &str) -> bool {
    let is_name =
        |word: &str| word.chars().all(|c| c.is_ascii_alphanumeric() || "-._@".contains(c));
    let words = || name.split([' ', '\t', '\n', ';']);
    words().count() > 1 && words().all(is_name)
}

/// Loopback counts only where it is spelled out, as many machines map their own name to it.
fn resolve(text: &str, look_up: LookUp) -> std::result::Result<Vec<IpAddr>, String> {
    let is_usable = |ip: &IpAddr| match ip {
        _ if ip.is_unspecified() || ip.is_multicast() => false,
        IpAddr::V4(ip) => !ip.is_broadcast(),
        IpAddr::V6(ip) => !ip.is_unicast_link_local(),
    };
    // An interface follows only a link-local address.
    let bare = text.split_once('%').map_or(text, |(ip, _)| ip.trim_start_matches('['));
    if let Some(ip) = parse_ip(bare)?.map(|ip| ip.to_canonical()) {
        let unusable = || format!("{ip} is a wildcard, multicast or link-local address");
        return is_usable(&ip).then(|| vec![ip]).ok_or_else(unusable);
    }
    let found = look_up(text).map_err(|error| format!("could not resolve '{text}' ({error})"))?;
    let usable: Vec<IpAddr> =
        found.into_iter().filter(|ip| is_usable(ip) && !ip.is_loopback()).collect();
    if usable.is_empty() {
        return Err(format!("'{text}' resolves to loopback, or to nothing that a host can reach"));
    }
    Ok(usable)
}

/// The most CPUs that a point needs on one of the hosts.
pub(crate) fn cpus_needed(
    workloads: &[Entry],
    plan: &Plan,
    hosts: &[Host],
    host: usize,
) -> Result<usize> {
    let addresses: Vec<IpAddr> = hosts.iter().filter_map(|host| host.address).collect();
    let mut most = 1;
    for experiment in &plan.experiments {
        let workload = find_workload(workloads, &experiment.workload)?;
        for point in &experiment.points {
            // A point that has no sites is refused or skipped by the check.
            let sites = workload.sites(&point.params, &addresses).unwrap_or_default();
            let mut needed = 0;
            for site in sites.iter().filter(|site| site.host == host) {
                let prefix = if site.role == Role::Client { CLIENT_PREFIX } else { "" };
                let value = |name| point.params.get(&format!("{prefix}{name}"));
                let Some(&Value::Number(cores)) = value(CORES.name) else {
                    return Err(Error::Usage(format!(
                        "--launcher: {{cpus}} has no number with --{}cores all or auto; give a number of \
                         cores, or write the launcher's own option for a whole host",
                        prefix.replace('_', "-")
                    )));
                };
                needed += cores as usize
                    * (1 + usize::from(value(POLLERS) == Some(&Value::Switch(true))));
            }
            most = most.max(needed);
        }
    }
    Ok(most)
}

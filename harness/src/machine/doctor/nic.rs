//! The network interface that has a host's data address.

use std::net::IpAddr;

use ringlab_engine::host;

use super::Finding;
use crate::machine::files::Root;
use crate::machine::network::{self, Interface};
use crate::text::{counted, grouped};

/// Runs on the host itself.
pub(super) fn check(host: &str, address: IpAddr) -> Finding {
    // No interface has an address such as 127.0.0.2.
    let Some(name) = host::interface_with(address) else {
        return Finding::check(host, &address.to_string(), false, "");
    };
    let cpus = std::thread::available_parallelism().map_or(1, usize::from);
    let mut processes = procfs::process::all_processes().into_iter().flatten().flatten();
    let has_irqbalance = processes.any(|own| own.stat().is_ok_and(|it| it.comm == "irqbalance"));
    finding(host, address, &network::interface(&Root("/".into()), name), cpus, has_irqbalance)
}

fn finding(host: &str, address: IpAddr, nic: &Interface, cpus: usize, irqbalance: bool) -> Finding {
    let name = &nic.name;
    let mut facts = vec![format!("{address} on {name}")];
    facts.push(nic.driver.as_ref().map_or("virtual".into(), |own| format!("driver {own}")));
    facts.extend(nic.speed_mbit_per_s.map(|speed| format!("{} Mbit/s", grouped(speed))));
    facts.extend(nic.mtu.map(|mtu| format!("MTU {mtu}")));
    facts.push(counted(nic.receive_queues, "receive queue"));
    facts.push(counted(nic.send_queues, "send queue"));
    let mut advice = Vec::new();
    if nic.receive_queues == 1 && cpus > 1 {
        advice.push(format!(
            "one CPU takes all its interrupts, so add queues with ethtool -L {name}"
        ));
    }
    if irqbalance {
        advice
            .push("irqbalance moves its interrupts during a run, so stop that and pin them".into());
    }
    let is_problem = nic.driver.is_some() && !advice.is_empty();
    Finding::check(host, &facts.join(", "), is_problem, &advice.join("; "))
}

#[cfg(test)]
mod tests {
    use super::super::Verdict;
    use super::*;

    #[test]
    fn only_a_real_card_gets_advice() {
        let finding = |driver: Option<&str>, receive_queues, has_irqbalance| {
            let mut nic = Interface::default();
            (nic.name, nic.driver) = ("eth1".to_owned(), driver.map(str::to_owned));
            nic.receive_queues = receive_queues;
            finding("a", [10, 0, 0, 1].into(), &nic, 8, has_irqbalance)
        };
        assert_eq!(finding(Some("ice"), 8, false).verdict, Verdict::Fine);
        assert_eq!(finding(None, 1, true).verdict, Verdict::Fine);
        assert!(finding(Some("ice"), 1, false).detail.ends_with("ethtool -L eth1"));
        assert!(finding(Some("ice"), 8, true).detail.contains("irqbalance"));
    }
}

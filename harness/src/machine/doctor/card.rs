//! The interface that carries a host's data address.

use std::fs;
use std::net::IpAddr;

use ringlab_engine::host;
use serde::{Deserialize, Serialize};

use super::Finding;
use crate::machine::{self, Interface};
use crate::text::{counted, grouped};

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Card {
    #[serde(flatten)]
    interface: Interface,
    cpus: usize,
    has_irqbalance: bool,
}

impl Card {
    /// There is none for an address that no interface has, such as 127.0.0.2.
    pub fn with(address: IpAddr) -> Option<Self> {
        Some(Self {
            interface: machine::interface(host::interface_with(address)?),
            cpus: std::thread::available_parallelism().map_or(1, usize::from),
            has_irqbalance: is_running("irqbalance"),
        })
    }

    pub fn finding(&self, host: &str, address: IpAddr) -> Finding {
        let Interface { name, driver, mtu, speed_mbit_per_s, receive_queues, send_queues, .. } =
            &self.interface;
        let facts = [
            Some(format!("{address} on {name}")),
            Some(driver.as_ref().map_or("virtual".into(), |own| format!("driver {own}"))),
            speed_mbit_per_s.map(|speed| format!("{} Mbit/s", grouped(speed))),
            mtu.map(|mtu| format!("MTU {mtu}")),
            Some(counted(*receive_queues, "receive queue")),
            Some(counted(*send_queues, "send queue")),
        ];
        let advice = [
            (*receive_queues == 1 && self.cpus > 1).then(|| {
                format!("one CPU takes all its interrupts, so add queues with ethtool -L {name}")
            }),
            self.has_irqbalance.then(|| {
                "irqbalance moves its interrupts during a run, so stop that and pin them".to_owned()
            }),
        ];
        let [state, advice] = [(&facts[..], ", "), (&advice[..], "; ")].map(|(parts, between)| {
            parts.iter().flatten().map(String::as_str).collect::<Vec<_>>().join(between)
        });
        Finding::check(host, &state, driver.is_some() && !advice.is_empty(), &advice)
    }
}

fn is_running(program: &str) -> bool {
    let mut processes = fs::read_dir("/proc").into_iter().flatten().flatten();
    processes.any(|process| {
        fs::read_to_string(process.path().join("comm")).is_ok_and(|name| name.trim() == program)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_real_card_gets_advice() {
        let finding = |driver: Option<&str>, receive_queues, has_irqbalance| {
            let mut interface = Interface::default();
            (interface.name, interface.driver) = ("eth1".to_owned(), driver.map(str::to_owned));
            interface.receive_queues = receive_queues;
            Card { interface, cpus: 8, has_irqbalance }.finding("a", [10, 0, 0, 1].into())
        };
        assert_eq!(finding(Some("ice"), 8, false).verdict, "fine");
        assert_eq!(finding(None, 1, true).verdict, "fine");
        assert!(finding(Some("ice"), 1, false).detail.ends_with("ethtool -L eth1"));
        assert!(finding(Some("ice"), 8, true).detail.contains("irqbalance"));
    }
}

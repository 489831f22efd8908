//! Loopback, and the interfaces that have a device behind them.

use indexmap::IndexMap;
use serde::Serialize;

use super::files::Root;

#[derive(Debug, Default, Serialize)]
pub(super) struct Interface {
    pub name: String,
    pub driver: Option<String>,
    pub mtu: Option<u64>,
    pub speed_mbit_per_s: Option<u64>,
    pub receive_queues: usize,
    pub send_queues: usize,
    /// The mask of CPUs to which the first queue's packets are steered.
    rps_cpus: Option<String>,
    /// The CPUs of each interrupt.
    interrupt_affinity: IndexMap<String, Option<String>>,
}

pub(super) fn interfaces(root: &Root) -> Vec<Interface> {
    // A host of containers has hundreds of virtual ones.
    let mut names = root.list("sys/class/net");
    names.retain(|name| name == "lo" || root.exists(&format!("sys/class/net/{name}/device")));
    names.into_iter().map(|name| interface(root, name)).collect()
}

pub(super) fn interface(root: &Root, name: String) -> Interface {
    let path = |file: &str| format!("sys/class/net/{name}/{file}");
    let number = |file| root.read(&path(file))?.parse().ok();
    let queues = root.list(&path("queues"));
    let count = |kind| queues.iter().filter(|queue| queue.starts_with(kind)).count();
    // A virtio device's interrupts belong to the PCI device above it.
    let mut interrupts = root.list(&path("device/msi_irqs"));
    if interrupts.is_empty() {
        interrupts = root.list(&path("device/../msi_irqs"));
    }
    let affinity = |irq: String| {
        let cpus = root.read(&format!("proc/irq/{irq}/smp_affinity_list"));
        (irq, cpus)
    };
    Interface {
        driver: root.link(&path("device/driver")),
        mtu: number("mtu"),
        speed_mbit_per_s: number("speed"),
        receive_queues: count("rx-"),
        send_queues: count("tx-"),
        rps_cpus: root.read(&path("queues/rx-0/rps_cpus")),
        interrupt_affinity: interrupts.into_iter().map(affinity).collect(),
        name,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::files::fake_root;
    use super::*;

    #[test]
    fn a_card_has_its_driver_queues_and_interrupts() {
        let (folder, root) = fake_root(&[
            ("sys/class/net/eth0/mtu", "9000\n"),
            ("sys/class/net/eth0/speed", "-1\n"),
            ("sys/class/net/eth0/queues/rx-0/rps_cpus", "00\n"),
            ("sys/class/net/eth0/queues/rx-1/rps_cpus", "00\n"),
            ("sys/class/net/eth0/queues/tx-0/xps_cpus", "01\n"),
            ("sys/class/net/eth0/device/msi_irqs/99", "msix\n"),
            ("proc/irq/99/smp_affinity_list", "4-5\n"),
            ("sys/class/net/veth1/mtu", "1500\n"),
        ]);
        let driver = folder.path().join("sys/class/net/eth0/device/driver");
        std::os::unix::fs::symlink("../../drivers/ice", driver).unwrap();
        let expected = json!([{
            "name": "eth0", "driver": "ice", "mtu": 9000, "speed_mbit_per_s": null,
            "receive_queues": 2, "send_queues": 1, "rps_cpus": "00",
            "interrupt_affinity": {"99": "4-5"},
        }]);
        assert_eq!(json!(interfaces(&root)), expected);
    }
}

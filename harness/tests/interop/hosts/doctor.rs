//! `ringlab doctor --hosts` on networks with known faults.

use super::network::Network;

#[test]
fn the_doctor_names_the_pairs_that_fail_and_leaves_nothing_open() {
    let Some(network) = Network::of(3) else { return };
    let doctor = || network.ringlab(&format!("doctor {}", network.hosts()));
    let healthy =
        doctor().exits(0).prints("fine h2 10.2.0.2 on data, virtual, 10,000 Mbit/s, MTU 1500");
    healthy
        .prints("works UDP both ways in 3 pairs works TCP both ways in 3 pairs works full packets");

    let stray = network.ringlab("doctor --hosts h1=10.2.0.1,h2=10.2.0.2,h3=10.2.0.9").exits(1);
    stray.prints("fails h3 could not listen on 10.2.0.9").prints("works UDP both ways in 1 pair");

    network.on("h1", "ip link set data mtu 9000");
    doctor()
        .exits(0)
        .prints("advice full packets host h1 to hosts h2, h3: datagrams of 8972 bytes");
    network.on("h1", "ip link set data mtu 1500");

    network.drop_at("h3", "ip saddr 10.2.0.1 meta l4proto udp");
    network.drop_at("h2", "iifname data tcp flags == syn");
    let faults = doctor().exits(1).prints("fails UDP host h1 to host h3: no answer in 2 s; check");
    let faults = faults.prints("fails TCP hosts h1, h3 to host h2: no answer in 2 s; check");
    // The answers from h1 don't reach h3 either.
    assert_eq!(faults.stdout.matches("fails").count(), 3, "{}", faults.stdout);
    network.await_silence();
}

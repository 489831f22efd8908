//! How nodes get to their hosts: ssh, `ip netns exec` and Slurm.

use super::count;
use super::network::Network;
use crate::support::await_some;

const SRUN: &str = "srun --nodes=1 --ntasks=1 --cpus-per-task={cpus} --cpu-bind=none --unbuffered --nodelist={host}";

#[test]
fn a_sweep_logs_in_once_to_each_host_whatever_that_prints() {
    let Some(network) = Network::of(2) else { return };
    network.lab.write("etc/ssh/banner", "Authorised use only\n");
    network.lab.write("home/.ssh/rc", r#"printf 'Welcome!\n{"hello": 1}\n\377 no line break'"#);
    assert!(network.shell("ssh h1 true 2>&1 | tr -d '\\377'").contains("only\nWelcome!"));

    let sweep = "--backend epoll,io_uring --rate 50% --repeat 2 --duration 100ms --warmup 20ms";
    let run = network.run(&format!("echo {} {sweep} --format json", network.hosts()));
    assert_eq!(run.json()["comparisons"][0]["other"]["backend"], "io_uring");
    let statuses = network.lab.statuses();
    assert!(statuses.len() >= 4 && statuses.iter().all(|status| status == "ok"), "{statuses:?}");
    assert_eq!([network.logins("h1"), network.logins("h2")], [2, 1]);
    network.ringlab("compare run run").exits(0);
}

#[test]
fn a_terminal_or_a_command_in_the_ssh_configuration_does_no_harm() {
    let Some(network) = Network::of(1) else { return };
    let args = "exchange --hosts h1 --receives 2000";
    network.lab.write("home/.ssh/config", "RequestTTY force\nRemoteCommand tmux attach\n");
    network.trial(args);
    network.lab.write("home/.ssh/config", "RequestTTY force\n");
    let own = network.run(&format!("{args} --launcher 'ssh {{host}} {{command}}'"));
    let said = own.exits(1).says("ssh -T").stderr;
    assert!(!said.contains("--remote-binary"), "{said}");
}

#[test]
fn only_hosts_with_one_network_stack_are_called_loopback() {
    let Some(network) = Network::of(2) else { return };
    let warnings = |args: &str| {
        let load = "echo --backend epoll --rate 200 --duration 200ms";
        network.trial(&format!("{load} {args}"))["warnings"].to_string()
    };
    assert!(!warnings("--hosts 'h[1-2]=10.2.0.[1-2]/24'").contains("loopback"));
    assert!(warnings("--hosts h1=10.2.0.1,10.1.0.1").contains("stays on loopback"));
    let stuck = "--hosts h1=10.2.0.1,h2=10.1.0.1 --launcher 'ip netns exec h1'";
    assert!(warnings(stuck).contains("hosts h1, h2 share a machine and its network stack"));
}

#[test]
fn a_link_local_target_is_reached_by_its_interface_on_every_protocol() {
    let Some(network) = Network::of(2) else { return };
    network.on("h1", "ip address add fe80::1/64 dev data nodad");
    network.on("h2", "ip address add fe80::2/64 dev data nodad");
    for (workload, server, scheme) in
        [("echo", "echo", "tcp"), ("echo", "echo", "udp"), ("admission", "grpc", "grpc")]
    {
        let address = format!("{scheme}://[fe80::1%data]:7000");
        let serve = format!("\"$0\" serve {server} --backend epoll --listen '{address}'");
        network.lab.write("served", "");
        let pid = network.shell(&format!("ip netns exec h1 {serve} >served 2>&1 & echo $!"));
        await_some("the server", || network.lab.read("served").contains("listening").then_some(()));
        for (host, is_local) in [("h2", false), ("h1", true)] {
            let load = format!("--target '{address}' --rate 100 --connections 2 --duration 200ms");
            let record = network.trial(&format!("{workload} {load} --hosts {host}"));
            assert!(count(&record, "ok") > 0 && count(&record, "ok") == count(&record, "offered"));
            assert_eq!(record["warnings"].to_string().contains("stays on loopback"), is_local);
        }
        network.shell(&format!("kill {pid}"));
        await_some("its end", || network.lab.read("served").contains("stopped").then_some(()));
    }
}

#[test]
fn a_path_stays_one_word_in_the_remote_shell() {
    let Some(network) = Network::of(1) else { return };
    let path = network.lab.path("it's a $(touch made) `b` c;d");
    std::os::unix::fs::symlink(crate::support::BINARY, &path).unwrap();
    network.lab.write("path", path.to_str().unwrap());
    network.trial(r#"exchange --hosts h1 --receives 2000 --remote-binary "$(cat path)""#);
    assert_eq!(network.lab.names_in("home"), [".ssh"]);
}

#[test]
fn a_host_that_cannot_take_part_is_named_before_any_trial() {
    let Some(network) = Network::of(2) else { return };
    for (args, [who, remedy]) in [
        ("--hosts h1,h2 --remote-binary /no/ringlab", ["host h1", "--remote-binary"]),
        ("--hosts h1,h9=10.2.0.9", ["host h9", "Could not resolve hostname"]),
        ("--hosts h1=10.2.0.1,h2=10.2.0.7", ["host h2", "NAME=ADDRESS"]),
    ] {
        network.run(&format!("exchange {args}")).exits(1).says(who).says(remedy);
        assert!(!network.lab.path("run/trials.jsonl").exists(), "{args}");
    }
    network.await_silence();
}

#[test]
fn ip_netns_exec_needs_no_login() {
    let Some(network) = Network::of(2) else { return };
    let launcher = "--launcher 'ip netns exec {host}'";
    let record = network.trial(&format!("exchange {} {launcher} --receives 5000", network.hosts()));
    assert!(network.counter("h2", "UdpInDatagrams") >= count(&record, "received") / 3);
    assert_eq!(network.logins("h1") + network.logins("h2"), 0);
}

#[test]
fn srun_gets_one_job_for_a_run_and_gives_it_back() {
    let Some(network) = Network::of(1) else { return };
    network.start_slurm();
    let hosts = format!("--hosts h1 --launcher '{SRUN}'");
    network.run(&format!("exchange {hosts} --receives 2000 --repeat 3")).exits(0);
    assert_eq!(network.lab.statuses(), ["ok"; 3]);
    assert!(network.counter("h1", "UdpInDatagrams") >= 6000);
    let jobs = || network.shell("squeue --noheader --states all --format '%T %C'");
    await_some("the job's end", || (jobs() == "COMPLETED 1\n").then_some(()));

    let running = network.start(&format!("exchange {hosts} --duration 60s"));
    network.await_traffic("h1");
    network.shell("kill -KILL $(cat pid)");
    running.finish();
    network.await_silence();
    await_some("an empty queue", || network.shell("squeue --noheader").is_empty().then_some(()));
}

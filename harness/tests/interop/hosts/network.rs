//! Hosts that are network namespaces, each with an sshd and a clock of its own. See `build.sh`.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use serde_json::Value;

use crate::support::{BINARY, Finished, Lab, Running, await_some, finish, list, skip};

const SCRIPTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/interop/hosts");

pub struct Network {
    pub lab: Lab,
    count: usize,
    /// All ends when its stdin closes, which it does even if the tests are killed.
    keeper: Child,
    /// The first process of the namespaces.
    first: String,
}

impl Network {
    /// Gives `None` and says so without root.
    pub fn of(count: usize) -> Option<Self> {
        if !rustix::process::geteuid().is_root() {
            skip("hosts in network namespaces need root");
            return None;
        }
        let lab = Lab::new();
        let mut unshare =
            lab.program("unshare", "--net --mount --uts --pid --fork --kill-child --mount-proc");
        unshare.arg(format!("{SCRIPTS}/build.sh")).arg(count.to_string());
        let mut keeper = unshare.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(keeper.stdout.take().unwrap()).lines();
        assert_eq!(lines.next().expect("build.sh failed").unwrap(), "ready");
        let children = format!("/proc/{0}/task/{0}/children", keeper.id());
        let first = std::fs::read_to_string(children).unwrap().trim().to_owned();
        Some(Self { lab, count, keeper, first })
    }

    /// The option that names every host, with its data address.
    pub fn hosts(&self) -> String {
        let hosts: Vec<_> = (1..=self.count).map(|n| format!("h{n}=10.2.0.{n}")).collect();
        format!("--hosts {}", hosts.join(","))
    }

    /// Lines of shell on the controller, where `$0` is ringlab.
    fn script(&self, script: &str) -> Command {
        let enter = format!("--target {} --net --mount --uts --pid --wd sh -ec", self.first);
        let mut command = self.lab.program("nsenter", &enter);
        command.args([script, BINARY]).env_remove("SSH_AUTH_SOCK");
        command
    }

    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        finish(&mut self.script(script)).exits(0).stdout
    }

    #[track_caller]
    pub fn on(&self, host: &str, command: &str) -> String {
        self.shell(&format!("ip netns exec {host} {command}"))
    }

    pub fn start_slurm(&self) {
        // Its daemons would hold a pipe open.
        let mut command = self.script("exec \"$1\"");
        assert!(command.arg(format!("{SCRIPTS}/slurm.sh")).status().unwrap().success());
    }

    pub fn ringlab(&self, args: &str) -> Finished {
        self.lab.start(self.script(&format!("exec \"$0\" {args}"))).finish()
    }

    /// Starts a run into a fresh folder `run`, and leaves its process id in the file `pid`.
    pub fn start(&self, args: &str) -> Running<'_> {
        self.shell("rm -rf run");
        self.lab.start(self.script(&format!("echo $$ >pid; exec \"$0\" run {args} --out run")))
    }

    pub fn run(&self, args: &str) -> Finished {
        self.start(args).finish()
    }

    /// The only record of a run that must succeed.
    #[track_caller]
    pub fn trial(&self, args: &str) -> Value {
        self.run(args).exits(0);
        let [record] = self.lab.records().try_into().unwrap();
        assert_eq!(record["status"], "ok");
        record
    }

    /// Drops and counts what arrives at a host and matches an nftables expression.
    pub fn drop_at(&self, host: &str, matching: &str) {
        let chain = format!("type filter hook input priority 0; {matching} counter drop;");
        self.lab.write("rules", format!("table inet faults {{ chain input {{ {chain} }}; }}\n"));
        self.on(host, "nft -f rules");
    }

    /// Ends that, and gives the number of packets that were dropped.
    pub fn heal(&self, host: &str) -> u64 {
        let rules: Value = serde_json::from_str(&self.on(host, "nft -j list ruleset")).unwrap();
        self.on(host, "nft flush ruleset");
        let parts =
            list(&rules["nftables"]).iter().filter_map(|item| item["rule"]["expr"].as_array());
        parts.flatten().filter_map(|part| part["counter"]["packets"].as_u64()).sum()
    }

    /// One of the kernel's counters on a host, by the name that `nstat` has for it.
    pub fn counter(&self, host: &str, name: &str) -> u64 {
        let all = self.on(host, &format!("nstat --json --ignore --noupdate --zeros {name}"));
        serde_json::from_str::<Value>(&all).unwrap()["kernel"][name].as_u64().unwrap()
    }

    pub fn total(&self, counter: &str) -> u64 {
        (1..=self.count).map(|n| self.counter(&format!("h{n}"), counter)).sum()
    }

    /// Returns once a host has received a good deal more over UDP.
    pub fn await_traffic(&self, host: &str) {
        let received = || self.counter(host, "UdpInDatagrams");
        let enough = received() + 1000;
        await_some("traffic", || (received() > enough).then_some(()));
    }

    /// How often a host's sshd has let someone in.
    pub fn logins(&self, host: &str) -> usize {
        self.lab.read(&format!("{host}.log")).matches("Accepted publickey").count()
    }

    /// The ids of a host's ringlab processes whose command ends with `word`.
    pub fn processes(&self, host: &str, word: &str) -> Vec<String> {
        let each = r#"echo "$pid $(cat /proc/$pid/comm) $(tr '\0' ' ' </proc/$pid/cmdline)""#;
        let all = self.shell(&format!("for pid in $(ip netns pids {host}); do {each}; done"));
        let lines = all.lines().filter(|line| line.trim_end().ends_with(word));
        let fields = lines.filter_map(|line| line.split_once(' '));
        let ours =
            fields.filter(|(_, rest)| rest.starts_with("ringlab") || rest.starts_with("exe"));
        ours.map(|(pid, _)| pid.to_owned()).collect()
    }

    /// Returns once no host runs ringlab, and checks that none has a socket for data or sends.
    pub fn await_silence(&self) {
        for host in (1..=self.count).map(|n| format!("h{n}")) {
            let is_empty = || self.processes(&host, "").is_empty().then_some(());
            await_some(&format!("the end of ringlab on {host}"), is_empty);
            // The kernel tears a ring down, with its sockets, a little after its process.
            let sockets =
                || self.on(&host, "ss --no-header --listening --udp --tcp src 10.2.0.0/24");
            await_some(&format!("the last socket on {host}"), || {
                sockets().is_empty().then_some(())
            });
        }
        let sent = self.total("UdpOutDatagrams");
        std::thread::sleep(std::time::Duration::from_millis(200));
        assert_eq!(self.total("UdpOutDatagrams"), sent);
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        drop(self.keeper.stdin.take());
        // It waits for all that ran inside to be reaped, which in a container an orphan may never be.
        for _ in 0..1000 {
            if self.keeper.try_wait().unwrap().is_none() {
                std::thread::sleep(std::time::Duration::from_millis(10));
            }
        }
    }
}

//! Runs across hosts. The hosts are addresses of loopback, and a script stands in for `ssh`.

mod launching;
mod losses;
mod precision;
mod trials;

use std::fs;
use std::process::Command;

use rustix::process::Pid;

use crate::support::{Finished, Lab, await_some, children_of, finish, status_field};

const TWO: &str = "--hosts a=127.0.0.2,b=127.0.0.3";
const THREE: &str = "--hosts a=127.0.0.2,b=127.0.0.3,c=127.0.0.4";
const ECHO: &str = "run echo --backend epoll --rate 200 --connections 4 --warmup 0 --out run";
const LAUNCHER: &str = "sh ssh {host} {command}";

/// As with the real one, the node starts in another folder, and no signal to the launcher reaches it.
const SSH: &str = r#"
[ "$1" != -- ] || shift
printf '%s\n' "$1" >> launches
echo $$ > "launcher.$1"
. ./login
setsid sh -c "echo \$\$ > \"node.\$0\"; cd /; exec $2" "$1"
"#;

/// `login` is shell that runs before each node, with the host in `$1` and its command in `$2`.
fn lab_with(login: &str) -> Lab {
    let lab = Lab::new();
    lab.write("ssh", SSH);
    lab.write("login", login);
    lab
}

fn command(lab: &Lab, args: &str) -> Command {
    let mut command = lab.command(args);
    command.args(["--launcher", LAUNCHER]);
    command
}

fn run(lab: &Lab, args: &str) -> Finished {
    finish(&mut command(lab, args))
}

fn launches(lab: &Lab) -> Vec<String> {
    let mut hosts: Vec<String> = lab.read("launches").lines().map(str::to_owned).collect();
    hosts.sort();
    hosts
}

fn pid_in(lab: &Lab, file: &str) -> Pid {
    await_some(file, || {
        Pid::from_raw(fs::read_to_string(lab.path(file)).ok()?.trim().parse().ok()?)
    })
}

/// A host's launcher, its node, and its trial process once that has started its threads.
fn family(lab: &Lab, host: &str) -> [Pid; 3] {
    await_some("a trial process", || {
        let [launcher, node] =
            ["launcher", "node"].map(|own| pid_in(lab, &format!("{own}.{host}")));
        let trial = *children_of(node).first()?;
        let threads: u32 = status_field(trial, "Threads")?.parse().ok()?;
        (threads > 3).then_some([launcher, node, trial])
    })
}

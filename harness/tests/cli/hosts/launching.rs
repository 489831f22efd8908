//! From names and a template to nodes, or to an error before anything is written.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::fs::{OpenOptionsExt, symlink};

use rustix::process::Signal;
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

use super::{ECHO, LAUNCHER, THREE, TWO, command, lab_with, launches, pid_in, run};
use crate::support::{BINARY, Lab, await_end, finish, signal};

fn brief() -> String {
    format!("{ECHO} --duration 100ms")
}

#[test]
fn wrong_hosts_and_templates_are_refused_before_any_launch() {
    for (hosts, launcher, words) in [
        ("a=127.0.0.2,a=127.0.0.3", LAUNCHER, "'a' is there twice"),
        ("a=::1,b=[::1]", LAUNCHER, "both have the address ::1"),
        ("a = 127.0.0.2, a=127.0.0.3", LAUNCHER, "'a' is there twice"),
        ("a=127.0.0.2 b=127.0.0.3", LAUNCHER, "with commas"),
        ("a=[::1];b=127.0.0.3", LAUNCHER, "with commas"),
        ("a=127.0.0.2,b=::1", LAUNCHER, "only IPv4"),
        ("a=127.0.0.2,", LAUNCHER, "has no name"),
        ("a=127.0.0.2,b=0.0.0.0", LAUNCHER, "wildcard"),
        ("a=127.0.0.2,me@localhost", LAUNCHER, "'localhost' resolves to loopback"),
        ("a=127.0.0.2,b=", LAUNCHER, "NAME=ADDRESS"),
        ("node01 node02", LAUNCHER, "with commas"),
        ("n[1-2]=127.0.0.2", LAUNCHER, "as many addresses as names"),
        ("n[1-2", LAUNCHER, "not closed"),
        ("n[1-2000]", LAUNCHER, "at most 1024 hosts"),
        ("a=127.0.0.0/8,b=127.0.0.3", LAUNCHER, "is a network"),
        ("a=127.0.0.010,b=127.0.0.3", LAUNCHER, "octal"),
        ("a=fe80::1%lo,b=::1", LAUNCHER, "link-local"),
        ("a", "sh ssh {hots}", "no placeholder {hots}"),
        ("a", "sh 'ssh {host}", "quote is not closed"),
        ("a", " ", "start with a program"),
        ("a", "{host}", "start with a program"),
        ("-a", LAUNCHER, "put -- before {host}"),
    ] {
        let lab = lab_with("");
        let args = [&format!("--hosts={hosts}"), "--launcher", launcher];
        finish(lab.command(&brief()).args(args)).exits(2).says(words);
        assert_eq!(lab.names_in("."), ["login", "ssh"]);
    }
    for flag in ["--launcher env", "--remote-binary x", "--launch-timeout 5s"] {
        Lab::new().run(&format!("{} {flag}", brief())).exits(2).says("name them with --hosts");
    }
}

#[test]
fn a_host_without_a_node_is_named_with_its_launchers_words() {
    let rewrite = |edit| format!(r#"[ "$1" = a ] || {{ sh -c "$2" | sed -u '{edit}'; exit; }}"#);
    for (login, flags, words) in [
        (
            r#"[ "$1" = a ] || { echo no route >&2; exit 255; }"#.into(),
            "",
            ["status 255", "no route"],
        ),
        (r#"[ "$1" = a ] || set -- b /no/ringlab"#.into(), "", ["not found", "--remote-binary"]),
        (
            r#"[ "$1" = a ] || { echo queued >&2; exec sleep 100; }"#.into(),
            "--launch-timeout 5s",
            ["--launch-timeout of 5s", "queued"],
        ),
        (rewrite(r#"s/"version":"/&9/"#), "", ["has version 9", "copy this build"]),
        (rewrite(r#"s/"protocol":/&9/"#), "", ["has protocol 9", "copy this build"]),
        (
            rewrite(r#"s/debug":true/debug":false/;t;s/debug":false/debug":true/"#),
            "",
            ["profile, and this one has", "copy this build"],
        ),
        (rewrite(r#"s/"echo",//"#), "", ["has the workloads", "copy this build"]),
    ] {
        let lab = lab_with(&login);
        let refused = run(&lab, &format!("{} {TWO} {flags}", brief()));
        refused.exits(1).says("error: host b ").says(words[0]).says(words[1]);
        assert!(!lab.path("run").exists());
        await_end(&["launcher.a", "launcher.b"].map(|file| pid_in(&lab, file)));
    }
    let missing = Lab::new().run(&format!("{} {TWO} --launcher no-such-launcher", brief()));
    missing.exits(1).says("could not run no-such-launcher");
}

#[test]
fn a_launcher_that_is_still_waiting_ends_with_a_killed_harness() {
    let lab = lab_with("exec sleep 1000");
    let running = lab.start(command(&lab, &format!("{} --hosts a", brief())));
    let launcher = pid_in(&lab, "launcher.a");
    signal(running.pid(), Signal::KILL);
    await_end(&[launcher]);
}

#[test]
fn launchers_start_together_and_banners_do_no_harm() {
    let lab = lab_with(
        r#"until [ "$(wc -l < launches)" = 3 ]; do sleep 0.05; done
        echo '{"hello":{}}'; echo '@ringlab "cleared"'; echo '@ringlab is here'
        head -c 20000000 /dev/zero; printf '\377no newline'"#,
    );
    let finished = run(&lab, &format!("{} {THREE}", brief())).exits(0);
    assert!(!finished.stderr.contains("newline"), "{}", finished.stderr);
}

#[test]
fn names_and_paths_stay_data() {
    let lab = lab_with("");
    let names = ["it's $(touch x) \"a\" {cpus}", "-b=`touch x`;\x1b[2J*"];
    let binary = lab.path("a=b 'c' $(touch x) {host}");
    symlink(BINARY, &binary).unwrap();
    let mut command = lab.command(&brief());
    command.arg(format!("--hosts={}=127.0.0.2,{}=127.0.0.3", names[0], names[1]));
    command.args(["--launcher", "sh ssh -- {host} {command}", "--remote-binary"]).arg(binary);
    let finished = finish(&mut command).exits(0);
    assert!(!(finished.stdout + &finished.stderr).contains('\x1b'));
    assert_eq!(launches(&lab), [names[1], names[0]]);
    assert_eq!(lab.records()[0]["processes"][1]["host"], names[1]);
    assert!(!lab.path("x").exists());
}

#[test]
fn cpus_are_the_most_that_a_point_needs_on_each_host() {
    let asked = |args: &str| {
        let lab = lab_with("");
        let mut command = lab.command(&format!("run echo --oversubscribe --dry-run {args}"));
        let finished = finish(command.args(["--launcher", "sh ssh {host}:{cpus} {command}"]));
        (lab.path("launches").exists().then(|| launches(&lab).join(" ")), finished)
    };
    let sweep = "--backend epoll,io_uring --uring-sqpoll --cores 1,3 --client-cores 2";
    assert_eq!(asked(&format!("{sweep} {TWO}")).0.unwrap(), "a:6 b:2");
    assert_eq!(asked(&format!("{sweep} --hosts a")).0.unwrap(), "a:8");
    let (launched, refused) = asked(&format!("--client-cores all {TWO}"));
    refused.exits(2).says("{cpus} has no number with --client-cores all");
    assert_eq!(launched, None);
}

#[test]
fn a_file_names_hosts_and_never_a_command() {
    let lab = lab_with("");
    let file = "workload = 'echo'\nbackend = 'epoll'\nhosts = ['a,1=127.0.0.2', 'b=127.0.0.3']\n";
    lab.write("study.toml", file);
    run(&lab, "run study.toml --dry-run").exits(0);
    run(&lab, "run study.toml --dry-run --oversubscribe --hosts c").exits(0);
    assert_eq!(launches(&lab), ["a,1", "b", "c"]);
    for flag in ["launcher", "remote-binary"] {
        lab.write("study.toml", format!("{file}{flag} = 'touch x'"));
        run(&lab, "run study.toml").exits(2).says(&format!("use --{flag}"));
    }
}

#[test]
fn a_slurm_host_list_is_several_hosts_in_a_flag_a_file_and_the_doctor() {
    const LIST: &str = "node[01-02,10]=127.0.0.[2-4]/8";
    for args in [
        format!("{ECHO} --dry-run --hosts {LIST}"),
        format!("doctor --hosts {LIST}"),
        "run text.toml --dry-run".to_owned(),
        "run list.toml --dry-run".to_owned(),
    ] {
        let (lab, top) = (lab_with(""), "workload = 'echo'\nbackend = 'epoll'\nhosts =");
        lab.write("text.toml", format!("{top} '{LIST}'"));
        lab.write("list.toml", format!("{top} ['node[01,02]=127.0.0.[2,3]', 'node10=127.0.0.4']"));
        run(&lab, &args).exits(0);
        assert_eq!(launches(&lab), ["node01", "node02", "node10"], "{args}");
    }
}

#[test]
fn a_launcher_that_starts_two_nodes_is_refused() {
    let lab = lab_with(r#"sh -c "$2" | sed -u '/"hello"/p'; exit"#);
    run(&lab, &format!("{} --hosts a", brief())).exits(1).says("host a has several nodes");
}

#[test]
fn the_pipes_to_the_hosts_are_counted_before_any_launch() {
    let hosts = "--dry-run --hosts h[1-12]=127.0.0.[1-12] --launcher env --connections 12";
    let args = format!("run echo --backend epoll {}", hosts.replace('[', r"\["));
    Lab::new().run_after("ulimit -n 32", &args).exits(1).says("name fewer --hosts");
    Lab::new().run_after("ulimit -Sn 32", &args).exits(0);
}

#[test]
fn launchers_that_ask_for_a_password_get_the_terminal_in_turn() {
    let lab = lab_with(r#"read -r word < /dev/tty; echo "$word" >> passwords"#);
    let mut terminal = File::from(openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap());
    grantpt(&terminal).and_then(|()| unlockpt(&terminal)).unwrap();
    let device = ptsname(&terminal, Vec::new()).unwrap().into_string().unwrap();
    let input = File::options().read(true).custom_flags(libc::O_NOCTTY).open(device).unwrap();
    terminal.write_all(b"one\ntwo\n").unwrap();
    terminal.read_exact(&mut [0; 10]).unwrap();
    let mut command = lab.program("setsid", "--wait --ctty");
    command.arg(BINARY).args(format!("{} {TWO}", brief()).split(' '));
    finish(command.args(["--launcher", LAUNCHER]).stdin(input)).exits(0);
    assert_eq!(lab.read("passwords"), "one\ntwo\n");
}

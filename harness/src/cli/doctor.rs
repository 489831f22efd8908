//! `ringlab doctor`.

use std::net::IpAddr;

use clap::{ArgMatches, Command};
use ringlab_engine::{Entry, Result};

use super::{Exit, args, help};
use crate::exec::{Controller, Query};
use crate::machine::doctor::{self, Listener, NetworkCheck, Reachability};
use crate::{console, plan};

pub(super) const EXAMPLES: [&str; 2] = ["ringlab doctor", "ringlab doctor --hosts lab-1,lab-2"];

pub(super) fn command() -> Command {
    let hosts = "Check these hosts, and that each reaches the others at their ADDRESS";
    Command::new("doctor")
        .about("Say what works here, and what will distort results")
        .after_help(help::footer("", EXAMPLES))
        .args(args::hosts())
        .mut_arg("hosts", |arg| arg.help(hosts))
}

pub(super) fn run(workloads: &[Entry], args: &ArgMatches) -> Result<Exit> {
    let launch = args::launch(args);
    let Some(hosts) = args::setting(args, "hosts") else {
        launch.refuse_any()?;
        return console::print(&doctor::diagnose()).map(|()| Exit::Done);
    };
    let hosts = plan::parse_hosts(&hosts)?;
    let mut controller =
        Controller::launch(workloads, hosts.clone(), &launch, |_| Ok(1), console::note)?;
    console::print(&doctor::diagnoses(&hosts, &controller.ask(|_| Query::Diagnose)?))?;

    let addresses: Vec<IpAddr> = hosts.iter().filter_map(|host| host.address).collect();
    if addresses.is_empty() {
        return Ok(Exit::Done);
    }
    let listeners: Vec<Listener> = controller.ask(|host| {
        Query::Doctor(NetworkCheck::Listen(hosts[host].name.clone(), addresses[host]))
    })?;
    let answers: Vec<Vec<Reachability>> = controller
        .ask(|host| Query::Doctor(NetworkCheck::probes_of(&listeners, host, addresses[host])))?;
    let loopback = controller.loopback().map(|warning| warning.message);
    let advice = [("loopback", loopback), ("CPUs", controller.common_cpus())];
    let (text, has_failed) = doctor::network(&hosts, &listeners, &answers, &advice);
    console::print(&text)?;
    Ok(if has_failed { Exit::Failed } else { Exit::Done })
}

//! `ringlab doctor`.

use std::net::IpAddr;

use clap::{ArgMatches, Command};
use ringlab_engine::{Entry, Result};

use super::{Exit, args, help};
use crate::exec::{Controller, Query};
use crate::machine::doctor::{self, Errand, Reach, Station};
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
    let stations: Vec<Station> =
        controller.ask(|host| Query::Doctor(Errand::Listen(addresses[host])))?;
    let answers: Vec<Vec<Reach>> =
        controller.ask(|host| Query::Doctor(doctor::calls_of(&stations, host, addresses[host])))?;
    let loopback = controller.loopback().map(|warning| warning.message);
    let advice = [("loopback", loopback), ("CPUs", controller.common_cpus())];
    let (text, has_failed) = doctor::network(&hosts, &stations, &answers, &advice);
    console::print(&text)?;
    Ok(if has_failed { Exit::Failed } else { Exit::Done })
}

//! Which host is cut off, from what the generators could not reach.

use std::time::Duration;

use super::LONGEST_SILENCE;
use crate::{Report, Role, Site};

/// Among a generator's effective values, if it ended out of touch.
const UNHEARD: &str = "out_of_touch";

const REMEDY: &str = "check the network, and that no firewall drops the traffic between the hosts";

/// The report of a generator that gave up, or was told that another did. The first to run out of
/// patience ends the trial, so shorter silences count too.
pub(super) fn unmeasured(silence: Duration) -> Report {
    let mut report = Report::default();
    if silence >= LONGEST_SILENCE / 2 {
        report.set_effective(UNHEARD, true);
    }
    if silence >= LONGEST_SILENCE {
        report.fail(format!("nothing came from other hosts for {LONGEST_SILENCE:?}; {REMEDY}"));
    }
    report
}

/// Why the trial failed, if a generator lost touch.
pub(crate) fn partition(reports: &[(Site, Report)]) -> Option<String> {
    let name = |(site, report): &(Site, Report)| {
        report.host.clone().unwrap_or_else(|| format!("host {}", site.host + 1))
    };
    let generators = reports.iter().filter(|(site, _)| site.role == Role::Client);
    let deaf = generators.clone().filter(|(_, report)| report.effective.contains_key(UNHEARD));
    let deaf: Vec<String> = deaf.map(name).collect();
    let server = reports.iter().find(|(site, _)| site.role == Role::Server).map(name);
    let is_all = deaf.len() == generators.count();
    let culprit = match (&deaf[..], &server) {
        ([], _) => return None,
        ([only], Some(server)) if is_all => format!("{server} or {only} is"),
        (_, Some(server)) if is_all => format!("{server} is"),
        ([only], _) => format!("{only} is"),
        (several, _) => format!("{} are", several.join(" and ")),
    };
    let source = server.map_or("the target or the other generators".to_owned(), |server| {
        format!("the server on {server}")
    });
    Some(format!(
        "{culprit} cut off, as for {LONGEST_SILENCE:?} nothing from {source} reached {}; {REMEDY}",
        deaf.join(" or ")
    ))
}

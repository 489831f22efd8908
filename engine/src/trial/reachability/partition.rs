//! Which host is cut off, from what the generators could not reach.

use std::time::Duration;

use super::LONGEST_SILENCE;
use crate::{Report, Role, Site};

const REMEDY: &str = "check the network, and that no firewall drops the traffic between the hosts";

/// The report of a generator that gave up, or was told that another did. The first timeout
/// ends the trial for all, so a shorter silence counts as being cut off too.
pub(super) fn unmeasured(silence: Duration) -> Report {
    let mut report = Report { is_cut_off: silence >= LONGEST_SILENCE / 2, ..Report::default() };
    if silence >= LONGEST_SILENCE {
        report.fail(format!("nothing came from other hosts for {LONGEST_SILENCE:?}; {REMEDY}"));
    }
    report
}

/// Why the trial failed, if a generator lost touch.
pub(crate) fn describe_partition(reports: &[(Site, Report)]) -> Option<String> {
    let name = |(site, report): &(Site, Report)| {
        report.host.clone().unwrap_or_else(|| format!("host {}", site.host + 1))
    };
    let generators = reports.iter().filter(|(site, _)| site.role == Role::Client);
    let cut_off: Vec<_> = generators.clone().filter(|(_, own)| own.is_cut_off).map(name).collect();
    let server = reports.iter().find(|(site, _)| site.role == Role::Server).map(name);
    let is_all = cut_off.len() == generators.count();
    let culprit = match (&cut_off[..], &server) {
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
        cut_off.join(" or ")
    ))
}

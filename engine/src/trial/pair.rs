//! One report from those of a load generator and its server.

use crate::metric;
use crate::options::CLIENT_PREFIX;
use crate::{PinnedThread, Report, Role, Warning};

/// Results are the generator's. Costs are those of the side under test, where ringlab ran that.
/// `client` is all `generators` together.
pub(crate) fn combine(client: &Report, generators: &[&Report], server: Option<&Report>) -> Report {
    let mut report = client.clone();
    let tested = server.unwrap_or(client);
    for metric in metric::costs() {
        report.copy(&metric, tested);
    }
    let [client_cpu, server_cpu] = [Some(client), server].map(|side| side?.get(&metric::CPU.each));
    // That of the busiest, which idle ones must not hide.
    let idle: Option<Vec<_>> = generators.iter().map(|own| own.get(&metric::IDLE)).collect();
    let least_idle = idle.and_then(|idle| idle.into_iter().reduce(f64::min));
    report.set(&metric::CLIENT_CPU, client_cpu);
    report
        .set(&metric::BOTH_CPU, client_cpu.zip(server_cpu).map(|(client, server)| client + server));
    report.set(&metric::CLIENT_IDLE, least_idle);
    report.cores.clone_from(&tested.cores);

    report.effective = server.map(|server| server.effective.clone()).unwrap_or_default();
    for (name, value) in &client.effective {
        report.set_effective(&format!("{CLIENT_PREFIX}{name}"), value.clone());
    }
    report.threads.clear();
    for (role, side) in [(Role::Server, server), (Role::Client, Some(client))] {
        let own = side.into_iter().flat_map(|side| side.threads.clone());
        report.threads.extend(own.map(|thread| PinnedThread { role: Some(role), ..thread }));
    }

    if let Some(server) = server {
        // On one host both sides saw the same CPUs.
        let elsewhere = server.host_cpus.iter().filter(|cpu| cpu.host.is_some());
        report.host_cpus.splice(..0, elsewhere.cloned());
        // What went wrong in the server is the cause of what the generator then saw.
        let failure = server.failure.as_ref().map(|cause| format!("server: {cause}"));
        report.failure = failure.or(report.failure);
        let own = server.warnings.iter().filter(|warning| !client.warnings.contains(warning));
        report.warnings.extend(own.map(|own| Warning::new(own.kind, format!("server: {own}"))));
    }
    report
}

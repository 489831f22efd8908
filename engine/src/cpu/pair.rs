//! Separate CPUs for a server and its load generator.

use super::placement::{Assignment, Request, ordered, place_in};
use super::{Cpu, Topology};
use crate::{Error, Result};

/// A generator takes its CPUs from the end of the order, so that it keeps them as a server grows.
pub(crate) fn place_last(topology: &Topology, client: &Request) -> Result<Assignment> {
    place_in(&backwards(ordered(topology, client.placement)), client)
}

/// The CPUs of the server, and then those of the generator.
pub(crate) fn place_pair(
    topology: &Topology,
    server: &Request,
    client: &Request,
) -> Result<[Assignment; 2]> {
    if [server, client].iter().all(|side| side.cores.is_none() && side.cpus.is_none()) {
        return Err(Error::Usage(
            "--cores and --client-cores can't both be all; give one a number".to_owned(),
        ));
    }
    let order = ordered(topology, server.placement);
    let strictly = |request: &Request| Request { oversubscribe: false, ..request.clone() };
    if let Some(apart) = place_apart(&order, &strictly(server), &strictly(client)) {
        return Ok(apart);
    }
    let loosely = |request: &Request| Request { oversubscribe: true, ..request.clone() };
    let mut shared = [place_in(&order, &loosely(server))?, place_last(topology, &loosely(client))?];
    let [servers, clients] = shared.each_ref().map(|assignment| assignment.cpus().count());
    let shortage = format!(
        "the server and the load generator need {servers} + {clients} separate CPUs, and {}",
        match (&server.cpus, &client.cpus) {
            (None, None) => format!("this process may use {}", order.len()),
            _ => "the listed CPUs overlap or are too few".to_owned(),
        }
    );
    if !server.oversubscribe {
        return Err(Error::Unavailable(format!(
            "{shortage}; use fewer --cores or --client-cores, or share CPUs with --oversubscribe"
        )));
    }
    for assignment in &mut shared {
        assignment.shortage = Some(shortage.clone());
    }
    Ok(shared)
}

/// The generator chooses first, unless the server has named its CPUs or the generator wants the rest.
fn place_apart(order: &[Cpu], server: &Request, client: &Request) -> Option<[Assignment; 2]> {
    let left_by = |assignment: &Assignment| {
        let is_free = |cpu: &Cpu| assignment.cpus().all(|taken| taken.id != cpu.id);
        Some(order.iter().copied().filter(is_free).collect::<Vec<_>>())
            .filter(|left| !left.is_empty())
    };
    if client.cpus.is_none() && (server.cpus.is_some() || client.cores.is_none()) {
        let server = place_in(order, server).ok()?;
        let client = place_in(&backwards(left_by(&server)?), client).ok()?;
        return Some([server, client]);
    }
    let client = place_in(&backwards(order.to_vec()), client).ok()?;
    Some([place_in(&left_by(&client)?, server).ok()?, client])
}

fn backwards(mut order: Vec<Cpu>) -> Vec<Cpu> {
    order.reverse();
    order
}

#[cfg(test)]
mod tests {
    use super::super::Placement;
    use super::super::placement::tests::{request, two_sockets};
    use super::*;

    fn cpus(server: &Request, client: &Request) -> Result<[Vec<usize>; 2]> {
        let both = place_pair(&two_sockets(0..8), server, client)?;
        Ok(both.map(|assignment| assignment.cpus().map(|cpu| cpu.id).collect()))
    }

    fn cores(cores: Option<usize>) -> Request {
        request(cores, Placement::Compact)
    }

    #[test]
    fn the_generator_keeps_the_last_cpus_as_the_server_grows() {
        assert_eq!(cpus(&cores(Some(1)), &cores(Some(2))), Ok([vec![0], vec![7, 6]]));
        assert_eq!(cpus(&cores(None), &cores(Some(2))), Ok([(0..6).collect(), vec![7, 6]]));
        assert_eq!(cpus(&cores(Some(5)), &cores(None)), Ok([(0..5).collect(), vec![7, 6, 5]]));
    }

    #[test]
    fn each_keeps_away_from_the_cpus_that_the_other_has_named() {
        let on = |cpu| Request { cpus: Some(vec![cpu]), ..cores(Some(1)) };
        assert_eq!(cpus(&on(7), &cores(Some(1))), Ok([vec![7], vec![6]]));
        assert_eq!(cpus(&cores(Some(1)), &on(0)), Ok([vec![1], vec![0]]));
        assert!(cpus(&on(3), &on(3)).unwrap_err().to_string().contains("overlap"));
    }

    #[test]
    fn sharing_needs_oversubscribe_and_warns_both() {
        let error = cpus(&cores(Some(8)), &cores(Some(1))).unwrap_err();
        assert!(matches!(&error, Error::Unavailable(why) if why.contains("--oversubscribe")));
        let [server, client] = [8, 1].map(|n| Request { oversubscribe: true, ..cores(Some(n)) });
        let both = place_pair(&two_sockets(0..8), &server, &client).unwrap();
        assert!(both.iter().all(|assignment| assignment.shortage.is_some()));
    }
}

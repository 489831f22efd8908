//! The CPUs and the backend options of one role of a point.

use std::sync::OnceLock;

use super::Job;
use crate::backend::Backend;
use crate::cpu::{self, Assignment, Placement, Request, Topology};
use crate::options::{
    BACKEND, CLIENT_BACKEND, CLIENT_PREFIX, CORES, CPUS, OVERSUBSCRIBE, PLACEMENT,
};
use crate::param::{Param, Params};
use crate::{BACKENDS, Error, Result, Role, ServerKind, Site};

/// The point as a role sees it: for a generator, each `--client-` option replaces the server's.
pub(super) fn view(point: &Params, role: Role) -> Params {
    let mut own = point.clone();
    if role == Role::Client {
        own.remove(CPUS.name);
        for (name, value) in point.iter() {
            if let Some(name) = name.strip_prefix(CLIENT_PREFIX) {
                own.set(name, value.clone());
            }
        }
    }
    own
}

/// Rewrites the flags in a message to their `--client-` forms, if the role is the generator.
pub(super) fn reword(message: &str, role: Role) -> String {
    let flags = BACKENDS.iter().flat_map(|info| info.params).chain([&BACKEND, &CORES, &CPUS]);
    flags.filter(|_| role == Role::Client).fold(message.to_owned(), |message, param| {
        message.replace(&format!("--{}", param.flag()), &format!("--client-{}", param.flag()))
    })
}

/// How many cores a role has, whether or not they fit, and where they are if they do.
pub(super) fn assign_cpus(
    &Job { point, site: Site { role, address, .. }, server_kind, .. }: &Job<'_>,
) -> Result<(usize, Result<Assignment>)> {
    static TOPOLOGY: OnceLock<Result<Topology>> = OnceLock::new();
    let topology = TOPOLOGY.get_or_init(Topology::detect).as_ref().map_err(Error::clone)?;
    let own = request(&view(point, role))?;
    // A partner on another host takes none of these CPUs.
    let is_here = |backend: &Param| address.is_none() && point.get(backend.name).is_some();
    let has_command = matches!(server_kind, Some(ServerKind::Command(_)));
    let assignment = match role {
        Role::Client if is_here(&BACKEND) || address.is_none() && has_command => {
            cpu::place_pair(topology, &request(point)?, &own).map(|[_, own]| own)
        }
        Role::Client => {
            cpu::place_last(topology, &own).map_err(|error| error.reworded(|why| reword(why, role)))
        }
        Role::Server if is_here(&CLIENT_BACKEND) => {
            cpu::place_pair(topology, &own, &request(&view(point, Role::Client))?)
                .map(|[own, _]| own)
        }
        _ => cpu::place(topology, &own),
    };
    let cores = assignment
        .as_ref()
        .map_or(own.cores_on(topology.cpus.len()), |assignment| assignment.core_cpus.len());
    Ok((cores, assignment))
}

fn request(params: &Params) -> Result<Request> {
    Ok(Request {
        cores: params.number(&CORES).map(|cores| cores as usize),
        cpus: params.text(&CPUS).map(cpu::parse_list).transpose().map_err(Error::Usage)?,
        placement: match params.text(&PLACEMENT) {
            Some("spread") => Placement::Spread,
            Some("smt") => Placement::Smt,
            _ => Placement::Compact,
        },
        pollers: params.text(&BACKEND).is_some_and(|name| Backend::has_pollers(name, params)),
        oversubscribe: params.required(&OVERSUBSCRIBE, Params::switch)?,
    })
}

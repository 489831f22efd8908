//! Which endpoints the table takes, whether they come from flags, the socket or the store.

use ringlab_engine::{Error, Result};

use super::Endpoint;
use super::terms::{MAX_ONGOING, MAX_QUEUED, SERVICE_TIME};

const LONGEST_NAME: usize = 255;
const LONGEST_ROUTE: usize = 1024;

pub(super) fn check(Endpoint { name, route, terms }: &Endpoint) -> Result<()> {
    check_name(name)?;
    check_route(route)?;
    [
        (MAX_ONGOING, terms.max_ongoing_requests.to_string()),
        (MAX_QUEUED, terms.max_queued_requests.to_string()),
        (SERVICE_TIME, format!("{}ns", terms.service_time_ns)),
    ]
    .iter()
    .try_for_each(|(param, text)| match param.parse(text) {
        Ok(_) => Ok(()),
        Err(cause) => Err(Error::Usage(format!("{}: {cause}", param.name))),
    })
}

/// A name must be able to travel as the value of a call's `application` metadata.
pub(super) fn check_name(name: &str) -> Result<()> {
    let cause = if name.is_empty() || name.len() > LONGEST_NAME {
        format!("an endpoint's name has 1 to {LONGEST_NAME} bytes, and this has {}", name.len())
    } else if name.trim() != name || !name.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        format!(
            "the name '{name}' can't travel in gRPC metadata; use printable ASCII, with no space \
             at either end"
        )
    } else {
        return Ok(());
    };
    Err(Error::Usage(cause))
}

/// Apart from the length, the rules and their texts are Ray's.
fn check_route(route: &str) -> Result<()> {
    let rule = if route.len() > LONGEST_ROUTE {
        return Err(Error::Usage(format!(
            "a route has at most {LONGEST_ROUTE} bytes, and this has {}",
            route.len()
        )));
    } else if !route.starts_with('/') {
        "must start with a forward slash ('/')."
    } else if route != "/" && route.ends_with('/') {
        "may not end with a trailing '/'."
    } else if route.contains(['{', '}']) {
        "may not contain wildcards."
    } else {
        return Ok(());
    };
    Err(Error::Usage(format!("Invalid route_prefix '{route}', {rule}")))
}

//! What the scheme and the path of an address mean for a point, as in `udp://lab:7`.

use super::Entry;
use crate::param::{Kind, Param, Params, Value};
use crate::{Error, Result};

/// A workload that has a choice of this name takes each of its values as a scheme.
const PROTOCOL: &str = "protocol";

/// A workload that has a switch of this name takes the secure form of each of its schemes.
const TLS: &str = "tls";
const SECURE: [(&str, &str); 5] =
    [("https", "http"), ("grpcs", "grpc"), ("rediss", "redis"), ("tls", "tcp"), ("ssl", "tcp")];

/// A workload that has schemes and a parameter of this name takes a URL's path as its value.
const PATH: &str = "path";

impl Entry {
    /// Takes the scheme and the path off each address, so that one point has one spelling. They
    /// choose what is open, and are refused where a parameter says otherwise.
    pub(super) fn apply_schemes(&self, params: &[&Param], given: &Params) -> Result<Params> {
        let protocols = params.iter().find_map(|param| match param.kind {
            Kind::Choice(choices) if param.name == PROTOCOL => Some(choices),
            _ => None,
        });
        let protocols = protocols.unwrap_or_default();
        let has_tls = params.iter().any(|own| own.name == TLS && matches!(own.kind, Kind::Switch));
        let has_path = !self.schemes.is_empty() && params.iter().any(|own| own.name == PATH);
        let mut applied = given.clone();
        for param in params.iter().filter(|param| matches!(param.kind, Kind::Address)) {
            let Some(text) = given.text(param) else { continue };
            let refuse = |problem| Error::Usage(format!("--{}: {problem}", param.flag()));
            let (typed, mut address) = match (given.unix_path(param), text.split_once("://")) {
                (Some(_), _) if protocols.contains(&"unix") => ("unix", text),
                (Some(_), _) => {
                    return Err(refuse(format!(
                        "'{text}' is a Unix socket, and this workload uses IP; give a host and a port"
                    )));
                }
                (None, Some(parts)) => parts,
                (None, None) => continue,
            };
            let mut choose = |name: &str, value: Value, part: &str| {
                if let Some(other) = applied.get(name).filter(|&own| *own != value) {
                    return Err(refuse(format!(
                        "{part} contradicts --{name} {other}; leave one of them out"
                    )));
                }
                applied.set(name, value);
                Ok(())
            };
            if let Some(at) = address.find('/').filter(|_| typed != "unix") {
                if !has_path {
                    let problem = format!("'{text}' has a path; give only the host and the port");
                    return Err(refuse(problem));
                }
                choose(PATH, address[at..].into(), &address[at..])?;
                address = &address[..at];
            }
            let plain = SECURE.iter().find(|own| own.0 == typed).map(|own| own.1);
            if plain.is_some() && !has_tls {
                return Err(refuse(format!(
                    "'{text}' asks for TLS, which this workload lacks; use a port without TLS"
                )));
            }
            if plain.is_some() {
                choose(TLS, Value::Switch(true), &format!("{typed}://"))?;
            }
            let scheme = plain.unwrap_or(typed);
            if protocols.contains(&scheme) {
                choose(PROTOCOL, scheme.into(), &format!("{typed}://"))?;
            } else if !self.schemes.contains(&scheme) {
                let known = protocols.iter().chain(*self.schemes).filter(|own| **own != "unix");
                let mut others =
                    known.map(|own| format!("{own}://")).collect::<Vec<_>>().join(", ");
                if !others.is_empty() {
                    others.insert_str(0, ", or use one of ");
                }
                return Err(refuse(format!(
                    "this workload doesn't speak {typed}://; write {address}{others}"
                )));
            }
            applied.set(param.name, address.into());
        }
        Ok(applied)
    }
}

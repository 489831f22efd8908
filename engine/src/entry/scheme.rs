//! What the scheme of an address means for a point, as in `udp://lab:7`.

use super::Entry;
use crate::param::{Kind, Param, Params};
use crate::{Error, Result};

/// A workload that has a choice of this name takes each of its values as a scheme.
const PROTOCOL: &str = "protocol";

impl Entry {
    /// Takes the scheme off each address, so that one point has one spelling. A scheme chooses the
    /// protocol if that is open, and is refused if it says otherwise.
    pub(super) fn apply_schemes(&self, params: &[&Param], given: &Params) -> Result<Params> {
        let protocol = params.iter().find_map(|param| match param.kind {
            Kind::Choice(choices) if param.name == PROTOCOL => Some((*param, choices)),
            _ => None,
        });
        let mut applied = given.clone();
        for param in params.iter().filter(|param| matches!(param.kind, Kind::Address)) {
            let Some(text) = given.text(param) else { continue };
            let refuse = |problem| Error::Usage(format!("--{}: {problem}", param.flag()));
            let has_unix = protocol.is_some_and(|(_, choices)| choices.contains(&"unix"));
            let (scheme, address) = match (given.unix_path(param), text.split_once("://")) {
                (Some(_), _) if has_unix => ("unix", text),
                (Some(_), _) => {
                    return Err(refuse(format!(
                        "'{text}' is a Unix socket, and this workload uses IP; give a host and a port"
                    )));
                }
                (None, Some(parts)) => parts,
                (None, None) => continue,
            };
            match protocol {
                Some((protocol, choices)) if choices.contains(&scheme) => {
                    if let Some(other) = applied.text(protocol).filter(|&own| own != scheme) {
                        return Err(refuse(format!(
                            "{scheme}:// contradicts --protocol {other}; leave one of them out"
                        )));
                    }
                    applied.set(PROTOCOL, scheme.into());
                }
                _ if self.schemes.contains(&scheme) => {}
                _ => {
                    let known = protocol.iter().flat_map(|own| own.1).chain(*self.schemes);
                    let known = known.filter(|own| **own != "unix");
                    let mut others =
                        known.map(|own| format!("{own}://")).collect::<Vec<_>>().join(", ");
                    if !others.is_empty() {
                        others.insert_str(0, ", or use one of ");
                    }
                    return Err(refuse(format!(
                        "this workload doesn't speak {scheme}://; write {address}{others}"
                    )));
                }
            }
            applied.set(param.name, address.into());
        }
        Ok(applied)
    }
}

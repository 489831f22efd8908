//! From the flags of `ringlab serve` to its one point.

use ringlab_engine::param::Params;
use ringlab_engine::{Entry, Result};

use super::Setting;
use super::expand::Owner;

/// Refuses a list, and an option that would have no effect.
pub(crate) fn serve_point(workload: &Entry, settings: &[Setting]) -> Result<Params> {
    let mut given = Params::default();
    for param in workload.serve_params() {
        let Some(setting) = settings.iter().find(|own| own.name == param.name) else { continue };
        match &setting.values(param)?[..] {
            [value] => given.set(param.name, value.clone()),
            _ => {
                return Err(setting.error(
                    "a server takes one value, with a point in a fraction; only `ringlab run` sweeps",
                ));
            }
        }
    }
    let point = workload.serve_point(&given)?;
    match settings.iter().find(|setting| point.get(&setting.name).is_none()) {
        None => Ok(point),
        Some(unused) => Err(unused.error(match Owner::of(&unused.name) {
            Some(Owner { backend, .. }) => format!(
                "this is an option of {backend}; serve with --backend {backend}, or leave it out"
            ),
            None => "this server has no use for it; leave it out".to_owned(),
        })),
    }
}

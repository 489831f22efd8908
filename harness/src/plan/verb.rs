//! From the flags of a workload's subcommand to their values.

use ringlab_engine::param::Params;
use ringlab_engine::{Error, Result, Subcommand};

use super::Setting;

pub(crate) fn verb_params(verb: &Subcommand, settings: &[Setting]) -> Result<Params> {
    let mut params = Params::default();
    for param in verb.params() {
        let given = settings.iter().find(|setting| setting.name == param.name);
        let Some(text) = given.map(|setting| setting.text.as_str()).or(param.default) else {
            continue;
        };
        let is_flag = verb.operand.is_none_or(|operand| operand.name != param.name);
        let value = param.parse(text).map_err(|problem| match given {
            Some(flag) if is_flag => flag.error(problem),
            _ => Error::Usage(problem),
        })?;
        params.set(param.name, value);
    }
    Ok(params)
}

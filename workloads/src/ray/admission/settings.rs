//! The parameters of admission, and which kind of point has a use for each.

use ringlab_engine::ParamRule;
use ringlab_engine::options::{CLIENT_CORES, DURATION, SERVER, TARGET, WARMUP};
use ringlab_engine::param::{Kind, Param, Params};

use super::target::PARAMS as OF_TARGET;
use crate::client::settings::{
    ARRIVALS, CLOSE, CONNECTIONS, PACING, PIPELINE, RATE, REQUESTS_PER_CONNECTION, SLO,
};
use crate::lists::joined;
use crate::protocol::inputs::is_foreign;
use crate::protocol::tls;
use crate::ray::endpoints::deployment::{self, MAX_ONGOING, MAX_QUEUED};

const SCENARIO: Param = Param::new(
    "scenario",
    Kind::Choice(&["load", "backpressure"]),
    "Put load on the server, or check Ray's backpressure test, whose limits default to 1 and 1",
)
.default("load");

pub(super) const BURST: Param =
    Param::new("burst", Kind::Count(1, 10_000), "The calls of the backpressure scenario's burst")
        .default("10");

const OF_LOAD: &[Param] =
    &[CONNECTIONS, PIPELINE, REQUESTS_PER_CONNECTION, RATE, ARRIVALS, SLO, DURATION];

pub(super) const PARAMS: &[Param] =
    joined![&[SCENARIO, BURST], deployment::PARAMS, &[CONNECTIONS], PACING, OF_TARGET, tls::PARAMS];

pub(super) fn is_backpressure(point: &Params) -> bool {
    point.text(&SCENARIO) == Some("backpressure")
}

pub(super) fn rule_for(param: &Param, given: &Params) -> ParamRule {
    const ONLY_LOAD: &str = "shapes a load, and --scenario backpressure makes a fixed set of calls";
    let is = |params: &[Param]| params.iter().any(|own| own.name == param.name);
    match (is_backpressure(given), is_foreign(given)) {
        (true, _) if is(&[TARGET, SERVER]) => ParamRule::Refused(
            "can't serve --scenario backpressure, which holds calls in a server of its own",
        ),
        (_, false) if is(OF_TARGET) => ParamRule::Refused(
            "needs --target or --server, as ringlab's own server gets calls whose replies it checks",
        ),
        (false, true) if is(deployment::PARAMS) && given.get(SERVER.name).is_some() => {
            ParamRule::Refused("describes ringlab's own server, which --server replaces")
        }
        (false, true) if is(deployment::PARAMS) => {
            ParamRule::Refused("describes the server, and with --target only the generator runs")
        }
        // Its default would keep stored runs, which lack it, from matching new ones.
        _ if is(&[CLOSE]) && given.get(REQUESTS_PER_CONNECTION.name).is_none() => {
            ParamRule::Refused("needs --requests-per-connection")
        }
        (false, _) if is(&[BURST]) => ParamRule::Refused("needs --scenario backpressure"),
        (true, _) if is(OF_LOAD) || is(tls::PARAMS) => ParamRule::Refused(ONLY_LOAD),
        (true, _) if is(&[WARMUP]) => ParamRule::Fixed("0", ONLY_LOAD),
        (true, _) if is(&[CLIENT_CORES]) => ParamRule::Fixed("1", ONLY_LOAD),
        (true, _) if is(&[MAX_ONGOING, MAX_QUEUED]) => ParamRule::Default("1"),
        _ => ParamRule::AsDeclared,
    }
}

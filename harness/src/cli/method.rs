//! The flags that say how to measure and judge. A workload's parameter of such a name comes first.

use clap::{Arg, ArgAction, ArgMatches};
use ringlab_engine::Entry;

use super::args::{self, word};
use super::params;
use crate::plan::Setting;
use crate::plan::method::{self, BUDGET, GATE, MARGIN, PRECISION};
use crate::plan::profile::{PROFILE_TIME, SWITCHES};

pub(super) fn margin() -> Arg {
    let help =
        "Within how much two points count as the same [default: twice the precision, else 5%]";
    word(MARGIN, "PERCENT", help).allow_hyphen_values(true)
}

pub(super) fn gate() -> Arg {
    let help = "Exit with 3 if a point is worse than its baseline by more than this, in the judged \
                metric or METRIC, and with 4 unless that is ruled out; may be repeated";
    let arg = word(GATE, "[METRIC=]N%", help).long("fail-on-regression");
    arg.action(ArgAction::Append).allow_hyphen_values(true)
}

/// Those that none of `offered` has a parameter for.
pub(super) fn args(offered: &[Entry]) -> impl Iterator<Item = Arg> {
    let all = [
        word(
            PRECISION,
            "PERCENT",
            "Run rounds until each comparison is known to within this, as in 2%",
        )
        .allow_hyphen_values(true),
        word(
            BUDGET,
            "TIME",
            "With --precision, stop by then at the latest [default: 1m for each point]",
        ),
        margin(),
        gate(),
    ];
    let is_free =
        |arg: &Arg| offered.iter().all(|own| !method::is_taken(arg.get_id().as_str(), own));
    let time = word(PROFILE_TIME, "TIME", "How long to profile each point [default: 8s]");
    let of_profiles = SWITCHES.iter().map(|(switch, _)| params::arg(switch));
    let of_profiles = of_profiles.chain([time.long("profile-time").alias(PROFILE_TIME)]);
    let all = all.into_iter().map(|arg| arg.help_heading("Precision"));
    all.chain(of_profiles.map(|arg| arg.help_heading("Profile"))).filter(is_free)
}

/// Those that were given, whether the flag is a parameter's or not.
pub(super) fn settings(args: &ArgMatches) -> Vec<Setting> {
    let is_flag = |name: &&str| args.try_contains_id(name).is_ok();
    method::NAMES.into_iter().filter(is_flag).filter_map(|name| setting(args, name)).collect()
}

/// The values of a flag that may be repeated are joined by commas.
pub(super) fn setting(args: &ArgMatches, name: &str) -> Option<Setting> {
    let values: Vec<String> = args::all(args, name);
    (!values.is_empty()).then(|| Setting::flag(name, &values.join(",")))
}

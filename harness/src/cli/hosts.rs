//! The flags that name other hosts, and say how to reach them.

use std::time::Duration;

use clap::{Arg, ArgMatches};
use ringlab_engine::param::{Kind, Param};

use super::word;
use crate::model::Launch;
use crate::plan::Setting;

const TIMEOUT: Param = Param::new(
    "launch-timeout",
    Kind::Duration(Duration::from_secs(1), Duration::from_secs(7 * 24 * 3600)),
    "How long a launcher may take to start its node [default: 30s]",
);

pub(super) fn args() -> [Arg; 4] {
    [
        word(
            "hosts",
            "NAME[=ADDRESS],…",
            "Run on these hosts, such as a,b or node[01-04], a server on the first; ADDRESS is where the \
             others reach one",
        ),
        word(
            "launcher",
            "TEMPLATE",
            "What starts ringlab on {host}, with {cpus} CPUs; its command is appended, or stands in \
             {command} as one word for a shell [default: ssh -T -o RemoteCommand=none -- {host} {command}]",
        ),
        word("remote-binary", "PATH", "Where ringlab is on the hosts [default: where it is here]"),
        word(TIMEOUT.name, "TIME", TIMEOUT.help).value_parser(timeout),
    ]
    .map(|arg| arg.help_heading("Hosts"))
}

fn timeout(text: &str) -> Result<Duration, String> {
    Ok(TIMEOUT.parse(text)?.duration().expect("it was read as a time"))
}

/// For [`crate::plan::parse_hosts`].
pub(super) fn names(matches: &ArgMatches) -> Option<Setting> {
    matches.get_one::<String>("hosts").map(|names| Setting::flag("hosts", names))
}

pub(super) fn launch(matches: &ArgMatches) -> Launch {
    Launch {
        launcher: matches.get_one("launcher").cloned(),
        remote_binary: matches.get_one("remote-binary").cloned(),
        timeout: matches.get_one(TIMEOUT.name).copied(),
    }
}

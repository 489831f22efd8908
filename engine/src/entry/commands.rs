//! What a point runs beside ringlab's own processes, and whose server it loads.

use std::time::Duration;

use super::Entry;
use crate::options::{
    BINARY, CLIENT_WRAPPER, COMMANDS, KEEP_SERVER, OUTSIDE, SERVER, SERVER_TIMEOUT, SETTLE, SETUP,
    TARGET, TARGET_PID, TEARDOWN, WRAPPER, socket,
};
use crate::param::{Param, Params};
use crate::{ParamRule, ServerKind};

/// The commands of a point, as they were typed. One that is empty is `None`, except for a server.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct PointCommands<'a> {
    /// An outside server, which stands in for ringlab's own.
    pub server: Option<&'a str>,
    /// In front of the side under test, which may be an outside server.
    pub wrapper: Option<&'a str>,
    /// In front of each load generator.
    pub client_wrapper: Option<&'a str>,
    /// Before each trial.
    pub setup: Option<&'a str>,
    /// After each trial.
    pub teardown: Option<&'a str>,
    /// The path of another build, for the side under test.
    pub binary: Option<&'a str>,
}

const SERVER_TIMEOUT_DEFAULT: Duration = Duration::from_secs(10);

#[doc(hidden)]
impl Entry {
    /// Those of [`COMMANDS`] that it takes, which are none that it has a parameter of its own for.
    pub fn command_params(&self) -> impl Iterator<Item = &'static Param> + use<> {
        let entry = *self;
        COMMANDS.iter().filter(move |param| entry.offers(param))
    }

    /// The same of [`OUTSIDE`].
    pub(super) fn outside_params(&self) -> impl Iterator<Item = &'static Param> + use<> {
        let entry = *self;
        OUTSIDE.iter().filter(move |param| entry.offers(param))
    }

    /// The same of the parameters of sockets, but for the load generator's.
    pub(super) fn socket_params(&self) -> impl Iterator<Item = &'static Param> + use<> {
        let entry = *self;
        socket::OF_SERVER.iter().chain(socket::OF_BOTH).filter(move |param| entry.offers(param))
    }

    /// The same of those.
    pub(super) fn client_socket_params(&self) -> impl Iterator<Item = &'static Param> + use<> {
        let entry = *self;
        socket::OF_CLIENT.iter().filter(move |param| entry.pair.is_some() && entry.offers(param))
    }

    /// Whether a parameter of that name is a socket option of ringlab's own server.
    pub fn is_server_socket_option(&self, name: &str) -> bool {
        socket::OF_SERVER.iter().any(|param| param.name == name && self.offers(param))
    }

    /// Whether one of [`COMMANDS`], [`OUTSIDE`] or the parameters of sockets and backends has its
    /// usual meaning for this workload.
    pub(crate) fn offers(&self, param: &Param) -> bool {
        let applies = match param.name {
            name if name == CLIENT_WRAPPER.name => self.pair.is_some(),
            name if name == SERVER.name || name == TARGET_PID.name => self.server_info().is_some(),
            name if name == KEEP_SERVER.name || name == SERVER_TIMEOUT.name => self.offers(&SERVER),
            _ => true,
        };
        let of_server = self.server_info().into_iter().flat_map(|info| info.params);
        applies && self.info().params.iter().chain(of_server).all(|own| own.name != param.name)
    }

    /// The commands of a point, or of what has been given for one.
    pub fn commands_of<'a>(&self, point: &'a Params) -> PointCommands<'a> {
        let given = |param| point.text(param).filter(|_| self.offers(param));
        let command = |param| given(param).filter(|text| !text.trim().is_empty());
        PointCommands {
            server: given(&SERVER),
            wrapper: command(&WRAPPER),
            client_wrapper: command(&CLIENT_WRAPPER),
            setup: command(&SETUP),
            teardown: command(&TEARDOWN),
            binary: given(&BINARY),
        }
    }

    /// `None` for a point that has no load generator.
    pub fn server_kind<'a>(&self, point: &'a Params) -> Option<ServerKind<'a>> {
        self.pair(point)?;
        let pid = point.number(&TARGET_PID).filter(|_| self.offers(&TARGET_PID));
        let has_target = self.server_info().is_some() && point.get(TARGET.name).is_some();
        Some(match (self.commands_of(point).server, pid) {
            (Some(command), _) => ServerKind::Command(command),
            (None, Some(pid)) if has_target => ServerKind::Process(pid as u32),
            _ if has_target => ServerKind::Target,
            _ => ServerKind::Own,
        })
    }

    /// How long an outside server may take to listen, and then again to answer.
    pub fn server_timeout(&self, point: &Params) -> Duration {
        let given = point.duration(&SERVER_TIMEOUT).filter(|_| self.offers(&SERVER_TIMEOUT));
        given.unwrap_or(SERVER_TIMEOUT_DEFAULT)
    }

    /// How many trials one start of an outside server serves.
    pub fn trials_per_server(&self, point: &Params) -> u64 {
        match point.get(KEEP_SERVER.name).filter(|_| self.offers(&KEEP_SERVER)) {
            Some(_) => point.number(&KEEP_SERVER).unwrap_or(u64::MAX),
            None => 1,
        }
    }

    /// The rule for a parameter that only some kinds of server have a use for.
    pub(super) fn rule_by_server(&self, param: &Param, given: &Params) -> Option<ParamRule> {
        let is = |other: &Param| param.name == other.name && self.offers(other);
        let is_kept = self.trials_per_server(given) > 1;
        let reason = match self.server_kind(given)? {
            ServerKind::Own if is(&SETTLE) => {
                "needs --target, as each trial otherwise has a new server"
            }
            ServerKind::Command(_) if is(&SETTLE) && !is_kept => {
                "needs --keep-server, as each trial otherwise has a new server"
            }
            ServerKind::Own if is(&TARGET_PID) => {
                "needs --target with that process's address, and has no use without it"
            }
            ServerKind::Command(_) if is(&TARGET_PID) => {
                "is for a server that is already running, and --server meters the one that it starts"
            }
            ServerKind::Command(_) if is(&BINARY) => {
                "is a build of ringlab's own server, which --server replaces"
            }
            ServerKind::Process(_) | ServerKind::Target if is(&BINARY) => {
                "is a build of ringlab's own server, and with --target ringlab starts none"
            }
            ServerKind::Process(_) | ServerKind::Target if is(&WRAPPER) => {
                "goes in front of the server, and with --target ringlab starts none (the generator \
                 has --client-wrapper)"
            }
            ServerKind::Process(_) | ServerKind::Target
                if self.is_server_socket_option(param.name) =>
            {
                "is for the server's sockets, and with --target only the generator runs, which has \
                 the option with --client- in front"
            }
            _ => return None,
        };
        Some(ParamRule::Refused(reason))
    }
}

//! Which parameters a workload has, and how those that were given become a whole point.

use super::Entry;
use crate::options::socket::IP_VERSION;
use crate::options::{
    self, BACKEND, BINARY, CLIENT, CLIENT_BACKEND, CLIENT_CORES, CLIENT_CPUS, COMMON, CORES, CPUS,
    DURATION, KEEP_SERVER, LISTEN, SERVE, SERVER_TIMEOUT, SETTLE, SETUP, TARGET, TEARDOWN, WARMUP,
    WRAPPER,
};
use crate::param::{Param, Params, Value};
use crate::{BACKENDS, Error, ParamRule, Result, Role, ServerKind, backend, cpu};

fn all_backends_options() -> impl Iterator<Item = &'static Param> {
    BACKENDS.iter().flat_map(|info| info.params)
}

#[doc(hidden)]
impl Entry {
    /// One role's form of these options of backends, without any whose name is the workload's own.
    fn backend_options<I: IntoIterator<Item = &'static Param>>(
        &self,
        options: I,
        role: Role,
    ) -> impl Iterator<Item = &'static Param> + use<I> {
        let (entry, is_client) = (*self, role == Role::Client);
        let of_role = move |own| if is_client { options::client_option(own) } else { Some(own) };
        options.into_iter().filter_map(of_role).filter(move |param| entry.offers(param))
    }

    /// The same for the backend that `given` chooses.
    fn options_of(&self, role: Role, given: &Params) -> Result<Vec<&'static Param>> {
        let chooser = if role == Role::Client { &CLIENT_BACKEND } else { &BACKEND };
        let info = backend::info(given.text(chooser).or(chooser.default).unwrap_or_default())?;
        Ok(self.backend_options(info.params, role).collect())
    }

    /// The values that a point has for one role's backend, under the names of the server's.
    pub(super) fn backend_values(&self, point: &Params, role: Role) -> Params {
        let mut values = Params::default();
        for param in self.backend_options(all_backends_options(), role) {
            if let Some(value) = point.get(param.name) {
                values.set(param.name.trim_start_matches(options::CLIENT_PREFIX), value.clone());
            }
        }
        values
    }

    /// Whether a parameter of that name is an option of a backend, of either side.
    pub fn is_backend_option(&self, name: &str) -> bool {
        let of_role = |role| self.backend_options(all_backends_options(), role);
        of_role(Role::Server).chain(of_role(Role::Client)).any(|param| param.name == name)
    }

    /// The generator's form of a parameter that describes the server.
    fn client_option(&self, param: &Param) -> Option<&'static Param> {
        options::client_option(param).filter(|_| self.offers(param))
    }

    /// Every parameter that it takes: the common ones, its own, those of all backends, and if it
    /// has a client, their `--client-` forms.
    pub fn params(&self) -> impl Iterator<Item = &'static Param> + use<> {
        let (is_pair, has_target) = (self.pair.is_some(), self.server_info().is_some());
        let client = CLIENT.iter().filter(move |param| {
            is_pair && (has_target || ![TARGET.name, SETTLE.name].contains(&param.name))
        });
        let [of_server, of_client] = [Role::Server, Role::Client]
            .map(|role| self.backend_options(all_backends_options(), role));
        let own = COMMON.iter().chain(client).chain(self.info().params);
        let own = own.chain(self.command_params()).chain(self.outside_params());
        let own = own.chain(self.socket_params()).chain(self.client_socket_params());
        own.chain(of_server).chain(of_client.filter(move |_| is_pair))
    }

    /// Every parameter of `ringlab serve`, if it has a server.
    pub fn serve_params(&self) -> impl Iterator<Item = &'static Param> + use<> {
        let of_sockets = self.socket_params();
        let of_backends = self.backend_options(all_backends_options(), Role::Server);
        let params = |own| SERVE.iter().chain(own).chain(of_sockets).chain(of_backends);
        self.server_info().map(|info| params(info.params)).into_iter().flatten()
    }

    /// Whether the [mode](Self::mode) and the `server` among `given` leave any use for a parameter.
    pub fn takes(&self, name: &str, given: &Params) -> bool {
        let is = |param: &Param| param.name == name;
        if let Some(alone) = self.alone(given) {
            let mut all = COMMON.iter().chain(alone.info.params);
            return !is(&BACKEND)
                && (all.any(is) || [WRAPPER, SETUP, TEARDOWN, BINARY].iter().any(is));
        }
        if self.commands_of(given).server.is_some() {
            let mut of_backends = self.backend_options(all_backends_options(), Role::Server);
            return !of_backends.any(is) && !self.is_server_socket_option(name);
        }
        ![KEEP_SERVER, SERVER_TIMEOUT].iter().any(|param| is(param) && self.offers(param))
    }

    /// What becomes of a parameter in the point that `given` is completed to.
    pub fn rule_for(&self, param: &Param, given: &Params) -> ParamRule {
        if let Some(rule) = self.rule_by_server(param, given) {
            return rule;
        }
        self.rules.map_or(ParamRule::AsDeclared, |rules| (rules.rule_for)(param, given))
    }

    /// Completes `given` to a point: adds the defaults, and leaves out other backends' options.
    pub fn point(&self, given: &Params) -> Result<Params> {
        let mut params: Vec<&Param> = COMMON.iter().collect();
        params.extend(CLIENT.iter().filter(|_| self.pair.is_some()));
        params.extend(self.info().params.iter().chain(self.options_of(Role::Server, given)?));
        if self.pair.is_some() {
            params.extend(self.options_of(Role::Client, given)?);
        }
        params.extend(self.command_params().chain(self.outside_params()));
        params.extend(self.socket_params().chain(self.client_socket_params()));
        params.retain(|param| self.takes(param.name, given));
        if matches!(self.server_kind(given), Some(ServerKind::Process(_) | ServerKind::Target)) {
            let mut asked = self.params().filter(|param| given.get(param.name).is_some());
            if let Some((param, of_client)) =
                asked.find_map(|param| Some((param, self.client_option(param)?)))
            {
                return Err(Error::Usage(format!(
                    "--{} describes the server, and with --target only the generator runs; use --{}",
                    param.flag(),
                    of_client.flag()
                )));
            }
            params.retain(|param| self.client_option(param).is_none());
        }
        let mut with_defaults = given.clone();
        for param in &params {
            match (self.rule_for(param, given), given.get(param.name)) {
                (ParamRule::Fixed(_, reason) | ParamRule::Refused(reason), Some(_)) => {
                    return Err(Error::Usage(format!("--{} {reason}; leave it out", param.flag())));
                }
                (ParamRule::Default(text) | ParamRule::Fixed(text, _), None) => {
                    with_defaults.set(param.name, param.parse(text).map_err(Error::Usage)?);
                }
                _ => {}
            }
        }
        params.retain(|param| !matches!(self.rule_for(param, given), ParamRule::Refused(_)));
        self.complete(&params, &with_defaults)
    }

    /// Completes `given` to a point whose [`Role::Server`](crate::Role) serves until it is stopped.
    pub fn serve_point(&self, given: &Params) -> Result<Params> {
        let name = self.info().name;
        let own =
            self.server_info().ok_or_else(|| Error::Usage(format!("{name} has no server")))?;
        let params = SERVE.iter().chain(own.params).chain(self.options_of(Role::Server, given)?);
        let mut point =
            self.complete(&params.chain(self.socket_params()).collect::<Vec<_>>(), given)?;
        // The default address, and a port alone, are in the version that was asked for.
        if self.offers(&IP_VERSION) && point.text(&IP_VERSION) == Some("6") {
            let address = match given.text(&LISTEN) {
                Some(address) => address.strip_prefix("0.0.0.0").map(|port| format!("[::]{port}")),
                None => Some("[::1]:0".to_owned()),
            };
            if let Some(address) = address {
                point.set(LISTEN.name, Value::Text(address));
            }
        }
        Ok(point)
    }

    /// Completes a point from names and values as a user would type them.
    pub fn parse_point(&self, given: &[(&str, &str)]) -> Result<Params> {
        let mut params = Params::default();
        for &(name, text) in given {
            let param = self.params().find(|param| param.name == name).ok_or_else(|| {
                Error::Usage(format!("{} has no parameter '{name}'", self.info().name))
            })?;
            params.set(name, param.parse(text).map_err(Error::Usage)?);
        }
        self.point(&params)
    }

    fn complete(&self, params: &[&Param], given: &Params) -> Result<Params> {
        let (given, mut point) = (&self.apply_schemes(params, given)?, Params::default());
        for param in params {
            let rival = params.iter().find(|other| {
                let paired =
                    param.instead_of == Some(other.name) || other.instead_of == Some(param.name);
                paired && given.get(other.name).is_some()
            });
            let value = match (given.get(param.name), rival) {
                (Some(_), Some(rival)) => {
                    let (one, other) = (param.flag(), rival.flag());
                    return Err(Error::Usage(format!(
                        "--{one} and --{other} are alternatives; give only one of them"
                    )));
                }
                (Some(value), None) => Some(value.clone()),
                (None, Some(_)) => None,
                (None, None) => self.default_of(param, given)?,
            };
            if let Some(value) = value {
                point.set(param.name, value);
            }
        }
        Ok(point)
    }

    fn default_of(&self, param: &Param, given: &Params) -> Result<Option<Value>> {
        let counted = self.info().count.is_some() && given.get(DURATION.name).is_none();
        let as_many_as = |cpus| {
            let listed = given.text(cpus).map(cpu::parse_list).transpose().map_err(Error::Usage)?;
            Ok(Some(Value::Number(listed.map_or(1, |cpus| cpus.len() as u64))))
        };
        let text = match param.name {
            name if name == CORES.name => return as_many_as(&CPUS),
            name if name == CLIENT_CORES.name => return as_many_as(&CLIENT_CPUS),
            name if name == DURATION.name => (!counted).then_some("2s"),
            name if name == WARMUP.name => Some(if counted { "0" } else { "500ms" }),
            _ => param.default,
        };
        text.map(|text| param.parse(text).map_err(Error::Usage)).transpose()
    }
}

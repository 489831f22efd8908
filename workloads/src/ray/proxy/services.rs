//! What each method and path answers.

use std::cell::OnceCell;
use std::sync::Arc;

use bytes::Bytes;
use prost::Message;
use ringlab_engine::Nanos;
use serde_json::{Map, Value, json};

use super::control::Update;
use super::reflection;
use super::refusal::Refusal;
use super::reply::Reply;
use super::request::Method;
use super::table::{Entry, Table};
use crate::protocol::grpc::wire;
use crate::ray::proxy::gate::Notices;
use crate::ray::proxy::messages::{
    Empty, HealthCheckRequest, HealthCheckResponse, HealthzResponse, ListApplicationsResponse,
    ServingStatus, UserDefinedMessage, UserDefinedResponse,
};

/// The paths by which the backpressure scenario steers its server. Each gives the `Occupancy`.
pub(crate) const HOLD: &str = "/-/hold";
pub(crate) const RELEASE: &str = "/-/release";
pub(crate) const OCCUPANCY: &str = "/-/occupancy";

const HEALTHY: &str = "success";

/// The framed [`HealthCheckResponse`] that nearly every check gets.
const SERVING: &[u8] = &[0, 0, 0, 0, 2, 8, ServingStatus::Serving as u8];

pub(super) enum Answer<'a> {
    Now(Reply),
    /// Once the endpoint has admitted and served the call.
    After(&'a Arc<Entry>, Reply),
    /// A stream that follows the health of this service.
    Watch(String),
}

pub(super) struct Services {
    table: Table,
    pub is_steered: bool,
    pub is_draining: bool,
    /// The two listings, which are made at most once for each state of the table.
    applications: OnceCell<Bytes>,
    routes: OnceCell<Bytes>,
}

impl Services {
    pub fn new(table: Table, is_steered: bool) -> Self {
        let (applications, routes) = Default::default();
        Self { table, is_steered, is_draining: false, applications, routes }
    }

    pub fn update(&mut self, update: &Update) {
        update.apply_to(&mut self.table);
        (self.applications, self.routes) = Default::default();
    }

    pub fn health(&self) -> Result<(), Refusal> {
        match (self.table.is_populated(), self.is_draining) {
            (_, true) => Err(Refusal::Draining),
            (false, _) => Err(Refusal::NotPopulated),
            (true, false) => Ok(()),
        }
    }

    /// The framed answer of the standard health service.
    #[inline]
    pub fn health_of(&self, service: &str) -> Bytes {
        let status = match self.health() {
            _ if !has_service(service) => ServingStatus::ServiceUnknown,
            Ok(()) => return Bytes::from_static(SERVING),
            Err(_) => ServingStatus::NotServing,
        };
        wire::encode(&HealthCheckResponse { status: status.into() })
    }

    /// For a request that has all arrived.
    #[inline]
    pub fn answer(
        &self,
        method: Method,
        target: &[u8],
        message: &[u8],
    ) -> Result<Answer<'_>, Refusal> {
        let reply = match method {
            Method::Call => {
                let entry = self.table.choose(target)?;
                let UserDefinedMessage { name, num, .. } = Message::decode(message)?;
                let reply = UserDefinedResponse { greeting: name, num_x2: num.wrapping_mul(2) };
                return Ok(Answer::After(entry, Reply::Handled(wire::encode(&reply))));
            }
            Method::HealthCheck => {
                let HealthCheckRequest { service } = Message::decode(message)?;
                if !has_service(&service) {
                    return Err(Refusal::UnknownService(service));
                }
                self.health_of(&service)
            }
            Method::HealthWatch => {
                return Ok(Answer::Watch(HealthCheckRequest::decode(message)?.service));
            }
            Method::Healthz => {
                Empty::decode(message)?;
                self.health()?;
                wire::encode(&HealthzResponse { message: HEALTHY.to_owned() })
            }
            Method::ListApplications => {
                Empty::decode(message)?;
                self.health()?;
                self.applications.get_or_init(|| self.list_applications()).clone()
            }
            Method::Reflection => Self::reflect(message)?,
            Method::Plain => return self.answer_plain(&String::from_utf8_lossy(target)),
        };
        Ok(Answer::Now(Reply::Message(reply)))
    }

    /// The framed reply to one message of a reflection stream.
    pub fn reflect(message: &[u8]) -> Result<Bytes, Refusal> {
        Ok(wire::frame(&reflection::reply(message)?))
    }

    fn answer_plain(&self, path: &str) -> Result<Answer<'_>, Refusal> {
        match path {
            "/-/healthz" => self.health().map(|()| Answer::Now(Reply::Text(HEALTHY.into()))),
            "/-/routes" => {
                self.health()?;
                Ok(Answer::Now(Reply::Json(self.routes.get_or_init(|| self.list_routes()).clone())))
            }
            _ => {
                let entry =
                    self.table.route(path).ok_or_else(|| Refusal::UnknownPath(path.into()))?;
                Ok(Answer::After(entry, Reply::Text(entry.name.to_string().into())))
            }
        }
    }

    /// Obeys a plain request of the backpressure scenario, if it is one.
    pub fn steer(&self, path: &[u8], now: Nanos, notices: &mut Notices) -> Option<Reply> {
        let gate = &self.table.choose(b"").ok()?.gate;
        match str::from_utf8(path).ok()? {
            HOLD => gate.hold(true, now, notices),
            RELEASE => gate.hold(false, now, notices),
            OCCUPANCY => {}
            _ => return None,
        }
        Some(Reply::Json(json!(gate.occupancy()).to_string().into()))
    }

    fn list_applications(&self) -> Bytes {
        let names = self.table.in_order().into_iter().map(|entry| entry.name.to_string());
        wire::encode(&ListApplicationsResponse { application_names: names.collect() })
    }

    fn list_routes(&self) -> Bytes {
        let pair = |entry: &Entry| (entry.route.to_string(), Value::from(&*entry.name));
        let routes: Map<String, Value> = self.table.in_order().into_iter().map(pair).collect();
        Value::from(routes).to_string().into()
    }
}

/// The empty name stands for the whole server.
fn has_service(name: &str) -> bool {
    name.is_empty() || reflection::has_service(name)
}

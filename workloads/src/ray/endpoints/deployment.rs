//! How an endpoint serves calls: its concurrency limit, its queue and its simulated work.

use std::time::Duration;

use ringlab_engine::param::{Kind, Param, Params, Value};
use ringlab_engine::{Error, Nanos, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

const MOST_CALLS: u64 = 1_000_000;

pub(crate) const MAX_ONGOING: Param =
    Param::new("max_ongoing_requests", Kind::Count(1, MOST_CALLS), "Calls that run at once")
        .default("5");

pub(crate) const MAX_QUEUED: Param = Param::new(
    "max_queued_requests",
    Kind::Custom(parse_queue_limit, "a whole number from 1 to 1000000, or -1 for no limit"),
    "Calls that wait for their turn; -1 is no limit",
)
.default("-1");

pub(crate) const QUEUE_POLICY: Param = Param::new(
    "queue_policy",
    Kind::Choice(&["fifo", "lifo", "codel"]),
    "Which waiting call runs next",
)
.default("fifo");

pub(crate) const SERVICE_TIME: Param = Param::new(
    "service_time",
    Kind::Duration(Duration::ZERO, Duration::from_hours(1)),
    "How long a call runs, or the mean of that",
)
.default("0");

pub(crate) const SERVICE_DISTRIBUTION: Param = Param::new(
    "service_distribution",
    Kind::Choice(&["fixed", "exponential"]),
    "How the service time varies",
)
.default("fixed");

pub(crate) const SERVICE_WORK: Param = Param::new(
    "service_work",
    Kind::Choice(&["wait", "burn"]),
    "Whether a call waits for its service time, or burns its core's CPU",
)
.default("wait");

pub(crate) const PARAMS: &[Param] =
    &[MAX_ONGOING, MAX_QUEUED, QUEUE_POLICY, SERVICE_TIME, SERVICE_DISTRIBUTION, SERVICE_WORK];

fn parse_queue_limit(text: &str) -> Option<Value> {
    match text {
        "-1" => Some(Value::Negative(-1)),
        _ => Kind::Count(1, MOST_CALLS).parse(text).ok(),
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum QueuePolicy {
    Fifo = 0,
    Lifo = 1,
    Codel = 2,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Distribution {
    Fixed = 0,
    Exponential = 1,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Work {
    Wait = 0,
    Burn = 1,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct DeploymentConfig {
    pub max_ongoing_requests: u32,
    /// -1 is no limit, as in Ray.
    pub max_queued_requests: i32,
    pub queue_policy: QueuePolicy,
    pub service_time_ns: Nanos,
    pub service_distribution: Distribution,
    pub service_work: Work,
}

impl DeploymentConfig {
    pub fn read(params: &Params) -> Result<Self> {
        let is_instant = params.duration(&SERVICE_TIME) == Some(Duration::ZERO);
        for param in [&SERVICE_WORK, &SERVICE_DISTRIBUTION] {
            if is_instant && params.text(param) != param.default {
                return Err(Error::Usage(format!(
                    "--{} {} does nothing while the service time is 0; give --service-time, or \
                     leave it out",
                    param.flag(),
                    params.required(param, Params::text)?
                )));
            }
        }
        Ok(Self {
            max_ongoing_requests: params.required(&MAX_ONGOING, Params::number)? as u32,
            max_queued_requests: params.number(&MAX_QUEUED).map_or(-1, |limit| limit as i32),
            queue_policy: choice(params, &QUEUE_POLICY)?,
            service_time_ns: params.required(&SERVICE_TIME, Params::duration)?.as_nanos() as Nanos,
            service_distribution: choice(params, &SERVICE_DISTRIBUTION)?,
            service_work: choice(params, &SERVICE_WORK)?,
        })
    }

    /// Holds values from the admin socket or the store to the ranges of their flags.
    pub(super) fn check(&self) -> Result<()> {
        for (param, text) in [
            (MAX_ONGOING, self.max_ongoing_requests.to_string()),
            (MAX_QUEUED, self.max_queued_requests.to_string()),
            (SERVICE_TIME, format!("{}ns", self.service_time_ns)),
        ] {
            param.parse(&text).map_err(|cause| Error::Usage(format!("{}: {cause}", param.name)))?;
        }
        Ok(())
    }
}

/// A flag's choices are spelled as the enum's variants are in JSON.
fn choice<T: DeserializeOwned>(params: &Params, param: &Param) -> Result<T> {
    serde_json::from_value(params.required(param, Params::text)?.into())
        .map_err(|cause| Error::Usage(format!("--{}: {cause}", param.flag())))
}

#[cfg(any(test, fuzzing))]
pub(super) const SAMPLE: DeploymentConfig = DeploymentConfig {
    max_ongoing_requests: 7,
    max_queued_requests: -1,
    queue_policy: QueuePolicy::Codel,
    service_time_ns: 5_000_000,
    service_distribution: Distribution::Exponential,
    service_work: Work::Wait,
};

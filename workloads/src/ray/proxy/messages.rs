//! The messages and methods of Ray Serve's gRPC proxy, and of the standard health check.
//!
//! They are written out, so that the build needs no `protoc`. `schema` describes them to clients.

use prost::{Enumeration, Message};

/// Takes a [`UserDefinedMessage`] and returns a [`UserDefinedResponse`].
pub(crate) const CALL: &str = "/ray.serve.UserDefinedService/__call__";
/// Takes [`Empty`] and returns a [`ListApplicationsResponse`].
pub(crate) const LIST_APPLICATIONS: &str = "/ray.serve.RayServeAPIService/ListApplications";
/// Takes [`Empty`] and returns a [`HealthzResponse`].
pub(crate) const HEALTHZ: &str = "/ray.serve.RayServeAPIService/Healthz";
/// Takes a [`HealthCheckRequest`] and returns a [`HealthCheckResponse`].
pub(crate) const HEALTH_CHECK: &str = "/grpc.health.v1.Health/Check";
/// The same, with a further response for each change.
pub(crate) const HEALTH_WATCH: &str = "/grpc.health.v1.Health/Watch";

#[derive(Clone, PartialEq, Message)]
pub(crate) struct UserDefinedMessage {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub foo: String,
    #[prost(int64, tag = "3")]
    pub num: i64,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct UserDefinedResponse {
    #[prost(string, tag = "1")]
    pub greeting: String,
    #[prost(int64, tag = "2")]
    pub num_x2: i64,
}

/// Ray's `ListApplicationsRequest` and `HealthzRequest`.
#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Empty {}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct ListApplicationsResponse {
    #[prost(string, repeated, tag = "1")]
    pub application_names: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct HealthzResponse {
    #[prost(string, tag = "1")]
    pub message: String,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct HealthCheckRequest {
    /// Empty for the server as a whole.
    #[prost(string, tag = "1")]
    pub service: String,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct HealthCheckResponse {
    #[prost(enumeration = "ServingStatus", tag = "1")]
    pub status: i32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Enumeration)]
#[repr(i32)]
pub(crate) enum ServingStatus {
    Unknown = 0,
    Serving = 1,
    NotServing = 2,
    ServiceUnknown = 3,
}

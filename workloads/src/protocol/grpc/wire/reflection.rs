//! The messages of server reflection.

use prost::{Message, Oneof};

/// The two versions have the same messages.
pub(crate) const V1: &str = "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo";
pub(crate) const V1_ALPHA: &str = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo";

#[derive(Message)]
pub(crate) struct Request {
    #[prost(string, tag = "1")]
    pub host: String,
    #[prost(oneof = "Question", tags = "3, 4, 5, 6, 7")]
    pub question: Option<Question>,
}

#[derive(Oneof)]
pub(crate) enum Question {
    #[prost(string, tag = "3")]
    FileByName(String),
    #[prost(string, tag = "4")]
    FileWithSymbol(String),
    /// A message, which is only ever sent back.
    #[prost(bytes, tag = "5")]
    FileWithExtension(Vec<u8>),
    #[prost(string, tag = "6")]
    ExtensionsOf(String),
    #[prost(string, tag = "7")]
    Services(String),
}

#[derive(Message)]
pub(crate) struct Response {
    #[prost(string, tag = "1")]
    pub valid_host: String,
    #[prost(message, optional, tag = "2")]
    pub request: Option<Request>,
    #[prost(oneof = "Answer", tags = "4, 5, 6, 7")]
    pub answer: Option<Answer>,
}

#[derive(Oneof)]
pub(crate) enum Answer {
    #[prost(message, tag = "4")]
    Files(Files),
    #[prost(message, tag = "5")]
    Extensions(NoExtensions),
    #[prost(message, tag = "6")]
    Services(Services),
    #[prost(message, tag = "7")]
    Error(Failure),
}

#[derive(Message)]
pub(crate) struct Files {
    #[prost(bytes, repeated, tag = "1")]
    pub encoded: Vec<Vec<u8>>,
}

#[derive(Message)]
pub(crate) struct NoExtensions {
    #[prost(string, tag = "1")]
    pub base_type_name: String,
}

#[derive(Message)]
pub(crate) struct Services {
    #[prost(message, repeated, tag = "1")]
    pub all: Vec<Service>,
}

#[derive(Clone, Message)]
pub(crate) struct Service {
    #[prost(string, tag = "1")]
    pub name: String,
}

#[derive(Message)]
pub(crate) struct Failure {
    #[prost(int32, tag = "1")]
    pub code: i32,
    #[prost(string, tag = "2")]
    pub message: String,
}

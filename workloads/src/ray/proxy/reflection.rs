//! Server reflection, which lets a client such as `grpcurl` call without a proto file.
//!
//! Its one method streams both ways, and each request on the stream gets one reply.

use std::collections::HashMap;
use std::sync::LazyLock;

use prost::{DecodeError, Message};
use prost_types::{DescriptorProto, FileDescriptorProto};

use super::schema;
use crate::protocol::grpc::wire::reflection::{
    Answer, Failure, Files, NoExtensions, Question, Request, Response, Service, Services,
};
pub(crate) use crate::protocol::grpc::wire::reflection::{V1, V1_ALPHA};

const INVALID_ARGUMENT: i32 = 3;
const NOT_FOUND: i32 = 5;

static INDEX: LazyLock<Index> = LazyLock::new(Index::new);

/// The reply to one request, both without gRPC's prefix. A question that has no answer gets a reply
/// that says so, and the stream goes on.
pub(crate) fn reply(request: &[u8]) -> Result<Vec<u8>, DecodeError> {
    let request = Request::decode(request)?;
    let answer = match &request.question {
        Some(question) => INDEX.answer(question),
        None => error(INVALID_ARGUMENT, "The request asks nothing.".into()),
    };
    let valid_host = request.host.clone();
    Ok(Response { valid_host, request: Some(request), answer: Some(answer) }.encode_to_vec())
}

/// Whether the server has a service of this full name, as a health check may ask.
pub(crate) fn has_service(name: &str) -> bool {
    INDEX.services.iter().any(|service| service.name == name)
}

#[derive(Default)]
struct Index {
    /// Encoded descriptors, by their names.
    files: HashMap<String, Vec<u8>>,
    /// The name of the file that declares each full name.
    symbols: HashMap<String, String>,
    services: Vec<Service>,
}

impl Index {
    fn new() -> Self {
        let mut index = Self::default();
        for file in schema::files() {
            index.files.insert(file.name().into(), file.encode_to_vec());
            for message in &file.message_type {
                index.add_message(&file, message);
            }
            for service in &file.service {
                let name = index.add_symbol(&file, file.package(), service.name());
                for method in &service.method {
                    index.add_symbol(&file, &name, method.name());
                }
                index.services.push(Service { name });
            }
        }
        index
    }

    fn add_message(&mut self, file: &FileDescriptorProto, message: &DescriptorProto) {
        let scope = self.add_symbol(file, file.package(), message.name());
        for field in &message.field {
            self.add_symbol(file, &scope, field.name());
        }
        for oneof in &message.oneof_decl {
            self.add_symbol(file, &scope, oneof.name());
        }
        for enumeration in &message.enum_type {
            self.add_symbol(file, &scope, enumeration.name());
            // A value is a sibling of its enumeration, as in C++.
            for value in &enumeration.value {
                self.add_symbol(file, &scope, value.name());
            }
        }
    }

    /// Returns its full name.
    fn add_symbol(&mut self, file: &FileDescriptorProto, scope: &str, name: &str) -> String {
        let symbol = format!("{scope}.{name}");
        self.symbols.insert(symbol.clone(), file.name().into());
        symbol
    }

    fn answer(&self, question: &Question) -> Answer {
        let file =
            |name| Some(Answer::Files(Files { encoded: vec![self.files.get(name)?.clone()] }));
        // The reply repeats the request, so an error need not quote it.
        let missing = |what| error(NOT_FOUND, format!("The server has no such {what}."));
        match question {
            Question::FileByName(name) => file(name).unwrap_or_else(|| missing("file")),
            Question::FileWithSymbol(symbol) => {
                self.symbols.get(symbol).and_then(file).unwrap_or_else(|| missing("symbol"))
            }
            Question::FileWithExtension(_) => missing("extension"),
            Question::ExtensionsOf(name) if self.symbols.contains_key(name) => {
                Answer::Extensions(NoExtensions { base_type_name: name.clone() })
            }
            Question::ExtensionsOf(_) => missing("type"),
            Question::Services(_) => Answer::Services(Services { all: self.services.clone() }),
        }
    }
}

fn error(code: i32, message: String) -> Answer {
    Answer::Error(Failure { code, message })
}

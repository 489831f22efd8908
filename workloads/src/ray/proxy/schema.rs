//! The descriptors that `protoc` would make of the services that the server has.

use prost_types::field_descriptor_proto::Label;
use prost_types::field_descriptor_proto::Type::{self, Bytes, Int32, Int64, String as Text};
use prost_types::{
    DescriptorProto, EnumDescriptorProto, EnumValueDescriptorProto, FieldDescriptorProto,
    FileDescriptorProto, MethodDescriptorProto, OneofDescriptorProto, ServiceDescriptorProto,
};

/// No file imports another.
pub(super) fn files() -> [FileDescriptorProto; 4] {
    [health(), reflection("v1"), reflection("v1alpha"), ray_serve()]
}

fn ray_serve() -> FileDescriptorProto {
    let package = Package("ray.serve");
    let messages = [
        message(
            "UserDefinedMessage",
            [field(1, "name", Text), field(2, "foo", Text), field(3, "num", Int64)],
        ),
        message("UserDefinedResponse", [field(1, "greeting", Text), field(2, "num_x2", Int64)]),
        message("ListApplicationsRequest", []),
        message("ListApplicationsResponse", [repeated(field(1, "application_names", Text))]),
        message("HealthzRequest", []),
        message("HealthzResponse", [field(1, "message", Text)]),
    ];
    let api = [
        package.method("ListApplications", "ListApplicationsRequest", "ListApplicationsResponse"),
        package.method("Healthz", "HealthzRequest", "HealthzResponse"),
    ];
    let call = package.method("__call__", "UserDefinedMessage", "UserDefinedResponse");
    let services = [service("RayServeAPIService", api), service("UserDefinedService", [call])];
    package.file("serve", messages, services)
}

fn health() -> FileDescriptorProto {
    let package = Package("grpc.health.v1");
    let mut status = package.field(1, "status", "HealthCheckResponse.ServingStatus");
    status.set_type(Type::Enum);
    let mut response = message("HealthCheckResponse", [status]);
    response.enum_type = vec![enumeration(
        "ServingStatus",
        ["UNKNOWN", "SERVING", "NOT_SERVING", "SERVICE_UNKNOWN"],
    )];
    let messages = [message("HealthCheckRequest", [field(1, "service", Text)]), response];
    let check = package.method("Check", "HealthCheckRequest", "HealthCheckResponse");
    let mut watch = package.method("Watch", "HealthCheckRequest", "HealthCheckResponse");
    watch.server_streaming = Some(true);
    package.file("health", messages, [service("Health", [check, watch])])
}

/// The two versions differ only in their package.
fn reflection(version: &str) -> FileDescriptorProto {
    let package = Package(&format!("grpc.reflection.{version}"));
    let questions = [
        field(3, "file_by_filename", Text),
        field(4, "file_containing_symbol", Text),
        package.field(5, "file_containing_extension", "ExtensionRequest"),
        field(6, "all_extension_numbers_of_type", Text),
        field(7, "list_services", Text),
    ];
    let answers = [
        package.field(4, "file_descriptor_response", "FileDescriptorResponse"),
        package.field(5, "all_extension_numbers_response", "ExtensionNumberResponse"),
        package.field(6, "list_services_response", "ListServiceResponse"),
        package.field(7, "error_response", "ErrorResponse"),
    ];
    let request = message("ServerReflectionRequest", [field(1, "host", Text)]);
    let response = message(
        "ServerReflectionResponse",
        [
            field(1, "valid_host", Text),
            package.field(2, "original_request", "ServerReflectionRequest"),
        ],
    );
    let messages = [
        with_oneof(request, "message_request", questions),
        message(
            "ExtensionRequest",
            [field(1, "containing_type", Text), field(2, "extension_number", Int32)],
        ),
        with_oneof(response, "message_response", answers),
        message("FileDescriptorResponse", [repeated(field(1, "file_descriptor_proto", Bytes))]),
        message(
            "ExtensionNumberResponse",
            [field(1, "base_type_name", Text), repeated(field(2, "extension_number", Int32))],
        ),
        message("ListServiceResponse", [repeated(package.field(1, "service", "ServiceResponse"))]),
        message("ServiceResponse", [field(1, "name", Text)]),
        message("ErrorResponse", [field(1, "error_code", Int32), field(2, "error_message", Text)]),
    ];
    let info = MethodDescriptorProto {
        client_streaming: Some(true),
        server_streaming: Some(true),
        ..package.method(
            "ServerReflectionInfo",
            "ServerReflectionRequest",
            "ServerReflectionResponse",
        )
    };
    package.file("reflection", messages, [service("ServerReflection", [info])])
}

/// Makes the parts of a file that name its package.
struct Package<'a>(&'a str);

impl Package<'_> {
    fn file(
        &self,
        stem: &str,
        messages: impl Into<Vec<DescriptorProto>>,
        services: impl Into<Vec<ServiceDescriptorProto>>,
    ) -> FileDescriptorProto {
        FileDescriptorProto {
            name: Some(format!("{}/{stem}.proto", self.0.replace('.', "/"))),
            package: Some(self.0.into()),
            message_type: messages.into(),
            service: services.into(),
            syntax: Some("proto3".into()),
            ..Default::default()
        }
    }

    fn method(&self, name: &str, request: &str, response: &str) -> MethodDescriptorProto {
        MethodDescriptorProto {
            name: Some(name.into()),
            input_type: Some(self.qualify(request)),
            output_type: Some(self.qualify(response)),
            ..Default::default()
        }
    }

    /// A field that holds a message of this package.
    fn field(&self, number: i32, name: &str, message: &str) -> FieldDescriptorProto {
        let type_name = Some(self.qualify(message));
        FieldDescriptorProto { type_name, ..field(number, name, Type::Message) }
    }

    fn qualify(&self, name: &str) -> String {
        format!(".{}.{name}", self.0)
    }
}

fn service(name: &str, methods: impl Into<Vec<MethodDescriptorProto>>) -> ServiceDescriptorProto {
    ServiceDescriptorProto { name: Some(name.into()), method: methods.into(), options: None }
}

fn message(name: &str, fields: impl Into<Vec<FieldDescriptorProto>>) -> DescriptorProto {
    DescriptorProto { name: Some(name.into()), field: fields.into(), ..Default::default() }
}

fn with_oneof(
    mut message: DescriptorProto,
    name: &str,
    choices: impl IntoIterator<Item = FieldDescriptorProto>,
) -> DescriptorProto {
    let oneof_index = Some(message.oneof_decl.len() as i32);
    message.oneof_decl.push(OneofDescriptorProto { name: Some(name.into()), options: None });
    let choices = choices.into_iter().map(|choice| FieldDescriptorProto { oneof_index, ..choice });
    message.field.extend(choices);
    message
}

fn field(number: i32, name: &str, kind: Type) -> FieldDescriptorProto {
    FieldDescriptorProto {
        name: Some(name.into()),
        number: Some(number),
        label: Some(Label::Optional.into()),
        r#type: Some(kind.into()),
        json_name: Some(camel_case(name)),
        ..Default::default()
    }
}

fn repeated(field: FieldDescriptorProto) -> FieldDescriptorProto {
    FieldDescriptorProto { label: Some(Label::Repeated.into()), ..field }
}

/// The values count from 0.
fn enumeration<'a>(name: &str, values: impl IntoIterator<Item = &'a str>) -> EnumDescriptorProto {
    let values = values.into_iter().zip(0..).map(|(name, number)| EnumValueDescriptorProto {
        name: Some(name.into()),
        number: Some(number),
        options: None,
    });
    EnumDescriptorProto { name: Some(name.into()), value: values.collect(), ..Default::default() }
}

fn camel_case(name: &str) -> String {
    let mut words = name.split('_');
    let first = words.next().unwrap_or_default().to_owned();
    words.fold(first, |joined, word| joined + &word[..1].to_uppercase() + &word[1..])
}

//! The call that loads somebody else's server, as the user describes it.

use ringlab_engine::param::{Param, Params};
use ringlab_engine::{Report, Result};

use crate::protocol::grpc::client::Call;
use crate::protocol::grpc::options::{self, METADATA, REJECTED_STATUS, SECRET_METADATA};
use crate::protocol::grpc::wire::{self, Code};
use crate::protocol::inputs;
use crate::ray::proxy::{greeting, messages};

const METHOD: Param = options::METHOD
    .described("With --target, the unary method to call, as /PACKAGE.SERVICE/METHOD")
    .default(messages::CALL);

pub(super) const PARAMS: &[Param] = &[
    METHOD,
    options::REQUEST_BODY.described(
        "With --target, the encoded request, without gRPC's 5-byte prefix [default: an empty message, \
         or a greeting for __call__]",
    ),
    METADATA.described("With --target, metadata for each call, in base64 if KEY ends in -bin; may be repeated"),
    SECRET_METADATA,
    REJECTED_STATUS
        .described("With --target, the gRPC statuses that mean a refusal, as names or numbers with commas between"),
];

/// What is to be sent to a target, and what to say of it.
pub(super) struct Request {
    pub call: Call,
    pub refusals: Vec<Code>,
    point: Params,
}

impl Request {
    pub fn read(point: &Params) -> Result<Self> {
        let method = options::path_of(point.required(&METHOD, Params::text)?)?;
        let mut call = Call { method, expected: None, ..greeting("ringlab", 1) };
        if let Some(body) = options::body(point)? {
            call.request = wire::frame(&body);
        } else if call.method != messages::CALL {
            call.request = wire::frame(&[]);
        }
        call.metadata = options::metadata(point)?;
        Ok(Self { call, refusals: options::refusals(point), point: point.clone() })
    }

    pub fn report(&self, report: &mut Report) {
        inputs::report_body(&self.call.request[wire::frame(&[]).len()..], report);
        inputs::warn_of_exposure(&self.point, &METADATA, report);
    }
}

//! The two methods, called as tonic's generated code would call them.

use std::marker::PhantomData;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use http::HeaderName;
use prost::Message;
use tonic::body::Body;
use tonic::codec::{BufferSettings, Codec};
use tonic::server::Grpc;
use tonic::{Request, Response, Status};
use tonic_prost::{ProstDecoder, ProstEncoder};
use tower::service_fn;

use crate::endpoints::Endpoints;
use crate::messages::{
    CALL, HEALTH_CHECK, HealthCheckRequest, HealthCheckResponse, ServingStatus, UserDefinedMessage,
    UserDefinedResponse,
};
use crate::reply::{REQUEST_ID, Reply, new_request_id};

const APPLICATION: HeaderName = HeaderName::from_static("application");

pub struct Service {
    endpoints: Endpoints,
    ok: AtomicU64,
    failed: AtomicU64,
}

impl Service {
    pub fn new(endpoints: Endpoints) -> Self {
        Self { endpoints, ok: 0.into(), failed: 0.into() }
    }

    pub fn counts(&self) -> String {
        format!("ok {}, failed {}", self.ok.load(Relaxed), self.failed.load(Relaxed))
    }

    pub async fn answer(&self, request: http::Request<Body>) -> http::Response<Reply> {
        let mut request_id = None;
        let response = match request.uri().path() {
            HEALTH_CHECK => {
                let check = service_fn(|request| std::future::ready(check(&request)));
                Grpc::new(SmallBuffers(PhantomData)).unary(check, request).await
            }
            CALL => {
                let given = request.headers().get(REQUEST_ID).filter(|id| !id.is_empty());
                request_id = Some(given.cloned().unwrap_or_else(new_request_id));
                let call = service_fn(|request| self.call(request));
                Grpc::new(SmallBuffers(PhantomData)).unary(call, request).await
            }
            _ => Status::unimplemented("").into_http(),
        };
        // Only a failure has its status in the headers.
        let has_failed = response.headers().contains_key(Status::GRPC_STATUS);
        if has_failed { &self.failed } else { &self.ok }.fetch_add(1, Relaxed);
        response.map(|body| Reply { body, request_id })
    }

    async fn call(
        &self,
        request: Request<UserDefinedMessage>,
    ) -> Result<Response<UserDefinedResponse>, Status> {
        let last_name = request.metadata().as_ref().get_all(APPLICATION).iter().next_back();
        let endpoint = self.endpoints.find(last_name.map_or(&[], |name| name.as_bytes()))?;
        let _place = endpoint.admit().await?;
        let UserDefinedMessage { name, num, .. } = request.into_inner();
        Ok(Response::new(UserDefinedResponse { greeting: name, num_x2: num.wrapping_mul(2) }))
    }
}

fn check(request: &Request<HealthCheckRequest>) -> Result<Response<HealthCheckResponse>, Status> {
    if !request.get_ref().service.is_empty() {
        return Err(Status::not_found("unknown service"));
    }
    Ok(Response::new(HealthCheckResponse { status: ServingStatus::Serving.into() }))
}

/// tonic's own codec allocates 8 KiB each way for every call.
struct SmallBuffers<Sent, Received>(PhantomData<(Sent, Received)>);

impl<Sent, Received> Codec for SmallBuffers<Sent, Received>
where
    Sent: Message + 'static,
    Received: Message + Default + 'static,
{
    type Encode = Sent;
    type Decode = Received;
    type Encoder = ProstEncoder<Sent>;
    type Decoder = ProstDecoder<Received>;

    fn encoder(&mut self) -> Self::Encoder {
        ProstEncoder::new(small_buffers())
    }

    fn decoder(&mut self) -> Self::Decoder {
        ProstDecoder::new(small_buffers())
    }
}

fn small_buffers() -> BufferSettings {
    BufferSettings::new(128, 32 << 10)
}

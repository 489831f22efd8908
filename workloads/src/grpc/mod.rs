//! `grpc`: a load of calls to any method, described in JSON.

mod proto;
mod reflection;
mod request;
mod settings;

use std::convert::Infallible;

use reflection::Reflection;
use ringlab_engine::param::Params;
use ringlab_engine::{
    Client, Entry, Error, FirstRequest, GeneratorHooks, Info, Limits, Mailer, Outcome, PointRules,
    Report, Result, Setup, Threading, Trial, Workload,
};
use settings::{MAX_RESPONSE_SIZE, PROTO, REQUEST_JSON};

use crate::client::settings::Settings;
use crate::client::{HOOKS, plan, stats};
use crate::lists::joined;
use crate::protocol::grpc::client::{Call, GrpcClient, GrpcPool, metrics, streaming};
use crate::protocol::grpc::options::{self, METADATA, METHOD};
use crate::protocol::grpc::wire;
use crate::protocol::{inputs, tls};
use crate::ray::proxy::{GrpcServer, greetings};

pub(crate) const ENTRY: Entry = Entry::of_pair::<Grpc>()
    .with_rules(PointRules { rule_for: settings::rule_for, shows: |metric, _| metric.shown });

/// The generator of `grpc`.
struct Grpc {
    client: GrpcClient,
    point: Params,
    /// Where the method's descriptor came from. There is none for the greetings.
    schema: Option<&'static str>,
}

/// The call to `--method`, as far as it can be made without the server.
fn call_of(point: &Params, method: &str) -> Result<Call> {
    let json = request::parse_json(point).map_err(Error::Usage)?;
    // Until it is encoded, the JSON stands for the size of the message.
    let body = options::body(point)?.or(json.map(|json| json.to_string().into_bytes()));
    let mut call = Call {
        method: options::path_of(method)?,
        metadata: Vec::new(),
        request: wire::frame(&body.unwrap_or_default()),
        streaming: None,
        expected: None,
    };
    if let Some(pool) = proto::read(point)? {
        request::complete(&mut call, &pool, point).map_err(Error::Usage)?;
    }
    Ok(call)
}

impl Grpc {
    /// Completes the call with what the server says of its method. Gives whether it had reflection.
    fn reflect(&mut self) -> Result<bool> {
        let (caller, call) = (self.client.caller()?, &mut self.client.calls[0]);
        let (service, _) = request::names_of(&call.method);
        let needs_schema = self.point.get(REQUEST_JSON.name).is_some();
        match Reflection::open(caller, call)? {
            Ok(server) if !server.services.iter().any(|own| own == service) => {
                Err(request::unknown_service(service, server.services.iter()))
            }
            Ok(mut server) => {
                let pool = server.describe(service)?;
                request::complete(call, &pool, &self.point).map(|()| true)
            }
            Err(answer) if needs_schema => Err(format!(
                "--request-json needs the method's types, and the server's reflection answered {answer}; \
                 give --proto"
            )),
            Err(_) => request::streaming(None, &self.point).map(|_| false),
        }
        .map_err(Error::Failed)
    }
}

impl Workload for Grpc {
    type Worker = GrpcPool;

    const INFO: Info =
        Info::new("grpc", "gRPC calls to any method, unary or streaming, with requests in JSON")
            .params(settings::PARAMS)
            .metrics(joined![metrics::ALL, streaming::METRICS, tls::METRICS]);

    const EXAMPLES: &'static [&'static str] = &[
        "ringlab run grpc --backend epoll,io_uring --tls off,on",
        "ringlab run grpc --method grpc.health.v1.Health/Check --request-json '{\"service\": \"\"}'",
        "ringlab run grpc --target 127.0.0.1:9000 --method grpc.health.v1.Health/Watch --stop-after 1",
    ];

    fn threading(trial: &Trial<'_>) -> Result<Threading> {
        GrpcClient::threading(trial)
    }

    fn new(trial: &Trial<'_>) -> Result<Self> {
        let point = trial.params;
        let mut calls = match point.text(&METHOD) {
            Some(method) => vec![call_of(point, method)?],
            None if inputs::is_foreign(point) => {
                let problem = "another server needs --method; write package.Service/Method, as in \
                               grpc.health.v1.Health/Check";
                return Err(Error::Usage(problem.to_owned()));
            }
            None => greetings(),
        };
        let metadata = options::metadata(point)?;
        for call in &mut calls {
            call.metadata.clone_from(&metadata);
        }
        let mut client = GrpcClient::with_load(
            Settings::read(point, None)?,
            trial,
            calls,
            options::refusals(point),
        )?;
        client.largest_reply = point.required(&MAX_RESPONSE_SIZE, Params::number)? as usize;
        Ok(Self { client, point: point.clone(), schema: point.get(PROTO.name).map(|_| "proto") })
    }

    fn limits(&self) -> Limits {
        self.client.limits()
    }

    fn first_request(&self) -> Result<Option<FirstRequest>> {
        self.client.first_request().map(Some)
    }

    fn start(&mut self, _: Mailer<Infallible>) -> Result<()> {
        if self.schema.is_none() && self.point.get(METHOD.name).is_some() {
            self.schema = Some(if self.reflect()? { "reflection" } else { "none" });
        }
        Ok(())
    }

    fn worker(&self, setup: &mut Setup<'_>) -> Result<GrpcPool> {
        self.client.worker(setup)
    }

    fn report(&self, pools: &[GrpcPool], outcome: &Outcome, report: &mut Report) {
        self.client.report(&Vec::from_iter(pools), outcome, report);
        inputs::warn_of_exposure(&self.point, &METADATA, report);
        let Some(schema) = self.schema else { return };
        let message = &self.client.calls[0].request[wire::frame(&[]).len()..];
        report.set_effective("schema", schema);
        // A map is encoded in any order, so JSON's message has no one digest.
        if self.point.get(REQUEST_JSON.name).is_some() {
            report.set_effective("request_bytes", message.len());
        } else {
            inputs::report_body(message, report);
        }
    }

    fn conclude(point: &Params, _: &[Report], report: &mut Report) {
        stats::conclude(&Settings::read(point, None).expect("the generators ran it"), report);
    }
}

impl Client for Grpc {
    type Server = GrpcServer;

    const HOOKS: GeneratorHooks = HOOKS;

    fn judge(report: &mut Report, client: &Report, server: Option<&Report>) {
        plan::judge(report, client, server);
    }
}

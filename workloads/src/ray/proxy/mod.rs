//! `ringlab serve grpc`: Ray Serve's proxy, with admission control.
//!
//! Each core is a [`Proxy`]. It hands the calls of its connections to its `Dispatcher`, which sees
//! each through an endpoint's gate to its reply. Cores share only the gates.

mod call;
mod control;
mod dispatcher;
mod gate;
mod memory;
pub(crate) mod messages;
mod reflection;
mod refusal;
mod reply;
mod request;
mod schema;
mod services;
mod settings;
pub(crate) mod stats;
mod table;
mod worker;

use std::net::SocketAddr;
use std::sync::Arc;

use control::Control;
pub(crate) use control::Mail;
use gate::Peaks;
use messages::{UserDefinedMessage, UserDefinedResponse};
use prost::Message;
use ringlab_engine::{
    Info, Limits, Mailer, Outcome, Report, Result, Setup, SharedPort, Threading, Trial, Workload,
};
pub(crate) use services::{HOLD, OCCUPANCY, RELEASE};
pub(crate) use settings::{Settings, Source};
use table::Table;
pub(crate) use worker::Proxy;

use super::endpoints::{AdminServer, Endpoint, LiveTable, Store};
use crate::protocol::grpc::client::Call;
use crate::protocol::grpc::wire;
use crate::server;

/// A call of Ray's `__call__`, with the reply that this server gives.
pub(crate) fn greeting(name: &str, num: i64) -> Call {
    let request = UserDefinedMessage { name: name.to_owned(), foo: "bar".to_owned(), num };
    let reply = UserDefinedResponse { greeting: name.to_owned(), num_x2: 2 * num };
    Call {
        method: messages::CALL.to_owned(),
        metadata: Vec::new(),
        request: wire::encode(&request),
        streaming: None,
        expected: Some(reply.encode_to_vec().into()),
    }
}

/// Different calls to make in turn, so that a reply to the wrong one shows.
pub(crate) fn greetings() -> Vec<Call> {
    (1..=251).map(|num| greeting("ringlab", num)).collect()
}

/// The gRPC server.
pub struct GrpcServer {
    settings: Settings,
    port: SharedPort,
    /// What the cores start with. Mail brings them every change after that.
    table: Table,
    peaks: Arc<Peaks>,
    control_thread: Option<AdminServer>,
}

impl GrpcServer {
    pub(crate) fn with(settings: Settings) -> Self {
        let (mut table, peaks) = (Table::default(), Arc::default());
        if let Source::Default(deployment) = settings.source {
            let endpoint =
                Endpoint { name: "default".to_owned(), route: "/".to_owned(), deployment };
            table.insert(table.entry_for(&endpoint, &peaks));
        }
        Self {
            port: SharedPort::new(settings.listen),
            settings,
            table,
            peaks,
            control_thread: None,
        }
    }

    /// Starts it, with `wrap` between its store and its cores.
    pub(crate) fn start_through(
        &mut self,
        mailer: Mailer<Mail>,
        wrap: impl FnOnce(Box<dyn LiveTable>) -> Box<dyn LiveTable>,
    ) -> Result<()> {
        let Source::State(folder) = &self.settings.source else { return Ok(()) };
        let store = Store::open(folder)?;
        for endpoint in &store.table() {
            self.table.insert(self.table.entry_for(endpoint, &self.peaks));
        }
        let control = Control { table: self.table.clone(), peaks: Arc::clone(&self.peaks), mailer };
        self.control_thread = Some(store.serve(wrap(Box::new(control)))?);
        Ok(())
    }
}

impl Workload for GrpcServer {
    type Worker = Proxy;

    const INFO: Info = Info::new(
        "grpc",
        "Serve Ray Serve's gRPC methods, and refuse the calls that there is no room for",
    )
    .params(settings::PARAMS)
    .metrics(stats::METRICS);

    const EXAMPLES: &'static [&'static str] = &[
        "ringlab serve grpc --listen 127.0.0.1:9000 --service-time 5ms --max-queued-requests 10",
        "ringlab serve grpc --state lab",
    ];

    fn threading(_: &Trial<'_>) -> Result<Threading> {
        Ok(Threading::Refused("its calls wait at gates that all connections share"))
    }

    fn new(trial: &Trial<'_>) -> Result<Self> {
        Settings::read(trial).map(Self::with)
    }

    fn limits(&self) -> Limits {
        self.settings.limits()
    }

    fn start(&mut self, mailer: Mailer<Mail>) -> Result<()> {
        self.start_through(mailer, |control| control)
    }

    fn worker(&self, setup: &mut Setup<'_>) -> Result<Proxy> {
        setup.listen(&self.port)?;
        Ok(Proxy::new(&self.settings, self.table.clone(), setup))
    }

    fn addresses(&self) -> Vec<SocketAddr> {
        vec![self.port.address()]
    }

    fn report(&self, proxies: &[Proxy], _: &Outcome, report: &mut Report) {
        let cores: Vec<_> = proxies.iter().map(|proxy| &proxy.connections).collect();
        let stats: Vec<_> =
            cores.iter().map(|core| core.responder.inner.dispatcher.stats).collect();
        stats::report(&stats, &self.peaks, report);
        server::report(&cores, false, report);
    }
}

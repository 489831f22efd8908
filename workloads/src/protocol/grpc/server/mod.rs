//! `ringlab serve grpc`: Ray Serve's proxy, with admission control.
//!
//! Each core is a [`Proxy`]. It polls its connections, and hands their calls to its `Desk`, which
//! sees each through an endpoint's gate to its reply. Cores share only the gates.

mod call;
mod connection;
mod control;
mod desk;
mod memory;
mod proxy;
mod refusal;
mod reply;
mod request;
mod services;
mod settings;
mod table;
pub(crate) mod tally;

use std::net::SocketAddr;
use std::sync::Arc;

use control::Control;
pub(crate) use control::Mail;
pub(crate) use proxy::Proxy;
use ringlab_engine::{
    Info, Limits, Mailer, Outcome, Report, Result, Setup, SharedPort, Trial, Workload,
};
pub(crate) use services::{HOLD, OCCUPANCY, RELEASE};
pub(crate) use settings::{Settings, Source};
use table::Table;

use super::gate::Peaks;
use crate::ray::endpoints::{Endpoint, Keeper, Live, Running};

/// The gRPC server.
pub struct GrpcServer {
    settings: Settings,
    port: SharedPort,
    /// What the cores start with. Mail brings them every change after that.
    table: Table,
    peaks: Arc<Peaks>,
    control_thread: Option<Running>,
}

impl GrpcServer {
    pub(crate) fn with(settings: Settings) -> Self {
        let (mut table, peaks) = (Table::default(), Arc::default());
        if let Source::Default(terms) = settings.source {
            let endpoint = Endpoint { name: "default".to_owned(), route: "/".to_owned(), terms };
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

    /// Starts it, with `wrap` between its keeper and its cores.
    pub(crate) fn start_through(
        &mut self,
        mailer: Mailer<Mail>,
        wrap: impl FnOnce(Box<dyn Live>) -> Box<dyn Live>,
    ) -> Result<()> {
        let Source::State(folder) = &self.settings.source else { return Ok(()) };
        let keeper = Keeper::open(folder)?;
        for endpoint in &keeper.table() {
            self.table.insert(self.table.entry_for(endpoint, &self.peaks));
        }
        let control = Control { table: self.table.clone(), peaks: Arc::clone(&self.peaks), mailer };
        self.control_thread = Some(keeper.serve(wrap(Box::new(control)))?);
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
    .metrics(tally::METRICS);

    const EXAMPLES: &'static [&'static str] = &[
        "ringlab serve grpc --listen 127.0.0.1:9000 --service-time 5ms --max-queued-requests 10",
        "ringlab serve grpc --state lab",
    ];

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
        Ok(Proxy::new(setup.core(), &self.settings, self.table.clone()))
    }

    fn addresses(&self) -> Vec<SocketAddr> {
        vec![self.port.address()]
    }

    fn report(&self, proxies: &[Proxy], _: &Outcome, report: &mut Report) {
        tally::report(&proxies.iter().map(Proxy::tally).collect::<Vec<_>>(), &self.peaks, report);
    }
}

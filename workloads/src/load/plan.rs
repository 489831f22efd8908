//! A trial's load, before it is shared out among the generator's cores, and after.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use ringlab_engine::metric::{Better, Metric, Unit};
use ringlab_engine::{Error, Outcome, Report, Result, Trial};

use super::accounts::Accounts;
use super::settings::Settings;
use super::{Load, bottleneck};

pub(crate) const OPENED: Metric =
    Metric::new("connections_opened", "connections", Unit::Count, Better::Neither);
pub(crate) const SPREAD: Metric =
    Metric::new("connection_spread", "spread", Unit::Count, Better::Neither);

pub(crate) struct Plan {
    pub settings: Settings,
    pub cores: usize,
    pub seed: u64,
    /// The cores that have yet to see their part of a count end.
    pub(super) unfinished: Arc<AtomicUsize>,
}

impl Plan {
    pub fn new(settings: Settings, &Trial { cores, seed, .. }: &Trial<'_>) -> Self {
        Self { settings, cores, seed, unfinished: Arc::new(cores.into()) }
    }

    /// The numbers of a core's connections. With more cores than connections, the last have none.
    pub fn connections_of(&self, core: usize) -> impl ExactSizeIterator<Item = usize> + use<> {
        (core..self.settings.connections).step_by(self.cores)
    }

    /// One core's part, with its connections all open.
    pub fn load(&self, core: usize) -> Result<Load> {
        if self.settings.is_open_loop && self.settings.rate.is_none() {
            return Err(Error::Usage("this point's rate has yet to be calibrated".to_owned()));
        }
        Ok(Load::new(self, core))
    }

    pub fn report<'a>(
        &self,
        loads: impl Iterator<Item = &'a Load>,
        outcome: &Outcome,
        report: &mut Report,
    ) {
        loads.map(|load| &load.accounts).fold(Accounts::default(), Accounts::add).report(
            &self.settings,
            outcome,
            report,
        );
        report.set_effective("rate", self.settings.rate);
    }
}

/// Adds what takes both sides to see.
pub(crate) fn judge(report: &mut Report, client: &Report, server: Option<&Report>) {
    if let Some(rate) = report.effective.shift_remove("client_rate") {
        report.set_effective("rate", rate);
    }
    let by_core = |side: &Report| -> Vec<u64> {
        side.cores.iter().filter_map(|core| core.get("connections")?.as_u64()).collect()
    };
    let opened = Some(by_core(client).iter().sum::<u64>()).filter(|&opened| opened > 0);
    let accepted = server.filter(|_| opened.is_some()).map(by_core).unwrap_or_default();
    let extremes = accepted.iter().max().zip(accepted.iter().min());
    report.set(&OPENED, opened);
    report.set(&SPREAD, extremes.map(|(most, least)| most - least));
    if report.failure.is_none() {
        bottleneck::warn(report, client, server);
    }
}

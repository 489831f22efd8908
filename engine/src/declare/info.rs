//! A workload's name, parameters and metrics.

use crate::{Metric, Param};

/// A workload as the command line and the reports see it.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Info {
    /// The word after `ringlab run`.
    #[doc(hidden)]
    pub name: &'static str,
    /// One line for `--help`.
    #[doc(hidden)]
    pub about: &'static str,
    /// Its own parameters.
    #[doc(hidden)]
    pub params: &'static [Param],
    /// The one of `params` that ends the window after a number of operations, in place of
    /// `--duration`. The workload counts, and calls [`Context::close_window`](crate::Context::close_window).
    #[doc(hidden)]
    pub count: Option<&'static Param>,
    /// Its own metrics, the headline first.
    #[doc(hidden)]
    pub metrics: &'static [Metric],
}

impl Info {
    /// `name` is the word after `ringlab run`, and `about` is one line for `--help`.
    pub const fn new(name: &'static str, about: &'static str) -> Self {
        Self { name, about, params: &[], count: None, metrics: &[] }
    }

    /// Declares its own parameters. Each becomes a flag and a key of experiment files, and can be
    /// swept.
    pub const fn params(self, params: &'static [Param]) -> Self {
        Self { params, ..self }
    }

    /// Declares its own metrics. The first is the headline, by which points are compared.
    pub const fn metrics(self, metrics: &'static [Metric]) -> Self {
        Self { metrics, ..self }
    }

    #[doc(hidden)]
    pub const fn count(self, count: &'static Param) -> Self {
        Self { count: Some(count), ..self }
    }
}

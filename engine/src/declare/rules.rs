//! How a workload's parameters and tables differ from one kind of point to another.

use crate::metric::Metric;
use crate::param::{Param, Params};

/// What becomes of a parameter, given the others. A reason follows the flag's name in an error.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ParamRule {
    /// It is as it was declared.
    AsDeclared,
    /// It has this default in place of its own.
    Default(&'static str),
    /// It has this value, and giving one is refused for this reason.
    Fixed(&'static str, &'static str),
    /// The point lacks it, and giving it is refused for this reason.
    Refused(&'static str),
}

/// For a workload whose points are of several kinds.
#[derive(Debug, Clone, Copy)]
pub struct PointRules {
    /// Takes any of the workload's parameters, and those that were given.
    pub rule_for: fn(&Param, &Params) -> ParamRule,
    /// Whether the default tables have a metric for a point. It stands in for [`Metric::shown`].
    pub shows: fn(&Metric, &Params) -> bool,
}

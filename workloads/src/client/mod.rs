//! The one load generator: pacing, timeouts, connections, statistics and warnings.
//!
//! It knows no protocol. On each core a [`Load`] says which request is due and which has expired.
//! A [`Pool`] carries the requests over TCP, and [`Datagrams`] over UDP.
//!
//! An open loop avoids coordinated omission: its requests are due at set times whatever the server
//! does, and latency runs from then.

mod backlog;
pub(crate) mod bottleneck;
pub(crate) mod calibration;
pub(crate) mod datagrams;
pub(crate) mod dialer;
pub(crate) mod first_request;
mod idle;
mod load;
mod overload;
pub(crate) mod pacer;
pub(crate) mod plan;
mod pool;
mod requests;
pub(crate) mod settings;
pub(crate) mod split;
pub(crate) mod stats;
pub(crate) mod warnings;

use std::convert::Infallible;

pub(crate) use datagrams::Datagrams;
pub(crate) use dialer::Dialer;
pub(crate) use idle::IdlePlan;
pub(crate) use load::Load;
pub(crate) use plan::Plan;
pub(crate) use pool::{Pool, QueueWaits};
use ringlab_engine::host::Transport;
use ringlab_engine::{Context, GeneratorHooks};
pub(crate) use split::Split;

pub(crate) type Cx = Context<Infallible>;

/// Every generator finds a capacity, and shares its load among hosts, in this way.
pub(crate) const HOOKS: GeneratorHooks = GeneratorHooks {
    stands_alone: true,
    check_split: |point, generators| plan::check_split(point, None, generators),
    calibrate: calibration::calibrate,
    calibration_count: calibration::count,
    transport: |_| Transport::Tcp,
};

/// Bounds the work of a turn at a rate that can't be kept.
const MOST_PER_TURN: usize = 1024;

//! One core of admission's client, in either scenario.

use super::scenario::Script;
use crate::either::worker_of_either;
use crate::protocol::grpc::client::Generator;

/// The worker of admission's client.
pub enum Player {
    /// Under load.
    Load(Box<Generator>),
    /// In the backpressure scenario.
    Script(Box<Script>),
}

worker_of_either!(Player: Load | Script);

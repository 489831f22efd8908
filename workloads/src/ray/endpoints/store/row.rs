//! An endpoint's bytes in format 1. Every later release must read them, so nothing is derived.

use crate::ray::endpoints::terms::{Distribution, QueuePolicy, Work};
use crate::ray::endpoints::{Endpoint, Terms};

/// A choice is stored as its position here, so these lists only grow at the end.
const POLICIES: [QueuePolicy; 3] = [QueuePolicy::Fifo, QueuePolicy::Lifo, QueuePolicy::Codel];
const DISTRIBUTIONS: [Distribution; 2] = [Distribution::Fixed, Distribution::Exponential];
const WORKS: [Work; 2] = [Work::Wait, Work::Burn];

pub(super) fn encode(Endpoint { name, route, terms }: &Endpoint) -> Vec<u8> {
    [
        &terms.max_ongoing_requests.to_le_bytes()[..],
        &terms.max_queued_requests.to_le_bytes(),
        &terms.service_time_ns.to_le_bytes(),
        &[
            code(&POLICIES, &terms.queue_policy),
            code(&DISTRIBUTIONS, &terms.service_distribution),
            code(&WORKS, &terms.service_work),
            u8::try_from(name.len()).expect("the rules bound a name"),
        ],
        name.as_bytes(),
        route.as_bytes(),
    ]
    .concat()
}

pub(super) fn decode(row: &[u8]) -> Option<Endpoint> {
    let (&ongoing, row) = row.split_first_chunk()?;
    let (&queued, row) = row.split_first_chunk()?;
    let (&time, row) = row.split_first_chunk()?;
    let (&[policy, distribution, work, name_length], row) = row.split_first_chunk()?;
    let (name, route) = row.split_at_checked(name_length.into())?;
    Some(Endpoint {
        name: str::from_utf8(name).ok()?.to_owned(),
        route: str::from_utf8(route).ok()?.to_owned(),
        terms: Terms {
            max_ongoing_requests: u32::from_le_bytes(ongoing),
            max_queued_requests: i32::from_le_bytes(queued),
            queue_policy: *POLICIES.get(usize::from(policy))?,
            service_time_ns: u64::from_le_bytes(time),
            service_distribution: *DISTRIBUTIONS.get(usize::from(distribution))?,
            service_work: *WORKS.get(usize::from(work))?,
        },
    })
}

fn code<T: PartialEq>(choices: &[T], choice: &T) -> u8 {
    choices.iter().position(|own| own == choice).expect("every choice is listed") as u8
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_of_format_1_keeps_its_meaning() {
        let row = b"\x07\0\0\0\xff\xff\xff\xff\x40\x4b\x4c\0\0\0\0\0\x02\x01\x00\x03app/a/b";
        let terms = Terms {
            max_ongoing_requests: 7,
            max_queued_requests: -1,
            queue_policy: QueuePolicy::Codel,
            service_time_ns: 5_000_000,
            service_distribution: Distribution::Exponential,
            service_work: Work::Wait,
        };
        let endpoint = Endpoint { name: "app".into(), route: "/a/b".into(), terms };
        assert_eq!(encode(&endpoint), row);
        assert_eq!(decode(row), Some(endpoint));
        assert!((0..23).all(|length| decode(&row[..length]).is_none()));
    }
}

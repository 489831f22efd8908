//! Ray's choice of an endpoint, and its limits.

use std::collections::HashMap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use tokio::sync::{Semaphore, SemaphorePermit};
use tonic::Status;

const HINT: &str =
    "Ping /ray.serve.RayServeAPIService/ListApplications for available applications.";

pub struct Endpoints(HashMap<Box<[u8]>, Endpoint>);

pub struct Endpoint {
    places: Semaphore,
    queued: AtomicUsize,
    max_queued: usize,
}

/// Gives a place in the queue back, also when its call is cancelled.
struct Waiting<'a>(&'a AtomicUsize);

impl Endpoints {
    pub fn new(names: &[String], max_ongoing: usize, max_queued: usize) -> Self {
        let endpoint =
            || Endpoint { places: Semaphore::new(max_ongoing), queued: 0.into(), max_queued };
        Self(names.iter().map(|name| (name.as_bytes().into(), endpoint())).collect())
    }

    /// An only endpoint gets every call.
    pub fn find(&self, application: &[u8]) -> Result<&Endpoint, Status> {
        let found =
            if self.0.len() == 1 { self.0.values().next() } else { self.0.get(application) };
        found.ok_or_else(|| {
            Status::not_found(match String::from_utf8_lossy(application).as_ref() {
                "" => format!("Application metadata not set. {HINT}"),
                name => format!("Application '{name}' not found. {HINT}"),
            })
        })
    }
}

impl Endpoint {
    pub async fn admit(&self) -> Result<SemaphorePermit<'_>, Status> {
        if let Ok(place) = self.places.try_acquire() {
            return Ok(place);
        }
        let limit = self.max_queued;
        let join = |queued| (queued < limit).then_some(queued + 1);
        self.queued.fetch_update(Relaxed, Relaxed, join).map_err(|queued| {
            Status::resource_exhausted(format!(
                "Request dropped due to backpressure \
                 (num_queued_requests={queued}, max_queued_requests={limit})."
            ))
        })?;
        let _waiting = Waiting(&self.queued);
        Ok(self.places.acquire().await.expect("nothing closes the semaphore"))
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

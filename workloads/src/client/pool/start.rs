//! What the pool does before its load: it waits for its handshakes, and then for the warm-up.

use ringlab_engine::Nanos;

use super::Pool;
use crate::client::Cx;
use crate::connection::Requester;

/// How long no handshake may end before the server is given up.
const PATIENCE: Nanos = 10_000_000_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    /// The connections below `next` are established, the last of them `since` then.
    Preparing {
        next: usize,
        since: Option<Nanos>,
    },
    Prepared,
    Loading,
}

impl<R: Requester> Pool<R> {
    pub(super) fn begin_load(&mut self, cx: &Cx) {
        self.stage = Stage::Loading;
        // A window that has closed before it was known gets no load.
        if cx.window().start != Nanos::MAX {
            self.state.load.start(cx);
        }
    }

    /// A turn before the load. Says when the next is due, unless the load has begun.
    #[cold]
    pub(super) fn prepare(&mut self, cx: &mut Cx) -> Option<Nanos> {
        self.settle(cx);
        let now = cx.now();
        if let Stage::Preparing { next, since } = self.stage {
            let is_awaited = |session: &Option<R::Connection>| {
                session.as_ref().is_some_and(|own| !self.requester.is_established(own))
            };
            self.stage = Stage::Prepared;
            if let Some(done) = self.sessions[next..].iter().position(is_awaited) {
                let since = since.filter(|_| done == 0).unwrap_or(now);
                if now < since + PATIENCE && now < cx.window().end {
                    self.stage = Stage::Preparing { next: next + done, since: Some(since) };
                    return Some(since + PATIENCE);
                }
                let open = self.sessions.iter().flatten().count();
                let left = self.sessions.iter().filter(|own| is_awaited(own)).count();
                let remedy = if left == open {
                    "check that its port speaks TLS, or leave out --tls"
                } else {
                    "use fewer --connections"
                };
                self.state.load.stats.fatal.get_or_insert_with(|| {
                    format!("the server left {left} of a core's {open} TLS handshakes unanswered for 10 s; {remedy}")
                });
                cx.close_window();
            }
        }
        let begins = cx.window().start.saturating_sub(self.state.load.settings.warmup);
        if now < begins.min(cx.window().end) {
            return Some(begins);
        }
        self.begin_load(cx);
        None
    }
}

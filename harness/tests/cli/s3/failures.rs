//! What is sent again, and what the user is told.

use super::{Fault, KEYS, Mock};
use crate::support::Lab;

const UPLOAD: &str = "run --resume run --upload s3://lab/a";

#[test]
fn what_may_pass_is_tried_again() {
    for fault in [
        Fault::Error("400 Bad Request", "<Code>RequestTimeout</Code>"),
        Fault::Error("429 Too Many Requests", ""),
        Fault::Hangup,
        Fault::HalfAnswer,
    ] {
        let (lab, mock) = (Lab::with_stored_run(), Mock::start());
        mock.store.lock().unwrap().faults = [None, Some(fault)].into();
        mock.run(&lab, &KEYS, UPLOAD).exits(0);
        assert_eq!(mock.requests()[1..3], ["PUT /lab/a/trials.jsonl"; 2], "{fault:?}");
        assert_eq!(mock.object("/lab/a/trials.jsonl"), lab.read("run/trials.jsonl"));
    }
}

#[test]
fn each_refusal_has_its_own_remedy() {
    for (status, body, tries, remedy) in [
        ("400 Bad Request", "<Code>ExpiredToken</Code>", 1, "keys have expired"),
        ("400 Bad Request", "<Code>InvalidToken</Code>", 1, "AWS_SESSION_TOKEN"),
        ("400 Bad Request", "<Code>RequestTimeout</Code>", 3, "check the network"),
        ("400 Bad Request", "<Code>AuthorizationQueryParametersError</Code>", 1, "AWS_REGION"),
        ("403 Forbidden", "<Code>AccessDenied</Code>Request has expired", 1, "clock"),
        ("403 Forbidden", "<Code>AccessDenied</Code>", 1, "may get, put and list"),
        ("429 Too Many Requests", "", 3, "limits the rate"),
    ] {
        let (lab, mock) = (Lab::new(), Mock::start());
        mock.store.lock().unwrap().faults = [Some(Fault::Error(status, body)); 9].into();
        mock.run(&lab, &KEYS, "report s3://lab/a").exits(2).says(status).says(remedy);
        assert_eq!(mock.requests().len(), tries, "{body}");
    }
}

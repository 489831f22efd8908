//! What the workloads that send one way have in common.

pub(crate) mod words;

use ringlab_engine::options::socket::{
    OF_CLIENT, OF_SERVER, READ_SIZE, SOCKET_BUFFER, SOCKOPT, WRITE_BUFFER,
};
use ringlab_engine::param::Params;
use ringlab_engine::{Nanos, Outcome, Report, Role, WarningKind};

/// A generator sends only once the server has answered. Each core says how far into the window that was.
pub(crate) fn warn_of_late_start(
    cores: impl Iterator<Item = Nanos>,
    outcome: &Outcome,
    report: &mut Report,
) {
    if let Some(late) = cores.max().filter(|&late| late > outcome.elapsed / 100) {
        report.warn_as(WarningKind::ShortWarmup, format!(
            "the server's last answer to a greeting came {:.1} ms into the window, and the load began \
             only then; use a longer --warmup",
            late as f64 / 1e6
        ));
    }
}

/// An option of the sender does next to nothing on the side that only receives, and the reverse.
pub(crate) fn warn_of_wrong_side(point: &Params, sender: Role, report: &mut Report) {
    for (of_server, of_client) in OF_SERVER.iter().zip(OF_CLIENT) {
        let is_of_sender = ![SOCKET_BUFFER.name, READ_SIZE.name].contains(&of_server.name);
        let (right, wrong) = if is_of_sender == (sender == Role::Client) {
            (of_client, of_server)
        } else {
            (of_server, of_client)
        };
        let is_only_wrong = point.get(wrong.name).is_some() && point.get(right.name).is_none();
        if is_only_wrong && ![SOCKOPT.name, WRITE_BUFFER.name].contains(&of_server.name) {
            let (wrong, right) = (wrong.flag(), right.flag());
            let does = if is_of_sender { "receives" } else { "sends" };
            let message = format!("--{wrong} is set on the side that only {does}; use --{right}");
            report.warn_as(WarningKind::OptionIneffective, message);
        }
    }
}

//! `ringlab endpoints`

use std::io;
use std::ops::ControlFlow::Continue;
use std::path::Path;
use std::time::Duration;

use ringlab_engine::param::{Kind, Param, Params};
use ringlab_engine::{Command, Console, Error, Result, Subcommand};
use serde_json::{Value, json};

use super::admin::Connection;
use super::admin::protocol::{Listed, Reply, Request};
use super::dispatch::{ask, no_server};
use super::keeper::Update;
use super::{Change, Endpoint, STATE, Terms, terms};

const NAME: Param =
    Param::new("name", Kind::Text("NAME"), "The endpoint, as a call's `application` names it");
const ROUTE: Param =
    Param::new("route", Kind::Text("/PREFIX"), "The plain HTTP/2 paths that it serves");
const FORMAT: Param =
    Param::new("format", Kind::Choice(&["table", "json"]), "How to print them").default("table");

const fn verb(
    name: &'static str,
    about: &'static str,
    run: fn(&Params, &mut dyn Console) -> Result<()>,
) -> Subcommand {
    Subcommand { name, about, operand: None, required: &[STATE], optional: &[], examples: &[], run }
}

pub(crate) const COMMAND: Command = Command {
    name: "endpoints",
    about: "Change and watch the endpoints of `ringlab serve grpc --state DIR`",
    subcommands: &[
        Subcommand {
            operand: Some(NAME),
            required: &[ROUTE, STATE],
            optional: terms::PARAMS,
            examples: &[
                "ringlab endpoints set shop --route /shop --state lab",
                "ringlab endpoints set shop --route /shop --max-queued-requests 10 --state lab",
            ],
            ..verb("set", "Add an endpoint, or replace all its values", set)
        },
        Subcommand {
            operand: Some(NAME),
            examples: &["ringlab endpoints delete shop --state lab"],
            ..verb("delete", "Remove an endpoint", delete)
        },
        Subcommand {
            optional: &[FORMAT],
            examples: &["ringlab endpoints list --format json --state lab"],
            ..verb("list", "Show the endpoints, and their calls if a server runs", list)
        },
        Subcommand {
            examples: &["ringlab endpoints watch --state lab"],
            ..verb("watch", "Print a server's table and then each change, as lines of JSON", watch)
        },
        Subcommand {
            operand: Some(NAME),
            examples: &["ringlab endpoints hold shop --state lab"],
            ..verb("hold", "Make an endpoint's admitted calls wait until it is released", hold)
        },
        Subcommand {
            operand: Some(NAME),
            examples: &["ringlab endpoints release shop --state lab"],
            ..verb("release", "Let the calls of a held endpoint go on", release)
        },
        Subcommand {
            examples: &["ringlab endpoints clear --state lab"],
            ..verb(
                "clear",
                "Delete the store; a running server serves on and refuses changes",
                clear,
            )
        },
    ],
};

fn state(params: &Params) -> Result<&Path> {
    params.required(&STATE, Params::text).map(Path::new)
}

fn set(params: &Params, console: &mut dyn Console) -> Result<()> {
    let [name, route] = [NAME, ROUTE].map(|param| params.required(&param, Params::text));
    let (name, route) = (name?, route?);
    let endpoint = Endpoint { name: name.into(), route: route.into(), terms: Terms::read(params)? };
    let Reply::Updated(Update { existed, change }) = ask(state(params)?, Request::Set(endpoint))?
    else {
        return Err(Connection::surprise());
    };
    let did = if existed { "changed" } else { "added" };
    console.line(&match change {
        None => format!("'{name}' has these values already; nothing was written"),
        Some(Change { removed: None, .. }) => format!("{did} '{name}' at {route}"),
        Some(Change { removed: Some(loser), .. }) => {
            format!("{did} '{name}' at {route}, and removed '{loser}', which had that route")
        }
    })
}

fn delete(params: &Params, console: &mut dyn Console) -> Result<()> {
    let name = params.required(&NAME, Params::text)?;
    console.line(&match ask(state(params)?, Request::Delete(name.into()))? {
        Reply::Updated(Update { existed: true, .. }) => format!("deleted '{name}'"),
        Reply::Updated(_) => format!("there is no endpoint '{name}'; nothing was written"),
        _ => return Err(Connection::surprise()),
    })
}

fn hold(params: &Params, console: &mut dyn Console) -> Result<()> {
    let name = params.required(&NAME, Params::text)?;
    console.line(&match ask(state(params)?, Request::Hold(name.into()))? {
        Reply::Held { before: false } => format!("holding '{name}'"),
        Reply::Held { before: true } => format!("'{name}' is held already"),
        _ => return Err(Connection::surprise()),
    })
}

fn release(params: &Params, console: &mut dyn Console) -> Result<()> {
    let name = params.required(&NAME, Params::text)?;
    console.line(&match ask(state(params)?, Request::Release(name.into()))? {
        Reply::Held { before: true } => format!("released '{name}'"),
        Reply::Held { before: false } => format!("'{name}' was not held"),
        _ => return Err(Connection::surprise()),
    })
}

fn clear(params: &Params, console: &mut dyn Console) -> Result<()> {
    let dir = state(params)?;
    let Reply::Cleared { existed, is_served } = ask(dir, Request::Clear)? else {
        return Err(Connection::surprise());
    };
    let did = if existed { "deleted the store" } else { "there was no store" };
    let server = "; its server goes on serving, and refuses changes until it restarts";
    console.line(&format!("{did} in {}{}", dir.display(), if is_served { server } else { "" }))
}

fn list(params: &Params, console: &mut dyn Console) -> Result<()> {
    let Reply::Listed(endpoints) = ask(state(params)?, Request::List)? else {
        return Err(Connection::surprise());
    };
    if params.text(&FORMAT) == Some("json") {
        return console.json(&json!(endpoints)).map(drop);
    }
    if endpoints.is_empty() {
        return console.line("there are no endpoints");
    }
    let headings =
        ["name", "route", "max ongoing", "max queued", "policy", "service", "ongoing", "queued"];
    console.table(&headings, &endpoints.into_iter().map(cells).collect::<Vec<_>>())
}

fn cells(Listed { endpoint, ongoing, queued, held }: Listed) -> Vec<String> {
    let Endpoint { name, route, terms } = endpoint;
    let word = |choice: Value| choice.as_str().unwrap_or_default().to_owned();
    let count = |count: Option<u64>| count.map_or("-".to_owned(), |count| count.to_string());
    let service = match Duration::from_nanos(terms.service_time_ns) {
        Duration::ZERO => "0".to_owned(),
        time => {
            let how = [json!(terms.service_distribution), json!(terms.service_work)].map(word);
            format!("{time:?} {}", how.join(" "))
        }
    };
    vec![
        name,
        route,
        terms.max_ongoing_requests.to_string(),
        u32::try_from(terms.max_queued_requests).map_or("no limit".into(), |most| most.to_string()),
        word(json!(terms.queue_policy)),
        service,
        count(ongoing) + if held == Some(true) { " held" } else { "" },
        count(queued),
    ]
}

fn watch(params: &Params, console: &mut dyn Console) -> Result<()> {
    let dir = state(params)?;
    let mut server = Connection::open(dir)?.ok_or_else(|| no_server(dir))?;
    let mut seen = None;
    while let Continue(reply) = server.try_ask_for(&Request::Poll(seen), io::stdout())? {
        let lines = match reply {
            Some(Reply::Table { version, endpoints }) => {
                seen = Some(version);
                vec![json!({"version": version, "table": endpoints})]
            }
            Some(Reply::Changes { version, changes }) => {
                seen = Some(version);
                let versions = (version + 1).saturating_sub(changes.len() as u64)..;
                let line = |(version, Change { removed, set })| json!({"version": version, "removed": removed, "set": set});
                versions.zip(changes).map(line).collect()
            }
            Some(Reply::TimedOut) => continue,
            Some(_) => return Err(Connection::surprise()),
            // A server also hangs up on a watcher that was stuck for long, which may come back.
            None => {
                server = Connection::open(dir)?.ok_or_else(|| {
                    Error::Failed(format!("the server on {} has ended", dir.display()))
                })?;
                continue;
            }
        };
        for line in &lines {
            if !console.json(line)? {
                return Ok(());
            }
        }
    }
    Ok(())
}

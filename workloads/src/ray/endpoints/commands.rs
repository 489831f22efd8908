//! `ringlab endpoints`. A request goes to the running server, or to the store if none runs.

use std::io;
use std::ops::ControlFlow::Continue;
use std::path::Path;
use std::time::Duration;

use ringlab_engine::param::{Kind, Param, Params};
use ringlab_engine::{Command, Console, Error, Result, Subcommand};
use serde_json::{Value, json};

use super::admin::Connection;
use super::admin::protocol::{Listed, Reply, Request};
use super::endpoint::Update;
use super::folder::Folder;
use super::store::Store;
use super::{Change, DeploymentConfig, Endpoint, STATE, Table, deployment};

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
            optional: deployment::PARAMS,
            examples: &[
                "ringlab endpoints set shop --route /shop --state lab",
                "ringlab endpoints set shop --route /shop --max-queued-requests 10 --state lab",
            ],
            ..verb("set", "Add an endpoint, or replace all its values", set)
        },
        Subcommand {
            operand: Some(NAME),
            examples: &["ringlab endpoints delete shop --state lab"],
            ..verb("delete", "Remove an endpoint", |params, console| {
                execute(&Request::Delete(name(params)?), params, console)
            })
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
            ..verb(
                "hold",
                "Make an endpoint's admitted calls wait until it is released",
                |params, console| execute(&Request::Hold(name(params)?), params, console),
            )
        },
        Subcommand {
            operand: Some(NAME),
            examples: &["ringlab endpoints release shop --state lab"],
            ..verb("release", "Let the calls of a held endpoint go on", |params, console| {
                execute(&Request::Release(name(params)?), params, console)
            })
        },
        Subcommand {
            examples: &["ringlab endpoints clear --state lab"],
            ..verb(
                "clear",
                "Delete the store; a running server serves on and refuses changes",
                |params, console| execute(&Request::Clear, params, console),
            )
        },
    ],
};

fn state(params: &Params) -> Result<&Path> {
    params.required(&STATE, Params::text).map(Path::new)
}

fn name(params: &Params) -> Result<String> {
    params.required(&NAME, Params::text).map(str::to_owned)
}

fn ask(dir: &Path, request: &Request) -> Result<Reply> {
    request.check()?;
    // Only a request that has something to store makes the folder.
    let folder = match request {
        Request::Set(_) => Some(Folder::make(dir)?),
        _ => Folder::find(dir)?,
    };
    if let Some(folder) = &folder
        && let Some(mut server) = Connection::open_or_lock(folder)?
    {
        return server.ask(request);
    }
    Ok(match (request, folder) {
        (Request::Set(new), Some(folder)) => Reply::Updated(Store::load(folder)?.set(new.clone())?),
        (Request::Delete(name), Some(folder)) => Reply::Updated(Store::load(folder)?.delete(name)?),
        (Request::List, Some(folder)) => {
            let store = Store::load(folder)?;
            Reply::Listed(store.table.endpoints().map(|own| Listed::new(own, None)).collect())
        }
        // The store is not read, as this is also the way out of a damaged one.
        (Request::Clear, Some(folder)) => {
            let existed = Store::new(Table::default(), folder).clear()?;
            Reply::Cleared { existed, is_served: false }
        }
        (Request::Delete(_), None) => Reply::Updated(Update::default()),
        (Request::List, None) => Reply::Listed(Vec::new()),
        (Request::Clear, None) => Reply::Cleared { existed: false, is_served: false },
        _ => return Err(no_server(dir)),
    })
}

fn no_server(dir: &Path) -> Error {
    Error::Failed(format!(
        "no server is running on {}; start `ringlab serve grpc` with this --state",
        dir.display()
    ))
}

/// Makes the request, and says in one line what came of it.
fn execute(request: &Request, params: &Params, console: &mut dyn Console) -> Result<()> {
    let dir = state(params)?;
    console.line(&match (request, ask(dir, request)?) {
        (Request::Set(Endpoint { name, route, .. }), Reply::Updated(update)) => {
            let did = if update.existed { "changed" } else { "added" };
            match update.change {
                None => format!("'{name}' has these values already; nothing was written"),
                Some(Change { removed: None, .. }) => format!("{did} '{name}' at {route}"),
                Some(Change { removed: Some(old), .. }) => {
                    format!("{did} '{name}' at {route}, and removed '{old}', which had that route")
                }
            }
        }
        (Request::Delete(name), Reply::Updated(it)) if it.existed => format!("deleted '{name}'"),
        (Request::Delete(name), Reply::Updated(_)) => {
            format!("there is no endpoint '{name}'; nothing was written")
        }
        (Request::Hold(name), Reply::Held { before: false }) => format!("holding '{name}'"),
        (Request::Hold(name), Reply::Held { before: true }) => format!("'{name}' is held already"),
        (Request::Release(name), Reply::Held { before: true }) => format!("released '{name}'"),
        (Request::Release(name), Reply::Held { before: false }) => format!("'{name}' was not held"),
        (Request::Clear, Reply::Cleared { existed, is_served }) => {
            let did = if existed { "deleted the store" } else { "there was no store" };
            let server = "; its server goes on serving, and refuses changes until it restarts";
            format!("{did} in {}{}", dir.display(), if is_served { server } else { "" })
        }
        _ => return Err(Connection::unexpected_reply()),
    })
}

fn set(params: &Params, console: &mut dyn Console) -> Result<()> {
    let (name, route) = (name(params)?, params.required(&ROUTE, Params::text)?.to_owned());
    execute(
        &Request::Set(Endpoint { name, route, deployment: DeploymentConfig::read(params)? }),
        params,
        console,
    )
}

fn list(params: &Params, console: &mut dyn Console) -> Result<()> {
    let Reply::Listed(endpoints) = ask(state(params)?, &Request::List)? else {
        return Err(Connection::unexpected_reply());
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
    let Endpoint { name, route, deployment } = endpoint;
    let word = |choice: Value| choice.as_str().unwrap_or_default().to_owned();
    let count = |count: Option<u64>| count.map_or("-".to_owned(), |count| count.to_string());
    let service = match Duration::from_nanos(deployment.service_time_ns) {
        Duration::ZERO => "0".to_owned(),
        time => {
            let how =
                [json!(deployment.service_distribution), json!(deployment.service_work)].map(word);
            format!("{time:?} {}", how.join(" "))
        }
    };
    vec![
        name,
        route,
        deployment.max_ongoing_requests.to_string(),
        u32::try_from(deployment.max_queued_requests)
            .map_or("no limit".into(), |most| most.to_string()),
        word(json!(deployment.queue_policy)),
        service,
        count(ongoing) + if held == Some(true) { " held" } else { "" },
        count(queued),
    ]
}

fn change_line((Change { removed, set }, version): (Change, u64)) -> Value {
    json!({"version": version, "removed": removed, "set": set})
}

fn watch(params: &Params, console: &mut dyn Console) -> Result<()> {
    let dir = state(params)?;
    let mut server = Connection::open(dir)?.ok_or_else(|| no_server(dir))?;
    let mut seen = None;
    while let Continue(reply) = server.try_ask_while_read(&Request::Poll(seen), io::stdout())? {
        let lines = match reply {
            Some(Reply::Table { version, endpoints }) => {
                seen = Some(version);
                vec![json!({"version": version, "table": endpoints})]
            }
            Some(Reply::Changes { version, changes }) => {
                seen = Some(version);
                let first = (version + 1).saturating_sub(changes.len() as u64);
                changes.into_iter().zip(first..).map(change_line).collect()
            }
            Some(Reply::TimedOut) => continue,
            Some(_) => return Err(Connection::unexpected_reply()),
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

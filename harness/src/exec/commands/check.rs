//! Whether a host has what points would run on it.

use std::env;
use std::path::{self, Path, PathBuf};

use indexmap::IndexMap;
use ringlab_engine::options::{BINARY, CLIENT_WRAPPER, SERVER, WRAPPER};
use ringlab_engine::param::{Param, Params};
use ringlab_engine::{Entry, Error, Result, Role, Site};
use rustix::fs::{Access, access};

use super::binary;
use crate::model::{BuildIdentity, command};

/// Where `execvp` looks if there is no `PATH`.
const DEFAULT_PATH: &str = "/bin:/usr/bin";

/// Refuses a program that this host lacks. It runs nothing. `points` have only its own sites.
pub(in crate::exec) fn programs(workload: &Entry, points: &[(Params, Vec<Site>)]) -> Result<()> {
    for (point, sites) in points {
        let is_wrapped = workload.commands_of(point).wrapper.is_some();
        for (param, text) in command::of_point(workload, point) {
            let runs_here = match param.name {
                name if name == CLIENT_WRAPPER.name => sites.iter().any(|own| !is_under_test(own)),
                // A wrapper may lead to another file system.
                name if name == SERVER.name => !is_wrapped && sites.iter().any(|own| own.host == 0),
                name if name == WRAPPER.name || name == BINARY.name => {
                    sites.iter().any(is_under_test)
                }
                _ => true,
            };
            if runs_here {
                require(param, text)
                    .map_err(|problem| Error::Usage(format!("--{}: {problem}", param.flag())))?;
            }
        }
    }
    Ok(())
}

/// Asks each binary that would run here which build it is, and whether it can run its points.
pub(in crate::exec) fn binaries(
    workload: &Entry,
    points: &[(Params, Vec<Site>)],
) -> Result<IndexMap<String, BuildIdentity>> {
    let mut by_path: IndexMap<&str, Vec<(Params, Site)>> = IndexMap::new();
    for (point, sites) in points {
        let site = sites.iter().copied().find(is_under_test);
        if let Some((path, site)) = workload.commands_of(point).binary.zip(site) {
            by_path.entry(path).or_default().push((point.clone(), site));
        }
    }
    let inspect = |(path, points): (&str, Vec<_>)| {
        Ok((path.to_owned(), binary::inspect(path, workload, &points)?))
    };
    by_path.into_iter().map(inspect).collect()
}

fn is_under_test(site: &Site) -> bool {
    site.role != Role::Client
}

fn require(param: &Param, text: &str) -> std::result::Result<(), String> {
    let is_binary = param.name == BINARY.name;
    let program = if is_binary { text.to_owned() } else { command::words(text)?.swap_remove(0) };
    let is_path = is_binary || program.contains('/');
    let places: Vec<PathBuf> = if is_path {
        path::absolute(&program).into_iter().collect()
    } else {
        let folders = env::var_os("PATH").unwrap_or(DEFAULT_PATH.into());
        env::split_paths(&folders).map(|folder| folder.join(&program)).collect()
    };
    if places.iter().any(|place| place.is_file() && access(place, Access::EXEC_OK).is_ok()) {
        return Ok(());
    }
    let shown = places.first().filter(|_| is_path).map_or(Path::new(&program), |full| full);
    let problem = match places.iter().find(|place| place.exists()) {
        Some(folder) if folder.is_dir() => {
            format!("{} is a folder; name the program in it", folder.display())
        }
        Some(file) => format!("{} is not executable; run chmod +x on it", file.display()),
        None if program.starts_with('~') || program.contains('$') => {
            format!("there is no {program}, as no shell expands ~ or $ here; write the full path")
        }
        None if is_path => format!("there is no {}; build it, or mend the path", shown.display()),
        None if shown.is_file() => format!("{program} is not on the PATH; write ./{program}"),
        None if text.contains('=') => format!(
            "there is no program '{program}' on the PATH; install it, or if it begins a name, make \
             that one word"
        ),
        None => format!(
            "there is no program '{program}' on the PATH; install it, or give its path. What stands \
             before a first = names the variant, so set a variable with env, as in 'a=env X=1 …'"
        ),
    };
    Err(if is_binary { problem } else { format!("`{text}`: {problem}") })
}

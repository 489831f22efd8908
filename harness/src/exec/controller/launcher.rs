//! The command that starts a node on another host.

use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use ringlab_engine::{Error, Result};
use rustix::process::{Signal, set_parent_process_death_signal};

use crate::exec::NODE_COMMAND;
use crate::model::Launch;
use crate::model::template::{self, Piece};
use crate::text::shell_word;

/// The options undo a `RequestTTY` or a `RemoteCommand` in the user's configuration.
const DEFAULT: &str = "ssh -T -o RemoteCommand=none -- {host} {command}";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

const PLACEHOLDERS: [(&str, Field); 3] =
    [("{host}", Field::Host), ("{command}", Field::Command), ("{cpus}", Field::Cpus)];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Field {
    Host,
    Command,
    Cpus,
}

/// A template that has been split into words. What is filled in is never looked at again.
#[derive(Debug)]
pub(crate) struct Launcher {
    words: Vec<Vec<Piece<Field>>>,
    pub(super) binary: String,
    pub(super) timeout: Duration,
}

impl Launch {
    /// Refuses each of these flags, in a run that has no hosts.
    pub(crate) fn refuse_any(&self) -> Result<()> {
        let flags = [
            ("launcher", self.launcher.is_some()),
            ("remote-binary", self.remote_binary.is_some()),
            ("launch-timeout", self.timeout.is_some()),
        ];
        flags.iter().find(|(_, is_given)| *is_given).map_or(Ok(()), |(flag, _)| {
            Err(Error::Usage(format!(
                "--{flag} is for a run on other hosts; name them with --hosts, or leave it out"
            )))
        })
    }
}

fn refuse(problem: &str) -> Error {
    Error::Usage(format!("--launcher: {problem}"))
}

impl Launcher {
    pub(crate) fn new(launch: &Launch) -> Result<Self> {
        let words = shlex::split(launch.launcher.as_deref().unwrap_or(DEFAULT))
            .ok_or_else(|| refuse("a quote is not closed, or a backslash ends it"))?;
        let pieces =
            |word: &String| template::pieces(word, &PLACEHOLDERS).map_err(|why| refuse(&why));
        let words = words.iter().map(pieces).collect::<Result<Vec<_>>>()?;
        let is_text = |piece: &Piece<Field>| matches!(piece, Piece::Text(_));
        if !words.first().is_some_and(|program| program.iter().all(is_text)) {
            return Err(refuse(&format!("it must start with a program, as in '{DEFAULT}'")));
        }
        let binary = match &launch.remote_binary {
            Some(path) if path.starts_with('-') => format!("./{path}"),
            Some(path) => path.clone(),
            None => own_path()?,
        };
        Ok(Self { words, binary, timeout: launch.timeout.unwrap_or(DEFAULT_TIMEOUT) })
    }

    /// `cpus` is called only if the template asks for it.
    pub(crate) fn command(
        &self,
        host: &str,
        cpus: impl Fn() -> Result<usize>,
    ) -> Result<Vec<String>> {
        let mut words: Vec<String> = Vec::new();
        for pieces in &self.words {
            let is_script = pieces.contains(&Piece::Placeholder(Field::Command));
            let mut word = String::new();
            for piece in pieces {
                match piece {
                    Piece::Text(c) => word.push(*c),
                    Piece::Placeholder(Field::Host)
                        if host.starts_with('-') && takes_options(&words, &word, is_script) =>
                    {
                        return Err(refuse(&format!(
                            "it would take the host '{host}' for an option; put -- before {{host}}"
                        )));
                    }
                    Piece::Placeholder(Field::Host) if is_script => word += &shell_word(host),
                    Piece::Placeholder(Field::Host) => word += host,
                    Piece::Placeholder(Field::Cpus) => word += &cpus()?.to_string(),
                    Piece::Placeholder(Field::Command) => {
                        word.extend([&*shell_word(&self.binary), " ", NODE_COMMAND]);
                    }
                }
            }
            words.push(word);
        }
        if !self.words.iter().any(|pieces| pieces.contains(&Piece::Placeholder(Field::Command))) {
            words.extend([self.binary.clone(), NODE_COMMAND.to_owned()]);
        }
        Ok(words)
    }
}

/// Whether what follows `words` and `begun` may be read as an option. A `--` further back may be
/// another program's, as in `sudo -- ssh`, and a shell splits a script into words again.
fn takes_options(words: &[String], begun: &str, is_script: bool) -> bool {
    if begun.is_empty() {
        return words.last().is_none_or(|last| last != "--");
    }
    let unquoted = begun.trim_end_matches(['\'', '"']);
    is_script
        && unquoted.ends_with(char::is_whitespace)
        && unquoted.split_whitespace().next_back() != Some("--")
}

fn own_path() -> Result<String> {
    let path = env::current_exe().ok().and_then(|path| path.into_os_string().into_string().ok());
    path.ok_or_else(|| {
        Error::Usage("this program's own path is unknown or not UTF-8; give --remote-binary".into())
    })
}

/// Replaces this process with a launcher that the kernel ends when the controller dies. A launcher
/// that is still logging in, or waiting in a queue, would not notice that by itself.
pub(crate) fn become_launcher(words: &[OsString]) -> Error {
    let (program, args) = words.split_first().expect("clap requires a word");
    if let Err(error) = set_parent_process_death_signal(Some(Signal::TERM)) {
        return Error::os("tie the launcher to ringlab")(error);
    }
    let error = Command::new(program).args(args).exec();
    Error::Failed(format!("could not run {}: {error}", program.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(template: &str, host: &str, binary: &str) -> Result<Vec<String>> {
        let (launcher, remote_binary) = (Some(template.to_owned()), Some(binary.to_owned()));
        Launcher::new(&Launch { launcher, remote_binary, timeout: None })?.command(host, || Ok(4))
    }

    #[test]
    fn what_is_filled_in_stays_one_word_and_is_not_filled_in_again() {
        let (host, path) = ("a {cpus} $(b)", "/it's {host}");
        for (template, expected) in [
            ("ssh -- {host} {command}", &["ssh", "--", host, r#""/it's {host}" node"#][..]),
            ("ip netns exec {host}", &["ip", "netns", "exec", host, path, "node"]),
            ("srun -c{cpus} 'a b' {{x}}", &["srun", "-c4", "a b", "{x}", path, "node"]),
            (
                "sh -c 'on {host} {command}'",
                &["sh", "-c", r#"on 'a {cpus} $(b)' "/it's {host}" node"#],
            ),
        ] {
            assert_eq!(words(template, host, path).unwrap(), expected);
        }
    }

    #[test]
    fn a_plain_full_path_needs_no_quotes() {
        assert_eq!(words(DEFAULT, "a", "/opt/ringlab").unwrap()[6], "/opt/ringlab node");
        assert_eq!(words(DEFAULT, "a", "x=y").unwrap()[6], "'x=y' node");
    }

    #[test]
    fn a_dash_never_makes_an_option() {
        assert_eq!(words(DEFAULT, "-v", "-x").unwrap()[4..], ["--", "-v", "./-x node"]);
        assert_eq!(words("srun --nodelist={host}", "-v", "r").unwrap()[1], "--nodelist=-v");
        assert!(words("sh -c 'ssh -- {host} {command}'", "-v", "r").is_ok());
        for template in [
            "ssh {host} {command}",
            "sudo -- ssh {host} {command}",
            "sh -c 'ssh {host} {command}'",
            r#"sh -c -- 'ssh "{host}" {command}'"#,
        ] {
            assert!(words(template, "-v", "r").is_err(), "{template}");
        }
    }
}

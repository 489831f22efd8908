//! `ringlab completions`: scripts that teach a shell the command line.

use clap::{Arg, ArgMatches, Command};
use clap_complete::Shell;

use super::args::required;
use super::help;

const EXAMPLES: [&str; 3] = [
    "ringlab completions bash > ~/.local/share/bash-completion/completions/ringlab",
    "ringlab completions zsh > ~/.zfunc/_ringlab",
    "ringlab completions fish > ~/.config/fish/completions/ringlab.fish",
];

pub(super) fn command() -> Command {
    let shell = Arg::new("shell").value_name("SHELL").help("The shell to write for");
    Command::new("completions")
        .about("Print a script that completes commands, flags and values in a shell")
        .after_help(help::footer(
            "The folder must exist, and for zsh be in $fpath. New shells then complete.",
            EXAMPLES,
        ))
        .arg(shell.required(true).value_parser(["bash", "zsh", "fish"]))
}

pub(super) fn script(args: &ArgMatches, mut described: Command) -> String {
    let shell = required::<String>(args, "shell").parse().expect("clap_complete has these");
    let name = help::program();
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut described, &name, &mut script);
    let script = String::from_utf8_lossy(&script);
    // A file may stand where a workload does. Only bash offers one there by itself.
    match shell {
        Shell::Zsh => {
            let workloads = format!("_describe -t commands '{name} run commands' commands \"$@\"");
            script.replace(&workloads, &format!("{workloads}\n    _files -g '*.toml'"))
        }
        Shell::Fish => format!(
            "{script}complete -c {name} -n '__fish_seen_subcommand_from run' \
             -a '(__fish_complete_suffix .toml)'\n"
        ),
        _ => script.into_owned(),
    }
}

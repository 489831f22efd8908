//! `ringlab man`: one page, with a section for each command.

use clap::Command;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};

use super::{help, params};

const EXAMPLES: [&str; 2] =
    ["ringlab man | man -l -", "ringlab man > ~/.local/share/man/man1/ringlab.1"];

pub(super) fn command() -> Command {
    Command::new("man")
        .about("Print the manual page, with every command and option")
        .after_help(help::footer("", EXAMPLES))
}

pub(super) fn page(described: Command) -> String {
    let name = help::program();
    let mut root = described.name(&name).bin_name(&name).disable_help_subcommand(true);
    root.build();
    // The roff crate would drop an empty date, and the other fields would move up.
    let man = Man::new(root.clone()).title(name.to_uppercase()).date(" ").manual("User Commands");
    let mut page = Vec::new();
    man.render_title(&mut page).expect("memory takes it");
    man.render_name_section(&mut page).expect("memory takes it");
    let mut page = String::from_utf8_lossy(&page).into_owned();
    describe(&root, &format!("{name} run"), &mut page);
    // A formatter need not read UTF-8.
    let escaped = |c: char| if c.is_ascii() { c.into() } else { format!("\\[u{:04X}]", c as u32) };
    page.chars().map::<String, _>(escaped).collect()
}

fn describe(command: &Command, run: &str, page: &mut String) {
    let name = command.get_bin_name().expect("the tree is built");
    let mut head = Roff::new();
    if name.contains(' ') {
        head.control("SH", [name.to_uppercase().as_str()]);
        head.text([roman(command.get_about().map(ToString::to_string).unwrap_or_default())]);
        head.control("PP", []);
    } else {
        head.control("SH", ["SYNOPSIS"]);
    }
    let usage = command.clone().render_usage().to_string();
    verbatim(&mut head, usage.trim_start_matches("Usage:"));
    page.push_str(&head.render());

    // The options that many commands share stand once, under `ringlab run`.
    let is_workload = name.starts_with(&format!("{run} "));
    let belongs_here = |heading: &str| match name {
        _ if name == run => !heading.starts_with(params::WORKLOAD),
        _ if is_workload => heading.starts_with(params::WORKLOAD),
        _ => !heading.starts_with(params::BACKEND),
    };
    let mut has_shared = false;
    let own = command.clone().mut_args(|arg| {
        let is_shared = !belongs_here(arg.get_help_heading().unwrap_or_default());
        has_shared |= is_shared && name != run;
        let is_hidden = is_shared || arg.is_hide_set() || arg.get_id() == "help";
        if is_workload { arg.help_heading(None) } else { arg }.hide(is_hidden)
    });
    let mut options = Vec::new();
    Man::new(own).render_options_section(&mut options).expect("memory takes it");
    page.push_str(&as_subsections(&String::from_utf8_lossy(&options)));

    let mut tail = Roff::new();
    if has_shared {
        let shared = if is_workload { "general options" } else { "backends' options" };
        tail.control("PP", []).text([roman(format!("It also takes the {shared} of {run}."))]);
    }
    let after = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    let (remarks, lines) = after.split_once(help::HEADING).unwrap_or((&after, ""));
    for paragraph in remarks.trim().split_terminator("\n\n").filter(|_| !is_workload) {
        tail.control("PP", []).text([roman(paragraph)]);
    }
    if !lines.is_empty() {
        verbatim(tail.control("SS", ["EXAMPLES"]), lines);
    }
    page.push_str(&tail.render());
    for inner in command.get_subcommands().filter(|inner| !inner.is_hide_set()) {
        describe(inner, run, page);
    }
}

fn verbatim(roff: &mut Roff, lines: &str) {
    roff.control("nf", []);
    for line in lines.trim().lines() {
        roff.text([roman(line.trim())]);
    }
    roff.control("fi", []);
}

/// clap_mangen writes for a page that has one command.
fn as_subsections(sections: &str) -> String {
    sections.replace("\n.SH ", "\n.SS ")
}

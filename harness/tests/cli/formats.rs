//! Tables that fit, and users' text that stays text.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::Read;

use rustix::pty::{self, OpenptFlags};
use rustix::termios::{Winsize, tcsetwinsize};
use serde_json::{Value, json};
use unicode_width::UnicodeWidthStr;

use crate::support::{BRIEF, Lab, assert_close};

const HOSTILE: &str = "=cmd|'x' <b>*bold* [a](b) \"q\",\u{1b}[2J\n# 界";

fn hostile_lab() -> Lab {
    let lab = Lab::new();
    let name = json!(HOSTILE);
    let variants = format!("[[variant]]\nname = {name}\n[[variant]]\nname = \"plain\"");
    lab.write(
        "study.toml",
        format!("name = {name}\nabout = {name}\nworkload = \"exchange\"\n{variants}"),
    );
    lab.run("run study.toml --backend epoll --receives 2000 --repeat 1 --out run").exits(0);
    lab
}

fn csv_rows(lab: &Lab) -> Vec<HashMap<String, String>> {
    let text = lab.run("report run --format csv").exits(0).stdout;
    let mut reader = csv::Reader::from_reader(text.as_bytes());
    let header = reader.headers().unwrap().clone();
    assert_eq!(header.iter().collect::<HashSet<_>>().len(), header.len(), "{header:?}");
    reader.deserialize().map(Result::unwrap).collect()
}

#[track_caller]
fn assert_fits(table: &str) {
    assert!(table.lines().all(|line| line.width() <= 100), "{table}");
}

/// What a terminal gets from both of ringlab's outputs.
fn on_terminal(lab: &Lab, args: &str, columns: u16, no_colour: &str) -> String {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let screen = pty::openpt(flags).unwrap();
    pty::unlockpt(&screen).unwrap();
    let terminal = pty::ioctl_tiocgptpeer(&screen, flags).unwrap();
    let size = Winsize { ws_row: 24, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
    tcsetwinsize(&terminal, size).unwrap();
    let mut command = lab.command(args);
    command.env("TERM", "xterm").env("NO_COLOR", no_colour);
    let mut child = command.stdout(terminal.try_clone().unwrap()).stderr(terminal).spawn().unwrap();
    drop(command);
    let mut shown = Vec::new();
    let end = File::from(screen).read_to_end(&mut shown).unwrap_err();
    assert_eq!(end.raw_os_error(), Some(libc::EIO), "which is how a terminal ends");
    assert!(child.wait().unwrap().success());
    String::from_utf8(shown).unwrap()
}

#[test]
fn csv_has_a_row_for_each_point_with_the_figures_of_json() {
    let lab = Lab::with_stored_run();
    let (rows, results) = (csv_rows(&lab), lab.run("report run --format json").json());
    assert_eq!(rows.len(), 4);
    let (row, point) = (&rows[2], &results["points"][2]);
    assert_eq!([&row["backend"], &row["cores"], &row["epoll_batch"]], ["io_uring", "1", ""]);
    assert_eq!(row["baseline"], "backend epoll, cores 1");
    assert_close(&point["metrics"]["receives_per_s"], row["receives_per_s"].parse().unwrap());
    assert_close(&results["comparisons"][0]["low"], row["low"].parse().unwrap());
}

#[test]
fn users_text_stays_text_in_every_format() {
    let lab = hostile_lab();
    assert_eq!(lab.run("report run --format json").json()["points"][0]["variant"], HOSTILE);

    let inert = "'=cmd|'x' <b>*bold* [a](b) \"q\",\\u{1b}[2J\\n# 界";
    let row = &csv_rows(&lab)[0];
    assert_eq!(
        [&row["experiment"], &row["variant"], &row["receives_asked"]],
        [inert, inert, "2000"]
    );

    let table = lab.run("report run").exits(0).stdout;
    assert!(!table.contains('\x1b') && !table.contains("\n# "), "{table}");
    assert_fits(&table);

    let markdown = lab.run("report run --format markdown").exits(0);
    let markdown = markdown.prints(r"| =cmd\|'x' &lt;b&gt;\*bold\* \[a\](b)").stdout;
    assert!(!markdown.contains("<b>") && !markdown.contains("\n# "), "{markdown}");
}

#[test]
fn tables_fit_100_columns_with_every_metric_and_128_cores() {
    let lab = Lab::with_stored_run();
    lab.edit_records(|record| {
        let core = |index: u8| json!({"work_share": if index == 9 { 0.2 } else { 0.006 }, "idle_share": 0.5});
        record["processes"][0]["cores"] = (0..128).map(core).collect::<Value>();
        record["warnings"] = json!(["a long story ".repeat(20), "x".repeat(300)]);
    });
    let table = lab.run("report run --metrics all").exits(0).prints("peak memory");
    assert_fits(&table.prints("0.6%–20.0%, median 0.6%").stdout);
}

#[test]
fn points_with_many_swept_parameters_get_numbers() {
    let axes = "--backend epoll --payload-size 64,128 --participants-per-core 8,9 --epoll-trigger edge,level --epoll-batch 1,2";
    let table = Lab::new().run(&format!("{BRIEF} {axes} --repeat 1")).exits(0);
    assert_fits(&table.prints("point participants_per_core").prints("point receives/s").stdout);
}

#[test]
fn a_terminal_gets_a_bar_and_colour_unless_told_otherwise() {
    let lab = Lab::new();
    let shown = on_terminal(&lab, &format!("{BRIEF} --backend epoll --repeat 2"), 0, "");
    assert!(
        shown.contains("\r\x1b[2K[##########----------] 1/2") && shown.contains("left"),
        "{shown}"
    );
    assert!(shown.contains("\x1b[1m"), "{shown}");
    assert!(!on_terminal(&lab, "report run", 0, "1").contains('\x1b'));
}

#[test]
fn tables_are_as_wide_as_the_terminal() {
    let lab = Lab::with_stored_run();
    let widest = |columns| {
        let shown = on_terminal(&lab, "report run --metrics all", columns, "1");
        shown.lines().map(UnicodeWidthStr::width).max().unwrap()
    };
    assert!(widest(60) <= 60);
    assert!((101..=160).contains(&widest(160)));
}

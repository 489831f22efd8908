//! One HTML file that loads nothing and runs nothing.

use ringlab_engine::Result;

use super::{Page, Section};
use crate::console::Tone;
use crate::report::charts::Chart;
use crate::report::document::{Align, Block, Column, Table};
use crate::text::printable;

const HEAD: &str = r#"<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
"#;
/// A topic's further charts, and further alerts, take a click.
const OPEN_CHARTS: usize = 4;
const OPEN_ALERTS: usize = 5;

pub(super) fn draw(page: &Page) -> Result<String> {
    let mut body = text("h1", &page.title);
    body.extend(
        page.findings.iter().map(|finding| element("p class=\"finding\"", &escape(finding))),
    );
    if !page.alerts.is_empty() {
        let (open, rest) = page.alerts.split_at(page.alerts.len().min(OPEN_ALERTS));
        let rest = folded(&format!("{} more", rest.len()), &list(rest));
        body += &element("aside", &(list(open) + &rest));
    }
    let has_several = page.charts.iter().filter(|(name, _)| !name.is_empty()).count() > 1;
    for (name, charts) in &page.charts {
        let mut sections = String::new();
        for topic in charts.chunk_by(|one, two| one.topic == two.topic) {
            let whose =
                if has_several && !name.is_empty() { format!("{name}: ") } else { String::new() };
            let (open, rest) = topic.split_at(topic.len().min(OPEN_CHARTS));
            let heading = text("h2", &format!("{whose}{}", topic[0].topic));
            let rest = folded(&format!("{} more", rest.len()), &figures(rest)?);
            let tag = if topic.len() > 1 { "section class=\"wide\"" } else { "section" };
            sections += &element(tag, &[heading, figures(open)?, rest].concat());
        }
        body += &element("div class=\"topics\"", &sections);
    }
    body.extend(page.sections.iter().map(|section| match section {
        Section::Open(document) => element("div", &blocks(document)),
        Section::Folded(summary, document) => folded(summary, &blocks(document)),
        Section::Command(command) => text("pre", command),
    }));
    let (title, style) = (text("title", &page.title), element("style", include_str!("page.css")));
    Ok(format!("{HEAD}{title}{style}</head>\n{}</html>\n", element("body", &body)))
}

fn figures(charts: &[Chart]) -> Result<String> {
    let figure = |chart: &Chart| {
        Ok(element("figure", &(chart.svg()? + &text("figcaption", &chart.caption))))
    };
    let figures: String = charts.iter().map(figure).collect::<Result<_>>()?;
    Ok(element("div class=\"figures\"", &figures))
}

fn blocks(document: &[Block]) -> String {
    let block = |block: &Block| match block {
        Block::Heading(heading) => text("h2", heading),
        Block::Lines(lines) => list(lines),
        Block::Table(own) => table(own),
    };
    document.iter().map(block).collect()
}

fn table(table: &Table) -> String {
    let columns = table.columns();
    let cell = |tag: &str, column: &Column, words: &str, tone| {
        let align = if column.align == Align::Right { "number" } else { "words" };
        let tone = match tone {
            Tone::Good => " good",
            Tone::Bad => " bad",
            Tone::Doubtful => " doubtful",
            Tone::Plain | Tone::Strong => "",
        };
        format!("<{tag} class=\"{align}{tone}\">{}</{tag}>", escape(words))
    };
    let head = columns.iter().map(|column| cell("th", column, &column.heading, Tone::Plain));
    let mut rows = element("tr", &head.collect::<String>());
    for row in 0..columns.first().map_or(0, |column| column.cells.len()) {
        let cells =
            columns.iter().map(|own| cell("td", own, &own.cells[row].text, own.cells[row].tone));
        rows += &element("tr", &cells.collect::<String>());
    }
    let title = table.title.as_ref().map(|title| text("h3", title)).unwrap_or_default();
    title + &element("div class=\"table\"", &element("table", &rows))
}

fn list(lines: &[String]) -> String {
    element("ul", &lines.iter().map(|line| text("li", line)).collect::<String>())
}

fn folded(summary: &str, html: &str) -> String {
    if html.is_empty() {
        String::new()
    } else {
        element("details", &(text("summary", summary) + html))
    }
}

fn text(tag: &str, words: &str) -> String {
    element(tag, &escape(words))
}

/// An element around `html`, or nothing if that is empty. `tag` may have attributes.
fn element(tag: &str, html: &str) -> String {
    let name = tag.split(' ').next().unwrap_or(tag);
    if html.is_empty() { String::new() } else { format!("<{tag}>{html}</{name}>\n") }
}

fn escape(words: &str) -> String {
    printable(words)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}

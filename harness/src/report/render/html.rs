//! One HTML file that loads nothing and runs nothing. maud escapes all but the charts and the style.

use maud::{DOCTYPE, Markup, PreEscaped, html};
use ringlab_engine::Result;

use crate::report::Page;
use crate::report::charts::Chart;
use crate::report::document::{Block, Cell, Column, Tone};
use crate::text::printable;

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";
/// A topic's further charts, and further alerts, take a click.
const OPEN_CHARTS: usize = 4;
const OPEN_ALERTS: usize = 5;

pub(in crate::report) fn render(page: &Page) -> Result<String> {
    let has_several = page.charts.iter().filter(|(name, _)| !name.is_empty()).count() > 1;
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (printable(&page.title)) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                h1 { (printable(&page.title)) }
                @for finding in &page.findings { p.finding { (printable(finding)) } }
                @if !page.alerts.is_empty() {
                    aside { (fold_after(OPEN_ALERTS, &page.alerts, |lines| Ok(list(lines)))?) }
                }
                @for (name, charts) in &page.charts {
                    div.topics {
                        @for topic in charts.chunk_by(|one, two| one.topic == two.topic) {
                            section.wide[topic.len() > 1] {
                                h2 {
                                    @if has_several && !name.is_empty() { (printable(name)) ": " }
                                    (topic[0].topic)
                                }
                                (fold_after(OPEN_CHARTS, topic, figures)?)
                            }
                        }
                    }
                }
                (blocks(&page.blocks))
            }
        }
    };
    Ok(page.into_string() + "\n")
}

fn fold_after<T>(open: usize, all: &[T], show: fn(&[T]) -> Result<Markup>) -> Result<Markup> {
    let (open, rest) = all.split_at(all.len().min(open));
    Ok(html! {
        (show(open)?)
        @if !rest.is_empty() { details { summary { (rest.len()) " more" } (show(rest)?) } }
    })
}

fn figures(charts: &[Chart]) -> Result<Markup> {
    Ok(html! {
        div.figures {
            @for chart in charts {
                figure { (PreEscaped(chart.svg()?)) figcaption { (printable(&chart.caption)) } }
            }
        }
    })
}

fn blocks(document: &[Block]) -> Markup {
    html! {
        @for block in document {
            @match block {
                Block::Heading(heading) => h2 { (printable(heading)) },
                Block::Lines(lines) => (list(lines)),
                Block::Table(table) => {
                    @if let Some(title) = &table.title { h3 { (printable(title)) } }
                    div.table { table {
                        tr { @for own in table.columns() {
                            th.number[own.is_right_aligned] { (printable(&own.heading)) }
                        } }
                        @for row in 0..table.row_count() {
                            tr { @for column in table.columns() { (cell(column, row)) } }
                        }
                    } }
                },
                Block::Folded(summary, inner) => details { summary { (summary) } (blocks(inner)) },
                Block::Command(command) => pre { (printable(command)) },
            }
        }
    }
}

fn cell(column: &Column, row: usize) -> Markup {
    let Cell(text, tone) = &column.cells[row];
    let tone = match tone {
        Tone::Plain => "plain",
        Tone::Good => "good",
        Tone::Doubtful => "doubtful",
        Tone::Bad => "bad",
    };
    html! { td.(tone).number[column.is_right_aligned] { (printable(text)) } }
}

fn list(lines: &[String]) -> Markup {
    let lines: Vec<_> = lines.iter().filter(|line| !line.is_empty()).collect();
    html! { @if !lines.is_empty() { ul { @for line in lines { li { (printable(line)) } } } } }
}

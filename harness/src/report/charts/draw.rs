//! A chart as SVG. Its text stays text, so it needs no font here and can be edited later.

use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};
use ringlab_engine::{Error, Result};
use unicode_width::UnicodeWidthStr;

use super::style::{INK, Style};
use super::{Axis, Chart, Series};
use crate::text::{printable, shorten};

const WIDTH: i32 = 720;
const PLOT_HEIGHT: i32 = 330;
const MARGIN: i32 = 14;
const LINE: i32 = 20;
const FONT: &str = "sans-serif";
/// plotters divides a font's size by 1.24.
const TEXT_SIZE: f64 = 15.5;
/// A generous width of one character at that size.
const CHARACTER: i32 = 7;
const SWATCH: i32 = 30;
const GRID: RGBColor = RGBColor(228, 228, 228);

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Plot<'a, 'b> = ChartContext<'a, SVGBackend<'b>, Cartesian2d<Axis, Axis>>;
type Drawn = std::result::Result<(), DrawingAreaErrorKind<std::io::Error>>;

impl Chart {
    pub fn svg(&self) -> Result<String> {
        let legend = self.legend();
        let head = legend.last().map_or(MARGIN + LINE, |&(_, _, (_, y))| y + LINE / 2);
        let mut svg = String::new();
        let rows = self.y.ticks.len() as i32;
        let least = if self.y.has_rows { 7 * LINE } else { PLOT_HEIGHT };
        let size = (WIDTH as u32, (head + least.max((rows + 4) * LINE)) as u32);
        self.draw(&SVGBackend::with_string(&mut svg, size).into_drawing_area(), &legend, head)
            .map_err(|error| Error::Failed(format!("could not draw '{}': {error}", self.title)))?;
        Ok(svg)
    }

    /// Each entry's series, text and position, in rows above the plot so that it hides nothing.
    fn legend<'c>(&'c self) -> Vec<(&'c Series, String, (i32, i32))> {
        let (mut x, mut y) = (MARGIN, MARGIN + LINE + LINE / 2);
        let entry = |series: &'c Series| {
            let name = shorten(&printable(&series.name), 90);
            let width = SWATCH + name.width() as i32 * CHARACTER + LINE;
            if x > MARGIN && x + width > WIDTH {
                (x, y) = (MARGIN, y + LINE);
            }
            x += width;
            (series, name, (x - width, y))
        };
        self.series.iter().filter(|series| !series.name.is_empty()).map(entry).collect()
    }

    fn draw(&self, area: &Area<'_>, legend: &[(&Series, String, (i32, i32))], head: i32) -> Drawn {
        let font = |size| (FONT, size).into_font();
        let at_left =
            |font: FontDesc<'static>| font.color(&INK).pos(Pos::new(HPos::Left, VPos::Center));
        area.fill(&WHITE)?;
        let title = shorten(&printable(&self.title), 84);
        area.draw_text(&title, &at_left(font(17.5).style(FontStyle::Bold)), (MARGIN, MARGIN + 2))?;
        for &(series, ref name, (x, y)) in legend {
            swatch(area, series, (x, y))?;
            area.draw_text(name, &at_left(font(TEXT_SIZE)), (x + SWATCH, y))?;
        }
        let widest = self.y.ticks.iter().map(|tick| printable(&tick.1).width()).max().unwrap_or(0);
        let title_room = if self.y.title.is_empty() { 0 } else { LINE + 4 };
        let mut plot = ChartBuilder::on(area)
            .margin(MARGIN)
            .margin_top(head + MARGIN)
            .margin_right(3 * MARGIN)
            .x_label_area_size(2 * LINE + 2)
            .y_label_area_size(widest as i32 * CHARACTER + MARGIN + title_room)
            .build_cartesian_2d(self.x.clone(), self.y.clone())?;
        plot.configure_mesh()
            .bold_line_style(GRID)
            .axis_style(INK)
            .label_style(font(TEXT_SIZE).color(&INK))
            .x_desc(printable(&self.x.title))
            .y_desc(printable(&self.y.title))
            .x_label_formatter(&|&at| printable(&self.x.label(at)).into_owned())
            .y_label_formatter(&|&at| printable(&self.y.label(at)).into_owned())
            .draw()?;
        self.series.iter().try_for_each(|series| draw_series(&mut plot, series))?;
        area.present()
    }
}

fn draw_series(plot: &mut Plot<'_, '_>, series: &Series) -> Drawn {
    let Style { colour, symbol, dash } = series.style;
    let column = |&corners| Rectangle::new(corners, colour.mix(0.2).filled());
    plot.draw_series(series.columns.iter().map(column))?;
    plot.draw_series(series.bars.iter().map(|&corners| Rectangle::new(corners, colour.filled())))?;
    plot.draw_series(series.dots.iter().map(|&at| Circle::new(at, 3, colour.mix(0.45).filled())))?;
    plot.draw_series(series.whiskers.iter().map(|&bar| PathElement::new(bar, colour)))?;
    for &[from, to] in &series.whiskers {
        let is_upright = from.0.total_cmp(&to.0).is_eq();
        let cap = if is_upright { [(-4, 0), (4, 0)] } else { [(0, -4), (0, 4)] };
        let (xs, ys) = (plot.x_range(), plot.y_range());
        let ends = [from, to].into_iter().filter(|(x, y)| xs.contains(x) && ys.contains(y));
        plot.draw_series(ends.map(|at| EmptyElement::at(at) + PathElement::new(cap, colour)))?;
    }
    for line in series.lines.iter().filter(|line| line.len() > 1) {
        let (coords, stroke) = (line.iter().copied(), colour.stroke_width(2));
        match dash {
            Some((length, gap)) => {
                plot.draw_series(DashedLineSeries::new(coords, length, gap, stroke))?
            }
            None => plot.draw_series(LineSeries::new(coords, stroke))?,
        };
    }
    // In a long sweep, symbols of the full size would hide the trials.
    let scale = if series.symbols.len() > 24 { 2 } else { 1 };
    let outline: Vec<_> = symbol.outline().iter().map(|(x, y)| (x / scale, y / scale)).collect();
    let symbol = |&at| EmptyElement::at(at) + Polygon::new(outline.clone(), colour.filled());
    plot.draw_series(series.symbols.iter().map(symbol))?;
    let cross = |&at| Cross::new(at, 5, colour.stroke_width(2));
    plot.draw_series(series.crosses.iter().map(cross)).map(drop)
}

fn swatch(area: &Area<'_>, series: &Series, (x, y): (i32, i32)) -> Drawn {
    let Style { colour, symbol, dash } = series.style;
    let length = SWATCH - 6;
    if series.lines.iter().any(|line| line.len() > 1) {
        let (dash, gap) = dash.map_or((length, 0), |(dash, gap)| (dash as i32, gap as i32));
        for start in (0..length).step_by((dash + gap) as usize) {
            let ends = [(x + start, y), (x + length.min(start + dash), y)];
            area.draw(&PathElement::new(ends, colour.stroke_width(2)))?;
        }
    }
    if !series.symbols.is_empty() {
        let corners: Vec<_> =
            symbol.outline().iter().map(|own| (x + length / 2 + own.0, y + own.1)).collect();
        area.draw(&Polygon::new(corners, colour.filled()))?;
    } else if !series.crosses.is_empty() {
        area.draw(&Cross::new((x + length / 2, y), 5, colour.stroke_width(2)))?;
    } else if !series.columns.is_empty() || !series.bars.is_empty() {
        let fill = colour.mix(if series.bars.is_empty() { 0.2 } else { 1.0 }).filled();
        area.draw(&Rectangle::new([(x, y - 6), (x + length, y + 6)], fill))?;
    }
    Ok(())
}

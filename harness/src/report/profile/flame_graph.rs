//! Flame graphs as SVG that runs no script. maud escapes the names.

use std::collections::BTreeMap;

use maud::{Markup, html};

use super::{Named, nanos, signed_nanos};
use crate::analysis::profile::{Category, Frame};
use crate::report::charts::profile::Palette;
use crate::report::charts::style::{BLUE, VERMILION, tint};
use crate::text::{printable, shorten};

const WIDTH: f64 = 1200.0;
const MARGIN: f64 = 10.0;
const ROW: f64 = 16.0;
/// The width of a character of the frames' font.
const CHARACTER: f64 = 6.7;
/// In pixels. A narrower frame is left out, with all that it calls.
const NARROWEST: f64 = 0.7;

/// It is drawn only when it is asked for, as a page leaves most of a large sweep's out.
pub(in crate::report) struct FlameGraph<'r> {
    named: &'r Named<'r>,
    /// The position of its profile.
    at: usize,
    is_differential: bool,
}

/// Frames, and their time in the base and in the other. A plain graph has the same for both.
type Stack<'a> = (Vec<Frame<'a>>, [f64; 2]);

struct Rectangle<'a> {
    frame: Frame<'a>,
    depth: usize,
    /// In nanoseconds.
    start: f64,
    width: f64,
    times: [f64; 2],
}

impl<'r> FlameGraph<'r> {
    /// The differential ones come first.
    pub fn of(named: &'r Named<'r>) -> impl Iterator<Item = Self> {
        let count = named.names.len();
        let all = (1..count).map(|at| (at, true)).chain((0..count).map(|at| (at, false)));
        all.map(move |(at, is_differential)| Self { named, at, is_differential })
    }

    pub fn title(&self) -> String {
        let (name, base) = (&self.named.names[self.at], &self.named.names[0]);
        self.named.titled(&if self.is_differential {
            format!("Differential flame graph of {name} against {base}")
        } else {
            format!("Flame graph of {name}")
        })
    }

    pub fn svg(&self) -> String {
        let stacks = self.stacks();
        let whole: f64 = stacks.iter().map(width).sum();
        let (scale, mut all) = ((WIDTH - 2.0 * MARGIN) / whole, Vec::new());
        lay_out(&stacks, 0, 0.0, NARROWEST / scale, &mut all);
        let rows = all.iter().map(|own| own.depth + 1).max().unwrap_or(0) as f64;
        let height = (rows + 4.0) * ROW + MARGIN;
        let palette = Palette::of(self.named);
        let svg = html! {
            svg xmlns="http://www.w3.org/2000/svg" width=(WIDTH) height=(height)
                viewBox={ "0 0 " (WIDTH) " " (height) } font-family="monospace" font-size="11" {
                rect width="100%" height="100%" fill="white" {}
                g font-family="sans-serif" font-size="13" {
                    text x=(MARGIN) y="20" font-size="15" font-weight="bold" {
                        (shorten(&printable(&self.title()), 120))
                    }
                    text x=(MARGIN) y="40" { (self.caption()) }
                }
                @for own in &all {
                    (self.draw(own, (scale, height - MARGIN), &palette))
                }
            }
        };
        svg.into_string() + "\n"
    }

    fn caption(&self) -> String {
        let (profiles, quantity) = (&self.named.breakdown.profiles, self.named.quantity());
        let [base, own] = [0, self.at].map(|at| nanos(profiles[at].total, profiles[0].total));
        if self.is_differential {
            format!(
                "{base} → {own} ns of {quantity}, by category. Blue costs less and orange more. A stack \
                 is as wide as the larger of its two times."
            )
        } else {
            format!(
                "{own} ns of {quantity}. A colour is a category. Point at a frame for its time."
            )
        }
    }

    /// Sorted by their frames.
    fn stacks(&self) -> Vec<Stack<'r>> {
        let of = |at: usize| self.named.breakdown.profiles[at].stacks();
        if !self.is_differential {
            return of(self.at).into_iter().map(|(frames, nanos)| (frames, [nanos; 2])).collect();
        }
        let mut merged: BTreeMap<Vec<Frame<'r>>, [f64; 2]> = BTreeMap::new();
        for (side, at) in [0, self.at].into_iter().enumerate() {
            for (frames, nanos) in of(at) {
                merged.entry(within_category(&frames)).or_default()[side] += nanos;
            }
        }
        merged.into_iter().collect()
    }

    fn draw(&self, own: &Rectangle<'_>, (scale, bottom): (f64, f64), palette: &Palette) -> Markup {
        let (Rectangle { frame, times: [base, other], .. }, total) =
            (own, self.named.breakdown.profiles[0].total);
        let (time, colour) = if self.is_differential {
            let (change, [from, to]) = (other - base, [base, other].map(|own| nanos(*own, total)));
            let colour = tint(
                if change < 0.0 { BLUE } else { VERMILION },
                0.04 + 0.66 * change.abs() / own.width,
            );
            (format!("{from} → {to} ns ({})", signed_nanos(change, total)), colour)
        } else {
            let time = format!("{} ns, in {}", nanos(*other, total), frame.category.label());
            (time, tint(palette.colour(frame.category), 0.55))
        };
        let (x, y) = (MARGIN + own.start * scale, bottom - (own.depth + 1) as f64 * ROW);
        let (name, width) = (printable(frame.name), own.width * scale);
        let room = ((width - 4.0) / CHARACTER) as usize;
        html! {
            g {
                title { (name) ": " (time) }
                rect x=(format!("{x:.1}")) y=(y) width=(format!("{:.1}", width - 0.4)) height=(ROW - 1.0) fill=(colour) {}
                @if room >= 3 { text x=(format!("{:.1}", x + 2.0)) y=(y + 11.0) { (shorten(&name, room)) } }
            }
        }
    }
}

/// A stack's category, and its frames from where it entered that. Two backends reach the same code
/// by different callers, and with those, no stack of one would be a stack of the other.
fn within_category<'a>(frames: &[Frame<'a>]) -> Vec<Frame<'a>> {
    let category = frames.last().expect("a stack has a frame").category;
    let inside = frames.iter().rev().take_while(|frame| frame.category == category).count();
    let inside = if category == Category::user_space() { 1 } else { inside };
    let root = Frame { name: category.label(), is_kernel: false, category };
    [root].into_iter().chain(frames[frames.len() - inside..].iter().copied()).collect()
}

fn width((_, [base, other]): &Stack<'_>) -> f64 {
    base.max(*other)
}

/// Adds the frames at `depth` and above, of `stacks` that are alike below it.
fn lay_out<'a>(
    stacks: &[Stack<'a>],
    depth: usize,
    mut start: f64,
    narrowest: f64,
    all: &mut Vec<Rectangle<'a>>,
) {
    for alike in stacks.chunk_by(|one, two| one.0.get(depth) == two.0.get(depth)) {
        let width = alike.iter().map(width).sum();
        if let Some(&frame) = alike[0].0.get(depth).filter(|_| width >= narrowest) {
            let times = [0, 1].map(|side| alike.iter().map(|(_, times)| times[side]).sum());
            all.push(Rectangle { frame, depth, start, width, times });
            lay_out(alike, depth + 1, start, narrowest, all);
        }
        start += width;
    }
}

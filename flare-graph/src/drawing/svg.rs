//! Writes a drawing as SVG.

use std::fmt::{self, Display, Formatter};

use itertools::Itertools;

use super::layout::{Layout, Rect, layout};
use super::{COLLECTION, Colours, Drawing, MAIN_LINK, RUNNER, SIDE_LINK, WORKER};

const FONT_SIZE: f64 = 12.0;
/// Monospace fonts are close to 0.6 em wide.
const CHAR_WIDTH: f64 = 0.61 * FONT_SIZE;
const LINE_HEIGHT: f64 = 16.0;
const PADDING: f64 = 8.0;
const MARGIN: f64 = 20.0;
const ARROW: f64 = 7.0;
const LEGEND_ITEM_WIDTH: f64 = 125.0;
const LEGEND_HEIGHT: f64 = 14.0;

pub struct Svg<'a>(pub &'a Drawing);

/// A node or a PCollection.
struct Shape {
    lines: Vec<String>,
    /// The text in full, shown on hover.
    tooltip: String,
    colours: Colours,
    radius: f64,
}

#[derive(Clone, Copy, PartialEq)]
enum Link {
    Output,
    MainInput,
    SideInput,
}

impl Display for Svg<'_> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let mut shapes = Vec::new();
        let mut links = Vec::new();
        let mut edge_shapes = vec![0; self.0.edges.len()];
        for node in &self.0.nodes {
            let index = shapes.len();
            let colours = if node.is_worker { WORKER } else { RUNNER };
            shapes.push(Shape {
                lines: node.label(),
                tooltip: node.steps.join("\n"),
                colours,
                radius: 2.0,
            });
            for read in &node.reads {
                let link = if read.side.is_some() {
                    Link::SideInput
                } else {
                    Link::MainInput
                };
                links.push(((edge_shapes[read.edge], index), link));
            }
            for &id in &node.writes {
                let edge = &self.0.edges[id];
                edge_shapes[id] = shapes.len();
                links.push(((index, shapes.len()), Link::Output));
                let tooltip = format!("{}\n{}", edge.name, edge.coder);
                shapes.push(Shape {
                    lines: edge.label(),
                    tooltip,
                    colours: COLLECTION,
                    radius: 14.0,
                });
            }
        }
        let (ends, links): (Vec<_>, Vec<_>) = links.into_iter().unzip();
        let layout = layout(&shapes.iter().map(Shape::size).collect_vec(), &ends);

        let width = layout.width.max(4.0 * LEGEND_ITEM_WIDTH) + 2.0 * MARGIN;
        let height = layout.height + LEGEND_HEIGHT + 2.0 * MARGIN;
        writeln!(
            out,
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0}" height="{height:.0}" viewBox="0 0 {width:.0} {height:.0}" font-family="DejaVu Sans Mono, Menlo, Consolas, monospace" font-size="{FONT_SIZE}">"#
        )?;
        writeln!(
            out,
            r#"<rect width="{width:.0}" height="{height:.0}" fill="white"/>"#
        )?;
        write_legend(out)?;
        writeln!(
            out,
            r#"<g transform="translate({MARGIN} {})">"#,
            MARGIN + LEGEND_HEIGHT
        )?;
        for (route, link) in layout.routes.iter().zip(links) {
            write_link(out, &layout, route, link)?;
        }
        for (shape, rect) in shapes.iter().zip(&layout.rects) {
            shape.write(out, rect)?;
        }
        writeln!(out, "</g>\n</svg>")
    }
}

impl Shape {
    fn size(&self) -> (f64, f64) {
        // Scripts from Hangul on are mostly two columns wide.
        let columns = |line: &String| {
            line.chars()
                .map(|c| if c >= '\u{1100}' && c != '…' { 2 } else { 1 })
                .sum()
        };
        let columns: usize = self.lines.iter().map(columns).max().unwrap_or(0);
        (
            columns as f64 * CHAR_WIDTH + 2.0 * PADDING,
            self.lines.len() as f64 * LINE_HEIGHT + PADDING,
        )
    }

    fn write(&self, out: &mut Formatter, rect: &Rect) -> fmt::Result {
        writeln!(out, "<g><title>{}</title>", escape(&self.tooltip))?;
        write_box(out, rect, self.radius, self.colours)?;
        for (index, line) in self.lines.iter().enumerate() {
            let (x, y) = (
                rect.left() + PADDING,
                rect.top + (index + 1) as f64 * LINE_HEIGHT,
            );
            let weight = if index == 0 {
                r#" font-weight="bold""#
            } else {
                ""
            };
            writeln!(
                out,
                r#"<text x="{x:.0}" y="{y:.0}"{weight}>{}</text>"#,
                escape(line)
            )?;
        }
        writeln!(out, "</g>")
    }
}

impl Link {
    fn colour(self) -> &'static str {
        if self == Link::SideInput {
            SIDE_LINK
        } else {
            MAIN_LINK
        }
    }

    fn write_path(self, out: &mut Formatter, path: &str) -> fmt::Result {
        let dashes = if self == Link::SideInput {
            r#" stroke-dasharray="6 4""#
        } else {
            ""
        };
        writeln!(
            out,
            r#"<path d="{path}" fill="none" stroke="{}" stroke-width="1.5"{dashes}/>"#,
            self.colour()
        )
    }
}

fn write_box(
    out: &mut Formatter,
    rect: &Rect,
    radius: f64,
    Colours { fill, stroke }: Colours,
) -> fmt::Result {
    let (
        left,
        Rect {
            top, width, height, ..
        },
    ) = (rect.left(), rect);
    writeln!(
        out,
        r#"<rect x="{left:.0}" y="{top:.0}" width="{width:.0}" height="{height:.0}" rx="{radius}" fill="{fill}" stroke="{stroke}"/>"#
    )
}

/// A link runs straight down through each row, and curves only in the gaps between rows.
fn write_link(out: &mut Formatter, layout: &Layout, route: &[usize], link: Link) -> fmt::Result {
    let start = &layout.rects[route[0]];
    let (mut x, mut y) = (start.centre, start.bottom());
    let mut path = format!("M{x:.0} {y:.0}");
    for (&from, &to) in route.iter().tuple_windows() {
        let (leave, target) = (layout.row_bottoms[from], &layout.rects[to]);
        // Links from different sides meet a box at different points.
        let reach = target.width / 3.0;
        let next = x.clamp(target.centre - reach, target.centre + reach);
        let (arrive, middle) = (target.top - ARROW, (leave + target.top - ARROW) / 2.0);
        y = target.top;
        path += &format!(
            "V{leave:.0}C{x:.0} {middle:.0} {next:.0} {middle:.0} {next:.0} {arrive:.0}V{y:.0}"
        );
        x = next;
    }
    link.write_path(out, &path)?;
    if link == Link::Output {
        return Ok(());
    }
    writeln!(
        out,
        r#"<path d="M{x:.0} {y:.0}l-4 -{ARROW}h8z" fill="{}"/>"#,
        link.colour()
    )
}

fn write_legend(out: &mut Formatter) -> fmt::Result {
    let items = [
        ("worker node", Some(WORKER)),
        ("runner node", Some(RUNNER)),
        ("PCollection", Some(COLLECTION)),
        ("side input", None),
    ];
    for (index, (label, colours)) in items.into_iter().enumerate() {
        let left = MARGIN + index as f64 * LEGEND_ITEM_WIDTH;
        let sample = Rect {
            centre: left + 9.0,
            top: MARGIN,
            width: 18.0,
            height: LEGEND_HEIGHT,
        };
        match colours {
            Some(colours) => write_box(out, &sample, 2.0, colours)?,
            None => Link::SideInput
                .write_path(out, &format!("M{left} {}h18", MARGIN + LEGEND_HEIGHT / 2.0))?,
        }
        writeln!(
            out,
            r#"<text x="{}" y="{}">{label}</text>"#,
            left + 24.0,
            sample.bottom() - 3.0
        )?;
    }
    Ok(())
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}

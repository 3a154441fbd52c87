//! Writes a drawing in Graphviz's DOT language.

use std::fmt::{self, Display, Formatter};

use super::{COLLECTION, Colours, Drawing, MAIN_LINK, RUNNER, SIDE_LINK, WORKER};

pub struct Dot<'a>(pub &'a Drawing);

impl Display for Dot<'_> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        writeln!(out, "digraph plan {{")?;
        writeln!(
            out,
            r#"  node [shape=box, fontname="monospace", fontsize=10];"#
        )?;
        writeln!(
            out,
            r#"  edge [color="{MAIN_LINK}", fontname="monospace", fontsize=10];"#
        )?;
        for (index, node) in self.0.nodes.iter().enumerate() {
            let colours = if node.is_worker { WORKER } else { RUNNER };
            writeln!(
                out,
                "  n{index} [{}];",
                attributes(&node.label(), "filled", colours)
            )?;
            for read in &node.reads {
                write!(out, "  e{} -> n{index}", read.edge)?;
                if let Some(access) = read.side {
                    write!(
                        out,
                        r#" [style=dashed, color="{SIDE_LINK}", label="{access}"]"#
                    )?;
                }
                writeln!(out, ";")?;
            }
            for &edge in &node.writes {
                writeln!(
                    out,
                    "  e{edge} [{}];",
                    attributes(&self.0.edges[edge].label(), "filled,rounded", COLLECTION)
                )?;
                writeln!(out, "  n{index} -> e{edge} [arrowhead=none];")?;
            }
        }
        writeln!(out, "}}")
    }
}

fn attributes(lines: &[String], style: &str, Colours { fill, stroke }: Colours) -> String {
    // Graphviz expands entities even in plain labels, and `\l` ends a left-aligned line.
    let escape = |line: &String| {
        line.replace('\\', r"\\")
            .replace('"', r#"\""#)
            .replace('&', "&amp;")
            + r"\l"
    };
    let label: String = lines.iter().map(escape).collect();
    format!(r#"label="{label}", style="{style}", fillcolor="{fill}", color="{stroke}""#)
}

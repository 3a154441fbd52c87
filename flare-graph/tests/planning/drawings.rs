//! Text, DOT and SVG.

use flare_graph::Drawing;
use itertools::Itertools;

use crate::builder::Builder;

fn hostile() -> Drawing {
    let name = "<b a=\"1\">\\ & \n\u{1b}";
    let mut p = Builder::new();
    p.par_do(name, "start", "kv");
    p.par_do(&"é".repeat(10_000), "start", "kv");
    p.side_input(&"é".repeat(10_000), name);
    Drawing::new(&p.plan(), &[Some(1), Some(1_234_567)])
}

#[test]
fn text_shows_counts_and_keeps_each_name_on_its_line() {
    insta::assert_snapshot!(hostile().text().replace(&"é".repeat(10_000), "LONG"), @r#"
    Impulse
      step  start
      out   start: bytes, 1 element
    Worker
      in    start
      step  <b a="1">\ & \n\u{1b}
      out   <b a="1">\ & \n\u{1b}: KV<string, varint>, 1,234,567 elements
    Worker
      in    start
      side  <b a="1">\ & \n\u{1b} (iterable)
      step  LONG
    "#);
}

#[test]
fn dot_escapes_and_shortens_names() {
    insta::assert_snapshot!(hostile().dot(), @r##"
    digraph plan {
      node [shape=box, fontname="monospace", fontsize=10];
      edge [color="#57606a", fontname="monospace", fontsize=10];
      n0 [label="Impulse\lstart\l", style="filled", fillcolor="#ffe9d2", color="#c8651b"];
      e0 [label="start\lbytes\l1 element\l", style="filled,rounded", fillcolor="#f6f7f8", color="#a4abb3"];
      n0 -> e0 [arrowhead=none];
      n1 [label="Worker\l<b a=\"1\">\\ &amp; \\n\\u{1b}\l", style="filled", fillcolor="#e3effd", color="#2f6fbd"];
      e0 -> n1;
      e1 [label="<b a=\"1\">\\ &amp; \\n\\u{1b}\lKV<string, varint>\l1,234,567 elements\l", style="filled,rounded", fillcolor="#f6f7f8", color="#a4abb3"];
      n1 -> e1 [arrowhead=none];
      n2 [label="Worker\lééééééééééééééééééééééééééééééééééé…éééééééééééééééééééééééééééééééééééé\l", style="filled", fillcolor="#e3effd", color="#2f6fbd"];
      e0 -> n2;
      e1 -> n2 [style=dashed, color="#8250df", label="iterable"];
    }
    "##);
}

#[test]
fn svg_escapes_names_and_dashes_side_inputs() {
    let svg = hostile().svg();
    assert!(svg.contains(r#">&lt;b a="1"&gt;\ &amp; \n\u{1b}</text>"#));
    assert!(svg.contains(">1,234,567 elements</text>"));
    assert!(!svg.contains("<b") && !svg.contains('\u{1b}'));
    // One for the side input, and one in the legend.
    assert_eq!(svg.matches("stroke-dasharray").count(), 2);
}

#[test]
fn boxes_do_not_overlap() {
    let mut p = Builder::new();
    let branches = (1..6).map(|length| "long".repeat(length)).collect_vec();
    for name in &branches {
        p.splittable(name, "start", "kv");
    }
    p.flatten(
        "all",
        &branches.iter().map(String::as_str).collect_vec(),
        "kv",
    );
    p.par_do("last", "start", "kv");
    p.side_input("last", "all");
    let plan = p.plan();
    let svg = Drawing::new(&plan, &[]).svg();

    let drawn = svg
        .split_once("<g ")
        .unwrap()
        .1
        .lines()
        .filter(|line| line.starts_with("<rect"));
    let numbers = |line: &str| {
        line.split('"')
            .filter_map(|part| part.parse::<i32>().ok())
            .next_array()
            .unwrap()
    };
    let boxes: Vec<[i32; 4]> = drawn.map(numbers).collect();
    assert_eq!(boxes.len(), plan.nodes.len() + plan.edges.len());
    for ([x1, y1, w1, h1], [x2, y2, w2, h2]) in boxes.into_iter().tuple_combinations() {
        assert!(x1 + w1 < x2 || x2 + w2 < x1 || y1 + h1 < y2 || y2 + h2 < y1);
    }
}

#[test]
fn empty_and_huge_plans_are_drawn() {
    assert!(
        Drawing::new(&Builder::empty().plan(), &[])
            .svg()
            .ends_with("</svg>\n")
    );

    let mut p = Builder::new();
    let names = (0..5000).map(|index| format!("step{index}")).collect_vec();
    p.par_do(&names[0], "start", "kv");
    for (index, name) in names.iter().enumerate().skip(1) {
        p.par_do(name, &names[index / 2], "kv");
        p.side_input(name, &names[index - 1]);
    }
    let svg = Drawing::new(&p.plan(), &[]).svg();
    assert_eq!(svg.matches(">Worker<").count(), names.len());
}

//! Places the boxes of an acyclic graph in rows, and routes its links between them.
//!
//! The work is a fixed number of passes over the boxes and links, so any plan can be drawn.

use std::collections::HashMap;

use itertools::Itertools;

const ROW_GAP: f64 = 30.0;
const COLUMN_GAP: f64 = 24.0;
/// A link over more rows than this gets no lane of its own, and may pass behind boxes.
const MAX_LANE_ROWS: usize = 64;
/// Sweeps alternate between down and up, and the last one is down.
const SWEEPS: usize = 7;

/// A box, or a lane of no width that takes links through a row.
#[derive(Clone, Copy, Default)]
pub struct Rect {
    pub centre: f64,
    pub top: f64,
    pub width: f64,
    pub height: f64,
}

impl Rect {
    pub fn left(&self) -> f64 {
        self.centre - self.width / 2.0
    }

    pub fn bottom(&self) -> f64 {
        self.top + self.height
    }
}

pub struct Layout {
    /// The boxes in the order given, then the lanes.
    pub rects: Vec<Rect>,
    /// For each link, the rects that it passes, from its start to its end.
    pub routes: Vec<Vec<usize>>,
    /// For each rect, where its row ends.
    pub row_bottoms: Vec<f64>,
    pub width: f64,
    pub height: f64,
}

/// Lays out boxes of these widths and heights. Each link runs from a box to a later one, and links
/// are sorted by their end.
pub fn layout(sizes: &[(f64, f64)], links: &[(usize, usize)]) -> Layout {
    let mut rects: Vec<_> = sizes
        .iter()
        .map(|&(width, height)| Rect {
            width,
            height,
            ..Rect::default()
        })
        .collect();
    let mut ranks = rank(sizes.len(), links);

    let mut lanes = HashMap::new();
    let mut routes = Vec::new();
    for &(from, to) in links {
        let crossed = Some(ranks[from] + 1..ranks[to]).filter(|rows| rows.len() <= MAX_LANE_ROWS);
        let lanes = crossed.into_iter().flatten().map(|rank| {
            *lanes.entry((from, rank)).or_insert_with(|| {
                ranks.push(rank);
                rects.push(Rect::default());
                rects.len() - 1
            })
        });
        routes.push([from].into_iter().chain(lanes).chain([to]).collect_vec());
    }

    let mut rows = vec![Vec::new(); ranks.iter().max().map_or(0, |last| last + 1)];
    ranks
        .iter()
        .enumerate()
        .for_each(|(index, &rank)| rows[rank].push(index));
    let (mut above, mut below) = (vec![Vec::new(); rects.len()], vec![Vec::new(); rects.len()]);
    for (&from, &to) in routes.iter().flat_map(|route| route.iter().tuple_windows()) {
        above[to].push(from);
        below[from].push(to);
    }
    for sweep in 0..SWEEPS {
        if sweep % 2 == 0 {
            rows.iter()
                .for_each(|row| place_row(row, &above, &mut rects));
        } else {
            rows.iter()
                .rev()
                .for_each(|row| place_row(row, &below, &mut rects));
        }
    }

    let left = rects.iter().map(Rect::left).reduce(f64::min).unwrap_or(0.0);
    rects.iter_mut().for_each(|rect| rect.centre -= left);
    let width = rects
        .iter()
        .map(|rect| rect.left() + rect.width)
        .fold(0.0, f64::max);
    let mut row_bottoms = vec![0.0; rects.len()];
    let mut height = 0.0;
    for row in &rows {
        let top = height + ROW_GAP;
        height = top
            + row
                .iter()
                .map(|&index| rects[index].height)
                .fold(0.0, f64::max);
        for &index in row {
            rects[index].top = top;
            row_bottoms[index] = height;
        }
    }
    Layout {
        rects,
        routes,
        row_bottoms,
        width,
        height,
    }
}

/// The row of each box: as late as its readers allow, so that a short branch stays near where it joins.
fn rank(boxes: usize, links: &[(usize, usize)]) -> Vec<usize> {
    let mut ranks = vec![0; boxes];
    for &(from, to) in links {
        ranks[to] = ranks[to].max(ranks[from] + 1);
    }
    let inputs = links.iter().map(|&(_, to)| to).counts();
    let readers = links.iter().copied().into_group_map();
    for index in (0..boxes).rev() {
        // Moving a box down would stretch more links than it shortens if it joined several.
        if let Some(readers) = readers
            .get(&index)
            .filter(|_| inputs.get(&index).is_none_or(|&count| count == 1))
        {
            ranks[index] = readers
                .iter()
                .map(|&reader| ranks[reader] - 1)
                .min()
                .unwrap_or(ranks[index]);
        }
    }
    ranks
}

/// Moves each rect of a row as near to the mean of its neighbours as it can be without overlap.
fn place_row(row: &[usize], neighbours: &[Vec<usize>], rects: &mut [Rect]) {
    let wish = |index: usize| match neighbours[index].as_slice() {
        [] => rects[index].centre,
        others => {
            others.iter().map(|&other| rects[other].centre).sum::<f64>() / others.len() as f64
        }
    };
    let mut wishes = row.iter().map(|&index| (index, wish(index))).collect_vec();
    wishes.sort_by(|a, b| {
        a.1.total_cmp(&b.1)
            .then(rects[a.0].centre.total_cmp(&rects[b.0].centre))
    });

    // Pack the row tight, then shift runs of it. Runs that would collide share their mean shift.
    let mut runs: Vec<(f64, usize)> = Vec::new();
    let mut left = 0.0;
    for &(index, wish) in &wishes {
        let rect = &mut rects[index];
        rect.centre = left + rect.width / 2.0;
        left += rect.width + COLUMN_GAP;
        let (mut shift, mut length) = (wish - rect.centre, 1);
        while let Some((earlier, count)) = runs.pop_if(|(earlier, _)| *earlier > shift) {
            shift = (earlier * count as f64 + shift * length as f64) / (count + length) as f64;
            length += count;
        }
        runs.push((shift, length));
    }
    let shifts = runs
        .into_iter()
        .flat_map(|(shift, length)| std::iter::repeat_n(shift, length));
    wishes
        .iter()
        .zip(shifts)
        .for_each(|(&(index, _), shift)| rects[index].centre += shift);
}

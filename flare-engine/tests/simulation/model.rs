//! GroupByKey the slow and obvious way: every bundle looks at every window.

use flare_engine::{Clock, Merge, OutputTime, Strategy, Timestamp, Timing, Trigger};

/// An element, or a pane of them.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    pub key: u8,
    pub start: i64,
    pub end: i64,
    pub time: i64,
    pub ids: Vec<u8>,
    /// Timing, index and whether it is the last.
    pub pane: Option<(Timing, i64, bool)>,
}

#[derive(Default)]
struct Group {
    key: u8,
    start: i64,
    end: i64,
    fired: Vec<u8>,
    unfired: Vec<u8>,
    /// The timestamps that hold the watermark; `None` until an element comes on time.
    on_time: Option<Vec<i64>>,
    /// When the first unfired element came.
    waiting_since: Option<i64>,
    saw_the_end: bool,
    panes: Vec<Timing>,
    is_old: bool,
}

impl Group {
    fn takes(&self, row: &Row, merge: Merge) -> bool {
        let fits = match merge {
            Merge::Never => (self.start, self.end) == (row.start, row.end),
            _ => self.start < row.end && row.start < self.end,
        };
        fits && self.key == row.key
    }
}

pub struct Model {
    strategy: Strategy,
    groups: Vec<Group>,
    pub dropped: Vec<u8>,
}

impl Model {
    pub fn new(strategy: Strategy) -> Self {
        Self {
            strategy,
            groups: Vec::new(),
            dropped: Vec::new(),
        }
    }

    pub fn bundle(&mut self, rows: &[Row], clock: Clock) -> Vec<Row> {
        let mut panes = self.fire(clock, false);
        for row in rows {
            self.merge(row, clock);
        }
        for row in rows {
            let joins = |group: &&mut Group| group.takes(row, self.strategy.merge);
            let group = self.groups.iter_mut().find(joins).unwrap();
            group.unfired.extend(&row.ids);
            group.waiting_since.get_or_insert(clock.now.millis());
            if clock.input.millis() < group.end {
                let in_time = Timestamp::from_millis(row.time) >= clock.output;
                group
                    .on_time
                    .get_or_insert_default()
                    .extend(in_time.then_some(row.time));
            }
        }
        panes.extend(self.fire(clock, true));
        panes
    }

    fn merge(&mut self, row: &Row, clock: Clock) {
        let joins = |group: &mut Group| group.takes(row, self.strategy.merge);
        let parts: Vec<_> = self.groups.extract_if(.., joins).collect();
        let mut merged = Group {
            key: row.key,
            start: parts
                .iter()
                .map(|part| part.start)
                .fold(row.start, i64::min),
            end: parts.iter().map(|part| part.end).fold(row.end, i64::max),
            waiting_since: parts.iter().filter_map(|part| part.waiting_since).min(),
            is_old: parts.iter().any(|part| part.is_old),
            ..Group::default()
        };
        merged.saw_the_end = merged.is_old && clock.input.millis() >= merged.end;
        for part in parts {
            if (part.start, part.end) == (merged.start, merged.end) {
                merged.panes = part.panes;
            }
            merged.fired.extend(part.fired);
            merged.unfired.extend(part.unfired);
            if let Some(times) = part.on_time {
                merged.on_time.get_or_insert_default().extend(times);
            }
        }
        self.groups.push(merged);
    }

    fn fire(&mut self, clock: Clock, after_input: bool) -> Vec<Row> {
        let (strategy, mut panes) = (&self.strategy, Vec::new());
        self.groups.retain_mut(|group| {
            let ended = clock.input.millis() >= group.end;
            let expired = clock.input.millis() >= group.end + strategy.allowed_lateness;
            let just_ended = ended && !group.saw_the_end;
            let ready = match &strategy.trigger {
                Trigger::Default => ended,
                Trigger::AfterEndOfWindow { early, late } => {
                    let part = if ended { late } else { early };
                    just_ended
                        || part
                            .as_ref()
                            .is_some_and(|part| is_ready(part, group, clock))
                }
                other => is_ready(other, group, clock),
            };
            if expired && !group.is_old {
                self.dropped.append(&mut group.unfired);
            } else if ready || expired {
                let was_held = group.on_time.is_some() || (just_ended && !after_input);
                let timing = match ended {
                    false => Timing::Early,
                    true if was_held => Timing::OnTime,
                    true => Timing::Late,
                };
                panes.extend(pane(strategy, group, timing, expired));
            }
            (group.saw_the_end, group.is_old) = (ended, true);
            !expired
        });
        panes
    }
}

fn is_ready(trigger: &Trigger, group: &Group, clock: Clock) -> bool {
    match trigger {
        Trigger::Never => false,
        Trigger::Always => !group.unfired.is_empty(),
        Trigger::AfterCount(count) => group.unfired.len() as u64 >= *count,
        Trigger::AfterProcessingTime(_) => group
            .waiting_since
            .is_some_and(|since| since + crate::DELAY <= clock.now.millis()),
        Trigger::Repeat(part) => is_ready(part, group, clock),
        Trigger::AfterAny(parts) => parts.iter().any(|part| is_ready(part, group, clock)),
        Trigger::AfterAll(parts) => parts.iter().all(|part| is_ready(part, group, clock)),
        _ => panic!("{trigger:?} is not modelled"),
    }
}

fn pane(strategy: &Strategy, group: &mut Group, timing: Timing, is_last: bool) -> Option<Row> {
    let times = group.on_time.take().unwrap_or_default().into_iter();
    let time = match strategy.output_time {
        OutputTime::EndOfWindow => None,
        OutputTime::Earliest => times.min(),
        OutputTime::Latest => times.max(),
    };
    let is_wanted = !group.unfired.is_empty()
        || (timing == Timing::OnTime && strategy.fire_empty_on_time)
        || (is_last && strategy.fire_empty_closing);
    if !strategy.accumulating {
        group.fired.clear();
    }
    group.fired.append(&mut group.unfired);
    group.fired.sort_unstable();
    group.waiting_since = None;
    is_wanted.then(|| {
        group.panes.push(timing);
        Row {
            key: group.key,
            start: group.start,
            end: group.end,
            time: time.unwrap_or(group.end - 1),
            ids: group.fired.clone(),
            pane: Some((timing, group.panes.len() as i64 - 1, is_last)),
        }
    })
}

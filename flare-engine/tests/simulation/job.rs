//! The simulated job: a real scheduler and real groupings, with the test as workers and store.

use std::collections::BTreeSet;

use flare_engine::*;

use crate::Random;
use crate::model::{Model, Row};

const LANES: usize = 3;
const ELEMENTS: u8 = 150;
const WIDTH: i64 = 10;

/// Each stage reads the one before it.
const STAGES: [Intake; 6] = [
    Intake::Scripted,
    Intake::Divided,
    Intake::Divided,
    Intake::Keyed {
        lanes: LANES,
        gathers: false,
    },
    Intake::Divided,
    Intake::Keyed {
        lanes: LANES,
        gathers: false,
    },
];
/// The one stage that may be split. The other stateless ones keep their order.
const UNORDERED: usize = 1;
const FIRST_GROUPING: usize = 3;
const REKEYING: usize = 4;
const SECOND_GROUPING: usize = 5;

pub struct Job {
    random: Random,
    strategy: Strategy,
    scheduler: Scheduler<usize>,
    running: Vec<Bundle<usize>>,
    /// The rows that each stage has committed, which are its collection.
    committed: [Vec<Row>; STAGES.len()],
    /// The lanes of the first grouping, then those of the second.
    lanes: Vec<(Grouping, Model)>,
    /// The ids of elements that the source gave at or ahead of its watermark.
    on_time: BTreeSet<u8>,
    now: i64,
}

fn at(millis: i64) -> Timestamp {
    Timestamp::from_millis(millis)
}

fn ids<'a>(rows: impl IntoIterator<Item = &'a Row>) -> Vec<u8> {
    let mut ids: Vec<_> = rows.into_iter().flat_map(|row| row.ids.clone()).collect();
    ids.sort_unstable();
    ids
}

impl Job {
    pub fn new(mut random: Random, strategies: &[Strategy; 2]) -> Self {
        let spec = |(index, &intake): (usize, _)| StageSpec {
            inputs: index.checked_sub(1).map(EdgeId).into_iter().collect(),
            side_inputs: vec![],
            watched: vec![],
            outputs: vec![EdgeId(index)],
            intake,
            pool: PoolId(index % 2),
            bounded: false,
            ordered: index != UNORDERED,
        };
        let mut scheduler = Scheduler::new(STAGES.iter().enumerate().map(spec).collect());
        for pool in [PoolId(0), PoolId(1)] {
            for slot in 0..=random.below(4) as usize {
                scheduler.handle_slot_ready(pool, slot);
            }
        }
        let lanes = strategies.iter().flat_map(|strategy| [strategy; LANES]);
        Self {
            lanes: lanes
                .map(|it| (Grouping::new(it.clone()), Model::new(it.clone())))
                .collect(),
            strategy: strategies[0].clone(),
            random,
            scheduler,
            running: Vec::new(),
            committed: Default::default(),
            on_time: BTreeSet::new(),
            now: 0,
        }
    }

    pub fn run(mut self) {
        let source_pace = self.random.pick(&[3, 10, 30]);
        for _ in 0..100_000 {
            if self.scheduler.is_done() {
                return self.check_totals();
            }
            let before = self.watermarks();
            if before[0] != Timestamp::END && self.random.one_in(source_pace) {
                self.read_source();
            }
            self.now += i64::from(self.random.one_in(source_pace));
            self.running
                .extend(self.scheduler.poll_bundle(at(self.now)));
            if !self.running.is_empty() && self.random.one_in(2) {
                let index = self.random.below(self.running.len() as u64) as usize;
                let bundle = self.running.swap_remove(index);
                self.step(bundle);
            }
            let after = self.watermarks();
            assert!(
                before
                    .iter()
                    .zip(&after)
                    .all(|(before, after)| before <= after)
            );
            assert!(after.is_sorted_by(|upstream, downstream| upstream >= downstream));
        }
        panic!("the job does not end");
    }

    fn watermarks(&self) -> [Timestamp; STAGES.len()] {
        std::array::from_fn(|stage| self.scheduler.watermark(StageId(stage)))
    }

    fn read_source(&mut self) {
        let watermark = self.scheduler.watermark(StageId(0)).millis().max(0);
        let first = self.committed[0].len() as u8;
        let last = ELEMENTS.min(first + self.random.below(6) as u8);
        let mut rows = Vec::new();
        for id in first..last {
            let behind = self.random.pick(&[0, 0, 0, 15, 60]);
            let time = watermark + self.random.below(25) as i64 - behind;
            let start = match self.strategy.merge {
                Merge::Never => time - time.rem_euclid(WIDTH),
                _ => time,
            };
            self.on_time.extend((time >= watermark).then_some(id));
            let key = self.random.below(5) as u8;
            rows.push(Row {
                key,
                start,
                end: start + WIDTH,
                time,
                ids: vec![id],
                pane: None,
            });
        }
        let watermark = match last {
            ELEMENTS => Timestamp::END,
            _ => at(watermark + self.random.pick(&[0, 1, 2, 5, 15])),
        };
        let outputs = self.store(0, rows);
        self.scheduler.handle_script(StageId(0), outputs, watermark);
    }

    /// Takes a running bundle a step further.
    fn step(&mut self, mut bundle: Bundle<usize>) {
        match self.random.below(8) {
            0 if bundle.attempt < MAX_ATTEMPTS => {
                assert_eq!(self.scheduler.handle_failure(bundle.id), Failure::WillRetry);
            }
            1 | 2 if bundle.stage == StageId(UNORDERED) => {
                let mut assignment = Assignment::new(bundle.input);
                let given_up = assignment.truncate(self.random.below(3));
                let resume_at = at(self.now + self.random.below(3) as i64);
                let residuals = given_up
                    .into_iter()
                    .map(|span| Residual { span, resume_at });
                bundle.input = assignment.spans();
                self.scheduler
                    .handle_split(bundle.id, bundle.input.clone(), residuals.collect());
                self.running.push(bundle);
            }
            3 => {
                self.scheduler.handle_processed(bundle.id);
                self.running.push(bundle);
            }
            _ => self.commit(&bundle),
        }
    }

    fn commit(&mut self, bundle: &Bundle<usize>) {
        let stored = |span: &Span<usize>| {
            self.committed[span.collection][span.rows.start as usize..span.rows.end as usize]
                .to_vec()
        };
        let mut rows: Vec<_> = bundle.input.iter().flat_map(stored).collect();
        let mut alarms = Alarms::NONE;
        match bundle.stage.0 {
            FIRST_GROUPING | SECOND_GROUPING => (rows, alarms) = self.group(bundle, rows),
            REKEYING => {
                let element = |row: &Row, id: u8| Row {
                    key: id % 4,
                    ids: vec![id],
                    ..*row
                };
                let of_pane = |row: &Row| {
                    row.ids
                        .iter()
                        .map(|&id| element(row, id))
                        .collect::<Vec<_>>()
                };
                rows = rows.iter().flat_map(of_pane).collect();
            }
            _ => {}
        }
        for row in &rows {
            let is_on_time = match row.pane {
                Some((timing, ..)) => timing != Timing::Late,
                None => self.on_time.contains(&row.ids[0]),
            };
            let watermark = self.scheduler.watermark(bundle.stage);
            assert!(
                !is_on_time || at(row.time) >= watermark,
                "{row:?} is behind {watermark:?}"
            );
        }
        let outputs = self.store(bundle.stage.0, rows);
        self.scheduler.handle_commit(
            bundle.id,
            Effects {
                outputs,
                residuals: vec![],
                alarms,
            },
        );
    }

    fn group(&mut self, bundle: &Bundle<usize>, mut rows: Vec<Row>) -> (Vec<Row>, Alarms) {
        let offset = if bundle.stage.0 == FIRST_GROUPING {
            0
        } else {
            LANES
        };
        let ((grouping, model), clock) = (&mut self.lanes[offset + bundle.lane], bundle.clock);
        let is_due = |alarms: Alarms| alarms.event < clock.input || alarms.processing <= clock.now;
        assert!(
            !rows.is_empty() || is_due(grouping.alarms()),
            "woken for nothing"
        );
        rows.retain(|row| usize::from(row.key) % LANES == bundle.lane);

        let mut panes = fire(grouping, clock);
        for row in &rows {
            let window = Window::Interval {
                start: row.start,
                end: row.end,
            };
            grouping.handle_element(&[row.key], window, at(row.time), &[&row.ids], clock);
        }
        panes.extend(fire(grouping, clock));
        assert!(!is_due(grouping.alarms()), "an alarm outlasts its bundle");

        let dropped_before = model.dropped.len();
        let mut expected = model.bundle(&rows, clock);
        for panes in [&mut panes, &mut expected] {
            panes.sort_by_key(|pane| (pane.key, pane.start, pane.end));
        }
        assert_eq!(panes, expected, "at {clock:?}");
        let late = (model.dropped.len() - dropped_before) as u64;
        assert_eq!(grouping.take_dropped(), Dropped { late, closed: 0 });
        (panes, grouping.alarms())
    }

    fn store(&mut self, stage: usize, rows: Vec<Row>) -> Vec<(EdgeId, Span<usize>)> {
        let (start, count) = (self.committed[stage].len() as u64, rows.len() as u64);
        let span = rows.iter().map(|row| row.time).min().map(|earliest| Span {
            collection: stage,
            rows: start..start + count,
            bytes: count,
            hold: at(earliest),
        });
        self.committed[stage].extend(rows);
        span.map(|span| (EdgeId(stage), span)).into_iter().collect()
    }

    fn check_totals(&self) {
        let (first, second) = (
            &self.committed[FIRST_GROUPING],
            &self.committed[SECOND_GROUPING],
        );
        let mut counted = ids(first);
        if self.strategy.accumulating {
            counted.dedup();
        }
        counted.extend(self.lanes.iter().flat_map(|(_, model)| &model.dropped));
        counted.sort_unstable();
        assert_eq!(counted, Vec::from_iter(0..ELEMENTS));
        assert_eq!(ids(second), ids(first), "the second grouping loses nothing");

        for panes in [first, second] {
            let in_time = |row: &&Row| !matches!(row.pane, Some((Timing::Late, ..)));
            let in_time = BTreeSet::from_iter(ids(panes.iter().filter(in_time)));
            assert!(self.on_time.is_subset(&in_time), "an element became late");
        }
        assert!(
            self.lanes
                .iter()
                .all(|(grouping, _)| grouping.open_windows() == 0)
        );
        assert_eq!(self.scheduler.unconsumed().count(), 0);
    }
}

fn fire(grouping: &mut Grouping, clock: Clock) -> Vec<Row> {
    let mut panes = Vec::new();
    let Ok(()) = grouping.fire(clock, |pane| {
        let &Window::Interval { start, end } = pane.window else {
            panic!("{pane:?} is not in an interval");
        };
        let mut ids = pane.values.to_vec();
        ids.sort_unstable();
        panes.push(Row {
            key: pane.key[0],
            start,
            end,
            time: pane.timestamp.millis(),
            ids,
            pane: Some((pane.info.timing, pane.info.index, pane.info.is_last)),
        });
        Ok::<_, std::convert::Infallible>(())
    });
    panes
}

//! Keyed lanes, their alarms, ordered delivery and scripts.

use flare_engine::*;

const POOL: PoolId = PoolId(0);
const KEYED: Intake = Intake::Keyed {
    lanes: 1,
    gathers: false,
};

fn at(millis: i64) -> Timestamp {
    Timestamp::from_millis(millis)
}

/// Stage `n` writes edge `n`.
fn stage(index: usize, intake: Intake, inputs: &[usize]) -> StageSpec {
    StageSpec {
        inputs: inputs.iter().copied().map(EdgeId).collect(),
        side_inputs: vec![],
        watched: vec![],
        outputs: vec![EdgeId(index)],
        intake,
        pool: POOL,
        bounded: false,
        ordered: false,
    }
}

/// One row, known by its timestamp.
fn row(edge: usize, time: i64) -> (EdgeId, Span<i64>) {
    let span = Span {
        collection: time,
        rows: 0..1,
        bytes: 1,
        hold: at(time),
    };
    (EdgeId(edge), span)
}

fn rows(bundle: &Bundle<i64>) -> Vec<i64> {
    bundle.input.iter().map(|span| span.collection).collect()
}

fn event_alarm(time: i64) -> Alarms {
    Alarms {
        hold: at(time),
        event: at(time),
        ..Alarms::NONE
    }
}

fn processing_alarm(time: i64) -> Alarms {
    Alarms {
        processing: at(time),
        ..Alarms::NONE
    }
}

/// A job whose stage 0 is a script.
struct Job(Scheduler<i64>);

impl Job {
    fn new(slots: usize, mut stages: Vec<StageSpec>) -> Self {
        stages.insert(0, stage(0, Intake::Scripted, &[]));
        let mut scheduler = Scheduler::new(stages);
        (0..slots).for_each(|slot| scheduler.handle_slot_ready(POOL, slot));
        Self(scheduler)
    }

    /// One lane, which has had a row and set `alarms`.
    fn with_alarms(alarms: Alarms) -> Self {
        let mut job = Self::new(2, vec![stage(1, KEYED, &[0])]);
        job.send(1);
        job.run(0, alarms);
        job
    }

    fn send(&mut self, time: i64) {
        let watermark = self.0.watermark(StageId(0));
        self.0
            .handle_script(StageId(0), vec![row(0, time)], watermark);
    }

    fn advance(&mut self, watermark: Timestamp) {
        self.0.handle_script(StageId(0), vec![], watermark);
    }

    #[track_caller]
    fn start(&mut self, now: i64) -> Bundle<i64> {
        self.0.poll_bundle(at(now)).unwrap()
    }

    /// Passes the bundle's rows on.
    fn commit(&mut self, bundle: &Bundle<i64>, alarms: Alarms) {
        let outputs = rows(bundle)
            .into_iter()
            .map(|time| row(bundle.stage.0, time));
        let effects = Effects {
            outputs: outputs.collect(),
            residuals: vec![],
            alarms,
        };
        self.0.handle_commit(bundle.id, effects);
    }

    #[track_caller]
    fn run(&mut self, now: i64, alarms: Alarms) -> Bundle<i64> {
        let bundle = self.start(now);
        self.commit(&bundle, alarms);
        bundle
    }

    fn is_idle(&mut self, now: i64) -> bool {
        self.0.poll_bundle(at(now)).is_none()
    }
}

#[test]
fn ordered_outputs_wait_for_earlier_bundles_and_their_retries() {
    let ordered = StageSpec {
        ordered: true,
        ..stage(1, Intake::Divided, &[0])
    };
    let mut job = Job::new(2, vec![ordered, stage(2, KEYED, &[1])]);
    job.send(7);
    job.send(3);
    job.advance(at(50));
    let (first, second) = (job.start(0), job.start(0));
    job.commit(&second, Alarms::NONE);
    assert!(job.is_idle(0));
    assert_eq!(job.0.watermark(StageId(1)), at(3));
    assert!(job.0.unconsumed().any(|span| span.collection == 3));
    job.0.handle_failure(first.id);
    assert_eq!(job.run(0, Alarms::NONE).attempt, 2);
    assert_eq!(rows(&job.start(0)), [7, 3]);
}

#[test]
fn lanes_take_turns_at_a_slot() {
    let mut job = Job::new(
        1,
        vec![stage(
            1,
            Intake::Keyed {
                lanes: 2,
                gathers: false,
            },
            &[0],
        )],
    );
    let turns = [1, 2, 3].map(|time| {
        job.send(time);
        let bundle = job.run(0, Alarms::NONE);
        (bundle.lane, rows(&bundle))
    });
    assert_eq!(turns, [(0, vec![1]), (1, vec![1, 2]), (0, vec![2, 3])]);
}

#[test]
fn a_lane_runs_one_bundle_at_a_time() {
    let mut job = Job::new(2, vec![stage(1, KEYED, &[0])]);
    job.send(1);
    let first = job.start(0);
    job.0.handle_processed(first.id);
    job.send(2);
    assert!(job.is_idle(0));
    job.commit(&first, Alarms::NONE);
    assert_eq!(rows(&job.start(0)), [2]);
}

#[test]
fn an_event_alarm_holds_the_watermark_and_goes_before_later_rows() {
    let mut job = Job::with_alarms(event_alarm(5));
    job.advance(at(5));
    assert!(job.is_idle(0));
    job.advance(at(9));
    job.send(12);
    assert_eq!(job.0.watermark(StageId(1)), at(5));
    let woken = job.run(0, Alarms::NONE);
    assert_eq!((rows(&woken), woken.clock.input), (vec![], at(9)));
    assert_eq!(job.0.watermark(StageId(1)), at(9));
    assert_eq!(rows(&job.start(0)), [12]);
}

#[test]
fn a_trickle_of_late_rows_does_not_stop_the_watermark() {
    let mut job = Job::new(1, vec![stage(1, KEYED, &[0])]);
    job.advance(at(10));
    job.send(1);
    for time in [10, 20, 30] {
        let bundle = job.start(0);
        assert_eq!(bundle.clock.input, at(time));
        job.advance(at(time + 10));
        job.send(1);
        job.commit(&bundle, Alarms::NONE);
    }
}

#[test]
fn processing_alarms_take_turns_with_rows() {
    let mut job = Job::with_alarms(processing_alarm(40));
    assert!(job.is_idle(39));
    assert_eq!(job.0.poll_wakeup(at(39)), Some(at(40)));
    job.send(2);
    assert_eq!(rows(&job.run(40, processing_alarm(40))), []);
    assert_eq!(rows(&job.run(40, processing_alarm(40))), [2]);
}

#[test]
fn stopped_processing_time_moves_only_when_it_is_set() {
    let mut job = Job::with_alarms(processing_alarm(40));
    job.0.processing_time = ProcessingTime::Stopped(at(39));
    assert!(job.is_idle(1000) && job.0.script_may_step(at(1000)));
    assert_eq!(job.0.poll_wakeup(at(0)), None);
    job.0.processing_time = ProcessingTime::Running(30);
    assert_eq!(job.0.poll_wakeup(at(0)), Some(at(10)));
    job.0.processing_time = ProcessingTime::Stopped(at(40));
    assert!(!job.0.script_may_step(at(0)));
    assert_eq!(job.start(0).clock.now, at(40));
}

#[test]
fn the_end_of_input_brings_processing_alarms_forward() {
    let mut job = Job::with_alarms(processing_alarm(40));
    job.advance(Timestamp::END);
    assert!(!job.0.is_done());
    assert_eq!(job.run(0, Alarms::NONE).clock.input, Timestamp::END);
    assert!(job.0.is_done());
}

#[test]
fn a_watched_edge_stirs_a_lane_that_holds_and_the_script_waits_for_it() {
    let main = StageSpec {
        bounded: true,
        ..stage(1, Intake::Once, &[])
    };
    let gate = StageSpec {
        watched: vec![EdgeId(0)],
        ..stage(2, KEYED, &[1])
    };
    let mut job = Job::new(1, vec![main, gate, stage(3, Intake::Divided, &[2])]);
    let impulse = job.start(0);
    let effects = Effects {
        outputs: vec![row(1, 1)],
        ..Effects::default()
    };
    job.0.handle_commit(impulse.id, effects);
    let holding = Alarms {
        hold: at(1),
        ..Alarms::NONE
    };
    for (stage, alarms) in [(2, holding), (3, Alarms::NONE)] {
        assert!(!job.0.script_may_step(at(0)));
        assert_eq!(job.run(0, alarms).stage, StageId(stage));
    }
    assert!(job.is_idle(0) && job.0.script_may_step(at(0)));

    job.send(4);
    let stirred = job.start(0);
    job.advance(at(6));
    job.commit(&stirred, holding);
    assert!(!job.0.script_may_step(at(0)));
    assert_eq!(job.run(0, Alarms::NONE).watched, [at(6)]);
    job.advance(at(7));
    assert!(job.is_idle(0));
}

#[test]
fn a_script_does_not_wait_for_an_unrelated_source() {
    let mut job = Job::new(2, vec![stage(1, Intake::Once, &[]), stage(2, KEYED, &[0])]);
    job.start(0);
    assert!(job.0.script_may_step(at(0)));
    job.send(1);
    let bundle = job.start(0);
    assert!(!job.0.script_may_step(at(0)));
    job.commit(&bundle, Alarms::NONE);
    assert!(job.0.script_may_step(at(0)));
}

#[test]
fn a_bounded_watermark_jumps_from_the_start_to_the_end() {
    let bounded = StageSpec {
        bounded: true,
        ..stage(1, KEYED, &[0])
    };
    let mut job = Job::new(1, vec![bounded]);
    job.advance(at(50));
    job.send(1);
    assert_eq!(job.run(0, event_alarm(5)).clock.input, Timestamp::START);
    assert!(job.is_idle(0));
    job.advance(Timestamp::END);
    assert_eq!(job.0.watermark(StageId(1)), Timestamp::START);
    let last = job.run(0, Alarms::NONE).clock;
    assert_eq!(
        (last.input, last.output),
        (Timestamp::END, Timestamp::START)
    );
    assert!(job.0.is_done());
}

#[test]
fn a_lane_that_gathers_waits_for_the_end_of_its_input() {
    let gathering = Intake::Keyed {
        lanes: 1,
        gathers: true,
    };
    let mut job = Job::new(1, vec![stage(1, gathering, &[0])]);
    job.send(1);
    job.send(2);
    assert!(job.0.poll_bundle(at(0)).is_none());
    job.0.handle_script(StageId(0), vec![], Timestamp::END);
    assert_eq!(rows(&job.0.poll_bundle(at(0)).unwrap()), [1, 2]);
}

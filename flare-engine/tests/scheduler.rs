//! Drives the scheduler through random graphs with splits, failures and resume delays.

use std::collections::BTreeMap;

use flare_engine::*;
use proptest::prelude::*;
use proptest::strategy::Strategy;
use proptest::test_runner::RngSeed;

const POOL: PoolId = PoolId(0);
const SEED_ROWS: u64 = 5;

fn at(millis: i64) -> Timestamp {
    Timestamp::from_millis(millis)
}

fn stage(index: usize, intake: Intake, inputs: &[usize], side_inputs: &[usize]) -> StageSpec {
    let edges = |indices: &[usize]| indices.iter().copied().map(EdgeId).collect();
    StageSpec {
        inputs: edges(inputs),
        side_inputs: edges(side_inputs),
        outputs: vec![EdgeId(index)],
        watched: vec![],
        bounded: false,
        ordered: false,
        intake,
        pool: POOL,
    }
}

fn span(edge: usize, rows: std::ops::Range<u64>, hold: i64) -> Span<usize> {
    Span {
        collection: edge,
        bytes: rows.end - rows.start,
        rows,
        hold: at(hold),
    }
}

fn effects(outputs: Vec<(EdgeId, Span<usize>)>, residuals: Vec<Residual<usize>>) -> Effects<usize> {
    Effects {
        outputs,
        residuals,
        ..Effects::default()
    }
}

fn scheduler(specs: Vec<StageSpec>, slots: usize) -> Scheduler<usize> {
    let mut scheduler = Scheduler::new(specs);
    (0..slots).for_each(|slot| scheduler.handle_slot_ready(POOL, slot));
    scheduler
}

/// A source that has committed `spans`, and one stage that reads it.
fn after_source(spans: Vec<Span<usize>>, slots: usize) -> Scheduler<usize> {
    let specs = vec![
        stage(0, Intake::Once, &[], &[]),
        stage(1, Intake::Divided, &[0], &[]),
    ];
    let mut scheduler = scheduler(specs, slots);
    let source = scheduler.poll_bundle(at(0)).unwrap();
    let outputs = spans.into_iter().map(|span| (EdgeId(0), span)).collect();
    scheduler.handle_commit(source.id, effects(outputs, vec![]));
    scheduler
}

#[test]
fn the_watermark_waits_for_the_earliest_uncommitted_input() {
    let mut scheduler = after_source(vec![span(0, 0..1, 10), span(0, 1..2, 20)], 2);
    let early = scheduler.poll_bundle(at(0)).unwrap();
    let late = scheduler.poll_bundle(at(0)).unwrap();
    assert_eq!(scheduler.watermark(StageId(1)), at(10));
    scheduler.handle_commit(early.id, effects(vec![], vec![]));
    assert_eq!(scheduler.watermark(StageId(1)), at(20));
    scheduler.handle_commit(late.id, effects(vec![], vec![]));
    assert!(scheduler.is_done());
}

#[test]
fn a_residual_waits_for_its_time() {
    let mut scheduler = after_source(vec![span(0, 0..1, 10)], 1);
    let bundle = scheduler.poll_bundle(at(0)).unwrap();
    let residual = Residual {
        span: span(9, 0..1, 15),
        resume_at: at(500),
    };
    scheduler.handle_commit(bundle.id, effects(vec![], vec![residual.clone()]));
    assert_eq!(scheduler.watermark(StageId(1)), at(15));
    assert!(scheduler.poll_bundle(at(499)).is_none());
    assert_eq!(scheduler.poll_wakeup(at(499)), Some(at(500)));
    assert_eq!(
        scheduler.poll_bundle(at(500)).unwrap().input,
        [residual.span]
    );
}

#[test]
fn a_bundle_that_keeps_failing_runs_out_of_attempts() {
    let mut scheduler = after_source(vec![span(0, 0..3, 10)], 1);
    for attempt in 1..=MAX_ATTEMPTS {
        let bundle = scheduler.poll_bundle(at(0)).unwrap();
        assert_eq!(
            (bundle.attempt, &bundle.input[..]),
            (attempt, &[span(0, 0..3, 10)][..])
        );
        let gave_up = scheduler.handle_failure(bundle.id) == Failure::OutOfAttempts;
        assert_eq!(gave_up, attempt == MAX_ATTEMPTS);
    }
    assert!(!scheduler.is_done());
}

#[test]
fn bundles_are_bounded_however_much_is_pending() {
    let mut scheduler = after_source(vec![span(0, 0..10_000_000, 0)], 1);
    let bundle = scheduler.poll_bundle(at(0)).unwrap();
    assert!(bundle.input.iter().map(Span::len).sum::<u64>() <= 500_000);
}

fn graphs() -> impl Strategy<Value = Vec<StageSpec>> {
    let earlier = |most| prop::collection::vec(any::<prop::sample::Index>(), 0..most);
    let intake = prop::sample::select(vec![Intake::Divided, Intake::Whole, Intake::Once]);
    prop::collection::vec((intake, earlier(3), earlier(2)), 0..7).prop_map(|stages| {
        let mut specs = vec![stage(0, Intake::Once, &[], &[])];
        for (intake, inputs, sides) in stages {
            let index = specs.len();
            let pick = |picks: Vec<prop::sample::Index>| -> Vec<usize> {
                picks.iter().map(|pick| pick.index(index)).collect()
            };
            specs.push(stage(index, intake, &pick(inputs), &pick(sides)));
        }
        specs
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    /// Each stage puts out a row for every row it reads, and a root makes its own.
    #[test]
    fn every_row_is_committed_once_and_in_dependency_order(
        specs in graphs(),
        slots in 1usize..4,
        choices in prop::collection::vec(0usize..1000, 0..200),
    ) {
        let mut choices = choices.into_iter();
        let mut scheduler = scheduler(specs.clone(), slots);
        let mut written = vec![0; specs.len()];
        let mut read = BTreeMap::<(usize, usize, u64), usize>::new();
        let mut running = Vec::new();
        let mut consumed = Vec::new();

        while !scheduler.is_done() {
            while let Some(bundle) = scheduler.poll_bundle(at(0)) {
                let spec = &specs[bundle.stage.0];
                let awaited = spec.inputs.iter().filter(|_| spec.intake == Intake::Once);
                for edge in awaited.chain(&spec.side_inputs) {
                    prop_assert_eq!(scheduler.watermark(StageId(edge.0)), Timestamp::END);
                    prop_assert!(!consumed.contains(edge));
                }
                running.push(bundle);
            }
            prop_assert!((1..=slots).contains(&running.len()), "stalled or over capacity");

            let choice = choices.next().unwrap_or(0);
            let mut bundle = running.swap_remove(choice / 4 % running.len());
            let index = bundle.stage.0;
            if choice % 4 == 1 && bundle.attempt < MAX_ATTEMPTS {
                prop_assert_eq!(scheduler.handle_failure(bundle.id), Failure::WillRetry);
            } else if choice % 4 == 2 && specs[index].intake == Intake::Divided {
                let mut assignment = Assignment::new(bundle.input);
                let residuals = assignment
                    .truncate(assignment.element_count().div_ceil(2))
                    .into_iter()
                    .map(|span| Residual { span, resume_at: Timestamp::START });
                bundle.input = assignment.spans();
                scheduler.handle_split(bundle.id, assignment.spans(), residuals.collect());
                running.push(bundle);
            } else {
                let mut count = if specs[index].inputs.is_empty() { SEED_ROWS } else { 0 };
                for span in &bundle.input {
                    prop_assert!(span.hold >= scheduler.watermark(bundle.stage));
                    count += span.len();
                    for row in span.rows.clone() {
                        *read.entry((index, span.collection, row)).or_default() += 1;
                    }
                }
                let hold = bundle.input.iter().map(|span| span.hold.millis()).min();
                let hold = hold.unwrap_or(0) + choice as i64;
                let output = span(index, written[index]..written[index] + count, hold);
                written[index] += count;
                scheduler.handle_commit(bundle.id, effects(vec![(EdgeId(index), output)], vec![]));
            }
            consumed.extend(std::iter::from_fn(|| scheduler.poll_consumed_edge()));
        }

        let mut expected = BTreeMap::new();
        for (index, spec) in specs.iter().enumerate() {
            for edge in &spec.inputs {
                for row in 0..written[edge.0] {
                    *expected.entry((index, edge.0, row)).or_default() += 1;
                }
            }
        }
        prop_assert_eq!(read, expected);
        prop_assert!(running.is_empty());
        consumed.sort();
        prop_assert_eq!(consumed, (0..specs.len()).map(EdgeId).collect::<Vec<_>>());
    }
}

//! Feeds random elements, watermarks, splits and failures to a job that groups twice.
//!
//! `FLARE_SEEDS=100000` runs more seeds, and `FLARE_SEED=7` only that one.

mod job;
mod model;

use flare_engine::*;

/// Of every processing-time trigger.
const DELAY: i64 = 6;

/// SplitMix64, so that a seed means the same run on every machine and with every dependency.
struct Random(u64);

impl Random {
    fn below(&mut self, limit: u64) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ (mixed >> 31)) % limit
    }

    fn one_in(&mut self, chances: u64) -> bool {
        self.below(chances) == 0
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u64) as usize].clone()
    }
}

/// A trigger that never finishes, so that only lateness may drop an element.
fn trigger(random: &mut Random) -> Trigger {
    let count = Trigger::AfterCount(1 + random.below(4));
    let delay = Trigger::AfterProcessingTime(vec![TimeTransform::Delay(DELAY)]);
    let both = vec![count.clone(), delay.clone()];
    let parts = [
        count,
        delay,
        Trigger::AfterAny(both.clone()),
        Trigger::AfterAll(both),
        Trigger::Never,
    ];
    match random.below(6) {
        0 => Trigger::Default,
        1 => random.pick(&[Trigger::Always, Trigger::Never]),
        2 | 3 => Trigger::Repeat(random.pick(&parts).into()),
        _ => Trigger::AfterEndOfWindow {
            early: Some(random.pick(&parts).into()),
            late: Some(random.pick(&parts).into()),
        },
    }
}

fn strategy(random: &mut Random) -> Strategy {
    Strategy {
        trigger: trigger(random),
        merge: random.pick(&[Merge::Never, Merge::Sessions]),
        accumulating: random.one_in(3),
        allowed_lateness: random.pick(&[0, 5, 40]),
        output_time: random.pick(&[
            OutputTime::EndOfWindow,
            OutputTime::Earliest,
            OutputTime::Latest,
        ]),
        fire_empty_on_time: random.one_in(2),
        fire_empty_closing: random.one_in(2),
    }
}

#[test]
fn panes_match_the_model() {
    let setting = |name| {
        std::env::var(name)
            .ok()
            .map(|value| value.parse::<u64>().expect(name))
    };
    let seeds = match setting("FLARE_SEED") {
        Some(seed) => seed..seed + 1,
        None => 0..setting("FLARE_SEEDS").unwrap_or(200),
    };
    for seed in seeds {
        let mut random = Random(seed);
        let first = strategy(&mut random);
        let second = Strategy {
            trigger: trigger(&mut random),
            merge: Merge::Never,
            accumulating: false,
            ..first
        };
        let strategies = [first, second];
        let run = std::panic::catch_unwind(|| job::Job::new(random, &strategies).run());
        assert!(run.is_ok(), "FLARE_SEED={seed} fails, with {strategies:?}");
    }
}

//! One lane of a stateful stage: picks its elements, fires its timers and expires its windows.

use std::sync::{Arc, Weak};

use flare_coders::wire::{NO_FIRING_PANE, TimerRecord, TimerSetting};
use flare_coders::{Block, BlockBuilder, Coder};
use flare_engine::{
    Alarms, Clock, Domain, Purpose, Timer, TimerId, Timers, Timestamp, Window, timer_horizon,
};
use flare_fnapi::Worker;
use flare_graph::Stateful;
use xxhash_rust::xxh3::xxh3_64;

use super::data::TimerBytes;
use crate::execution::context::{Bundle, Context, time_of_day};
use crate::execution::error::BundleError;
use crate::execution::keys::rows_of_lane;
use crate::execution::sort::Encoded;
use crate::execution::user_state::BundleState;
use crate::execution::windowing::decode_window;

const MAX_TIMERS_PER_BUNDLE: usize = 100_000;

/// The empty string, which is the tag of a timer that has none.
const NO_TAG: &[u8] = &[0];

#[derive(Default)]
pub struct Lane {
    timers: Timers,
    /// The worker whose cache matches the committed state, and the bundle that began that cache.
    cache: Option<(Weak<Worker>, u64)>,
}

/// What one bundle of a lane is to do: elements or timers, never both, so that a timer which an
/// element clears cannot fire.
#[derive(Default)]
pub struct Work {
    pub blocks: Vec<Block>,
    pub timers: TimerBytes,
    pub due: Vec<TimerId>,
    pub dropped_late: u64,
}

impl Lane {
    pub fn work(
        &mut self,
        context: &Context,
        bundle: &Bundle,
        dofn: &Stateful,
        lanes: usize,
    ) -> Result<Work, BundleError> {
        if bundle.input.is_empty() {
            return Ok(self.due_timers(bundle.clock, dofn));
        }
        let window_coder = &context.input_coder(bundle).window;
        let mut work = Work::default();
        let blocks: Vec<_> = context
            .read(bundle.input.clone())
            .collect::<Result<_, _>>()?;
        let mut rows: Vec<_> = blocks
            .iter()
            .flat_map(|block| rows_of_lane(block, bundle.lane, lanes))
            .collect();
        // A worker is much faster when a key's elements come together. The sort keeps their order.
        rows.sort_by_cached_key(|row| xxh3_64(row.key));

        let mut builder = BlockBuilder::default();
        let mut previous = None;
        for row in rows {
            let window = decode_window(window_coder, row.window)?;
            if window.expiry(dofn.allowed_lateness) < bundle.clock.input {
                work.dropped_late += 1;
                continue;
            }
            // The global window's state goes when the job does.
            let needs_expiry = window != Window::Global || dofn.on_window_expiration.is_some();
            let owner = Some((row.key, Encoded::new(row.window)));
            if needs_expiry && std::mem::replace(&mut previous, owner) != owner {
                self.schedule_expiry(row.key, row.window, &window, dofn);
            }
            builder.push(row)?;
            if builder.is_full() {
                work.blocks.push(builder.finish());
            }
        }
        work.blocks
            .extend((!builder.is_empty()).then(|| builder.finish()));
        Ok(work)
    }

    /// Names the state that `worker` may have cached. Until [`Lane::keep_cache`], it is forgotten:
    /// a failed bundle leaves its writes in the worker's cache.
    pub fn take_cache(&mut self, worker: &Arc<Worker>, bundle: &Bundle) -> u64 {
        let cache = self.cache.take();
        let valid = cache.filter(|(holder, _)| holder.as_ptr() == Arc::as_ptr(worker));
        valid.map_or(bundle.id.0, |(_, token)| token)
    }

    pub fn keep_cache(&mut self, worker: &Arc<Worker>, token: u64) {
        self.cache = Some((Arc::downgrade(worker), token));
    }

    /// Takes in the effects of a bundle that will not be tried again.
    pub fn finish(
        &mut self,
        context: &Context,
        bundle: &Bundle,
        dofn: &Stateful,
        fired: Vec<TimerId>,
        set: &TimerBytes,
        state: &BundleState,
    ) -> Result<Alarms, BundleError> {
        for id in &fired {
            self.timers.set(id.clone(), None);
        }
        for (&family, encoded) in set {
            self.set_timers(context, bundle, dofn, family, encoded)?;
        }
        for id in fired.iter().filter(|id| id.purpose == Purpose::Expiry) {
            state.clear_window(&id.key, dofn.window_key(&id.window))?;
            for (left_over, _) in self.timers.in_window(&id.key, &id.window) {
                self.timers.set(left_over, None);
            }
        }
        Ok(self.timers.alarms())
    }

    fn schedule_expiry(&mut self, key: &[u8], encoded: &[u8], window: &Window, dofn: &Stateful) {
        let id = TimerId {
            key: key.into(),
            window: encoded.into(),
            purpose: Purpose::Expiry,
        };
        if !self.timers.contains(&id) {
            let timer = Timer {
                domain: Domain::EventTime,
                fire_at: window.expiry(dofn.allowed_lateness),
                hold: dofn
                    .on_window_expiration
                    .map_or(Timestamp::END, |_| window.max_timestamp()),
                pane: NO_FIRING_PANE.into(),
            };
            self.timers.set(id, Some(timer));
        }
    }

    fn due_timers(&self, mut clock: Clock, dofn: &Stateful) -> Work {
        clock.now = timer_horizon(clock.input, clock.now);
        let mut work = Work::default();
        let firsts = self.timers.due(clock, MAX_TIMERS_PER_BUNDLE);
        let more_per_key = match dofn.orders_timers {
            true => MAX_TIMERS_PER_BUNDLE / firsts.len().max(1) - 1,
            false => 0,
        };
        let runs = firsts.iter().flat_map(|first| {
            let more = self.timers.due_after(&first.0, clock).take(more_per_key);
            [first.clone()].into_iter().chain(more)
        });
        for (id, timer) in runs {
            let callback = match &id.purpose {
                Purpose::User { family, tag } => Some((*family, &tag[..])),
                Purpose::Expiry => dofn.on_window_expiration.map(|family| (family, NO_TAG)),
            };
            if let Some((family, tag)) = callback {
                let record = TimerRecord {
                    key: &id.key,
                    tag,
                    window: &id.window,
                    set: Some(TimerSetting {
                        fire_at: timer.fire_at.millis(),
                        hold: timer.hold.millis(),
                        pane: &timer.pane,
                    }),
                };
                record.encode(work.timers.entry(family).or_default());
            }
            work.due.push(id);
        }
        work
    }

    fn set_timers(
        &mut self,
        context: &Context,
        bundle: &Bundle,
        dofn: &Stateful,
        family: usize,
        encoded: &[u8],
    ) -> Result<(), BundleError> {
        let coder = context.input_coder(bundle);
        let Coder::Kv(key_coder, _) = &coder.value else {
            return Err(BundleError::Protocol(
                "a stateful DoFn's input has no keys".into(),
            ));
        };
        // Workers reckon processing time by the time of day, even when a TestStream owns the clock.
        let ahead = context.processing_time.lock().ahead_of(time_of_day());
        let (domain, ahead) = match dofn.timer_families[family].event_time {
            true => (Domain::EventTime, 0),
            false => (Domain::ProcessingTime, ahead),
        };
        // A timer that sets itself again and again would keep a drain from ending.
        let is_draining = context.job.drain.is_cancelled() && bundle.clock.input == Timestamp::END;
        let is_ignored = is_draining && domain == Domain::ProcessingTime;

        for record in TimerRecord::decode_all(encoded, key_coder, &coder.window)? {
            let id = TimerId {
                key: record.key.into(),
                window: record.window.into(),
                purpose: Purpose::User {
                    family,
                    tag: record.tag.into(),
                },
            };
            let timer = record.set.filter(|_| !is_ignored).map(|set| Timer {
                domain,
                fire_at: Timestamp::from_millis(set.fire_at).plus(ahead),
                hold: Timestamp::from_millis(set.hold),
                pane: set.pane.into(),
            });
            self.timers.set(id, timer);
        }
        Ok(())
    }
}

//! One key's window: its buffered values, its trigger's progress and its watermark hold.

use super::trigger::{Moment, TriggerState};
use super::{Merge, OutputTime, Pane, PaneInfo, Strategy, Timing, Window};
use crate::{Alarms, Clock, Timestamp};

#[derive(Debug)]
pub(super) struct WindowState {
    pub window: Window,
    trigger: TriggerState,
    values: Vec<u8>,
    count: u64,
    has_unfired_values: bool,
    /// The combined timestamp of the unfired elements that came in time to hold the watermark.
    element_time: Option<Timestamp>,
    /// Whether the end of the window has been dealt with, so that any further pane is late.
    ended: bool,
    last_pane: Option<PaneInfo>,
}

impl WindowState {
    pub fn new(window: Window, strategy: &Strategy, clock: Clock) -> Self {
        Self {
            ended: clock.input > window.max_timestamp(),
            window,
            trigger: strategy.trigger.start(),
            values: Vec::new(),
            count: 0,
            has_unfired_values: false,
            element_time: None,
            last_pane: None,
        }
    }

    /// A closed window stays until it expires, to turn away further elements.
    pub fn is_closed(&self) -> bool {
        self.trigger.finished
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn add(
        &mut self,
        timestamp: Timestamp,
        value: &[&[u8]],
        strategy: &Strategy,
        clock: Clock,
    ) {
        value
            .iter()
            .for_each(|part| self.values.extend_from_slice(part));
        self.count += 1;
        self.has_unfired_values = true;
        if !self.ended && timestamp >= clock.output {
            self.combine_time(timestamp, strategy);
        }
        let moment = self.moment(strategy, clock);
        strategy.trigger.on_element(&mut self.trigger, moment);
    }

    /// Takes in the contents of another window that is being merged with this one.
    pub fn absorb(&mut self, mut other: Self, strategy: &Strategy) {
        if other.values.len() > self.values.len() {
            std::mem::swap(&mut self.values, &mut other.values);
        }
        self.values.append(&mut other.values);
        self.count += other.count;
        self.has_unfired_values |= other.has_unfired_values;
        if let Some(time) = other.element_time {
            self.combine_time(time, strategy);
        }
        self.ended &= other.ended;
        self.trigger.merge(Some(&other.trigger), true);
    }

    /// Becomes the result of a merge, which numbers its panes afresh.
    pub fn become_merged(&mut self, window: Window, clock: Clock) {
        if window != self.window {
            let window_ended = clock.input > window.max_timestamp();
            self.trigger.merge(None, window_ended);
            self.ended &= window_ended;
            self.last_pane = None;
            self.window = window;
        }
    }

    pub fn has_expired(&self, strategy: &Strategy, clock: Clock) -> bool {
        clock.input > self.window.expiry(strategy.allowed_lateness)
    }

    /// Fires a pane if one is due.
    pub fn evaluate<E>(
        &mut self,
        key: &[u8],
        strategy: &Strategy,
        clock: Clock,
        emit: &mut impl FnMut(Pane) -> Result<(), E>,
    ) -> Result<(), E> {
        let moment = self.moment(strategy, clock);
        let expired = self.has_expired(strategy, clock);
        let ready = !self.is_closed() && strategy.trigger.is_ready(&self.trigger, moment);
        if ready || (expired && !self.is_closed()) {
            if ready {
                strategy.trigger.on_fire(&mut self.trigger, moment);
            }
            self.trigger.finished |= expired;
            self.fire(key, strategy, clock, emit)?;
        }
        self.ended = moment.window_ended;
        Ok(())
    }

    fn fire<E>(
        &mut self,
        key: &[u8],
        strategy: &Strategy,
        clock: Clock,
        emit: &mut impl FnMut(Pane) -> Result<(), E>,
    ) -> Result<(), E> {
        let end = self.window.max_timestamp();
        let only_early_so_far = self
            .last_pane
            .is_none_or(|pane| pane.timing == Timing::Early);
        let timing = match clock.input > end {
            false => Timing::Early,
            true if only_early_so_far && !self.ended => Timing::OnTime,
            true => Timing::Late,
        };
        let is_last = self.is_closed();
        if self.has_unfired_values
            || (timing == Timing::OnTime && strategy.fire_empty_on_time)
            || (is_last && strategy.fire_empty_closing)
        {
            let info = PaneInfo::after(self.last_pane, timing, is_last);
            self.last_pane = Some(info);
            emit(Pane {
                key,
                window: &self.window,
                timestamp: self.pane_time(strategy),
                info,
                values: &self.values,
                count: self.count,
            })?;
        }
        (self.has_unfired_values, self.element_time) = (false, None);
        if is_last || !strategy.accumulating {
            (self.values, self.count) = (Vec::new(), 0);
        }
        Ok(())
    }

    pub fn alarms(&self, strategy: &Strategy, clock: Clock) -> Alarms {
        let expiry = self.window.expiry(strategy.allowed_lateness);
        if self.is_closed() {
            return Alarms {
                event: expiry,
                ..Alarms::NONE
            };
        }
        // A late pane only has to come out before its window expires downstream.
        let (hold, event) = match self.ended {
            false => (self.pane_time(strategy), self.window.max_timestamp()),
            true => (expiry, expiry),
        };
        let deadline = strategy.trigger.deadline(&self.trigger, clock.now);
        Alarms {
            hold,
            event,
            processing: deadline.unwrap_or(Timestamp::END),
        }
    }

    fn pane_time(&self, strategy: &Strategy) -> Timestamp {
        let end = self.window.max_timestamp();
        match strategy.output_time {
            OutputTime::EndOfWindow => end,
            _ => self.element_time.map_or(end, |time| time.min(end)),
        }
    }

    fn combine_time(&mut self, time: Timestamp, strategy: &Strategy) {
        let so_far = self.element_time.unwrap_or(time);
        self.element_time = Some(match strategy.output_time {
            OutputTime::Earliest => so_far.min(time),
            _ => so_far.max(time),
        });
    }

    fn moment(&self, strategy: &Strategy, clock: Clock) -> Moment {
        Moment {
            now: clock.now,
            window_ended: clock.input > self.window.max_timestamp(),
            merging: strategy.merge != Merge::Never,
        }
    }
}

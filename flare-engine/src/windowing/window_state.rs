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
    /// Whether any of those came before the end of the window. They keep the watermark from
    /// passing it, however long the trigger waits, so that their pane is not late.
    has_on_time_values: bool,
    /// The combined timestamp of the unfired elements that came in time to hold the watermark.
    element_time: Option<Timestamp>,
    /// The same for the present bundle, whose merges may yet decide whether they came in time.
    arrival_time: Option<Timestamp>,
    /// Whether the end of the window has been dealt with, so that further elements are late.
    ended: bool,
    /// Whether it has only been open since the present bundle began.
    is_new: bool,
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
            has_on_time_values: false,
            element_time: None,
            arrival_time: None,
            is_new: true,
            last_pane: None,
        }
    }

    /// A closed window stays until it expires, to turn away further elements.
    pub fn is_closed(&self) -> bool {
        self.trigger.finished
    }

    pub fn is_new(&self) -> bool {
        self.is_new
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
        if timestamp >= clock.output {
            self.arrival_time = combine(self.arrival_time, Some(timestamp), strategy);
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
        self.has_on_time_values |= other.has_on_time_values;
        self.element_time = combine(self.element_time, other.element_time, strategy);
        self.arrival_time = combine(self.arrival_time, other.arrival_time, strategy);
        self.ended |= other.ended;
        if self.is_new {
            std::mem::swap(&mut self.trigger, &mut other.trigger);
            std::mem::swap(&mut self.is_new, &mut other.is_new);
        }
        let trigger = &strategy.trigger;
        trigger.merge(&mut self.trigger, &other.trigger, other.is_new);
        // Only a firing closes a window.
        self.trigger.finished = false;
    }

    /// Becomes the result of a merge, which numbers its panes afresh unless it was open already.
    pub fn become_merged(&mut self, window: Window, strategy: &Strategy, clock: Clock) {
        if self.ended && clock.input <= window.max_timestamp() {
            strategy.trigger.rewind(&mut self.trigger);
            self.ended = false;
        }
        if window != self.window {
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
        let arrival_time = self.arrival_time.take();
        if !self.ended {
            self.has_on_time_values |= self.has_unfired_values;
            self.element_time = combine(self.element_time, arrival_time, strategy);
        }
        let ready = !self.is_closed() && strategy.trigger.is_ready(&self.trigger, moment);
        if ready || (expired && !self.is_closed()) {
            if ready {
                strategy.trigger.on_fire(&mut self.trigger, moment);
            }
            self.trigger.finished |= expired;
            self.fire(key, strategy, clock, emit)?;
        }
        (self.ended, self.is_new) = (moment.window_ended, false);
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
            true if only_early_so_far && self.may_fire_on_time() => Timing::OnTime,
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
        (self.has_unfired_values, self.has_on_time_values) = (false, false);
        self.element_time = None;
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
        let hold = match self.may_fire_on_time() {
            true => self.pane_time(strategy),
            false => expiry,
        };
        let event = match self.ended {
            false => self.window.max_timestamp(),
            true => expiry,
        };
        let deadline = strategy.trigger.deadline(&self.trigger, clock.now);
        Alarms {
            hold,
            event,
            processing: deadline.unwrap_or(Timestamp::END),
        }
    }

    fn may_fire_on_time(&self) -> bool {
        !self.ended || self.has_on_time_values
    }

    fn pane_time(&self, strategy: &Strategy) -> Timestamp {
        let end = self.window.max_timestamp();
        match strategy.output_time {
            OutputTime::EndOfWindow => end,
            _ => self.element_time.map_or(end, |time| time.min(end)),
        }
    }

    fn moment(&self, strategy: &Strategy, clock: Clock) -> Moment {
        Moment {
            now: clock.now,
            window_ended: clock.input > self.window.max_timestamp(),
            merging: strategy.merge != Merge::Never,
        }
    }
}

fn combine(a: Option<Timestamp>, b: Option<Timestamp>, strategy: &Strategy) -> Option<Timestamp> {
    let times = a.into_iter().chain(b);
    match strategy.output_time {
        OutputTime::Earliest => times.min(),
        _ => times.max(),
    }
}

//! Triggers: when a window has a pane to fire, and when it has fired its last.

use crate::Timestamp;

#[derive(Clone, Debug, PartialEq)]
pub enum Trigger {
    /// At the end of the window, and again for late elements.
    Default,
    Never,
    /// Whenever there is anything new.
    Always,
    AfterCount(u64),
    /// Some processing time after the first element of the pane.
    AfterProcessingTime(Vec<TimeTransform>),
    /// At the end of the window, with `early` repeated before and `late` after.
    AfterEndOfWindow {
        early: Option<Box<Trigger>>,
        late: Option<Box<Trigger>>,
    },
    AfterAll(Vec<Trigger>),
    AfterAny(Vec<Trigger>),
    AfterEach(Vec<Trigger>),
    OrFinally {
        main: Box<Trigger>,
        finally: Box<Trigger>,
    },
    Repeat(Box<Trigger>),
}

/// In milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeTransform {
    Delay(i64),
    /// Rounds up to `offset` plus a multiple of `period`.
    AlignTo {
        period: i64,
        offset: i64,
    },
}

impl TimeTransform {
    fn apply(self, time: Timestamp) -> Timestamp {
        match self {
            Self::Delay(delay) => time.plus(delay),
            Self::AlignTo { period, offset } => {
                time.plus(offset.wrapping_sub(time.millis()).rem_euclid(period.max(1)))
            }
        }
    }
}

/// What a trigger may look at.
#[derive(Clone, Copy, Debug)]
pub(super) struct Moment {
    pub now: Timestamp,
    /// Whether the watermark is past the end of the window.
    pub window_ended: bool,
    /// Merging can bring back a part of a trigger whose turn has not come or has gone, so in
    /// merging windows every part counts elements.
    pub merging: bool,
}

/// One window's progress through a trigger, in the shape of that trigger.
#[derive(Clone, Debug, Default)]
pub(super) struct TriggerState {
    pub finished: bool,
    /// For [`Trigger::AfterEndOfWindow`], whether it has fired on time.
    on_time_fired: bool,
    count: u64,
    deadline: Option<Timestamp>,
    parts: Box<[TriggerState]>,
}

impl Trigger {
    /// Whether what fires depends on how many elements have come.
    pub fn counts_elements(&self) -> bool {
        matches!(self, Self::Always | Self::AfterCount(_))
            || self.parts().any(Self::counts_elements)
    }

    /// Whether what fires depends on how long elements take to come.
    pub fn watches_the_clock(&self) -> bool {
        matches!(self, Self::AfterProcessingTime(_)) || self.parts().any(Self::watches_the_clock)
    }

    fn parts(&self) -> impl Iterator<Item = &Self> {
        let (pair, list): ([Option<&Self>; 2], &[Self]) = match self {
            Self::AfterEndOfWindow { early, late } => {
                let parts = [early, late].map(|part| part.as_deref().or(Some(&Self::Never)));
                (parts, &[])
            }
            Self::OrFinally { main, finally } => ([Some(main), Some(finally)], &[]),
            Self::Repeat(repeated) => ([Some(repeated), None], &[]),
            Self::AfterAll(list) | Self::AfterAny(list) | Self::AfterEach(list) => {
                ([None; 2], list)
            }
            _ => ([None; 2], &[]),
        };
        pair.into_iter().flatten().chain(list)
    }

    pub(super) fn start(&self) -> TriggerState {
        TriggerState {
            parts: self.parts().map(Self::start).collect(),
            ..TriggerState::default()
        }
    }

    /// The one part whose turn it is, for the triggers that take their parts in turn.
    fn turn(&self, state: &TriggerState) -> Option<usize> {
        match self {
            Self::AfterEndOfWindow { .. } => Some(usize::from(state.on_time_fired)),
            Self::AfterEach(_) => state.parts.iter().position(|part| !part.finished),
            _ => None,
        }
    }

    /// The parts that may fire next.
    fn live_parts<'a>(
        &'a self,
        state: &'a TriggerState,
    ) -> impl Iterator<Item = (&'a Self, &'a TriggerState)> {
        let turn = self.turn(state);
        let parts = self.parts().zip(&state.parts).enumerate();
        parts
            .filter(move |(index, (_, part))| !part.finished && turn.is_none_or(|at| at == *index))
            .map(|(_, part)| part)
    }

    pub(super) fn on_element(&self, state: &mut TriggerState, moment: Moment) {
        state.count += 1;
        if let (Self::AfterProcessingTime(transforms), None) = (self, state.deadline) {
            let transforms = transforms.iter();
            state.deadline = Some(transforms.fold(moment.now, |time, next| next.apply(time)));
        }
        let turn = self.turn(state).filter(|_| !moment.merging);
        for (index, (part, state)) in self.parts().zip(&mut state.parts).enumerate() {
            if !state.finished && turn.is_none_or(|turn| turn == index) {
                part.on_element(state, moment);
            }
        }
    }

    pub(super) fn is_ready(&self, state: &TriggerState, moment: Moment) -> bool {
        let mut parts = self.live_parts(state);
        let ready = |(part, state): (&Self, _)| part.is_ready(state, moment);
        match self {
            Self::Default => moment.window_ended,
            Self::Never => false,
            Self::Always => state.count > 0,
            Self::AfterCount(count) => state.count >= *count,
            Self::AfterProcessingTime(_) => state.deadline.is_some_and(|at| at <= moment.now),
            Self::AfterEndOfWindow { .. } if moment.window_ended && !state.on_time_fired => true,
            Self::AfterAll(_) => parts.all(ready),
            _ => parts.any(ready),
        }
    }

    /// To be called only when the trigger is ready.
    pub(super) fn on_fire(&self, state: &mut TriggerState, moment: Moment) {
        match self {
            Self::Default | Self::Always => state.count = 0,
            Self::Repeat(repeated) => repeated.fire_repeatedly(&mut state.parts[0], moment),
            Self::AfterEndOfWindow { late, .. } if moment.window_ended && !state.on_time_fired => {
                *state = self.start();
                (state.on_time_fired, state.finished) = (true, late.is_none());
            }
            Self::AfterEndOfWindow { .. } => {
                let turn = usize::from(state.on_time_fired);
                if let Some(part) = self.parts().nth(turn) {
                    part.fire_repeatedly(&mut state.parts[turn], moment);
                }
                // If a merge gives the other part a turn, it must not count what has fired here.
                if let Some(other) = self.parts().nth(1 - turn) {
                    state.parts[1 - turn] = other.start();
                }
            }
            Self::AfterEach(parts) => {
                let Some(turn) = self.turn(state) else { return };
                parts[turn].on_fire(&mut state.parts[turn], moment);
                for (part, state) in parts.iter().zip(&mut state.parts).skip(turn + 1) {
                    *state = part.start();
                }
            }
            Self::AfterAll(_) | Self::AfterAny(_) | Self::OrFinally { .. } => {
                for (part, state) in self.parts().zip(&mut state.parts) {
                    if !state.finished && part.is_ready(state, moment) {
                        part.on_fire(state, moment);
                    }
                }
            }
            Self::Never | Self::AfterCount(_) | Self::AfterProcessingTime(_) => {
                state.finished = true;
            }
        }
        self.finish_with_parts(state);
    }

    fn finish_with_parts(&self, state: &mut TriggerState) {
        let mut parts = state.parts.iter();
        state.finished = match self {
            Self::AfterAll(_) | Self::AfterEach(_) => parts.all(|part| part.finished),
            Self::AfterAny(_) | Self::OrFinally { .. } => parts.any(|part| part.finished),
            _ => state.finished,
        };
    }

    fn fire_repeatedly(&self, state: &mut TriggerState, moment: Moment) {
        self.on_fire(state, moment);
        if state.finished {
            *state = self.start();
        }
    }

    /// The next processing time at which the trigger may become ready.
    pub(super) fn deadline(&self, state: &TriggerState, now: Timestamp) -> Option<Timestamp> {
        let parts = self.live_parts(state);
        let of_parts = parts.filter_map(|(part, state)| part.deadline(state, now));
        of_parts.chain(state.deadline.filter(|at| *at > now)).min()
    }

    /// The merged window has seen the elements of both. A count that either has reached stays
    /// reached, and a time must have come for both, unless `other` has had no chance to fire.
    pub(super) fn merge(&self, state: &mut TriggerState, other: &TriggerState, other_is_new: bool) {
        state.count += other.count;
        state.deadline = state.deadline.into_iter().chain(other.deadline).min();
        if let Self::AfterCount(_) = self {
            state.finished |= other.finished;
        } else if !other_is_new {
            state.finished &= other.finished;
            state.on_time_fired &= other.on_time_fired;
        }
        for ((part, state), other) in self.parts().zip(&mut state.parts).zip(&other.parts) {
            part.merge(state, other, other_is_new);
        }
        self.finish_with_parts(state);
    }

    /// A merge has moved the end of the window ahead of the watermark again.
    pub(super) fn rewind(&self, state: &mut TriggerState) {
        if let Self::AfterEndOfWindow { .. } = self {
            (state.on_time_fired, state.finished) = (false, false);
        }
        for (part, state) in self.parts().zip(&mut state.parts) {
            part.rewind(state);
        }
        if state.finished {
            self.finish_with_parts(state);
        }
    }
}

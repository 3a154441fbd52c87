//! Points in event time and processing time.

/// Milliseconds since the Unix epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(i64);

impl Timestamp {
    /// The watermark of a stage that may still see anything.
    pub const START: Self = Self(i64::MIN);
    /// The watermark of a stage that will see nothing more.
    pub const END: Self = Self(i64::MAX);
    /// The latest hold there can be.
    pub const LAST: Self = Self(i64::MAX - 1);

    /// Always before [`Timestamp::END`], so that no element's hold can pass for completion.
    pub fn from_millis(millis: i64) -> Self {
        Self(millis).min(Self::LAST)
    }

    pub fn millis(self) -> i64 {
        self.0
    }

    pub fn plus(self, millis: i64) -> Self {
        Self::from_millis(self.0.saturating_add(millis))
    }
}

/// The times that one bundle runs at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Clock {
    /// The input watermark, before the bundle's own input.
    pub input: Timestamp,
    /// As far as the output watermark may get, whatever holds the bundle adds.
    pub output: Timestamp,
    /// Processing time.
    pub now: Timestamp,
}

/// The processing time up to which timers are due. Once the `input` watermark is at the end,
/// there is nothing left to wait for the clock for.
pub fn timer_horizon(input: Timestamp, now: Timestamp) -> Timestamp {
    if input == Timestamp::END {
        Timestamp::LAST
    } else {
        now
    }
}

/// How processing time follows from the time of day.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProcessingTime {
    /// This many milliseconds ahead of it.
    Running(i64),
    /// Standing still, as it does between the steps of a test.
    Stopped(Timestamp),
}

impl ProcessingTime {
    pub fn at(self, time_of_day: Timestamp) -> Timestamp {
        match self {
            Self::Running(ahead) => time_of_day.plus(ahead),
            Self::Stopped(time) => time,
        }
    }

    /// By how many milliseconds it is ahead of `time_of_day`.
    pub fn ahead_of(self, time_of_day: Timestamp) -> i64 {
        self.at(time_of_day)
            .millis()
            .saturating_sub(time_of_day.millis())
    }

    /// The time of day at which processing time will be `time`.
    pub(crate) fn reaches(self, time: Timestamp) -> Option<Timestamp> {
        match self {
            Self::Running(ahead) if time != Timestamp::END => {
                Some(time.plus(ahead.saturating_neg()))
            }
            _ => None,
        }
    }
}

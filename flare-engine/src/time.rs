//! Points in event time and processing time.

/// Milliseconds since the Unix epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(i64);

impl Timestamp {
    /// The watermark of a stage that may still see anything.
    pub const START: Self = Self(i64::MIN);
    /// The watermark of a stage that will see nothing more.
    pub const END: Self = Self(i64::MAX);

    /// Always before [`Timestamp::END`], so that no element's hold can pass for completion.
    pub fn from_millis(millis: i64) -> Self {
        Self(millis.min(i64::MAX - 1))
    }

    pub fn millis(self) -> i64 {
        self.0
    }
}

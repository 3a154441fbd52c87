//! A job's record: its name, the states it went through, and why it failed.

use std::time::{Duration, SystemTime};

use crate::admin::{JobRecord, StateChange};
use crate::error::abridge;
use beam_model_rs::job_management::JobStateEvent;
pub use beam_model_rs::job_management::job_state::Enum as State;

/// Well under the 4 MiB that a stock client takes in one message.
const MAX_ERROR_BYTES: usize = 256 << 10;

/// How a job ends.
#[derive(Debug)]
pub enum Ending {
    Done,
    Drained,
    Cancelled,
    Failed(String),
}

impl Ending {
    pub fn server_stopped() -> Self {
        Self::Failed("The server stopped before the job had finished.".into())
    }
}

impl JobRecord {
    pub(crate) fn prepared(id: String, name: String) -> Self {
        let mut record = Self {
            id,
            name,
            ..Self::default()
        };
        record.enter(State::Stopped);
        record
    }

    pub(crate) fn enter(&mut self, state: State) {
        self.history.push(StateChange {
            state: state.into(),
            time: millis(SystemTime::now()),
        });
    }

    pub(crate) fn end(&mut self, ending: Ending) {
        match ending {
            Ending::Done => self.enter(State::Done),
            Ending::Drained => self.enter(State::Drained),
            Ending::Cancelled => self.enter(State::Cancelled),
            Ending::Failed(error) => {
                self.error = Some(abridge(error, MAX_ERROR_BYTES));
                self.enter(State::Failed);
            }
        }
    }

    pub(crate) fn latest(&self) -> StateChange {
        self.history.last().copied().unwrap_or_default()
    }

    pub(crate) fn state(&self) -> State {
        self.latest().state.try_into().unwrap_or_default()
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.has_succeeded() || matches!(self.state(), State::Failed | State::Cancelled)
    }

    pub(crate) fn has_succeeded(&self) -> bool {
        matches!(self.state(), State::Done | State::Drained)
    }

    /// When the job was run. `None` if it has only been prepared.
    pub(crate) fn submitted(&self) -> Option<u64> {
        let start = self
            .history
            .iter()
            .find(|change| change.state == State::Starting as i32);
        start.map(|change| change.time)
    }

    pub(crate) fn finished(&self) -> Option<u64> {
        self.has_ended().then(|| self.latest().time)
    }
}

impl From<StateChange> for JobStateEvent {
    fn from(change: StateChange) -> Self {
        Self {
            state: change.state,
            timestamp: Some(from_millis(change.time).into()),
        }
    }
}

pub fn millis(time: SystemTime) -> u64 {
    let since_epoch = time
        .duration_since(SystemTime::UNIX_EPOCH)
        .unwrap_or_default();
    since_epoch.as_millis().try_into().unwrap_or(u64::MAX)
}

/// Workers choose their own log times, and RFC 3339 ends with the year 9999.
pub fn from_millis(millis: u64) -> SystemTime {
    const END_OF_9999: u64 = 253_402_300_799_999;
    SystemTime::UNIX_EPOCH + Duration::from_millis(millis.min(END_OF_9999))
}

pub fn rfc3339(millis: u64) -> String {
    humantime::format_rfc3339_millis(from_millis(millis)).to_string()
}

//! A job's log on disk. Writers never wait for readers, and each reader keeps its own place.
//!
//! The log is a series of numbered files of length-prefixed entries. Only the first file and the
//! latest two are kept, so a job that logs without end keeps its beginning and its present.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use flare_fnapi::{LogLine, Severity};
use parking_lot::Mutex;
use prost::Message;
use tokio::sync::watch;

use super::record::millis;
use crate::admin::LogEntry;
use crate::admin::log_entry::Level;
use crate::data_dir::if_found;
use crate::error::abridge;

const FILE_PREFIX: &str = "log-";
const FILE_BYTES: u64 = 4 << 20;
const MAX_TEXT_BYTES: usize = 64 << 10;
/// Holds the largest entry several times over.
const READ_BYTES: u64 = 256 << 10;

pub struct JobLog {
    dir: PathBuf,
    end: Mutex<End>,
    appended: watch::Sender<()>,
}

#[derive(Default)]
struct End {
    place: Place,
    file: Option<File>,
}

#[derive(Clone, Copy, Default)]
struct Place {
    file: u64,
    offset: u64,
}

#[derive(Clone)]
pub struct LogReader {
    dir: PathBuf,
    place: Place,
    last_time: u64,
}

impl JobLog {
    /// Nothing is written to `dir`, nor need it exist, before the first entry.
    pub fn new(dir: PathBuf) -> Self {
        Self {
            dir,
            end: Mutex::default(),
            appended: watch::Sender::new(()),
        }
    }

    /// Logs a message of the runner's own.
    pub fn say(&self, level: Level, text: String) {
        let time = millis(SystemTime::now());
        self.append(LogEntry {
            time,
            level: level.into(),
            worker: None,
            text,
        });
    }

    pub fn relay(&self, line: LogLine) {
        let level = match line.severity {
            Severity::Debug => Level::Debug,
            Severity::Info => Level::Info,
            Severity::Warning => Level::Warning,
            Severity::Error => Level::Error,
        };
        self.append(LogEntry {
            time: millis(line.time),
            level: level.into(),
            worker: Some(line.worker),
            text: line.text,
        });
    }

    pub fn subscribe(&self) -> watch::Receiver<()> {
        self.appended.subscribe()
    }

    fn append(&self, mut entry: LogEntry) {
        entry.text = abridge(entry.text, MAX_TEXT_BYTES);
        match self.write(&entry.encode_length_delimited_to_vec()) {
            Ok(()) => self.appended.send_replace(()),
            // A full disk fails the job through the store, with a better message than this one.
            Err(error) => tracing::debug!("cannot log to {}: {error}", self.dir.display()),
        }
    }

    fn write(&self, bytes: &[u8]) -> io::Result<()> {
        let End { place, file } = &mut *self.end.lock();
        if place.offset >= FILE_BYTES {
            *place = Place {
                file: place.file + 1,
                offset: 0,
            };
            *file = None;
            if place.file > 2 {
                fs::remove_file(file_path(&self.dir, place.file - 2))?;
            }
        }
        let file = match file {
            Some(file) => file,
            None => file.insert(File::create(file_path(&self.dir, place.file))?),
        };
        if let Err(error) = file.write_all_at(bytes, place.offset) {
            file.set_len(place.offset)?;
            return Err(error);
        }
        place.offset += bytes.len() as u64;
        Ok(())
    }
}

impl LogReader {
    pub fn new(dir: PathBuf) -> Self {
        Self {
            dir,
            place: Place::default(),
            last_time: 0,
        }
    }

    /// The next entries; none once the reader has caught up.
    pub fn read(&mut self) -> io::Result<Vec<LogEntry>> {
        loop {
            // Looked up first: a file that already has a successor cannot grow after it is read.
            let next = self.next_file()?;
            let entries = if_found(self.read_file())?;
            let whole = entries.is_some();
            let entries = entries.unwrap_or_default();
            let Some(next) = next.filter(|_| entries.is_empty()) else {
                return Ok(entries);
            };
            let gap = !whole || next > self.place.file + 1;
            self.place = Place {
                file: next,
                offset: 0,
            };
            if gap {
                return Ok(vec![LogEntry {
                    time: self.last_time,
                    level: Level::Warning.into(),
                    worker: None,
                    text: "The log reached its size limit: some lines were dropped here.".into(),
                }]);
            }
        }
    }

    fn next_file(&self) -> io::Result<Option<u64>> {
        let names = if_found(fs::read_dir(&self.dir))?
            .into_iter()
            .flatten()
            .flatten();
        let numbers = names.filter_map(|entry| {
            entry
                .file_name()
                .to_str()?
                .strip_prefix(FILE_PREFIX)?
                .parse()
                .ok()
        });
        Ok(numbers.filter(|&number| number > self.place.file).min())
    }

    fn read_file(&mut self) -> io::Result<Vec<LogEntry>> {
        let mut file = File::open(file_path(&self.dir, self.place.file))?;
        file.seek(SeekFrom::Start(self.place.offset))?;
        let mut bytes = Vec::new();
        file.take(READ_BYTES).read_to_end(&mut bytes)?;

        let start = self.place.offset;
        let mut rest = bytes.as_slice();
        let mut entries = Vec::new();
        // An entry that is cut short is read again next time.
        while let Ok(entry) = LogEntry::decode_length_delimited(&mut rest) {
            self.place.offset = start + (bytes.len() - rest.len()) as u64;
            self.last_time = entry.time;
            entries.push(entry);
        }
        Ok(entries)
    }
}

fn file_path(dir: &Path, number: u64) -> PathBuf {
    dir.join(format!("{FILE_PREFIX}{number}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The number that each entry starts with; `None` marks dropped lines.
    fn drain(reader: &mut LogReader) -> Vec<Option<usize>> {
        std::iter::from_fn(|| Some(reader.read().unwrap()).filter(|entries| !entries.is_empty()))
            .flatten()
            .map(|entry| entry.text.split(' ').next().unwrap().parse().ok())
            .collect()
    }

    #[test]
    fn an_endless_log_keeps_its_beginning_and_end_and_a_prompt_reader_sees_all() {
        let dir = tempfile::tempdir().unwrap();
        let log = JobLog::new(dir.path().to_owned());
        let mut prompt = LogReader::new(dir.path().to_owned());
        let mut late = prompt.clone();
        let mut seen = Vec::new();
        for number in 0..600 {
            log.say(Level::Info, format!("{number} {}", "x".repeat(50_000)));
            if number % 7 == 4 {
                seen.extend(drain(&mut prompt));
            }
        }
        assert_eq!(seen, (0..600).map(Some).collect::<Vec<_>>());

        assert_eq!(fs::read_dir(&dir).unwrap().count(), 3);
        let seen = drain(&mut late);
        let parts: Vec<_> = seen.split(Option::is_none).collect();
        let [beginning, end] = parts[..] else {
            panic!("expected one gap: {seen:?}")
        };
        assert!(beginning.iter().copied().eq((0..beginning.len()).map(Some)));
        assert!(end.iter().copied().eq((600 - end.len()..600).map(Some)));
        assert!(beginning.len() > 80 && end.len() > 80);
    }
}

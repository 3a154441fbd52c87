//! What outlives a job: its record in the store, and a folder with its pipeline, options and log.
//!
//! Pipelines can be many megabytes, so they stay out of the store's journal.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use beam_model_rs::pipeline::Pipeline;
use flare_store::{Commit, Committing, Store};
use prost::Message;
use prost_types::Struct;

use super::is_job_id;
use super::record::Ending;
use crate::admin::JobRecord;
use crate::data_dir::if_found;
use crate::error::{Error, Result};

const RECORD_KEY: &str = "job";
/// Present once the store has been told that the job is over.
const RELEASED_KEY: &str = "released";
const PIPELINE_FILE: &str = "pipeline.pb";
const OPTIONS_FILE: &str = "options.pb";
const MAX_FOLDERS: usize = 1000;
const MAX_FOLDER_BYTES: u64 = 512 << 20;

/// Every method but `folder` and `save` blocks.
#[derive(Clone)]
pub struct Archive {
    pub store: Store,
    dir: PathBuf,
}

impl Archive {
    /// Fails the jobs that the last server left unfinished.
    pub fn open(store: Store, dir: PathBuf) -> Result<Self> {
        let archive = Self { store, dir };
        for id in archive.store.jobs()? {
            if archive.store.record(&id, RELEASED_KEY)?.is_some() {
                continue;
            }
            if let Some(mut record) = archive.record(&id)?.filter(|record| !record.has_ended()) {
                record.end(Ending::server_stopped());
                archive.save(&record).wait()?;
            }
            archive.release(&id)?;
        }
        Ok(archive)
    }

    pub fn folder(&self, id: &str) -> PathBuf {
        self.dir.join(id)
    }

    pub fn save(&self, record: &JobRecord) -> Committing {
        self.put(&record.id, RECORD_KEY, record.encode_to_vec())
    }

    pub fn record(&self, id: &str) -> Result<Option<JobRecord>> {
        if !is_job_id(id) {
            return Ok(None);
        }
        let bytes = self.store.record(id, RECORD_KEY)?;
        Ok(bytes
            .map(|bytes| JobRecord::decode(bytes.as_slice()))
            .transpose()?)
    }

    pub fn records(&self) -> Result<Vec<JobRecord>> {
        self.store
            .jobs()?
            .iter()
            .filter_map(|id| self.record(id).transpose())
            .collect()
    }

    /// Durably writes what the client submitted into the job's folder.
    pub fn save_submission(&self, id: &str, pipeline: &Pipeline, options: &Struct) -> Result<()> {
        let folder = self.folder(id);
        let contents = [
            (PIPELINE_FILE, pipeline.encode_to_vec()),
            (OPTIONS_FILE, options.encode_to_vec()),
        ];
        let mut written = Vec::new();
        for (name, bytes) in contents {
            let mut file = File::create(folder.join(name))?;
            file.write_all(&bytes)?;
            written.push(file);
        }
        written.extend([File::open(&folder)?, File::open(&self.dir)?]);
        Ok(written.iter().try_for_each(File::sync_all)?)
    }

    pub fn pipeline(&self, id: &str) -> Result<Pipeline> {
        self.read(id, PIPELINE_FILE)?
            .ok_or_else(|| removed("pipeline", id))
    }

    /// `None` once the job's folder has been removed.
    pub fn options(&self, id: &str) -> Result<Option<Struct>> {
        self.read(id, OPTIONS_FILE)
    }

    /// Hands the collections of a job that has ended over to settling and retention.
    pub fn release(&self, id: &str) -> Result<()> {
        self.store.finish_job(id)?;
        // Not waited for: if this is lost, the next start releases the job again.
        drop(self.put(id, RELEASED_KEY, Vec::new()));
        Ok(())
    }

    /// Removes the oldest folders beyond the limits, but none of a live job. A job that has lost
    /// its folder is forgotten once retention has removed its PCollections too.
    pub fn prune(&self, is_live: impl Fn(&str) -> bool) -> Result<()> {
        prune(&self.dir, MAX_FOLDERS, MAX_FOLDER_BYTES, &is_live)?;
        for id in self.store.jobs()? {
            if !is_live(&id) && !self.folder(&id).try_exists()? {
                self.store.forget_job(&id)?;
            }
        }
        Ok(())
    }

    fn put(&self, id: &str, key: &str, value: Vec<u8>) -> Committing {
        let mut commit = Commit::new(id);
        commit.put(key, value);
        self.store.commit(commit)
    }

    fn read<T: Message + Default>(&self, id: &str, name: &str) -> Result<Option<T>> {
        let bytes = if_found(fs::read(self.folder(id).join(name)))?;
        Ok(bytes.map(|bytes| T::decode(bytes.as_slice())).transpose()?)
    }
}

pub fn removed(what: &str, id: &str) -> Error {
    Error::NotFound(format!(
        "the {what} of job {id} was removed to make room for newer jobs"
    ))
}

fn prune(
    dir: &std::path::Path,
    max_folders: usize,
    max_bytes: u64,
    is_live: impl Fn(&str) -> bool,
) -> io::Result<()> {
    let mut folders = Vec::new();
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        if entry
            .file_name()
            .to_str()
            .is_some_and(|id| is_job_id(id) && !is_live(id))
            && let Some(metadata) = if_found(entry.metadata())?
        {
            folders.push((metadata.modified()?, entry.path()));
        }
    }
    folders.sort();
    let mut bytes = 0;
    for (newer, (_, folder)) in folders.iter().rev().enumerate() {
        let files = if_found(fs::read_dir(folder))?.into_iter().flatten();
        bytes += files
            .filter_map(|file| Some(file.ok()?.metadata().ok()?.len()))
            .sum::<u64>();
        if newer >= max_folders || (newer > 0 && bytes > max_bytes) {
            if_found(fs::remove_dir_all(folder))?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, SystemTime};

    use super::*;

    #[test]
    fn a_job_without_a_folder_or_rows_is_forgotten_unless_it_is_live() {
        let dir = tempfile::tempdir().unwrap();
        let store = Store::open(&dir.path().join("store"), Default::default()).unwrap();
        let archive = Archive::open(store, dir.path().to_owned()).unwrap();
        let ids = [1, 2, 3].map(|number| format!("{number:012}"));
        for id in &ids {
            drop(archive.save(&JobRecord::prepared(id.clone(), "name".into())));
            archive.release(id).unwrap();
        }
        fs::create_dir(archive.folder(&ids[1])).unwrap();
        archive.prune(|id| id == ids[2]).unwrap();
        assert_eq!(archive.store.jobs().unwrap(), ids[1..]);
    }

    #[test]
    fn pruning_takes_the_oldest_finished_jobs_by_count_and_by_size() {
        let dir = tempfile::tempdir().unwrap();
        let mut names = vec!["not-a-job".to_owned()];
        names.extend((1..=5).map(|number| format!("{number:012}")));
        for (age, name) in (0..).zip(&names) {
            let folder = dir.path().join(name);
            fs::create_dir(&folder).unwrap();
            fs::write(folder.join(PIPELINE_FILE), [0; 10]).unwrap();
            let time = SystemTime::UNIX_EPOCH + Duration::from_secs(age);
            File::open(folder).unwrap().set_modified(time).unwrap();
        }
        let kept = |max_folders, max_bytes| -> Vec<usize> {
            prune(dir.path(), max_folders, max_bytes, |id| id == names[1]).unwrap();
            (0..names.len())
                .filter(|&index| dir.path().join(&names[index]).exists())
                .collect()
        };
        assert_eq!(kept(3, 1000), [0, 1, 3, 4, 5]);
        assert_eq!(kept(3, 25), [0, 1, 4, 5]);
        assert_eq!(kept(3, 0), [0, 1, 5]);
    }
}

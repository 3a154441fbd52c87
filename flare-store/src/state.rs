//! A job's keyed state: ordered keys in the journal, which last until the job finishes.

use std::ops::Range;

use crate::{
    error::Result,
    journal::{Batch, Journal, Space},
    store::Shared,
};

/// Bounds the memory of deleting, and how long it keeps a commit from the journal.
const DELETED_AT_ONCE: usize = 4096;

pub(crate) fn range<'a>(
    journal: &'a Journal,
    job: &str,
    keys: Range<&[u8]>,
) -> Result<impl Iterator<Item = Result<(Vec<u8>, Vec<u8>)>> + use<'a>> {
    let start = Space::State.job_key(job, keys.start)?;
    let job_bytes = start.len() - keys.start.len();
    let entries = journal.range(start..Space::State.job_key(job, keys.end)?)?;
    Ok(entries.map(move |entry| entry.map(|(key, value)| (key[job_bytes..].to_vec(), value))))
}

/// Deletes the state of finished jobs. What a crash leaves is found again after the next open.
pub(crate) fn sweep(shared: &Shared) -> Result<()> {
    let mut finished = Vec::new();
    for (id, job) in &mut shared.catalog.lock().jobs {
        if job.finished && !job.stateless {
            job.stateless = true;
            finished.push(id.clone());
        }
    }
    let journal = &shared.disk.journal;
    finished.iter().try_for_each(|job| delete(journal, job))
}

pub(crate) fn delete(journal: &Journal, job: &str) -> Result<()> {
    let mut start = Space::State.job_key(job, &[])?;
    // No UTF-8 text ends in 0xff, nor does the length of an empty one.
    let mut end = start.clone();
    end.last_mut().into_iter().for_each(|byte| *byte += 1);
    loop {
        let entries = journal.range(start..end.clone())?.take(DELETED_AT_ONCE);
        let deletions = entries.map(|entry| Ok((entry?.0, None)));
        let batch = deletions.collect::<Result<Batch>>()?;
        let Some((last, _)) = batch.last_key_value() else {
            return Ok(());
        };
        start = last.clone();
        journal.write(batch, false)?;
    }
}

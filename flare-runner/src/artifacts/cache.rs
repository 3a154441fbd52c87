//! Artifacts on disk, named by their SHA-256. The least recently used go when the cache is full.

use std::collections::HashMap;
use std::fs::{self, File, FileTimes};
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use beam_model_rs::pipeline::{ArtifactFilePayload, ArtifactInformation};
use beam_model_rs::urns::standard_artifacts::types::FILE;
use parking_lot::Mutex;
use prost::Message;
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use crate::data_dir::if_found;

const UPLOAD_PREFIX: &str = "upload-";

#[derive(Clone)]
pub struct ArtifactCache(Arc<Shared>);

struct Shared {
    dir: PathBuf,
    limit_bytes: u64,
    /// How many [`CachedArtifact`]s hold each hash.
    holders: Mutex<HashMap<String, usize>>,
}

/// An artifact that is not evicted while this exists.
pub struct CachedArtifact {
    cache: ArtifactCache,
    sha256: String,
}

/// An artifact on its way in. Dropping it leaves no trace.
pub struct Upload {
    cache: ArtifactCache,
    file: NamedTempFile,
    hasher: Sha256,
}

impl ArtifactCache {
    pub fn open(dir: PathBuf, limit_bytes: u64) -> io::Result<Self> {
        for entry in fs::read_dir(&dir)? {
            let entry = entry?;
            if entry
                .file_name()
                .to_string_lossy()
                .starts_with(UPLOAD_PREFIX)
            {
                fs::remove_file(entry.path())?;
            }
        }
        Ok(Self(Arc::new(Shared {
            dir,
            limit_bytes,
            holders: Mutex::default(),
        })))
    }

    pub fn get(&self, sha256: &str) -> io::Result<Option<CachedArtifact>> {
        if !is_sha256(sha256) {
            return Ok(None);
        }
        let artifact = self.hold(sha256);
        let Some(file) = if_found(File::open(artifact.path()))? else {
            return Ok(None);
        };
        // Use is kept in the access time, because runtimes key their own caches on the other one.
        file.set_times(FileTimes::new().set_accessed(SystemTime::now()))?;
        Ok(Some(artifact))
    }

    pub fn upload(&self) -> io::Result<Upload> {
        Ok(Upload {
            cache: self.clone(),
            file: NamedTempFile::with_prefix_in(UPLOAD_PREFIX, &self.0.dir)?,
            hasher: Sha256::new(),
        })
    }

    /// Makes the names of finished uploads durable.
    pub fn sync(&self) -> io::Result<()> {
        File::open(&self.0.dir)?.sync_all()
    }

    /// Removes artifacts that nobody holds until the rest fit the limit.
    pub fn evict(&self) -> io::Result<()> {
        let mut files = Vec::new();
        for entry in fs::read_dir(&self.0.dir)? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            if let Some(metadata) = if_found(entry.metadata())?.filter(|_| is_sha256(&name)) {
                files.push((metadata.accessed()?, metadata.len(), name));
            }
        }
        files.sort();
        let mut total: u64 = files.iter().map(|(_, bytes, _)| bytes).sum();
        for (_, bytes, name) in files {
            if total <= self.0.limit_bytes {
                break;
            }
            let holders = self.0.holders.lock();
            if !holders.contains_key(&name) {
                if_found(fs::remove_file(self.0.dir.join(name)))?;
                total -= bytes;
            }
        }
        Ok(())
    }

    fn hold(&self, sha256: &str) -> CachedArtifact {
        *self.0.holders.lock().entry(sha256.to_owned()).or_default() += 1;
        CachedArtifact {
            cache: self.clone(),
            sha256: sha256.to_owned(),
        }
    }
}

impl Upload {
    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.hasher.update(bytes);
        self.file.write_all(bytes)
    }

    pub fn sha256(&self) -> String {
        hex::encode(self.hasher.clone().finalize())
    }

    /// Syncs the file before naming it, so that a name in the cache always means whole contents.
    pub fn finish(self) -> io::Result<CachedArtifact> {
        let sha256 = self.sha256();
        if let Some(known) = self.cache.get(&sha256)? {
            return Ok(known);
        }
        let artifact = self.cache.hold(&sha256);
        self.file.as_file().sync_data()?;
        self.file.persist(artifact.path())?;
        Ok(artifact)
    }
}

impl CachedArtifact {
    /// Points a dependency at this file, leaving its role alone.
    pub fn stand_in_for(&self, dependency: &mut ArtifactInformation) {
        let payload = ArtifactFilePayload {
            path: self.path().to_string_lossy().into_owned(),
            sha256: self.sha256.clone(),
        };
        dependency.type_urn = FILE.to_owned();
        dependency.type_payload = payload.encode_to_vec().into();
    }

    fn path(&self) -> PathBuf {
        self.cache.0.dir.join(&self.sha256)
    }
}

impl Clone for CachedArtifact {
    fn clone(&self) -> Self {
        self.cache.hold(&self.sha256)
    }
}

impl Drop for CachedArtifact {
    fn drop(&mut self) {
        let mut holders = self.cache.0.holders.lock();
        match holders.get_mut(&self.sha256) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(holders.remove(&self.sha256)),
        }
    }
}

fn is_sha256(name: &str) -> bool {
    name.len() == 64 && name.bytes().all(|byte| byte.is_ascii_hexdigit())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn eviction_takes_the_least_recently_used_that_nobody_holds() {
        let dir = tempfile::tempdir().unwrap();
        let cache = ArtifactCache::open(dir.path().to_owned(), 30).unwrap();
        let [held, reused, stale, recent] = [1, 2, 3, 4].map(|byte| {
            let mut upload = cache.upload().unwrap();
            upload.write(&[byte; 10]).unwrap();
            let artifact = upload.finish().unwrap();
            let used = SystemTime::UNIX_EPOCH + std::time::Duration::from_secs(byte.into());
            let file = File::open(artifact.path()).unwrap();
            file.set_times(FileTimes::new().set_accessed(used)).unwrap();
            artifact.sha256.clone()
        });
        let hold = cache.hold(&held);
        drop(hold.clone());
        cache.get(&reused).unwrap().unwrap();

        cache.evict().unwrap();
        let kept = [held, reused, stale, recent].map(|name| dir.path().join(name).exists());
        assert_eq!(kept, [true, true, false, true]);
    }
}

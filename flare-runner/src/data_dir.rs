//! The data directory: its layout, and the locks by which programs agree on its one server.
//!
//! A server holds `server.lock` for life and announces itself in `server.json` while it takes
//! clients. It holds `start.lock` from before it tries `server.lock` until it has announced itself,
//! and whoever looks for a server takes that lock too. So nobody sees a server half started or the
//! announcement of a dead one, and a locked directory with no announcement means "stopping".

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::server::{Retention, Settings};

const START_LOCK: &str = "start.lock";
const SERVER_LOCK: &str = "server.lock";
const ANNOUNCEMENT: &str = "server.json";
const RETENTION: &str = "retention.json";
const SERVER_LOG: &str = "server.log";
const MAX_SERVER_LOG_BYTES: u64 = 4 << 20;

#[derive(Clone, Debug)]
pub struct DataDir(PathBuf);

/// How to reach the server of a data directory.
#[derive(Debug, Serialize, Deserialize)]
pub struct Announcement {
    pub endpoint: String,
    pub pid: u32,
    pub embedded: bool,
    pub settings: Settings,
}

/// The sole right to start a server. Dropped once that server is announced.
pub struct Starting<'a> {
    dir: &'a DataDir,
    _lock: File,
}

/// The sole right to the directory's contents.
pub struct Ownership {
    _lock: File,
}

impl DataDir {
    pub fn new(path: &Path) -> io::Result<Self> {
        let path = std::path::absolute(path)?;
        // Beam's protos carry the paths of artifacts as text.
        path.to_str()
            .ok_or_else(|| io::Error::other("its path is not valid UTF-8"))?;
        Ok(Self(path))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// A private folder for one part of the server.
    pub fn folder(&self, name: &str) -> io::Result<PathBuf> {
        let path = self.0.join(name);
        create_private_dir(&path)?;
        Ok(path)
    }

    /// The server that is taking clients, if any. Waits for one that is starting; creates nothing.
    pub fn find_server(&self) -> io::Result<Option<Announcement>> {
        let Some((_start, server)) = self.look()? else {
            return Ok(None);
        };
        match server.try_lock_shared() {
            Ok(()) => Ok(None),
            Err(TryLockError::WouldBlock) => self.read_json(ANNOUNCEMENT),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    /// Waits until a server that is stopping has let go of the directory and of its port.
    pub fn wait_for_stop(&self) -> io::Result<()> {
        match self.look()? {
            Some((_start, server)) if !self.0.join(ANNOUNCEMENT).exists() => server.lock_shared(),
            _ => Ok(()),
        }
    }

    /// Keeps servers from starting, and opens the server lock. `None` if no server ever started.
    fn look(&self) -> io::Result<Option<(File, File)>> {
        let Some(start) = if_found(File::open(self.0.join(START_LOCK)))? else {
            return Ok(None);
        };
        start.lock_shared()?;
        let server = if_found(File::open(self.0.join(SERVER_LOCK)))?;
        Ok(server.map(|server| (start, server)))
    }

    /// Creates the directory if need be, and waits for any other server to finish starting.
    pub fn begin_start(&self) -> io::Result<Starting<'_>> {
        create_private_dir(&self.0)?;
        // A directory that holds other things may be shared; what we put in it is private anyway.
        if fs::read_dir(&self.0)?.next().is_none() {
            fs::set_permissions(&self.0, Permissions::from_mode(0o700))?;
        }
        let lock = self.open_private(START_LOCK)?;
        lock.lock()?;
        Ok(Starting {
            dir: self,
            _lock: lock,
        })
    }

    /// Tells newcomers that the server is stopping.
    pub fn withdraw_announcement(&self) -> io::Result<()> {
        if_found(fs::remove_file(self.0.join(ANNOUNCEMENT))).map(drop)
    }

    /// The retention that the last `flare serve` or `flare up` was given.
    pub fn remembered_retention(&self) -> io::Result<Option<Retention>> {
        self.read_json(RETENTION)
    }

    pub fn remember_retention(&self, retention: Retention) -> io::Result<()> {
        if self.remembered_retention().ok().flatten() != Some(retention) {
            self.write_json(RETENTION, &retention)?;
            File::open(self.0.join(RETENTION))?.sync_all()?;
        }
        Ok(())
    }

    /// Where a background server writes what a foreground one prints.
    pub fn open_server_log(&self) -> io::Result<File> {
        let log = self.open_private(SERVER_LOG)?;
        if log.metadata()?.len() > MAX_SERVER_LOG_BYTES {
            log.set_len(0)?;
        }
        Ok(log)
    }

    fn open_private(&self, name: &str) -> io::Result<File> {
        File::options()
            .append(true)
            .create(true)
            .mode(0o600)
            .open(self.0.join(name))
    }

    fn read_json<T: DeserializeOwned>(&self, name: &str) -> io::Result<Option<T>> {
        if_found(fs::read(self.0.join(name)))?
            .map(|json| serde_json::from_slice(&json))
            .transpose()
            .map_err(|error| io::Error::other(format!("{name} is damaged: {error}")))
    }

    fn write_json(&self, name: &str, value: &impl Serialize) -> io::Result<()> {
        let file = tempfile::NamedTempFile::new_in(&self.0)?;
        fs::write(&file, serde_json::to_vec(value)?)?;
        file.persist(self.0.join(name))?;
        Ok(())
    }
}

impl Starting<'_> {
    /// Takes the directory, waiting for a server that is stopping, or names the one that has it.
    pub fn claim(&self) -> io::Result<Result<Ownership, Announcement>> {
        let lock = self.dir.open_private(SERVER_LOCK)?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => match self.dir.read_json(ANNOUNCEMENT)? {
                Some(owner) => return Ok(Err(owner)),
                None => lock.lock()?,
            },
            Err(TryLockError::Error(error)) => return Err(error),
        }
        self.dir.withdraw_announcement()?;
        Ok(Ok(Ownership { _lock: lock }))
    }

    pub fn announce(self, announcement: &Announcement) -> io::Result<()> {
        self.dir.write_json(ANNOUNCEMENT, announcement)
    }
}

fn create_private_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Turns a missing file into `None`.
pub fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

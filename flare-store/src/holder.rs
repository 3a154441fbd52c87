//! The things on disk that hold rows, each deleted once neither the journal nor a reader needs it.

use std::{
    fs::{self, File},
    io::{Read, Seek, SeekFrom},
    ops::Range,
    os::unix::fs::FileExt,
    path::PathBuf,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use crate::{
    StoreError,
    disk::{self, Disk},
    error::Result,
    ipc::Encoded,
    journal::{Batch, Space},
};

/// Blocks start on a page of their own, so that no write touches a page that is already committed
/// and an abandoned block's space can be given back whole.
pub(crate) const PAGE_BYTES: u64 = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
pub(crate) enum Kind {
    /// One small block, in the journal.
    Journal = 0,
    /// An append-only file of blocks.
    Blocks = 1,
    /// A Tonbo table.
    Table = 2,
    /// Like `Blocks`, but never synced or named.
    Spill = 3,
}

impl Kind {
    pub const IN_FILES: [Self; 3] = [Self::Blocks, Self::Table, Self::Spill];

    pub fn folder(self) -> &'static str {
        match self {
            Self::Journal => "journal",
            Self::Blocks => "blocks",
            Self::Table => "tables",
            Self::Spill => "spill",
        }
    }
}

/// No file is kept open: opening one costs little beside moving a block, and it keeps the number of
/// descriptors independent of the number of collections.
pub(crate) struct Holder {
    pub disk: Arc<Disk>,
    pub kind: Kind,
    pub id: u64,
    /// The committed bytes in it, for retention.
    bytes: AtomicU64,
    /// How many extents in the journal name it.
    names: AtomicU64,
    sync_failure: OnceLock<StoreError>,
}

impl Holder {
    pub fn new(disk: &Arc<Disk>, kind: Kind, id: u64) -> Arc<Self> {
        Arc::new(Self {
            disk: disk.clone(),
            kind,
            id,
            bytes: AtomicU64::new(0),
            names: AtomicU64::new(0),
            sync_failure: OnceLock::new(),
        })
    }

    pub fn path(&self) -> PathBuf {
        self.disk.path(self.kind, self.id)
    }

    pub fn bytes(&self) -> u64 {
        self.bytes.load(Relaxed)
    }

    pub fn add_bytes(&self, bytes: u64) {
        self.bytes.fetch_add(bytes, Relaxed);
    }

    pub fn is_named(&self) -> bool {
        self.names.load(Relaxed) > 0
    }

    pub fn add_name(&self) {
        self.names.fetch_add(1, Relaxed);
    }

    pub fn remove_name(&self) {
        self.names.fetch_sub(1, Relaxed);
    }

    pub fn write_at(&self, position: u64, block: &Encoded) -> Result<()> {
        let path = self.path();
        let write = || {
            let mut options = File::options();
            let file = options.write(true).create(true).open(&path)?;
            file.write_all_at(&block.head, position)?;
            file.write_all_at(&block.body, position + block.head.len() as u64)
        };
        write().map_err(StoreError::io("write", &path))
    }

    /// Reads up to `len` bytes: a short file is for the checksum to catch.
    pub fn read_at(&self, position: u64, len: u64) -> Result<Vec<u8>> {
        let path = self.path();
        let read = || {
            let mut file = File::open(&path)?;
            file.seek(SeekFrom::Start(position))?;
            let mut bytes = Vec::with_capacity(len as usize);
            file.take(len).read_to_end(&mut bytes)?;
            Ok(bytes)
        };
        read().map_err(StoreError::io("read", &path))
    }

    /// A failed sync may have dropped any unsynced page, and the next would not say so. So the
    /// failure sticks.
    pub fn sync(&self) -> Result<()> {
        if let Some(failure) = self.sync_failure.get() {
            return Err(failure.clone());
        }
        disk::sync(&self.path()).map_err(|error| self.sync_failure.get_or_init(|| error).clone())
    }

    pub fn is_writable(&self) -> bool {
        self.sync_failure.get().is_none()
    }

    /// Gives back the space of a range of the file, where the system can punch holes. Elsewhere the
    /// space goes with the file.
    pub fn discard(&self, range: Range<u64>) {
        #[cfg(target_os = "linux")]
        {
            use rustix::fs::{FallocateFlags, fallocate};
            let hole = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
            let punch = |file| Ok(fallocate(file, hole, range.start, range.end - range.start)?);
            if let Err(error) = File::options()
                .write(true)
                .open(self.path())
                .and_then(punch)
            {
                tracing::debug!(path = %self.path().display(), %error, "cannot punch a hole");
            }
        }
        #[cfg(not(target_os = "linux"))]
        let _ = range;
    }

    fn delete(&self) -> Result<()> {
        let path = self.path();
        let removed = match self.kind {
            Kind::Journal => {
                let keys = [Space::Block, Space::Garbage].map(|space| space.key(&[self.id]));
                let batch = Batch::from(keys.map(|key| (key, None)));
                return self.disk.journal.write(batch, false);
            }
            Kind::Table => fs::remove_dir_all(&path),
            Kind::Blocks | Kind::Spill => fs::remove_file(&path),
        };
        disk::ignore_missing(removed).map_err(StoreError::io("delete", &path))
    }
}

impl Drop for Holder {
    fn drop(&mut self) {
        if self.is_named() {
            return;
        }
        // What stays behind is swept at the next open.
        match self.delete() {
            Ok(()) | Err(StoreError::Closed) => {}
            Err(error) => tracing::warn!("{error}"),
        }
    }
}

//! The store's directory: its layout, its format version, and the ids that name things in it.

use std::{
    fs::{self, File, Metadata},
    io::{self, ErrorKind},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::atomic::{AtomicU64, Ordering},
};

use prost::Message;

use crate::{
    MemoryBudget, StoreError,
    error::Result,
    holder::Kind,
    journal::{Batch, Journal, NumberRecord, Space},
};

const FORMAT: u32 = 1;
const FORMAT_FILE: &str = "FORMAT";

/// An id is the epoch followed by a counter of this many bits, so none is ever used twice.
const COUNTER_BITS: u32 = 40;

/// What stored rows need in order to be read or deleted.
pub(crate) struct Disk {
    root: PathBuf,
    next_id: AtomicU64,
    pub journal: Journal,
    pub memory: MemoryBudget,
}

impl Disk {
    pub fn open(root: &Path, memory: MemoryBudget) -> Result<Self> {
        let root = std::path::absolute(root).map_err(StoreError::io("find", root))?;
        let journal_dir = root.join(Kind::Journal.folder());
        let existed = check_format(&root)?;
        let journal = Journal::open(journal_dir.clone())?;

        let epoch_key = Space::Epoch.key(&[]);
        let mut epoch: NumberRecord = journal.get_record(&epoch_key)?;
        if existed && epoch.number == 0 {
            // Carrying on would sweep away every file as unnamed.
            return Err(StoreError::corrupt(&journal_dir, "its records are missing"));
        }
        epoch.number += 1;
        let batch = Batch::from([(epoch_key, Some(epoch.encode_to_vec()))]);
        journal.write(batch, true)?;

        for kind in Kind::IN_FILES {
            let dir = root.join(kind.folder());
            fs::create_dir_all(&dir).map_err(StoreError::io("create", &dir))?;
        }
        if !existed {
            write_format(&root)?;
        }
        Ok(Self {
            root,
            next_id: AtomicU64::new(epoch.number << COUNTER_BITS),
            journal,
            memory,
        })
    }

    pub fn new_id(&self) -> u64 {
        self.next_id.fetch_add(1, Ordering::Relaxed)
    }

    pub fn folder(&self, kind: Kind) -> PathBuf {
        self.root.join(kind.folder())
    }

    pub fn path(&self, kind: Kind, id: u64) -> PathBuf {
        match kind {
            Kind::Journal => self.folder(kind),
            _ => self.folder(kind).join(format!("{id:016x}")),
        }
    }

    /// The ids of the files or tables of one kind. Names that are not ours are left out.
    pub fn list(&self, kind: Kind) -> Result<Vec<u64>> {
        let id = |path: &PathBuf| {
            let id = u64::from_str_radix(path.file_name()?.to_str()?, 16).ok()?;
            (*path == self.path(kind, id)).then_some(id)
        };
        Ok(entries(&self.folder(kind))?.iter().filter_map(id).collect())
    }
}

/// Says whether `root` holds a store already.
fn check_format(root: &Path) -> Result<bool> {
    let path = root.join(FORMAT_FILE);
    let text = match fs::read_to_string(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
        text => text.map_err(StoreError::io("read", &path))?,
    };
    match text.trim().parse() {
        Ok(FORMAT) => Ok(true),
        Ok(found) if found > FORMAT => Err(StoreError::NewerFormat {
            path: root.to_owned(),
            found,
            supported: FORMAT,
        }),
        _ => Err(StoreError::corrupt(&path, "it holds no format version")),
    }
}

fn write_format(root: &Path) -> Result<()> {
    let path = root.join(FORMAT_FILE);
    let draft = path.with_extension("new");
    fs::write(&draft, format!("{FORMAT}\n")).map_err(StoreError::io("write", &draft))?;
    sync(&draft)?;
    fs::rename(&draft, &path).map_err(StoreError::io("create", &path))?;
    root.ancestors().take(2).try_for_each(sync)
}

/// Makes a file's contents, or a directory's entries, durable.
pub(crate) fn sync(path: &Path) -> Result<()> {
    File::open(path)
        .and_then(|file| file.sync_all())
        .map_err(StoreError::io("sync", path))
}

pub(crate) fn entries(dir: &Path) -> Result<Vec<PathBuf>> {
    fs::read_dir(dir)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect())
        .map_err(StoreError::io("list", dir))
}

/// `path` and everything under it. What is deleted during the walk is left out.
pub(crate) fn tree(path: &Path) -> Result<Vec<(PathBuf, Metadata)>> {
    fn walk(path: PathBuf, found: &mut Vec<(PathBuf, Metadata)>) -> io::Result<()> {
        let visit = || {
            let metadata = fs::symlink_metadata(&path)?;
            if metadata.is_dir() {
                fs::read_dir(&path)?.try_for_each(|entry| walk(entry?.path(), found))?;
            }
            found.push((path, metadata));
            Ok(())
        };
        ignore_missing(visit())
    }
    let mut found = Vec::new();
    walk(path.to_owned(), &mut found).map_err(StoreError::io("list", path))?;
    Ok(found)
}

/// The space that the files under `path` take, which leaves out their holes.
pub(crate) fn allocated_bytes(path: &Path) -> Result<u64> {
    let files = tree(path)?.into_iter().filter(|(_, entry)| entry.is_file());
    Ok(files.map(|(_, file)| file.blocks() * 512).sum())
}

pub(crate) fn ignore_missing(result: io::Result<()>) -> io::Result<()> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        other => other,
    }
}

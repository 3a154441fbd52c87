//! Every call into Tonbo, made in the one way that keeps clear of its faults (`docs/storage.md`).
//!
//! A table is written once, by one writer, into a new directory: each batch is ingested and flushed
//! to its own SST before the next. It is never reopened, scanned or compacted by Tonbo; its SSTs are
//! read as the Parquet files they are.

use std::{
    fmt::Display,
    fs,
    path::{Path, PathBuf},
    pin::Pin,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use arrow::{
    array::{ArrayRef, AsArray, BinaryArray, Int64Array, RecordBatch, UInt64Array},
    datatypes::{DataType, Field, Int64Type, Schema, SchemaRef},
    error::ArrowError,
};
use flare_coders::{Block, BlockBuilder, Row};
use fusio::{
    MaybeSend, MaybeSync,
    disk::LocalFs,
    dynamic::MaybeSendFuture,
    executor::{Executor, Timer, tokio::TokioExecutor},
};
use futures::channel::oneshot;
use parking_lot::Mutex;
use parquet::arrow::{ProjectionMask, arrow_reader::ParquetRecordBatchReaderBuilder};
use tokio::runtime::{self, Runtime};
use tonbo::db::{BatchesThreshold, DB, DbBuilder, WalSyncPolicy};

use crate::{StoreError, disk, error::Result};

const KEY_COLUMN: &str = "row";
const ROW_COLUMNS: [&str; 5] = ["key", "value", "timestamp", "window", "pane"];
const SST_FOLDER: &str = "sst/L0";
/// Tonbo prunes one log segment at each flush, so a batch must not make more than one. This is less
/// than any batch's rows, and more than the commit marker that follows them.
const LOG_SEGMENT_BYTES: usize = 256;

fn schema() -> SchemaRef {
    let column = |name| match name {
        KEY_COLUMN => Field::new(name, DataType::UInt64, false),
        "timestamp" => Field::new(name, DataType::Int64, false),
        _ => Field::new(name, DataType::Binary, false),
    };
    let names = [KEY_COLUMN].into_iter().chain(ROW_COLUMNS);
    Arc::new(Schema::new(names.map(column).collect::<Vec<_>>()))
}

pub(crate) fn failure(path: &Path, cause: impl Display) -> StoreError {
    StoreError::Table {
        path: path.to_owned(),
        cause: cause.to_string(),
    }
}

pub(crate) struct TableWriter {
    dir: PathBuf,
    db: DB<LocalFs, WatchedExecutor>,
    executor: WatchedExecutor,
    ssts: usize,
    /// Dropped last, which ends Tonbo's tasks.
    runtime: Runtime,
}

impl TableWriter {
    pub fn create(dir: &Path) -> Result<Self> {
        fs::create_dir(dir).map_err(StoreError::io("create", dir))?;
        // Tonbo's file calls panic on a current-thread runtime.
        let mut runtime = runtime::Builder::new_multi_thread();
        let runtime = runtime.worker_threads(1).enable_time().build();
        let runtime = runtime.map_err(|cause| failure(dir, cause))?;
        let open = async {
            let executor = WatchedExecutor::default();
            let db = DbBuilder::from_schema_key_name(schema(), KEY_COLUMN)?
                .on_disk(dir)?
                .wal_sync_policy(WalSyncPolicy::Disabled)
                .wal_segment_bytes(LOG_SEGMENT_BYTES)
                .with_seal_policy(Arc::new(BatchesThreshold { batches: 1 }))
                .with_minor_compaction(1, 0)
                .open_with_executor(Arc::new(executor.clone()))
                .await;
            db.map(|db| (db, executor))
        };
        let (db, executor) = runtime
            .block_on(open)
            .map_err(|cause| failure(dir, cause))?;
        Ok(Self {
            dir: dir.to_owned(),
            db,
            executor,
            ssts: 0,
            runtime,
        })
    }

    /// Writes the rows of `blocks`, numbered from `first_row`, and returns the number of their SST.
    /// They must take well under 2 GiB.
    pub fn append(&mut self, first_row: u64, blocks: &[Block]) -> Result<u64> {
        let dir = &self.dir;
        let batch = to_batch(first_row, blocks).map_err(|cause| failure(dir, cause))?;
        let ingested = self.runtime.block_on(async {
            self.db.ingest(batch).await?;
            self.executor.last_task_ended().await;
            Ok::<_, tonbo::db::DBError>(())
        });
        ingested.map_err(|cause| failure(dir, cause))?;
        self.ssts += 1;

        let number = |path: &PathBuf| path.file_stem()?.to_str()?.parse().ok();
        let ssts = disk::entries(&dir.join(SST_FOLDER))?;
        let newest = ssts.iter().filter_map(number).max();
        newest
            .filter(|_| ssts.len() == self.ssts)
            .ok_or_else(|| failure(dir, "a batch was not flushed"))
    }

    /// Checks that the manifest names every SST, as a failed flush is only logged, and closes.
    pub fn finish(self) -> Result<()> {
        let versions = self.runtime.block_on(self.db.list_versions(1));
        let versions = versions.map_err(|cause| failure(&self.dir, cause))?;
        if versions.first().map_or(0, |latest| latest.sst_count) != self.ssts {
            return Err(failure(&self.dir, "its manifest lacks an SST"));
        }
        Ok(())
    }
}

fn to_batch(first_row: u64, blocks: &[Block]) -> Result<RecordBatch, ArrowError> {
    let rows: Vec<Row> = blocks.iter().flat_map(Block::rows).collect();
    let binary = |field: for<'a> fn(&Row<'a>) -> &'a [u8]| {
        Arc::new(BinaryArray::from_iter_values(rows.iter().map(field)))
    };
    let numbers = UInt64Array::from_iter_values(first_row..first_row + rows.len() as u64);
    let timestamps = Int64Array::from_iter_values(rows.iter().map(|row| row.timestamp));
    let columns: Vec<ArrayRef> = vec![
        Arc::new(numbers),
        binary(|row| row.key),
        binary(|row| row.value),
        Arc::new(timestamps),
        binary(|row| row.window),
        binary(|row| row.pane),
    ];
    RecordBatch::try_new(schema(), columns)
}

/// The path and the contents of one SST of the table in `dir`.
pub(crate) fn read_sst(dir: &Path, number: u64) -> Result<(PathBuf, Vec<u8>)> {
    let path = dir.join(SST_FOLDER).join(format!("{number:020}.parquet"));
    let bytes = fs::read(&path).map_err(StoreError::io("read", &path))?;
    Ok((path, bytes))
}

/// An SST is sorted by row number and holds one version of each row, so its order is the rows' own.
pub(crate) fn decode_sst(sst: Vec<u8>) -> Result<Block, ArrowError> {
    let reader = ParquetRecordBatchReaderBuilder::try_new(bytes::Bytes::from(sst))?;
    let wanted = ProjectionMask::columns(reader.parquet_schema(), ROW_COLUMNS);
    let mut block = BlockBuilder::default();
    for batch in reader.with_projection(wanted).build()? {
        let batch = batch?;
        let missing = |name| ArrowError::SchemaError(format!("no {name} column"));
        let column = |name| batch.column_by_name(name).ok_or_else(|| missing(name));
        let binary = |name| {
            column(name)?
                .as_binary_opt::<i32>()
                .ok_or_else(|| missing(name))
        };
        let (keys, values) = (binary("key")?, binary("value")?);
        let (windows, panes) = (binary("window")?, binary("pane")?);
        let timestamps = column("timestamp")?.as_primitive_opt::<Int64Type>();
        let timestamps = timestamps.ok_or_else(|| missing("timestamp"))?;
        for (index, &timestamp) in timestamps.values().iter().enumerate() {
            let pushed = block.push(Row {
                key: keys.value(index),
                value: values.value(index),
                timestamp,
                window: windows.value(index),
                pane: panes.value(index),
            });
            pushed.map_err(|error| ArrowError::ExternalError(error.into()))?;
        }
    }
    Ok(block.finish())
}

/// Tonbo has no call that waits for a flush, but spawning one is the last thing an ingest does. This
/// executor remembers that task. Polling for the SST would not do: it appears before the flush has
/// let go of its rows, and never if the flush fails.
#[derive(Clone, Default)]
struct WatchedExecutor {
    tokio: TokioExecutor,
    last_task: Arc<Mutex<Option<oneshot::Receiver<()>>>>,
}

impl WatchedExecutor {
    async fn last_task_ended(&self) {
        let last_task = self.last_task.lock().take();
        if let Some(ended) = last_task {
            let _ = ended.await;
        }
    }
}

impl Executor for WatchedExecutor {
    type JoinHandle<R: MaybeSend> = tokio::task::JoinHandle<R>;
    type Mutex<T: MaybeSend + MaybeSync> = tokio::sync::Mutex<T>;
    type RwLock<T: MaybeSend + MaybeSync> = tokio::sync::RwLock<T>;

    fn spawn<F>(&self, task: F) -> Self::JoinHandle<F::Output>
    where
        F: Future<Output: MaybeSend> + MaybeSend + 'static,
    {
        let (running, ended) = oneshot::channel();
        // What Tonbo's own tasks spawn is not the work of the call being watched.
        if tokio::task::try_id().is_none() {
            *self.last_task.lock() = Some(ended);
        }
        self.tokio.spawn(async move {
            let _running = running;
            task.await
        })
    }

    fn mutex<T: MaybeSend + MaybeSync>(value: T) -> Self::Mutex<T> {
        TokioExecutor::mutex(value)
    }

    fn rw_lock<T: MaybeSend + MaybeSync>(value: T) -> Self::RwLock<T> {
        TokioExecutor::rw_lock(value)
    }
}

impl Timer for WatchedExecutor {
    fn sleep(&self, duration: Duration) -> Pin<Box<dyn MaybeSendFuture<Output = ()>>> {
        self.tokio.sleep(duration)
    }

    fn now(&self) -> Instant {
        self.tokio.now()
    }

    fn system_time(&self) -> SystemTime {
        self.tokio.system_time()
    }
}

#[cfg(test)]
mod tests {
    use arrow::datatypes::UInt64Type;

    use super::*;

    #[test]
    fn tonbo_itself_finds_every_row_after_many_flushes() {
        const BATCHES: u64 = 30;
        const ROWS: u64 = 50;
        let dir = tempfile::tempdir().unwrap();
        let dir = dir.path().join("table");
        let mut table = TableWriter::create(&dir).unwrap();
        for first_row in (0..BATCHES * ROWS).step_by(ROWS as usize) {
            let mut block = BlockBuilder::default();
            for number in first_row..first_row + ROWS {
                let row = Row {
                    key: &[],
                    value: &number.to_be_bytes(),
                    timestamp: 0,
                    window: &[],
                    pane: &[],
                };
                block.push(row).unwrap();
            }
            table.append(first_row, &[block.finish()]).unwrap();
        }
        table.finish().unwrap();

        let batches = Runtime::new().unwrap().block_on(async {
            let builder = DbBuilder::from_schema_key_name(schema(), KEY_COLUMN).unwrap();
            let db = builder.on_disk(&dir).unwrap().open().await.unwrap();
            db.scan().collect().await.unwrap()
        });
        let mut found = Vec::new();
        for batch in batches {
            let numbers = batch[KEY_COLUMN].as_primitive::<UInt64Type>().values();
            for (number, value) in numbers.iter().zip(batch["value"].as_binary::<i32>()) {
                assert_eq!(value.unwrap(), number.to_be_bytes());
                found.push(*number);
            }
        }
        assert_eq!(found, Vec::from_iter(0..BATCHES * ROWS));
    }
}

//! Holds back each window of a main input until its unbounded side inputs are ready for it.

use std::collections::{BTreeMap, HashSet};

use flare_coders::{BlockBuilder, Coder};
use flare_engine::{Alarms, Timestamp, Window};
use flare_graph::{EdgeId, SideInputGate, WindowMapping, WorkerStage};
use flare_store::SpilledBlock;
use tokio::sync::Mutex;
use tokio::task::block_in_place;

use super::{BlockWriter, Produced};
use crate::execution::context::{Bundle, Context};
use crate::execution::error::{BundleError, ExecutionError};
use crate::execution::windowing::{decode_window, encode_window};
use crate::execution::worker::Call;

pub struct SideGate {
    /// Each view, with the call that maps windows to it unless it has only the global one.
    sides: Vec<(EdgeId, Option<Call>)>,
    waiting: Mutex<BTreeMap<Window, Waiting>>,
}

/// The elements of one main window.
#[derive(Default)]
struct Waiting {
    /// The window that it reads of each side input.
    side_windows: Vec<Window>,
    hold: Option<Timestamp>,
    full: Vec<SpilledBlock>,
    newest: BlockBuilder,
}

impl SideGate {
    pub fn new(
        gate: &SideInputGate,
        call: impl Fn(&WorkerStage) -> Result<Call, ExecutionError>,
    ) -> Result<Self, ExecutionError> {
        let sides = gate.sides.iter().map(|side| match &side.mapping {
            WindowMapping::Global => Ok((side.view, None)),
            WindowMapping::Worker(stage) => Ok((side.view, Some(call(stage)?))),
        });
        Ok(Self {
            sides: sides.collect::<Result<_, ExecutionError>>()?,
            waiting: Mutex::default(),
        })
    }

    pub async fn run(&self, context: &Context, bundle: &Bundle) -> Result<Produced, BundleError> {
        let mut waiting = self.waiting.lock().await;
        let window_coder = &context.input_coder(bundle).window;
        let mut new_windows = block_in_place(|| windows_of_input(context, bundle, window_coder))?;
        new_windows.retain(|window| !waiting.contains_key(window));
        for (view, call) in &self.sides {
            let side_coder = &context.job.plan.edges[view.0].coder.window;
            let mapped = match call {
                Some(call) => call.map_windows(&new_windows, side_coder).await?,
                None => vec![Window::Global; new_windows.len()],
            };
            for (main, side) in new_windows.iter().zip(mapped) {
                waiting
                    .entry(main.clone())
                    .or_default()
                    .side_windows
                    .push(side);
            }
        }

        block_in_place(|| {
            let store = &context.job.store;
            let mut writer = BlockWriter::new(store, context.output(bundle));
            let mut ready = Vec::new();
            for (main, held) in waiting.iter() {
                if self.is_ready(context, bundle, main, &held.side_windows)? {
                    ready.push(main.clone());
                }
            }
            for mut held in ready.iter().filter_map(|window| waiting.remove(window)) {
                let full = held.full.iter().map(SpilledBlock::load);
                for block in full.chain([Ok(held.newest.finish())]) {
                    block?.rows().try_for_each(|row| writer.push(row))?;
                }
            }
            for block in context.read(bundle.input.clone()) {
                for row in block?.rows() {
                    let Some(held) = waiting.get_mut(&decode_window(window_coder, row.window)?)
                    else {
                        writer.push(row)?;
                        continue;
                    };
                    let timestamp = Timestamp::from_millis(row.timestamp);
                    held.hold = Some(held.hold.unwrap_or(timestamp).min(timestamp));
                    held.newest.push(row)?;
                    if held.newest.is_full() {
                        held.full.push(store.spill(held.newest.finish())?);
                    }
                }
            }
            let hold = waiting.values().filter_map(|held| held.hold).min();
            Ok(Produced {
                alarms: Alarms {
                    hold: hold.unwrap_or(Timestamp::END),
                    ..Alarms::NONE
                },
                ..writer.finish()?.into()
            })
        })
    }

    fn is_ready(
        &self,
        context: &Context,
        bundle: &Bundle,
        main: &Window,
        side_windows: &[Window],
    ) -> Result<bool, BundleError> {
        let mut ready = true;
        for (((view, _), side), &watermark) in
            self.sides.iter().zip(side_windows).zip(&bundle.watched)
        {
            if let Some(view) = context.side_inputs.view(*view) {
                let mut encoded = Vec::new();
                encode_window(side, &mut encoded);
                ready &= view.lock().is_ready(main, side, &encoded, watermark)?;
            }
        }
        Ok(ready)
    }
}

fn windows_of_input(
    context: &Context,
    bundle: &Bundle,
    coder: &Coder,
) -> Result<Vec<Window>, BundleError> {
    let mut windows = HashSet::new();
    for block in context.read(bundle.input.clone()) {
        let block = block?;
        let mut last = None;
        for row in block
            .rows()
            .filter(|row| last.replace(row.window) != Some(row.window))
        {
            windows.insert(decode_window(coder, row.window)?);
        }
    }
    Ok(windows.into_iter().collect())
}

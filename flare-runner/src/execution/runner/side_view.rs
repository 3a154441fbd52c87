//! Runs an unbounded side input's trigger, and makes each pane the contents of its window.

use flare_coders::wire::{put_bytes, read_bytes};
use flare_coders::{Block, BlockBuilder, Row};
use flare_engine::{Grouping, Pane, TimeTransform, Timestamp, Trigger};
use flare_graph::Windowing;
use parking_lot::Mutex;

use super::Produced;
use super::triggered_groups::{dropped_metrics, fire};
use crate::execution::context::{Bundle, Context};
use crate::execution::error::BundleError;
use crate::execution::windowing::{decode_window, strategy};

pub struct SideView(Mutex<Grouping>);

impl SideView {
    pub fn new(windowing: &Windowing) -> Self {
        let mut strategy = strategy(windowing);
        // A side input does not become empty because nothing new has come.
        (strategy.fire_empty_on_time, strategy.fire_empty_closing) = (false, false);
        // This trigger only waits for the panes upstream, which have fired by now.
        let synchronized = Trigger::AfterProcessingTime(vec![TimeTransform::Delay(1)]);
        if strategy.trigger == Trigger::Repeat(Box::new(synchronized)) {
            strategy.trigger = Trigger::Always;
        }
        Self(Mutex::new(Grouping::new(strategy)))
    }

    pub fn run(&self, context: &Context, bundle: &Bundle) -> Result<Produced, BundleError> {
        let (node, clock) = (context.node(bundle), bundle.clock);
        let mut grouping = self.0.lock();
        let mut panes = Vec::new();
        let mut fire = |grouping: &mut Grouping| {
            fire(grouping, clock, |pane, header| {
                panes.push((
                    pane.window.clone(),
                    header.window.to_vec(),
                    blocks(pane, header)?,
                ));
                Ok(())
            })
        };

        fire(&mut grouping)?;
        let mut element = Vec::new();
        for block in context.read(bundle.input.clone()) {
            for row in block?.rows() {
                element.clear();
                put_bytes(&mut element, row.key);
                put_bytes(&mut element, row.value);
                let window = decode_window(&context.input_coder(bundle).window, row.window)?;
                let timestamp = Timestamp::from_millis(row.timestamp);
                grouping.handle_element(&[], window, timestamp, &[&element], clock);
            }
        }
        fire(&mut grouping)?;

        let mut staged = Vec::new();
        for (window, encoded, blocks) in panes {
            for block in &blocks {
                staged.push(
                    context
                        .job
                        .store
                        .stage(context.output(bundle), block.clone())?,
                );
            }
            if let Some(view) = context.side_inputs.view(node.outputs[0]) {
                view.lock().publish(&window, &encoded, blocks);
            }
        }
        Ok(Produced {
            alarms: grouping.alarms(),
            metrics: dropped_metrics(&node.name, grouping.take_dropped()),
            ..staged.into()
        })
    }
}

fn blocks(pane: Pane, header: Row) -> Result<Vec<Block>, BundleError> {
    let (mut blocks, mut builder) = (Vec::new(), BlockBuilder::default());
    let mut elements = pane.values;
    while !elements.is_empty() {
        let (key, value) = (read_bytes(&mut elements)?, read_bytes(&mut elements)?);
        builder.push(Row {
            key,
            value,
            ..header
        })?;
        if builder.is_full() || elements.is_empty() {
            blocks.push(builder.finish());
        }
    }
    Ok(blocks)
}

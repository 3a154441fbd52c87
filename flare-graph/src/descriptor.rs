//! Describes a fused stage to the worker that runs it.
//!
//! Data ports carry their own wire coders, so a PCollection keeps the coder that its SDK gave it:
//! Java's row receivers depend on that. The exceptions are side inputs and the input of a splittable
//! or stateful DoFn, where the SDKs use the PCollection's coder for bytes that they exchange with the
//! runner.

use std::collections::{BTreeMap, HashMap};

use beam_model_rs::fn_execution::{ProcessBundleDescriptor, RemoteGrpcPort};
use beam_model_rs::pipeline::{ApiServiceDescriptor, FunctionSpec, PTransform, WindowingStrategy};
use beam_model_rs::urns::fn_api_transforms::runner::{DATA_SINK, DATA_SOURCE};
use beam_model_rs::urns::standard_p_transforms::splittable_par_do_components::TRUNCATE_SIZED_RESTRICTION;
use prost::Message;

use crate::fusion::Stage;
use crate::graph::{Graph, SideRead, Step};
use crate::{
    EdgeId, NodeId, PlanError, SideInput, SideInputAccess, Splittable, WorkerStage, java, state,
};

/// How a stored PCollection crosses the data plane.
pub struct Port {
    pub edge: EdgeId,
    /// A windowed value coder.
    pub coder_id: String,
}

impl WorkerStage {
    /// The stage's descriptor, for a worker that finds the data, timer and state services at `endpoint`.
    pub fn descriptor(&self, endpoint: &ApiServiceDescriptor) -> ProcessBundleDescriptor {
        self.complete(&self.template, endpoint)
    }

    /// The descriptor to use in a drain, if the stage is an unbounded splittable DoFn. It has the same
    /// ports, and truncates each restriction before processing it.
    pub fn drain_descriptor(
        &self,
        endpoint: &ApiServiceDescriptor,
    ) -> Option<ProcessBundleDescriptor> {
        Some(self.complete(self.drain_template.as_ref()?, endpoint))
    }

    fn complete(
        &self,
        template: &ProcessBundleDescriptor,
        endpoint: &ApiServiceDescriptor,
    ) -> ProcessBundleDescriptor {
        let mut descriptor = template.clone();
        descriptor.state_api_service_descriptor = Some(endpoint.clone());
        let has_timers = self
            .stateful
            .as_ref()
            .is_some_and(|it| !it.timer_families.is_empty());
        descriptor.timer_api_service_descriptor = has_timers.then(|| endpoint.clone());
        for (id, transform) in &mut descriptor.transforms {
            if let (Some(coder_id), Some(spec)) = (self.port_coders.get(id), &mut transform.spec) {
                let port = RemoteGrpcPort {
                    api_service_descriptor: Some(endpoint.clone()),
                    coder_id: coder_id.clone(),
                };
                spec.payload = port.encode_to_vec().into();
            }
        }
        descriptor
    }
}

/// `ports` must hold every stored PCollection that the stage reads or writes.
pub fn worker_stage(
    node: NodeId,
    stage: &Stage,
    ports: &HashMap<&str, Port>,
    graph: &mut Graph,
) -> Result<WorkerStage, PlanError> {
    let root = stage.root();
    let mut builder = Builder {
        graph,
        ports,
        descriptor: ProcessBundleDescriptor {
            id: format!("stage-{}", node.0),
            ..Default::default()
        },
        port_coders: BTreeMap::new(),
        coders: Vec::new(),
    };
    let source_id = builder.add_port(DATA_SOURCE, root.input());
    let input_coder = match root.is_sole_reader() {
        true => builder.graph.wire_coder(root.input()),
        false => builder.graph.coder(root.input()),
    };
    builder.add_collection_as(root.input(), root.input(), input_coder);

    let (mut sinks, mut side_inputs) = (Vec::new(), Vec::new());
    for step in &stage.steps {
        side_inputs.extend(builder.add_step(step)?);
        for output in step.outputs.values() {
            if let Some(port) = ports.get(output.as_str()) {
                sinks.push((builder.add_port(DATA_SINK, output), port.edge));
            }
        }
    }

    let Builder {
        mut descriptor,
        port_coders,
        coders,
        ..
    } = builder;
    descriptor.coders = graph.coders.closure(coders);
    let mut drain_template = None;
    if let Some(truncate_id) = &root.truncate_id {
        drain_template = Some(truncating(&descriptor, root, truncate_id, graph).into());
        let shared = side_inputs
            .iter()
            .filter(|side| side.transform_id == root.id);
        let shared: Vec<_> = shared
            .map(|side| SideInput {
                transform_id: truncate_id.clone(),
                ..side.clone()
            })
            .collect();
        side_inputs.extend(shared);
    }
    Ok(WorkerStage {
        environment_id: root.environment.clone(),
        source_id,
        sinks,
        call_sink: None,
        side_inputs,
        splittable: root.is_splittable().then(|| Splittable {
            transform_id: root.id.clone(),
            output_pcollections: root.outputs.values().cloned().collect(),
            unbounded: !root.bounded,
            bare_windows: graph.has_java_window_type(root.input()),
        }),
        stateful: root
            .is_stateful
            .then(|| state::describe(root, graph))
            .transpose()?,
        drain_template,
        steps: stage.steps.iter().map(|step| step.name.clone()).collect(),
        template: Box::new(descriptor),
        port_coders,
    })
}

/// A copy of a splittable stage's descriptor that truncates each restriction before processing it.
fn truncating(
    descriptor: &ProcessBundleDescriptor,
    root: &Step,
    truncate_id: &str,
    graph: &mut Graph,
) -> ProcessBundleDescriptor {
    let truncated = graph.collection_ids.claim("flare_truncated");
    let mut process = descriptor.transforms[&root.id].clone();
    let truncate = PTransform {
        unique_name: format!("{}/Truncate", root.user_name()),
        spec: Some(FunctionSpec {
            urn: TRUNCATE_SIZED_RESTRICTION.to_owned(),
            payload: root.spec.payload.clone(),
        }),
        outputs: BTreeMap::from([("out".to_owned(), truncated.clone())]),
        ..process.clone()
    };
    process.inputs.extend(
        root.inputs
            .keys()
            .map(|tag| (tag.clone(), truncated.clone())),
    );

    let mut drain = descriptor.clone();
    drain.id += "-drain";
    drain.transforms.extend([
        (truncate_id.to_owned(), truncate),
        (root.id.clone(), process),
    ]);
    drain
        .pcollections
        .insert(truncated, descriptor.pcollections[root.input()].clone());
    drain
}

/// A source or sink of a PCollection, and its id. Its payload waits for the endpoint.
pub fn data_port(urn: &str, collection: &str, graph: &mut Graph) -> (String, PTransform) {
    let mut transform = PTransform {
        spec: Some(FunctionSpec {
            urn: urn.to_owned(),
            ..Default::default()
        }),
        ..Default::default()
    };
    let (name, end) = match urn {
        DATA_SOURCE => ("flare_source", &mut transform.outputs),
        _ => ("flare_sink", &mut transform.inputs),
    };
    end.insert("data".to_owned(), collection.to_owned());
    let id = graph.transform_ids.claim(name);
    transform.unique_name.clone_from(&id);
    (id, transform)
}

struct Builder<'a, 'p> {
    graph: &'a mut Graph<'p>,
    ports: &'a HashMap<&'a str, Port>,
    descriptor: ProcessBundleDescriptor,
    port_coders: BTreeMap<String, String>,
    /// The coders that the descriptor names so far.
    coders: Vec<String>,
}

impl Builder<'_, '_> {
    fn add_port(&mut self, urn: &str, collection: &str) -> String {
        let (id, transform) = data_port(urn, collection, self.graph);
        let coder_id = &self.ports[collection].coder_id;
        self.coders.push(coder_id.clone());
        self.port_coders.insert(id.clone(), coder_id.clone());
        self.descriptor.transforms.insert(id.clone(), transform);
        id
    }

    fn add_collection(&mut self, id: &str) {
        self.add_collection_as(id, id, self.graph.coder(id));
    }

    fn add_collection_as(&mut self, id: &str, alias: &str, coder_id: String) {
        let coder_id = java::element_coder(coder_id, &mut self.graph.coders);
        let mut collection = self.graph.collections[id].clone();
        collection.coder_id.clone_from(&coder_id);
        let window_coder_id = self.graph.wire_window_coder(id);
        self.coders.extend([coder_id, window_coder_id.clone()]);
        let windowing = self
            .descriptor
            .windowing_strategies
            .entry(collection.windowing_strategy_id.clone());
        windowing.or_insert_with(|| WindowingStrategy {
            window_coder_id,
            ..self.graph.windowing(id).clone()
        });
        self.descriptor
            .pcollections
            .insert(alias.to_owned(), collection);
    }

    fn add_step(&mut self, step: &Step) -> Result<Vec<SideInput>, PlanError> {
        let mut inputs = step.inputs.clone();
        let mut side_inputs = Vec::new();
        for read in &step.side_inputs {
            side_inputs.push(self.side_input(step, read)?);
            // Under its own id, a side input cannot be taken for the stage's source, which may be the
            // same PCollection. Python would feed it to the parts of a splittable DoFn twice.
            let alias = self.graph.collection_ids.claim("flare_side_input");
            let coder_id = self.graph.wire_coder(&read.collection);
            self.add_collection_as(&read.collection, &alias, coder_id);
            inputs.insert(read.tag.clone(), alias);
        }
        step.outputs
            .values()
            .for_each(|output| self.add_collection(output));
        self.coders.extend_from_slice(&step.payload_coders);
        let transform = PTransform {
            unique_name: step.name.clone(),
            spec: Some(step.spec.clone()),
            inputs,
            outputs: step.outputs.clone(),
            environment_id: step.environment.clone(),
            annotations: step.annotations.clone(),
            ..Default::default()
        };
        self.descriptor
            .transforms
            .insert(step.id.clone(), transform);
        Ok(side_inputs)
    }

    fn side_input(&mut self, step: &Step, read: &SideRead) -> Result<SideInput, PlanError> {
        if read.access == SideInputAccess::Multimap {
            self.graph.key_value(step, &read.collection)?;
        }
        Ok(SideInput {
            transform_id: step.id.clone(),
            side_input_id: read.tag.clone(),
            edge: self.ports[read.collection.as_str()].edge,
            access: read.access,
            bare_windows: self.graph.has_java_window_type(&read.collection),
        })
    }
}

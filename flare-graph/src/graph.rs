//! The pipeline while it is being planned: primitive steps, and the PCollections between them.

use std::collections::{BTreeMap, BTreeSet};

use beam_model_rs::pipeline::{
    Components, FunctionSpec, PCollection, PTransform, WindowingStrategy, is_bounded,
};
use beam_model_rs::urns::standard_coders::GLOBAL_WINDOW;
use beam_model_rs::urns::standard_p_transforms::{
    combine_components as combine, splittable_par_do_components as sdf,
};
use prost::Message;
use prost::bytes::Bytes;

use crate::coders::Coders;
use crate::names::Names;
use crate::{PlanError, SideInputAccess, TestStream, java};

/// Who executes a step.
#[derive(Clone, PartialEq)]
pub enum Role {
    Impulse,
    Flatten,
    Reshuffle,
    GroupByKey,
    TestStream(TestStream),
    SideInputView,
    SideInputGate,
    SortByTime,
    Sdk,
}

/// A transform with no parts.
#[derive(Clone)]
pub struct Step {
    pub id: String,
    pub name: String,
    pub role: Role,
    pub spec: FunctionSpec,
    pub annotations: BTreeMap<String, Bytes>,
    /// May be empty unless the step needs a worker.
    pub environment: String,
    /// Whether a runner step asks a worker about windows.
    pub calls_worker: bool,
    /// Main inputs by tag. Only an Impulse, a TestStream and a Flatten may have other than one.
    pub inputs: BTreeMap<String, String>,
    pub side_inputs: Vec<SideRead>,
    pub outputs: BTreeMap<String, String>,
    /// The PCollections that must be ready before the step runs, besides its main input.
    pub waits_for: BTreeSet<String>,
    /// The side inputs that the main input is held back for, if they turn out to be unbounded.
    pub gated_by: Vec<SideRead>,
    /// Whether the runner keeps each key's elements together, and its state and timers with them.
    pub is_stateful: bool,
    pub is_time_sorted: bool,
    /// The id of the transform that goes ahead of a splittable step in a drain.
    pub truncate_id: Option<String>,
    /// True until boundedness is propagated.
    pub bounded: bool,
    /// Whether the input must come from the store, and not from a step fused before this one.
    pub reads_stored: bool,
    /// The coders that the payload names.
    pub payload_coders: Vec<String>,
}

/// A step's use of a PCollection as a side input.
#[derive(Clone)]
pub struct SideRead {
    pub tag: String,
    pub collection: String,
    pub access: SideInputAccess,
    pub window_mapping_fn: Option<FunctionSpec>,
}

impl Step {
    /// An SDK step with every input as a main input. Nothing is validated yet.
    pub fn new(id: &str, transform: &PTransform) -> Self {
        Self {
            id: id.to_owned(),
            name: name_of(id, transform).to_owned(),
            role: Role::Sdk,
            spec: transform.spec.clone().unwrap_or_default(),
            annotations: transform.annotations.clone(),
            environment: transform.environment_id.clone(),
            inputs: transform.inputs.clone(),
            side_inputs: Vec::new(),
            outputs: transform.outputs.clone(),
            waits_for: BTreeSet::new(),
            calls_worker: false,
            gated_by: Vec::new(),
            is_stateful: false,
            is_time_sorted: false,
            truncate_id: None,
            bounded: true,
            reads_stored: false,
            payload_coders: Vec::new(),
        }
    }

    /// The first main input, or an empty id if there is none.
    pub fn input(&self) -> &str {
        self.inputs.values().next().map_or("", String::as_str)
    }

    pub fn set_input(&mut self, collection: &str) {
        self.inputs
            .values_mut()
            .for_each(|id| collection.clone_into(id));
    }

    /// The first output, or an empty id if there is none.
    pub fn output(&self) -> &str {
        self.outputs.values().next().map_or("", String::as_str)
    }

    /// Every PCollection that must be produced before this step.
    pub fn dependencies(&self) -> impl Iterator<Item = &String> {
        self.inputs.values().chain(&self.waits_for)
    }

    /// Whether the worker may split this step's elements.
    pub fn is_splittable(&self) -> bool {
        self.spec.urn == sdf::PROCESS_SIZED_ELEMENTS_AND_RESTRICTIONS
    }

    /// Whether the step must be the only reader of its stage's source: a worker splits an element
    /// only then, and the runner feeds a stateful step by key.
    pub fn is_sole_reader(&self) -> bool {
        self.is_splittable() || self.is_stateful
    }

    /// The name of the transform that the user wrote.
    ///
    /// FlareDB and Python's optimizer both name a part by adding one segment to that name.
    pub fn user_name(&self) -> &str {
        let is_part = matches!(
            self.spec.urn.as_str(),
            combine::COMBINE_PER_KEY_PRECOMBINE
                | combine::COMBINE_PER_KEY_CONVERT_TO_ACCUMULATORS
                | combine::COMBINE_PER_KEY_MERGE_ACCUMULATORS
                | combine::COMBINE_PER_KEY_EXTRACT_OUTPUTS
                | sdf::PAIR_WITH_RESTRICTION
                | sdf::SPLIT_AND_SIZE_RESTRICTIONS
                | sdf::PROCESS_SIZED_ELEMENTS_AND_RESTRICTIONS
        );
        match self.name.rsplit_once('/') {
            Some((whole, _)) if is_part => whole,
            _ => &self.name,
        }
    }

    /// The name of the output with this tag.
    pub fn output_name(&self, tag: &str) -> String {
        let is_last_part =
            self.is_splittable() || self.spec.urn == combine::COMBINE_PER_KEY_EXTRACT_OUTPUTS;
        let name = if is_last_part {
            self.user_name()
        } else {
            &self.name
        };
        match self.outputs.len() {
            1 => name.to_owned(),
            _ => format!("{name}.{tag}"),
        }
    }

    pub fn payload<M: Message + Default>(&self) -> Result<M, PlanError> {
        M::decode(self.spec.payload.clone())
            .map_err(|error| self.invalid(format!("its payload is malformed: {error}")))
    }

    pub fn invalid(&self, reason: impl ToString) -> PlanError {
        PlanError::invalid(self.user_name(), reason)
    }

    pub fn unsupported(&self, feature: impl ToString) -> PlanError {
        PlanError::unsupported(self.user_name(), feature)
    }
}

/// What to call a transform in front of its author.
pub fn name_of<'a>(id: &'a str, transform: &'a PTransform) -> &'a str {
    if transform.unique_name.is_empty() {
        id
    } else {
        &transform.unique_name
    }
}

/// The components that steps refer to.
pub struct Graph<'a> {
    pub components: &'a Components,
    pub coders: Coders,
    /// The PCollections that were validated or made by a rewrite.
    pub collections: BTreeMap<String, PCollection>,
    pub collection_ids: Names,
    pub transform_ids: Names,
}

impl<'a> Graph<'a> {
    pub fn new(components: &'a Components) -> Self {
        Self {
            components,
            coders: Coders::new(&components.coders),
            collections: BTreeMap::new(),
            collection_ids: Names::taken(components.pcollections.keys()),
            transform_ids: Names::taken(components.transforms.keys()),
        }
    }

    /// Validates a PCollection that the pipeline names. Every other method expects a validated id.
    pub fn check(&mut self, id: &str) -> Result<(), String> {
        let collection = self.components.pcollections.get(id);
        let collection = collection.ok_or_else(|| format!("PCollection {id:?} does not exist"))?;
        let windowing_id = &collection.windowing_strategy_id;
        let windowing = self.components.windowing_strategies.get(windowing_id);
        let windowing = windowing
            .ok_or_else(|| format!("windowing strategy {windowing_id:?} does not exist"))?;
        self.coders.check(&collection.coder_id)?;
        self.coders.check(&windowing.window_coder_id)?;
        self.collections
            .entry(id.to_owned())
            .or_insert_with(|| collection.clone());
        Ok(())
    }

    pub fn coder(&self, collection: &str) -> String {
        self.collections[collection].coder_id.clone()
    }

    pub fn set_coder(&mut self, collection: &str, coder: String) {
        self.collections
            .entry(collection.to_owned())
            .and_modify(|it| it.coder_id = coder);
    }

    pub fn windowing(&self, collection: &str) -> &'a WindowingStrategy {
        &self.components.windowing_strategies[&self.collections[collection].windowing_strategy_id]
    }

    pub fn wire_coder(&mut self, collection: &str) -> String {
        self.coders.wire(&self.collections[collection].coder_id)
    }

    pub fn wire_window_coder(&mut self, collection: &str) -> String {
        let declared = &self.windowing(collection).window_coder_id;
        match self.has_java_window_type(collection) {
            true => java::wire_window(declared, &mut self.coders),
            false => self.coders.wire_window(declared),
        }
    }

    /// Whether a worker leaves the wire coder's framing off these windows in state keys and splits.
    pub fn has_java_window_type(&self, collection: &str) -> bool {
        java::has_own_window_type(self.windowing(collection), &self.coders)
    }

    pub fn is_bounded(&self, collection: &str) -> bool {
        self.collections[collection].is_bounded() != is_bounded::Enum::Unbounded
    }

    /// Refuses a source whose output claims to have windows.
    pub fn expect_global_window(&self, step: &Step, output: &str) -> Result<(), PlanError> {
        match self.is_globally_windowed(output) {
            true => Ok(()),
            false => Err(step.invalid("its output is not in the global window")),
        }
    }

    pub fn is_globally_windowed(&self, collection: &str) -> bool {
        self.coders.urn(&self.windowing(collection).window_coder_id) == GLOBAL_WINDOW
    }

    /// The key and value coders of a step's input, which must be a KV.
    pub fn key_value(&self, step: &Step, input: &str) -> Result<[String; 2], PlanError> {
        let coder = self.coder(input);
        self.coders.key_value(&coder).ok_or_else(|| {
            let urn = self.coders.urn(&coder);
            step.invalid(format!(
                "PCollection {input:?} must have a KV coder, but has {urn:?}"
            ))
        })
    }

    /// Adds a PCollection that is windowed like another. It is unbounded only if what it comes from is.
    pub fn add_collection(&mut self, like: &str, coder_id: String) -> String {
        let id = self.collection_ids.claim("flare_collection");
        let collection = PCollection {
            unique_name: id.clone(),
            coder_id,
            is_bounded: is_bounded::Enum::Bounded.into(),
            ..self.collections[like].clone()
        };
        self.collections.insert(id.clone(), collection);
        id
    }

    /// A step that the pipeline does not have, from one PCollection to another.
    pub fn add_step(&mut self, role: Role, name: String, input: &str, output: &str) -> Step {
        let transform = PTransform {
            unique_name: name,
            inputs: BTreeMap::from([("in".to_owned(), input.to_owned())]),
            outputs: BTreeMap::from([("out".to_owned(), output.to_owned())]),
            ..Default::default()
        };
        Step {
            role,
            ..Step::new(&self.transform_ids.claim("flare_step"), &transform)
        }
    }

    /// A part of `whole` that keeps its payload, side inputs and main input tag.
    pub fn part(&mut self, whole: &Step, name: &str, urn: &str, input: &str, output: &str) -> Step {
        let mut part = Step {
            id: self.transform_ids.claim(&format!("{}/{name}", whole.id)),
            name: format!("{}/{name}", whole.name),
            outputs: BTreeMap::from([("out".to_owned(), output.to_owned())]),
            reads_stored: false,
            ..whole.clone()
        };
        part.spec.urn = urn.to_owned();
        part.set_input(input);
        part
    }
}

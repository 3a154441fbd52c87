//! Builds pipeline protos. A transform's id is its name, and so is the id of its only output.

use beam_model_rs::pipeline::{
    BagStateSpec, Coder, CombinePayload, Components, Environment, FunctionSpec, PCollection,
    PTransform, ParDoPayload, Pipeline, SideInput, StateSpec, TestStreamPayload, TimerFamilySpec,
    WindowingStrategy, is_bounded, merge_status, state_spec, test_stream_payload, time_domain,
};
use beam_model_rs::urns::standard_p_transforms::{composites, primitives};
use beam_model_rs::urns::{self, standard_coders as coders, standard_side_input_types as access};
use flare_graph::{Node, NodeKind, Plan, WorkerStage};
use prost::Message;

pub struct Builder {
    pub components: Components,
    pub roots: Vec<String>,
    pub requirements: Vec<String>,
    /// The environment of the transforms that are added next.
    pub environment: &'static str,
    /// The windowing strategy of the PCollections that are added next.
    pub windowing: &'static str,
}

pub fn spec(urn: &str) -> Option<FunctionSpec> {
    Some(FunctionSpec {
        urn: urn.to_owned(),
        ..Default::default()
    })
}

pub fn node<'a>(plan: &'a Plan, name: &str) -> &'a Node {
    plan.nodes.iter().find(|node| node.name == name).unwrap()
}

pub fn stage<'a>(plan: &'a Plan, name: &str) -> &'a WorkerStage {
    match &node(plan, name).kind {
        NodeKind::Worker(stage) => stage,
        other => panic!("{name} is {other:?}"),
    }
}

impl Builder {
    /// Only an Impulse, `start`.
    pub fn new() -> Self {
        let mut builder = Self::empty();
        builder
            .add("start", primitives::IMPULSE, &[], "bytes")
            .environment_id
            .clear();
        builder
    }

    pub fn empty() -> Self {
        let mut builder = Self {
            components: Components::default(),
            roots: Vec::new(),
            requirements: Vec::new(),
            environment: "java",
            windowing: "global",
        };
        builder.coder("bytes", coders::BYTES, &[]);
        builder.coder("string", coders::STRING_UTF8, &[]);
        builder.coder("int", coders::VARINT, &[]);
        builder.coder("ints", coders::ITERABLE, &["int"]);
        builder.coder("kv", coders::KV, &["string", "int"]);
        builder.coder("groups", coders::KV, &["string", "ints"]);
        builder.coder("pickle", "beam:coder:pickle:v1", &[]);
        builder
            .coder("other_pickle", "beam:coder:pickle:v1", &[])
            .spec
            .as_mut()
            .unwrap()
            .payload = "other".into();
        builder.coder("kv_pickle", coders::KV, &["pickle", "pickle"]);
        builder.coder("global", coders::GLOBAL_WINDOW, &[]);
        builder.coder("interval", coders::INTERVAL_WINDOW, &[]);

        for (id, window_fn, coder) in [
            ("global", urns::global_windows_payload::PROPERTIES, "global"),
            ("fixed", urns::fixed_windows_payload::PROPERTIES, "interval"),
            (
                "sessions",
                urns::session_windows_payload::PROPERTIES,
                "interval",
            ),
            (
                "python_windows",
                "beam:window_fn:pickled_python:v1",
                "pickle",
            ),
            (
                "java_windows",
                "beam:window_fn:serialized_java:v1",
                "pickle",
            ),
        ] {
            let strategy = builder.strategy(id);
            strategy.window_fn = spec(window_fn);
            strategy.window_coder_id = coder.to_owned();
            strategy.environment_id = "java".to_owned();
            strategy.set_merge_status(merge_status::Enum::NonMerging);
        }
        *builder.strategy("java_merging") = builder.strategy("java_windows").clone();
        for id in ["sessions", "java_merging"] {
            builder
                .strategy(id)
                .set_merge_status(merge_status::Enum::NeedsMerge);
        }

        for (id, capability) in [
            ("java", coders::STATE_BACKED_ITERABLE),
            ("python", coders::KV),
        ] {
            let environment = Environment {
                payload: id.into(),
                capabilities: vec![capability.to_owned()],
                ..Default::default()
            };
            builder
                .components
                .environments
                .insert(id.to_owned(), environment);
        }
        builder
    }

    pub fn build(&self) -> Pipeline {
        Pipeline {
            components: Some(self.components.clone()),
            root_transform_ids: self.roots.clone(),
            requirements: self.requirements.clone(),
            ..Default::default()
        }
    }

    pub fn plan(&self) -> Plan {
        let plan = flare_graph::plan(&self.build()).unwrap();
        crate::guarantees::assert_guarantees(&plan);
        plan
    }

    pub fn coder(&mut self, id: &str, urn: &str, components: &[&str]) -> &mut Coder {
        let coder = self.components.coders.entry(id.to_owned()).or_default();
        coder.spec = spec(urn);
        coder.component_coder_ids = components.iter().map(|&id| id.to_owned()).collect();
        coder
    }

    pub fn strategy(&mut self, id: &str) -> &mut WindowingStrategy {
        self.components
            .windowing_strategies
            .entry(id.to_owned())
            .or_default()
    }

    pub fn transform(&mut self, id: &str) -> &mut PTransform {
        self.components.transforms.entry(id.to_owned()).or_default()
    }

    pub fn collection(&mut self, id: &str) -> &mut PCollection {
        self.components
            .pcollections
            .entry(id.to_owned())
            .or_default()
    }

    /// A root transform with no outputs.
    pub fn sink(&mut self, name: &str, urn: &str, inputs: &[&str]) -> &mut PTransform {
        self.roots.push(name.to_owned());
        let environment = self.environment;
        let transform = self.transform(name);
        transform.unique_name = name.to_owned();
        transform.spec = spec(urn);
        transform.environment_id = environment.to_owned();
        transform.inputs = inputs
            .iter()
            .enumerate()
            .map(|(i, &id)| (format!("i{i}"), id.to_owned()))
            .collect();
        transform
    }

    /// A root transform with one output.
    pub fn add(&mut self, name: &str, urn: &str, inputs: &[&str], coder: &str) -> &mut PTransform {
        self.sink(name, urn, inputs);
        self.output(name, name, coder);
        self.transform(name)
    }

    pub fn output(&mut self, transform: &str, id: &str, coder: &str) {
        let windowing = self.windowing;
        let collection = self.collection(id);
        collection.coder_id = coder.to_owned();
        collection.windowing_strategy_id = windowing.to_owned();
        self.transform(transform)
            .outputs
            .insert(id.to_owned(), id.to_owned());
    }

    pub fn par_do(&mut self, name: &str, input: &str, coder: &str) {
        self.add(name, primitives::PAR_DO, &[input], coder);
        self.edit_par_do(name, |payload| payload.do_fn = spec("do_fn"));
    }

    pub fn edit_par_do(&mut self, name: &str, edit: impl FnOnce(&mut ParDoPayload)) {
        let spec = self.transform(name).spec.as_mut().unwrap();
        let mut payload = ParDoPayload::decode(spec.payload.clone()).unwrap();
        edit(&mut payload);
        spec.payload = payload.encode_to_vec().into();
    }

    pub fn splittable(&mut self, name: &str, input: &str, coder: &str) {
        self.par_do(name, input, coder);
        self.edit_par_do(name, |payload| {
            payload.restriction_coder_id = "pickle".to_owned()
        });
    }

    /// A splittable DoFn whose output is marked unbounded.
    pub fn endless(&mut self, name: &str, input: &str, coder: &str) {
        self.splittable(name, input, coder);
        self.mark_unbounded(name);
    }

    pub fn mark_unbounded(&mut self, id: &str) {
        self.collection(id)
            .set_is_bounded(is_bounded::Enum::Unbounded);
    }

    /// A ParDo with a bag and an event-time timer.
    pub fn stateful(&mut self, name: &str, input: &str, coder: &str) {
        self.par_do(name, input, coder);
        let bag = StateSpec {
            protocol: spec(urns::standard_user_state_types::BAG),
            spec: Some(state_spec::Spec::BagSpec(BagStateSpec {
                element_coder_id: "other_pickle".to_owned(),
            })),
        };
        self.edit_par_do(name, |payload| {
            drop(payload.state_specs.insert("bag".to_owned(), bag))
        });
        self.timer(name, "flush", time_domain::Enum::EventTime);
    }

    pub fn timer(&mut self, name: &str, family: &str, domain: time_domain::Enum) {
        let timer = TimerFamilySpec {
            time_domain: domain.into(),
            timer_family_coder_id: "pickle".to_owned(),
        };
        self.edit_par_do(name, |payload| {
            drop(payload.timer_family_specs.insert(family.to_owned(), timer))
        });
    }

    /// A TestStream whose elements are in the coder "pickle".
    pub fn test_stream(
        &mut self,
        name: &str,
        coder: &str,
        events: Vec<test_stream_payload::event::Event>,
    ) {
        let events = events
            .into_iter()
            .map(|event| test_stream_payload::Event { event: Some(event) });
        let payload = TestStreamPayload {
            coder_id: "pickle".to_owned(),
            events: events.collect(),
            endpoint: Some(Default::default()),
        };
        let transform = self.add(name, primitives::TEST_STREAM, &[], coder);
        transform.spec.as_mut().unwrap().payload = payload.encode_to_vec().into();
    }

    pub fn side_input(&mut self, name: &str, collection: &str) {
        self.side_input_as(name, collection, access::ITERABLE);
    }

    pub fn side_input_as(&mut self, name: &str, collection: &str, access: &str) {
        let tag = format!("side_{collection}");
        self.transform(name)
            .inputs
            .insert(tag.clone(), collection.to_owned());
        let side_input = SideInput {
            access_pattern: spec(access),
            window_mapping_fn: spec("mapping_fn"),
            ..Default::default()
        };
        self.edit_par_do(name, |payload| {
            drop(payload.side_inputs.insert(tag, side_input))
        });
    }

    pub fn group(&mut self, name: &str, input: &str) {
        self.add(name, primitives::GROUP_BY_KEY, &[input], "groups")
            .environment_id
            .clear();
    }

    pub fn flatten(&mut self, name: &str, inputs: &[&str], coder: &str) {
        self.add(name, primitives::FLATTEN, inputs, coder);
    }

    /// Makes root transforms into the parts of another.
    pub fn nest(&mut self, parent: &str, parts: &[&str]) {
        self.roots.retain(|id| !parts.contains(&id.as_str()));
        self.transform(parent)
            .subtransforms
            .extend(parts.iter().map(|&id| id.to_owned()));
    }

    /// A per-key combine with no parts.
    pub fn bare_combine(&mut self, name: &str, input: &str) {
        let payload = CombinePayload {
            combine_fn: spec("combine_fn"),
            accumulator_coder_id: "pickle".to_owned(),
        };
        let transform = self.add(name, composites::COMBINE_PER_KEY, &[input], "kv");
        transform.spec.as_mut().unwrap().payload = payload.encode_to_vec().into();
    }

    /// A per-key combine as the SDKs build it: a GroupByKey, then a ParDo.
    pub fn combine(&mut self, name: &str, input: &str) {
        let (group, values) = (format!("{name}/GroupByKey"), format!("{name}/Values"));
        self.bare_combine(name, input);
        self.group(&group, input);
        self.par_do(&values, &group, "kv");
        self.transform(&values).outputs = self.transform(name).outputs.clone();
        self.nest(name, &[&group, &values]);
    }
}

//! The coders that a worker finds in a stage's descriptor.

use beam_model_rs::fn_execution::{ProcessBundleDescriptor, RemoteGrpcPort};
use beam_model_rs::pipeline::{ApiServiceDescriptor, FunctionSpec, ParDoPayload};
use beam_model_rs::urns::standard_coders::CUSTOM_WINDOW;
use beam_model_rs::urns::standard_p_transforms::splittable_par_do_components::TRUNCATE_SIZED_RESTRICTION;
use flare_coders::{Coder, ElementCoder};
use flare_graph::WorkerStage;
use prost::Message;

use crate::builder::{Builder, stage};

pub fn endpoint() -> ApiServiceDescriptor {
    ApiServiceDescriptor {
        url: "localhost:1".to_owned(),
        authentication: None,
    }
}

/// A stage's descriptor, read as a worker reads it.
pub struct Descriptor(pub ProcessBundleDescriptor);

impl Descriptor {
    pub fn of(stage: &WorkerStage) -> Self {
        let descriptor = stage.descriptor(&endpoint());
        assert_eq!(descriptor.state_api_service_descriptor, Some(endpoint()));
        Self(descriptor)
    }

    pub fn coder(&self, id: &str) -> Coder {
        Coder::from_proto(id, &self.0.coders).unwrap()
    }

    pub fn spec(&self, transform: &str) -> &FunctionSpec {
        self.0.transforms[transform].spec.as_ref().unwrap()
    }

    pub fn par_do(&self, transform: &str) -> ParDoPayload {
        ParDoPayload::decode(self.spec(transform).payload.clone()).unwrap()
    }

    pub fn port_coder(&self, transform: &str) -> ElementCoder {
        let payload = self.spec(transform).payload.clone();
        let port = RemoteGrpcPort::decode(payload).unwrap();
        assert_eq!(port.api_service_descriptor, Some(endpoint()));
        match self.coder(&port.coder_id) {
            Coder::WindowedValue { value, window } => ElementCoder {
                value: *value,
                window: *window,
            },
            other => panic!("{transform} has the coder {other}"),
        }
    }

    pub fn collection_coder(&self, id: &str) -> ElementCoder {
        let collection = &self.0.pcollections[id];
        let windowing = &self.0.windowing_strategies[&collection.windowing_strategy_id];
        ElementCoder {
            value: self.coder(&collection.coder_id),
            window: self.coder(&windowing.window_coder_id),
        }
    }
}

#[test]
fn ports_have_wire_coders_and_pcollections_keep_their_own() {
    let mut p = Builder::new();
    p.par_do("a", "start", "kv_pickle");
    p.group("group", "a");
    p.par_do("b", "group", "kv");
    let plan = p.plan();

    let pickle = || {
        Box::new(Coder::Unknown {
            urn: "beam:coder:pickle:v1".to_owned(),
        })
    };
    let prefixed = || Box::new(Coder::LengthPrefix(pickle()));
    let (writer, reader) = (stage(&plan, "a"), stage(&plan, "b"));
    let descriptor = Descriptor::of(writer);
    assert_eq!(
        descriptor.port_coder(&writer.sinks[0].0).value,
        Coder::Kv(prefixed(), prefixed())
    );
    assert_eq!(
        descriptor.collection_coder("a").value,
        Coder::Kv(pickle(), pickle())
    );

    // Java can build a state-backed iterable coder only for a port.
    let descriptor = Descriptor::of(reader);
    let paged = Coder::StateBackedIterable(prefixed());
    assert_eq!(
        descriptor.port_coder(&reader.source_id).value,
        Coder::Kv(prefixed(), paged.into())
    );
    assert_eq!(
        descriptor.collection_coder("group").value,
        Coder::Kv(pickle(), Coder::Iterable(pickle()).into())
    );
}

#[test]
fn coders_that_only_a_payload_names_are_included() {
    let mut p = Builder::new();
    p.par_do("a", "start", "kv");
    p.splittable("read", "a", "kv");
    p.edit_par_do("read", |payload| {
        payload.restriction_coder_id = "second_int".to_owned()
    });
    p.components
        .coders
        .insert("second_int".to_owned(), p.components.coders["int"].clone());
    let coders = Descriptor::of(stage(&p.plan(), "read/Process")).0.coders;
    assert!(coders.contains_key("second_int"));
    assert!(!coders.contains_key("pickle"));
}

#[test]
fn java_asks_for_custom_windows_without_their_prefixes() {
    let stored = b"\x80\0\0\0\0\0\0\x09\x0b\x80\0\0\0\0\0\0\x09abc";
    for (windowing, expected) in [
        ("java_windows", &b"abc"[..]),
        ("python_windows", stored),
        ("fixed", stored),
    ] {
        let mut p = Builder::new();
        p.windowing = windowing;
        p.par_do("a", "start", "kv");
        p.stateful("b", "a", "kv");
        p.side_input("b", "a");
        let plan = p.plan();
        let stage = stage(&plan, "b");
        assert_eq!(stage.side_inputs[0].window_key(stored), expected);
        assert_eq!(
            stage.stateful.as_ref().unwrap().window_key(stored),
            expected
        );
    }
}

#[test]
fn a_java_window_coder_is_framed_whole_even_if_it_has_a_timestamp_of_its_own() {
    let mut p = Builder::new();
    p.coder("prefixing", CUSTOM_WINDOW, &["interval"]);
    p.strategy("java_windows").window_coder_id = "prefixing".to_owned();
    p.windowing = "java_windows";
    p.par_do("a", "start", "kv");
    p.par_do("b", "a", "kv");
    p.side_input("b", "a");
    let prefixing = |inner: Coder| Coder::CustomWindow(inner.into());
    let declared = prefixing(Coder::IntervalWindow);
    assert_eq!(
        p.plan().edges[1].coder.window,
        prefixing(Coder::LengthPrefix(prefixing(declared).into()))
    );
}

#[test]
fn a_root_in_a_bare_java_window_gets_its_framing_back() {
    let mut p = Builder::new();
    p.windowing = "java_windows";
    p.par_do("a", "start", "kv");
    p.splittable("read", "a", "kv");
    let plan = p.plan();
    let splittable = stage(&plan, "read/Process").splittable.as_ref().unwrap();
    assert!(splittable.bare_windows);

    let windows = [&b"END TIME\x0bEND TIMEone"[..], b"END TIME\x0bEND TIMEtwo"];
    let root = |window: &[u8]| [b"ITS TIME\0\0\0\x01", window, b"\x0fvalue"].concat();
    assert_eq!(
        splittable.frame_root(&root(b"two"), windows),
        Some(root(windows[1]))
    );
    assert_eq!(splittable.frame_root(&root(b"six"), windows), None);
    assert_eq!(splittable.frame_root(b"short", windows), None);
}

#[test]
fn only_an_unbounded_splittable_stage_truncates_in_a_drain() {
    let mut p = Builder::new();
    p.splittable("finite", "start", "kv");
    p.endless("endless", "start", "kv");
    p.side_input("endless", "finite");
    let plan = p.plan();
    assert_eq!(
        stage(&plan, "finite/Process").drain_descriptor(&endpoint()),
        None
    );

    let stage = stage(&plan, "endless/Process");
    let drain = stage.drain_descriptor(&endpoint()).unwrap();
    let [source, truncate, process] = [
        &*stage.source_id,
        "endless/Process/Truncate",
        "endless/Process",
    ]
    .map(|id| &drain.transforms[id]);
    assert_eq!(
        truncate.spec.as_ref().unwrap().urn,
        TRUNCATE_SIZED_RESTRICTION
    );
    assert_eq!(truncate.inputs["i0"], source.outputs["data"]);
    assert_eq!(process.inputs["i0"], truncate.outputs["out"]);
    assert_eq!(plan.step_name("endless/Process/Truncate"), Some("endless"));
    let readers = stage.side_inputs.iter().map(|side| &side.transform_id);
    assert!(readers.eq(["endless/Process", "endless/Process/Truncate"]));
}

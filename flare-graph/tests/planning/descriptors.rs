//! The coders that a worker finds in a stage's descriptor.

use beam_model_rs::fn_execution::{ProcessBundleDescriptor, RemoteGrpcPort};
use beam_model_rs::pipeline::ApiServiceDescriptor;
use flare_coders::{Coder, ElementCoder};
use flare_graph::{NodeKind, Plan, WorkerStage};
use prost::Message;

use crate::builder::Builder;

fn endpoint() -> ApiServiceDescriptor {
    ApiServiceDescriptor {
        url: "localhost:1".to_owned(),
        authentication: None,
    }
}

fn stage<'a>(plan: &'a Plan, name: &str) -> &'a WorkerStage {
    match &plan
        .nodes
        .iter()
        .find(|node| node.name == name)
        .unwrap()
        .kind
    {
        NodeKind::Worker(stage) => stage,
        other => panic!("{name} is {other:?}"),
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

    fn coder(&self, id: &str) -> Coder {
        Coder::from_proto(id, &self.0.coders).unwrap()
    }

    pub fn port_coder(&self, transform: &str) -> ElementCoder {
        let payload = self.0.transforms[transform].spec.clone().unwrap().payload;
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
    let stored = b"\x80\0\0\0\0\0\0\x09\x03abc";
    for (windowing, expected) in [
        ("java_windows", &b"abc"[..]),
        ("python_windows", stored),
        ("fixed", stored),
    ] {
        let mut p = Builder::new();
        p.windowing = windowing;
        p.par_do("a", "start", "kv");
        p.par_do("b", "a", "kv");
        p.side_input("b", "a");
        assert_eq!(
            stage(&p.plan(), "b").side_inputs[0].window_key(stored),
            expected
        );
    }
}

//! Malformed and unsupported pipelines are refused, naming the transform.

use beam_model_rs::urns::standard_coders::KV;
use beam_model_rs::urns::standard_p_transforms::deprecated_primitives;
use beam_model_rs::urns::standard_side_input_types::MULTIMAP;

use crate::builder::Builder;
use crate::check;

/// A sound pipeline, `start` into `a` into `b`, after an edit.
fn with<T>(edit: impl FnOnce(&mut Builder) -> T) -> Builder {
    let mut p = Builder::new();
    p.par_do("a", "start", "kv");
    p.par_do("b", "a", "string");
    edit(&mut p);
    p
}

#[test]
fn dangling_ids() {
    check!(with(|p| p.roots.push("gone".into())), @r#"the pipeline is invalid: its transform "gone" does not exist"#);
    check!(with(|p| p.roots.clear()), @"the pipeline is invalid: none of its transforms is a root");
    check!(with(|p| p.nest("b", &["gone"])), @r#"transform "b" is invalid: its transform "gone" does not exist"#);
    check!(with(|p| p.par_do("c", "gone", "kv")), @r#"transform "c" is invalid: PCollection "gone" does not exist"#);
    check!(with(|p| p.par_do("c", "b", "gone")), @r#"transform "c" is invalid: coder "gone" does not exist"#);
    check!(with(|p| p.components.coders.remove("int")), @r#"transform "a" is invalid: coder "int" does not exist"#);
    check!(with(|p| p.collection("b").windowing_strategy_id = "gone".into()), @r#"transform "b" is invalid: windowing strategy "gone" does not exist"#);
    check!(with(|p| p.transform("b").environment_id = "gone".into()), @r#"transform "b" is invalid: environment "gone" does not exist"#);
    check!(with(|p| p.transform("b").environment_id.clear()), @r#"transform "b" is invalid: it has no environment"#);
    check!(with(|p| p.edit_par_do("b", |it| it.restriction_coder_id = "gone".into())), @r#"transform "b" is invalid: coder "gone" does not exist"#);
}

#[test]
fn broken_structure() {
    check!(with(|p| p.transform("b").subtransforms.push("b".into())), @r#"transform "b" is invalid: it contains itself"#);
    check!(with(|p| p.side_input("b", "b")), @r#"transform "b" is invalid: it depends on its own output"#);
    check!(with(|p| (p.par_do("behind", "b", "kv"), p.roots.reverse(), p.side_input("a", "b"))), @r#"transform "b" is invalid: it depends on its own output"#);
    check!(with(|p| p.roots.retain(|id| id != "a")), @r#"transform "b" is invalid: nothing produces its input "a""#);
    check!(with(|p| p.output("b", "a", "kv")), @r#"transform "b" is invalid: its output "a" is also produced by "a""#);
    check!(with(|p| p.transform("b").inputs.insert("extra".into(), "start".into())), @r#"transform "b" is invalid: it has 2 main input(s) and 1 output(s), not 1 and 1"#);
    check!(with(|p| p.transform("start").outputs.clear()), @r#"transform "start" is invalid: it has 0 main input(s) and 0 output(s), not 0 and 1"#);
    check!(with(|p| p.transform("b").spec = None), @r#"transform "b" is invalid: it has outputs, but nothing that computes them"#);
}

#[test]
fn bad_payloads() {
    check!(with(|p| p.transform("b").spec.as_mut().unwrap().payload = "\n\x7f".into()), @r#"transform "b" is invalid: its payload is malformed: failed to decode Protobuf message: ParDoPayload.do_fn: buffer underflow"#);
    check!(with(|p| p.edit_par_do("b", |it| it.do_fn = None)), @r#"transform "b" is invalid: its payload has no DoFn"#);
    check!(with(|p| (p.side_input("b", "start"), p.transform("b").inputs.remove("side_start"))), @r#"transform "b" is invalid: its side input "side_start" is not among its inputs"#);
}

#[test]
fn wrong_coders() {
    check!(with(|p| p.group("group", "b")), @r#"transform "group" is invalid: PCollection "b" must have a KV coder, but has "beam:coder:string_utf8:v1""#);
    check!(with(|p| p.combine("sum", "b")), @r#"transform "sum" is invalid: PCollection "b" must have a KV coder, but has "beam:coder:string_utf8:v1""#);
    check!(with(|p| p.side_input_as("b", "start", MULTIMAP)), @r#"transform "b" is invalid: PCollection "start" must have a KV coder, but has "beam:coder:bytes:v1""#);
    check!(with(|p| p.coder("kv", KV, &["string"]).clone()), @r#"transform "a" is invalid: coder `kv` has 1 components instead of 2"#);
    check!(with(|p| p.coder("kv", "example:coder", &["kv"]).clone()), @r#"transform "a" is invalid: coder "kv" contains itself or is nested too deeply"#);
    check!(with(|p| (p.windowing = "fixed", p.group("group", "a"))), @r#"transform "group" is invalid: its input and output have different window coders"#);
    check!(with(|p| p.collection("start").windowing_strategy_id = "fixed".into()), @r#"transform "start" is invalid: its output is not in the global window"#);
}

#[test]
fn missing_features() {
    check!(with(|p| p.requirements.push("example:requirement".into())), @r#"the pipeline needs the requirement "example:requirement", which FlareDB does not support"#);
    check!(with(|p| p.add("c", "example:primitive", &["b"], "kv").environment_id.clear()), @r#"transform "c" needs the primitive "example:primitive", which FlareDB does not support"#);
    check!(with(|p| p.add("c", deprecated_primitives::READ, &[], "kv").clone()), @r#"transform "c" needs the deprecated Read primitive (the use_deprecated_read experiment), which FlareDB does not support"#);
    check!(with(|p| p.side_input_as("b", "start", "example:access")), @r#"transform "b" needs the side input access pattern "example:access", which FlareDB does not support"#);
}

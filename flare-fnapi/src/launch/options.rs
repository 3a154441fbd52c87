//! Reading pipeline options, and writing them as the JSON that workers load.

use prost_types::{Struct, Value, value::Kind};
use serde_json::Value as Json;

/// A job's pipeline options, by their snake-case names.
#[derive(Clone)]
pub(super) struct Options(pub Struct);

impl Options {
    pub fn get(&self, name: &str) -> Option<Json> {
        self.0.fields.get(&urn(name)).map(value_to_json)
    }

    pub fn set(&mut self, name: &str, value: impl Into<Value>) {
        self.0.fields.insert(urn(name), value.into());
    }

    /// A list of strings, or `None` when the option is not set.
    pub fn strings(&self, name: &str) -> Option<Vec<String>> {
        serde_json::from_value(self.get(name)?).ok()
    }

    /// The value of `--experiments=name=value`; empty when the experiment has no value.
    pub fn experiment(&self, name: &str) -> Option<String> {
        self.strings("experiments")?.iter().find_map(|experiment| {
            let (key, value) = experiment.split_once('=').unwrap_or((experiment, ""));
            (key == name).then(|| value.to_owned())
        })
    }

    pub fn add_experiment(&mut self, name: &str) {
        let others = self.strings("experiments").into_iter().flatten();
        let all = others.map(Value::from).chain([name.into()]);
        self.set("experiments", Vec::from_iter(all));
    }

    /// All options on one line, so that a worker that prints them prints one line to drop.
    pub fn to_json(&self) -> String {
        struct_to_json(&self.0).to_string()
    }
}

fn urn(name: &str) -> String {
    format!("beam:option:{name}:v1")
}

fn struct_to_json(object: &Struct) -> Json {
    let fields = object.fields.iter();
    Json::Object(fields.map(|(k, v)| (k.clone(), value_to_json(v))).collect())
}

fn value_to_json(value: &Value) -> Json {
    match &value.kind {
        None | Some(Kind::NullValue(_)) => Json::Null,
        Some(Kind::BoolValue(flag)) => (*flag).into(),
        // Go refuses to read `4.0` into an integer option.
        Some(Kind::NumberValue(number)) if *number == (*number as i64) as f64 => {
            (*number as i64).into()
        }
        Some(Kind::NumberValue(number)) => (*number).into(),
        Some(Kind::StringValue(text)) => text.as_str().into(),
        Some(Kind::ListValue(list)) => list.values.iter().map(value_to_json).collect(),
        Some(Kind::StructValue(object)) => struct_to_json(object),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_added_experiment_joins_the_others() {
        let mut options = Options(Struct::default());
        options.add_experiment("a=1");
        options.add_experiment("b");
        assert_eq!(options.strings("experiments").unwrap(), ["a=1", "b"]);
    }
}

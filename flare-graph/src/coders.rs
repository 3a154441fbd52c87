//! The pipeline's coders, and the wire coders that the runner derives from them.

use std::collections::{BTreeMap, HashMap};

use beam_model_rs::pipeline::{self, FunctionSpec};
use beam_model_rs::urns::standard_coders as urn;
use flare_coders::Coder;
use prost::Message;

use crate::names::Names;

/// Far deeper than real coders nest. It also ends the walk of a coder that contains itself.
const MAX_DEPTH: usize = 64;

/// A coder table that only grows: a coder is shared, so editing one would change other PCollections.
///
/// Every id that a method returns is canonical: two of them are equal if the coders are.
pub struct Coders {
    protos: BTreeMap<String, pipeline::Coder>,
    ids: Names,
    canonical: HashMap<String, String>,
    by_content: HashMap<Vec<u8>, String>,
    wire: HashMap<String, String>,
}

impl Coders {
    pub fn new(protos: &BTreeMap<String, pipeline::Coder>) -> Self {
        Self {
            protos: protos.clone(),
            ids: Names::taken(protos.keys()),
            canonical: HashMap::new(),
            by_content: HashMap::new(),
            wire: HashMap::new(),
        }
    }

    /// Validates a coder that the pipeline names. Every other method expects a validated id.
    pub fn check(&mut self, id: &str) -> Result<String, String> {
        self.check_nested(id, 0)
    }

    fn check_nested(&mut self, id: &str, depth: usize) -> Result<String, String> {
        if let Some(canonical) = self.canonical.get(id) {
            return Ok(canonical.clone());
        }
        if depth > MAX_DEPTH {
            return Err(format!(
                "coder {id:?} contains itself or is nested too deeply"
            ));
        }
        let mut content = self
            .protos
            .get(id)
            .ok_or_else(|| format!("coder {id:?} does not exist"))?
            .clone();
        for component in &mut content.component_coder_ids {
            *component = self.check_nested(component, depth + 1)?;
        }
        self.parse(id)?;
        let canonical = self
            .by_content
            .entry(content.encode_to_vec())
            .or_insert_with(|| id.to_owned());
        self.canonical.insert(id.to_owned(), canonical.clone());
        Ok(canonical.clone())
    }

    pub fn parse(&self, id: &str) -> Result<Coder, String> {
        Coder::from_proto(id, &self.protos).map_err(|error| error.to_string())
    }

    pub fn urn(&self, id: &str) -> &str {
        self.protos[id].spec.as_ref().map_or("", |spec| &spec.urn)
    }

    fn components(&self, id: &str) -> Vec<String> {
        let components = &self.protos[id].component_coder_ids;
        components
            .iter()
            .map(|component| self.canonical[component].clone())
            .collect()
    }

    /// The key and value coders of a KV coder.
    pub fn key_value(&self, id: &str) -> Option<[String; 2]> {
        self.components(id)
            .try_into()
            .ok()
            .filter(|_| self.urn(id) == urn::KV)
    }

    /// The standard coder `urn` over these components.
    pub fn compose(&mut self, urn: &str, components: &[impl AsRef<str>]) -> String {
        let content = pipeline::Coder {
            spec: Some(FunctionSpec {
                urn: urn.to_owned(),
                ..Default::default()
            }),
            component_coder_ids: components
                .iter()
                .map(|id| self.canonical[id.as_ref()].clone())
                .collect(),
        };
        let id = self
            .by_content
            .entry(content.encode_to_vec())
            .or_insert_with(|| {
                let id = self.ids.claim("flare_coder");
                self.canonical.insert(id.clone(), id.clone());
                self.protos.insert(id.clone(), content);
                id
            });
        id.clone()
    }

    /// The standard coder `urn`, which has no components.
    pub fn atom(&mut self, urn: &str) -> String {
        self.compose(urn, &[""; 0])
    }

    /// `KV<key, sequence<value>>`, where `sequence` is one of the iterable coders.
    pub fn grouped(&mut self, key: &str, sequence: &str, value: &str) -> String {
        let values = self.compose(sequence, &[value]);
        self.compose(urn::KV, &[key, &values])
    }

    /// The coder with a length prefix on each part whose end the runner could not find otherwise.
    ///
    /// Rows get one too. Skipping a length is faster than walking the fields, and does not depend
    /// on how an SDK encodes its own logical types.
    pub fn wire(&mut self, id: &str) -> String {
        if let Some(wire) = self.wire.get(id) {
            return wire.clone();
        }
        let wire = match self.urn(id).to_owned().as_str() {
            urn::BYTES
            | urn::STRING_UTF8
            | urn::BOOL
            | urn::VARINT
            | urn::DOUBLE
            | urn::LENGTH_PREFIX
            | urn::GLOBAL_WINDOW
            | urn::INTERVAL_WINDOW => self.canonical[id].clone(),
            structure @ (urn::KV | urn::ITERABLE | urn::NULLABLE | urn::CUSTOM_WINDOW) => {
                let components: Vec<_> =
                    self.components(id).iter().map(|id| self.wire(id)).collect();
                self.compose(structure, &components)
            }
            _ => self.compose(urn::LENGTH_PREFIX, &[id]),
        };
        self.wire.insert(id.to_owned(), wire.clone());
        wire
    }

    /// The wire form of a window coder, from which the runner can also read the window's end.
    pub fn wire_window(&mut self, id: &str) -> String {
        let wire = self.wire(id);
        match self.urn(&wire) {
            urn::GLOBAL_WINDOW | urn::INTERVAL_WINDOW | urn::CUSTOM_WINDOW => wire,
            _ => self.compose(urn::CUSTOM_WINDOW, &[wire]),
        }
    }

    /// Whether every SDK knows all the parts of a coder.
    pub fn is_standard(&self, id: &str) -> bool {
        let parts = self.closure(vec![id.to_owned()]);
        !parts
            .keys()
            .any(|id| matches!(self.parse(id), Ok(Coder::Unknown { .. })))
    }

    /// These coders and all that they are made of.
    pub fn closure(&self, mut ids: Vec<String>) -> BTreeMap<String, pipeline::Coder> {
        let mut found = BTreeMap::new();
        while let Some(id) = ids.pop() {
            found.entry(id).or_insert_with_key(|id| {
                let coder = &self.protos[id];
                ids.extend_from_slice(&coder.component_coder_ids);
                coder.clone()
            });
        }
        found
    }
}

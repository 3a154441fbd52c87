//! Builds a [`Coder`] from a pipeline's coder protos.

use std::collections::BTreeMap;

use beam_model_rs::pipeline;
use beam_model_rs::urns::standard_coders as urns;
use prost::Message;

use crate::error::{CoderError, Result};
use crate::framing::Header;
use crate::{Coder, RowSchema};

/// Bounds the recursion of everything that walks a coder.
const MAX_DEPTH: usize = 64;
/// Components may be shared, so a few protos can describe an enormous tree.
const MAX_SIZE: usize = 1 << 24;
/// What a coder counts for in [`MAX_SIZE`], besides its spec.
const NODE_SIZE: usize = 256;

impl Coder {
    /// Resolves the coder `id` and its components.
    ///
    /// A coder that is not standard, or a row whose layout depends on the SDK that writes it,
    /// is [`Coder::Unknown`].
    pub fn from_proto(id: &str, coders: &BTreeMap<String, pipeline::Coder>) -> Result<Self> {
        let mut resolver = Resolver {
            coders,
            path: Vec::new(),
            size: 0,
        };
        resolver.resolve(id)
    }
}

struct Resolver<'a> {
    coders: &'a BTreeMap<String, pipeline::Coder>,
    /// The coders whose components are being resolved, outermost first.
    path: Vec<&'a str>,
    size: usize,
}

impl<'a> Resolver<'a> {
    fn resolve(&mut self, id: &'a str) -> Result<Coder> {
        let proto = self.coders.get(id);
        let proto = proto.ok_or_else(|| invalid(id, "is not defined"))?;
        self.size += NODE_SIZE + proto.encoded_len();
        if self.size > MAX_SIZE {
            return Err(invalid(self.path.first().unwrap_or(&id), "is too large"));
        }
        let spec = proto.spec.as_ref().filter(|spec| !spec.urn.is_empty());
        let spec = spec.ok_or_else(|| invalid(id, "has no URN"))?;
        let unknown = || Coder::Unknown {
            urn: spec.urn.clone(),
        };
        let row = |schema: Option<pipeline::Schema>| {
            let schema = schema.as_ref().and_then(RowSchema::from_proto);
            let schema = schema.filter(RowSchema::is_portable);
            schema.map_or_else(unknown, Coder::Row)
        };
        let leaf = |this: &mut Self, coder| this.components(id, proto).map(|[]| coder);
        let wrapper = |this: &mut Self, wrap: fn(Box<Coder>) -> Coder| {
            this.components(id, proto).map(|[inner]| wrap(inner))
        };
        Ok(match spec.urn.as_str() {
            urns::BYTES => leaf(self, Coder::Bytes)?,
            urns::STRING_UTF8 => leaf(self, Coder::StringUtf8)?,
            urns::BOOL => leaf(self, Coder::Bool)?,
            urns::VARINT => leaf(self, Coder::VarInt)?,
            urns::DOUBLE => leaf(self, Coder::Double)?,
            urns::GLOBAL_WINDOW => leaf(self, Coder::GlobalWindow)?,
            urns::INTERVAL_WINDOW => leaf(self, Coder::IntervalWindow)?,
            urns::ROW => leaf(self, row(pipeline::Schema::decode(&*spec.payload).ok()))?,
            urns::SCHEMA => {
                let payload = pipeline::SchemaCoderPayload::decode(&*spec.payload);
                leaf(self, row(payload.ok().and_then(|payload| payload.schema)))?
            }
            urns::ITERABLE => wrapper(self, Coder::Iterable)?,
            urns::STATE_BACKED_ITERABLE => wrapper(self, Coder::StateBackedIterable)?,
            urns::LENGTH_PREFIX => wrapper(self, Coder::LengthPrefix)?,
            urns::NULLABLE => wrapper(self, Coder::Nullable)?,
            urns::CUSTOM_WINDOW => wrapper(self, Coder::CustomWindow)?,
            urns::SHARDED_KEY => wrapper(self, Coder::ShardedKey)?,
            urns::KV => {
                let [key, value] = self.components(id, proto)?;
                Coder::Kv(key, value)
            }
            urns::TIMER => {
                let [key, window] = self.components(id, proto)?;
                Coder::Timer { key, window }
            }
            urns::WINDOWED_VALUE => {
                let [value, window] = self.components(id, proto)?;
                Coder::WindowedValue { value, window }
            }
            urns::PARAM_WINDOWED_VALUE => {
                let [value, window] = self.components(id, proto)?;
                match Header::read(&window, &mut &*spec.payload) {
                    Ok(header) => Coder::ParamWindowedValue {
                        header: header.bytes.to_vec(),
                        value,
                        window,
                    },
                    Err(CoderError::Unframed { .. }) => unknown(),
                    Err(error) => return Err(invalid(id, format!("has a bad payload: {error}"))),
                }
            }
            _ => unknown(),
        })
    }

    fn components<const N: usize>(
        &mut self,
        id: &'a str,
        proto: &'a pipeline::Coder,
    ) -> Result<[Box<Coder>; N]> {
        if self.path.contains(&id) {
            return Err(invalid(id, "contains itself"));
        }
        if self.path.len() == MAX_DEPTH {
            return Err(invalid(id, format!("is nested over {MAX_DEPTH} deep")));
        }
        self.path.push(id);
        let ids = proto.component_coder_ids.iter();
        let components: Vec<_> = ids
            .take(N + 1)
            .map(|id| self.resolve(id).map(Box::new))
            .collect::<Result<_>>()?;
        self.path.pop();
        let found = proto.component_coder_ids.len();
        let wrong_arity = |_| invalid(id, format!("has {found} components instead of {N}"));
        components.try_into().map_err(wrong_arity)
    }
}

fn invalid(id: &str, reason: impl Into<String>) -> CoderError {
    CoderError::InvalidCoder {
        id: id.to_owned(),
        reason: reason.into(),
    }
}

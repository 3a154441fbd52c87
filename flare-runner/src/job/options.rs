//! What the server itself reads from a job's pipeline options.

use flare_fnapi::ClientContext;
use prost_types::Struct;
use prost_types::value::Kind;
use serde::Deserialize;

use crate::error::{Error, Result, abridge};

const CLIENT: &str = "beam:option:flare_client:v1";
const JOB_NAME: &str = "beam:option:job_name:v1";
const MAX_NAME_BYTES: usize = 256;

/// What FlareDB's own runners say about the submitting program.
#[derive(Deserialize)]
pub struct Submitter {
    #[serde(flatten)]
    pub context: ClientContext,
    pub lease: Option<String>,
}

/// Removes the submitter's description: its environment variables must go no further.
pub fn take_submitter(options: &mut Struct) -> Result<Option<Submitter>> {
    let json = match options.fields.remove(CLIENT).and_then(|value| value.kind) {
        None | Some(Kind::NullValue(_)) => return Ok(None),
        Some(Kind::StringValue(json)) => json,
        Some(_) => {
            return Err(Error::Invalid(format!(
                "the option {CLIENT} must be a string"
            )));
        }
    };
    // The parser's own message may quote a value.
    serde_json::from_str(&json).map(Some).map_err(|error| {
        Error::Invalid(format!(
            "the option {CLIENT} is malformed at column {}",
            error.column()
        ))
    })
}

/// The options come first, because Python calls every job `job` in its request.
pub fn job_name(options: &Struct, requested: &str) -> String {
    let name = match options
        .fields
        .get(JOB_NAME)
        .and_then(|value| value.kind.as_ref())
    {
        Some(Kind::StringValue(name)) if !name.is_empty() => name,
        _ if !requested.is_empty() => requested,
        _ => "job",
    };
    abridge(name.to_owned(), MAX_NAME_BYTES)
}

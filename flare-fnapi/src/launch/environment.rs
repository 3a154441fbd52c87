//! What a Beam environment says about its SDK and how its workers are started.

use beam_model_rs::{
    pipeline::{AnyOfEnvironmentPayload, Environment},
    urns::standard_environments::environments::{ANYOF, EXTERNAL},
};
use prost::Message;

use super::{LaunchError, options::Options};

const SDK_BASE_CAPABILITY: &str = "beam:version:sdk_base:";
const MAX_ANYOF_DEPTH: usize = 8;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Language {
    /// With the feature release, such as 17.
    Java(u32),
    /// With the minor version, such as "3.11".
    Python(String),
    Go,
}

/// The SDK that built an environment's transforms.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Sdk {
    pub language: Language,
    pub beam_version: String,
}

impl Sdk {
    /// Reads the name of one of Beam's own images, such as `apache/beam_python3.11_sdk:2.79.0`.
    pub fn of_stock_image(image: &str) -> Option<Self> {
        let image = image.strip_prefix("docker.io/").unwrap_or(image);
        let (language, tag) = image.strip_prefix("apache/beam_")?.split_once("_sdk:")?;
        let is_version = |text: &str| {
            !text.is_empty()
                && (text.chars()).all(|c| c.is_ascii_alphanumeric() || ".-_".contains(c))
        };
        let language = if let Some(release) = language.strip_prefix("java") {
            Language::Java(release.parse().ok()?)
        } else if let Some(version) = language.strip_prefix("python") {
            is_version(version).then(|| Language::Python(version.to_owned()))?
        } else {
            (language == "go").then_some(Language::Go)?
        };
        is_version(tag).then(|| Self {
            language,
            beam_version: tag.to_owned(),
        })
    }

    /// Every SDK names its stock image in a capability, whatever kind the environment is.
    pub fn declared_by(environment: &Environment) -> Option<Self> {
        environment.capabilities.iter().find_map(|capability| {
            let image = capability.strip_prefix(SDK_BASE_CAPABILITY)?;
            Self::of_stock_image(image.strip_prefix("go:").unwrap_or(image))
        })
    }
}

impl Language {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Java(_) => "java",
            Self::Python(_) => "python",
            Self::Go => "go",
        }
    }
}

/// Whether an environment's dependencies must be staged.
///
/// They need not be for the submitting program's own LOOPBACK pool, which already has them. Only
/// the job's `options` tell that pool from any other external one.
pub fn needs_artifacts(environment: &Environment, options: &prost_types::Struct) -> bool {
    !is_loopback(environment, &Options(options.clone()))
}

pub(super) fn is_loopback(environment: &Environment, options: &Options) -> bool {
    // Each SDK has its own option, so a pool for another language is not mistaken for the client's.
    let chosen = match Sdk::declared_by(environment).map(|sdk| sdk.language) {
        Some(Language::Java(_)) => options.get("default_environment_type"),
        Some(Language::Python(_)) => options.get("environment_type"),
        Some(Language::Go) => (options.get("go_options"))
            .and_then(|go| go.pointer("/options/environment_type").cloned()),
        None => None,
    };
    let chosen = chosen.as_ref().and_then(|chosen| chosen.as_str());
    environment.urn == EXTERNAL && chosen.is_some_and(|kind| kind.eq_ignore_ascii_case("loopback"))
}

/// The environment itself or, for an `anyof`, its choices in order.
pub(super) fn alternatives(environment: Environment) -> Result<Vec<Environment>, LaunchError> {
    let mut choices = Vec::new();
    expand(environment, 0, &mut choices)?;
    Ok(choices)
}

fn expand(outer: Environment, depth: usize, out: &mut Vec<Environment>) -> Result<(), LaunchError> {
    if outer.urn != ANYOF {
        out.push(outer);
        return Ok(());
    }
    if depth == MAX_ANYOF_DEPTH {
        return Err(LaunchError::Environment("`anyof` nests too deeply".into()));
    }
    for mut choice in payload::<AnyOfEnvironmentPayload>(&outer)?.environments {
        if choice.capabilities.is_empty() {
            choice.capabilities.clone_from(&outer.capabilities);
        }
        if choice.dependencies.is_empty() {
            choice.dependencies.clone_from(&outer.dependencies);
        }
        choice.resource_hints.extend(outer.resource_hints.clone());
        expand(choice, depth + 1, out)?;
    }
    Ok(())
}

pub(super) fn payload<M: Message + Default>(environment: &Environment) -> Result<M, LaunchError> {
    M::decode(environment.payload.clone()).map_err(|error| {
        LaunchError::Environment(format!("malformed {} payload: {error}", environment.urn))
    })
}

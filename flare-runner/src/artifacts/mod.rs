//! The files a job's workers need: fetched from its client, and kept by hash for later jobs.

mod cache;
mod staging;

pub use cache::{ArtifactCache, CachedArtifact};
pub use staging::Client;

use std::collections::BTreeMap;

use beam_model_rs::pipeline::{AnyOfEnvironmentPayload, ArtifactInformation, Environment};
use beam_model_rs::urns::standard_environments::environments::ANYOF;
use flare_fnapi::needs_artifacts;
use prost::Message;
use prost_types::Struct;

use crate::error::{Error, Result};

/// SDKs nest choices of environments one deep.
const MAX_NESTING: usize = 8;

pub type Environments = BTreeMap<String, Environment>;

/// A job's environments with every dependency pointing into the cache, and held there.
pub struct Staged {
    pub environments: Environments,
    pub artifacts: Vec<CachedArtifact>,
}

/// Fetches from `client` whatever the environments need and the cache lacks.
pub async fn stage(
    mut environments: Environments,
    options: &Struct,
    cache: &ArtifactCache,
    client: &mut Client,
) -> Result<Staged> {
    let mut lists = Vec::new();
    for list in take_dependencies(&mut environments, options)? {
        lists.push(client.resolve(list).await?);
    }
    let artifacts = client.fetch(lists.concat(), cache).await?;

    let mut cached = artifacts.iter();
    let mut lists = lists.into_iter();
    visit_all(environments.values_mut(), 0, &mut |environment| {
        environment.dependencies = lists.next().unwrap_or_default();
        for (dependency, artifact) in environment.dependencies.iter_mut().zip(&mut cached) {
            artifact.stand_in_for(dependency);
        }
    })?;
    Ok(Staged {
        environments,
        artifacts,
    })
}

/// The environments of a job whose client staged nothing.
pub fn unstaged(mut environments: Environments, options: &Struct) -> Result<Staged> {
    if take_dependencies(&mut environments, options)?
        .iter()
        .any(|list| !list.is_empty())
    {
        return Err(Error::Refused(
            "the job's artifacts have not been staged".into(),
        ));
    }
    Ok(Staged {
        environments,
        artifacts: Vec::new(),
    })
}

/// Empties every list of dependencies and returns them, in order, less what no worker needs.
fn take_dependencies(
    environments: &mut Environments,
    options: &Struct,
) -> Result<Vec<Vec<ArtifactInformation>>> {
    let mut lists = Vec::new();
    visit_all(environments.values_mut(), 0, &mut |environment| {
        let needed = needs_artifacts(environment, options);
        let list = std::mem::take(&mut environment.dependencies);
        lists.push(if needed { list } else { Vec::new() });
    })?;
    Ok(lists)
}

/// Visits each environment, and each alternative in a choice of environments.
fn visit_all<'a>(
    environments: impl Iterator<Item = &'a mut Environment>,
    depth: usize,
    visit: &mut dyn FnMut(&mut Environment),
) -> Result<()> {
    for environment in environments {
        visit(environment);
        if environment.urn == ANYOF {
            let mut choice = AnyOfEnvironmentPayload::decode(environment.payload.clone())
                .ok()
                .filter(|_| depth < MAX_NESTING)
                .ok_or_else(|| Error::Invalid(format!("an {ANYOF} environment is malformed")))?;
            visit_all(choice.environments.iter_mut(), depth + 1, visit)?;
            environment.payload = choice.encode_to_vec().into();
        }
    }
    Ok(())
}

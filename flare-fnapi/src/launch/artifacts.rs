//! Laying out a job's cached artifacts under the names that their SDK expects.

use std::{
    collections::BTreeSet,
    fs,
    path::{Component, Path, PathBuf},
};

use beam_model_rs::{
    pipeline::{ArtifactFilePayload, ArtifactInformation, ArtifactStagingToRolePayload},
    urns::standard_artifacts::{roles, types},
};
use prost::Message;

use super::LaunchError;

/// One dependency of an environment.
#[derive(Clone)]
pub(super) struct Artifact {
    /// Its file in the artifact cache.
    pub source: PathBuf,
    /// A relative path that cannot leave the staging directory.
    pub name: PathBuf,
    pub role: String,
}

/// An environment's dependencies in order. Of several with one name, the first is kept.
pub(super) fn list(dependencies: &[ArtifactInformation]) -> Result<Vec<Artifact>, LaunchError> {
    let mut artifacts = (dependencies.iter().enumerate())
        .map(|(index, dependency)| read(index, dependency).map_err(LaunchError::Environment))
        .collect::<Result<Vec<_>, _>>()?;
    let mut names = BTreeSet::new();
    artifacts.retain(|artifact| names.insert(artifact.name.clone()));
    Ok(artifacts)
}

fn read(index: usize, dependency: &ArtifactInformation) -> Result<Artifact, String> {
    if dependency.type_urn != types::FILE {
        return Err(format!("a {} was not staged", dependency.type_urn));
    }
    let malformed = |error| format!("malformed artifact: {error}");
    let file = ArtifactFilePayload::decode(dependency.type_payload.clone()).map_err(malformed)?;
    let name = if dependency.role_urn == roles::STAGING_TO {
        let role = ArtifactStagingToRolePayload::decode(dependency.role_payload.clone());
        role.map_err(malformed)?.staged_name
    } else {
        format!("unnamed-artifact-{index}")
    };
    let mut parts = Path::new(&name).components();
    if name.is_empty() || !parts.all(|part| matches!(part, Component::Normal(_))) {
        return Err(format!("staged name {name:?} is not a plain relative path"));
    }
    Ok(Artifact {
        source: file.path.into(),
        name: name.into(),
        role: dependency.role_urn.clone(),
    })
}

/// Hard links cost no copy, and keep the files should the cache evict them while the job runs.
pub(super) fn link(artifacts: &[Artifact], dir: &Path) -> Result<(), LaunchError> {
    fs::create_dir_all(dir).map_err(LaunchError::file(dir))?;
    for artifact in artifacts {
        let target = dir.join(&artifact.name);
        fs::create_dir_all(target.parent().unwrap_or(dir))
            .and_then(|()| fs::hard_link(&artifact.source, &target))
            .map_err(LaunchError::file(&artifact.name))?;
    }
    Ok(())
}

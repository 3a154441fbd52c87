//! Checks that every manifest names the Beam version that `Cargo.toml` pins.

use std::fs;

use anyhow::{Context, Result, ensure};

use crate::setup::{beam_version, root};

/// An SDK, a manifest that names its version, and the text just before that version.
const MANIFESTS: [(&str, &str, &str); 3] = [
    ("java", "pom.xml", "<beam.version>"),
    ("go", "go.mod", "github.com/apache/beam/sdks/v2 v"),
    (
        "python",
        "runner-sdk/python/pyproject.toml",
        "apache-beam>=",
    ),
];

pub fn check() -> Result<()> {
    for (sdk, manifest, prefix) in MANIFESTS {
        let text = fs::read_to_string(root().join(manifest)).context(manifest)?;
        agrees(&text, prefix, &beam_version(sdk)?).context(manifest)?;
    }
    Ok(())
}

fn agrees(manifest: &str, prefix: &str, pinned: &str) -> Result<()> {
    ensure!(manifest.contains(prefix), "`{prefix}` is missing");
    for rest in manifest.split(prefix).skip(1) {
        let version = rest.split(['<', '"', ' ', '\n']).next().unwrap_or(rest);
        ensure!(
            version == pinned,
            "Beam is {version} here, but Cargo.toml pins {pinned}"
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::agrees;

    #[test]
    fn every_mention_must_be_the_pinned_version() {
        assert!(agrees("<v>2.1.0</v>", "<v>", "2.1.0").is_ok());
        assert!(agrees("<v>2.1.0-RC1</v>", "<v>", "2.1.0").is_err());
        assert!(agrees("<v>2.1.0</v><v>2.2.0</v>", "<v>", "2.1.0").is_err());
        assert!(agrees("2.1.0", "<v>", "2.1.0").is_err());
    }
}

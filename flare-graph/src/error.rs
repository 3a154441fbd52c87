//! Why a pipeline is refused.

/// Why a pipeline is refused. `transform` is `None` when no single transform is at fault.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PlanError {
    /// The pipeline breaks Beam's model.
    #[error("{} is invalid: {reason}", subject(.transform))]
    Invalid {
        transform: Option<String>,
        reason: String,
    },
    /// The pipeline is sound, but FlareDB cannot run it.
    #[error("{} needs {feature}, which FlareDB does not support", subject(.transform))]
    Unsupported {
        transform: Option<String>,
        feature: String,
    },
}

impl PlanError {
    pub(crate) fn invalid(transform: &str, reason: impl ToString) -> Self {
        Self::Invalid {
            transform: Some(transform.to_owned()),
            reason: reason.to_string(),
        }
    }

    pub(crate) fn unsupported(transform: &str, feature: impl ToString) -> Self {
        Self::Unsupported {
            transform: Some(transform.to_owned()),
            feature: feature.to_string(),
        }
    }
}

fn subject(transform: &Option<String>) -> String {
    match transform {
        Some(name) => format!("transform {name:?}"),
        None => "the pipeline".to_owned(),
    }
}

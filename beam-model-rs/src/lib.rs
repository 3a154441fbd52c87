//! Apache Beam's portability protos, gRPC clients and servers, and URN constants.
//!
//! Everything here is generated from the `.proto` files in Beam's `beam-model-*` artifacts, without
//! their comments. For what the messages mean, read Beam's
//! [runner authoring guide](https://beam.apache.org/contribute/runner-guide/) and
//! [the protos themselves](https://github.com/apache/beam/tree/master/model).
//!
//! Maps are `BTreeMap`s, so encoding is deterministic, and `bytes` fields are
//! [`Bytes`](prost::bytes::Bytes), so cloning a payload is cheap.
//!
//! ```
//! use beam_model_rs::{pipeline::FunctionSpec, urns};
//!
//! let impulse = FunctionSpec {
//!     urn: urns::standard_p_transforms::primitives::IMPULSE.to_owned(),
//!     ..Default::default()
//! };
//! assert_eq!(impulse.urn, "beam:transform:impulse:v1");
//! ```

// The generated files refer to each other by their proto package paths.
#[allow(clippy::large_enum_variant)]
mod model {
    pub mod expansion {
        /// The expansion service, which builds transforms for other SDKs.
        pub mod v1 {
            include!("generated/org.apache.beam.model.expansion.v1.rs");
        }
    }
    pub mod fn_execution {
        /// The Fn API and the provision service, spoken between a runner and SDK workers.
        pub mod v1 {
            include!("generated/org.apache.beam.model.fn_execution.v1.rs");
        }
    }
    pub mod job_management {
        /// The Job and Artifact APIs, spoken between a pipeline program and a runner.
        pub mod v1 {
            include!("generated/org.apache.beam.model.job_management.v1.rs");
        }
    }
    pub mod pipeline {
        /// Pipelines and their parts: transforms, coders, windows, schemas and metrics.
        pub mod v1 {
            include!("generated/org.apache.beam.model.pipeline.v1.rs");
        }
    }
}

pub use model::expansion::v1 as expansion;
pub use model::fn_execution::v1 as fn_execution;
pub use model::job_management::v1 as job_management;
pub use model::pipeline::v1 as pipeline;

/// The URNs and constants that Beam's protos attach to enum values, by message and enum.
pub mod urns {
    include!("generated/urns.rs");
}

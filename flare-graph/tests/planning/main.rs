//! Pipelines in, plans out.

mod builder;
mod cross_language;
mod descriptors;
mod drawings;
mod fusion;
mod guarantees;
mod properties;
mod refusals;
mod rewrites;
mod side_inputs;
mod state;
mod test_stream;
mod windows;

/// Compares the text of a pipeline's plan, or of its refusal, with an inline snapshot.
macro_rules! check {
    ($builder:expr, @$expected:literal) => {
        insta::assert_snapshot!($crate::describe(&$builder), @$expected)
    };
}
use check;

fn describe(builder: &builder::Builder) -> String {
    match flare_graph::plan(&builder.build()) {
        Ok(plan) => {
            guarantees::assert_guarantees(&plan);
            flare_graph::Drawing::new(&plan, &[]).text()
        }
        Err(error) => error.to_string(),
    }
}

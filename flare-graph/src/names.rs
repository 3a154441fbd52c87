//! Hands out names and ids that nothing else has.

use std::collections::HashMap;

/// The names in use, each with the number of times it has been asked for.
#[derive(Default)]
pub struct Names(HashMap<String, usize>);

impl Names {
    pub fn taken<'a>(names: impl IntoIterator<Item = &'a String>) -> Self {
        Self(names.into_iter().map(|name| (name.clone(), 1)).collect())
    }

    /// Takes `wanted` if it is free, or else `wanted#2`, `wanted#3` and so on.
    pub fn claim(&mut self, wanted: &str) -> String {
        let mut name = wanted.to_owned();
        while let Some(requests) = self.0.get_mut(&name) {
            *requests += 1;
            name = format!("{name}#{requests}");
        }
        self.0.insert(name.clone(), 1);
        name
    }
}

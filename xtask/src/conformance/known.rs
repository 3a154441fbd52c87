//! The tests that are known to fail on FlareDB, each with its cause.

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Context, Result};

use super::driver::{Sdk, Verdict};
use crate::setup;

pub const FILE: &str = "tests/conformance/known-failures.toml";

/// By SDK and then by test.
#[derive(Default)]
pub struct KnownFailures(BTreeMap<String, BTreeMap<String, String>>);

impl KnownFailures {
    pub fn read() -> Result<KnownFailures> {
        let text = fs::read_to_string(setup::root().join(FILE)).context(FILE)?;
        Ok(KnownFailures(toml::from_str(&text).context(FILE)?))
    }

    pub fn cause(&self, sdk: Sdk, test: &str) -> Option<&str> {
        Some(self.0.get(sdk.name())?.get(test)?)
    }

    /// A line for each way in which the list disagrees with the suite's `tests` and `verdicts`.
    pub fn surprises(
        &self,
        sdk: Sdk,
        tests: &[String],
        verdicts: &[(&str, Verdict)],
    ) -> Vec<String> {
        let name = sdk.name();
        let wrong =
            verdicts
                .iter()
                .filter_map(|(test, verdict)| match (verdict, self.cause(sdk, test)) {
                    (Verdict::Failed(_), None) => Some(format!("{name} {test} failed")),
                    (Verdict::Failed(_), Some(_)) | (_, None) => None,
                    (_, Some(_)) => Some(format!("{name} {test} is listed, but did not fail")),
                });
        let listed = self.0.get(name).into_iter().flat_map(BTreeMap::keys);
        let missing = listed
            .filter(|test| !tests.contains(test))
            .map(|test| format!("{name} {test} is listed, but does not exist"));
        wrong.chain(missing).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_listed_tests_may_fail_and_they_must() {
        let text = "go = { Known = 'a', Fixed = 'b', Gone = 'c', NotRun = 'd' }\njava.New = 'e'";
        let known = KnownFailures(toml::from_str(text).unwrap());
        let tests = ["Fine", "Fixed", "Known", "New", "NotRun"].map(String::from);
        let verdicts = [
            ("Fine", Verdict::Passed),
            ("Fixed", Verdict::Passed),
            ("Known", Verdict::Failed(String::new())),
            ("New", Verdict::Failed(String::new())),
        ];
        assert_eq!(
            known.surprises(Sdk::Go, &tests, &verdicts),
            [
                "go Fixed is listed, but did not fail",
                "go New failed",
                "go Gone is listed, but does not exist"
            ]
        );
    }
}

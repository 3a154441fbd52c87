//! The benchmarks, and which of them the filters select.

use clap::ValueEnum;

use super::client::Program;
use crate::nexmark::Mode;

const WORKLOADS: [&str; 6] = [
    "three",
    "wordcount",
    "shuffle",
    "join",
    "sessions",
    "stateful",
];
const SCALING_WORKLOADS: [&str; 3] = ["keys", "windows", "timers"];
const USUAL_QUERIES: [u8; 4] = [3, 5, 9, 11];

pub struct Benchmark {
    pub name: String,
    pub program: Program,
    pub args: Vec<String>,
    /// FlareDB is compared with itself on ten times the keys, windows or timers, not with Prism.
    pub is_scaling: bool,
    /// If set, only a filter that ends in this selects the benchmark.
    opt_in: Option<String>,
}

impl Benchmark {
    fn new(name: String, program: Program, workload: &str) -> Benchmark {
        Benchmark {
            name,
            program,
            args: vec![format!("--workload={workload}")],
            is_scaling: false,
            opt_in: None,
        }
    }

    fn matches(&self, filter: &str) -> bool {
        self.name.contains(filter) && self.opt_in.iter().all(|end| filter.ends_with(end))
    }
}

pub fn select(filters: &[String]) -> Vec<Benchmark> {
    let mut benchmarks = all();
    benchmarks.retain(|benchmark| match filters {
        [] => benchmark.opt_in.is_none(),
        _ => filters.iter().any(|filter| benchmark.matches(filter)),
    });
    benchmarks
}

pub fn all() -> Vec<Benchmark> {
    let mut all = Vec::new();
    for (language, program) in [("java", Program::Java), ("python", Program::Python)] {
        all.extend(WORKLOADS.map(|it| Benchmark::new(format!("{language}/{it}"), program, it)));
    }
    for mode in Mode::value_variants() {
        for query in mode.queries() {
            let label = format!("q{query:02}");
            let name = format!("nexmark/{}/{label}", mode.name());
            let mut benchmark = Benchmark::new(name, Program::Nexmark, &query.to_string());
            benchmark.args.push(mode.pipeline_option());
            benchmark.opt_in = (!USUAL_QUERIES.contains(&query)).then_some(label);
            all.push(benchmark);
        }
    }
    all.extend(SCALING_WORKLOADS.map(|it| Benchmark {
        is_scaling: true,
        ..Benchmark::new(format!("scaling/{it}"), Program::Java, it)
    }));
    all
}

#[cfg(test)]
mod tests {
    fn names(filter: &str) -> String {
        let selected = super::select(&[filter.to_owned()]);
        let names: Vec<_> = selected.into_iter().map(|it| it.name).collect();
        names.join(" ").replace("nexmark/", "")
    }

    #[test]
    fn an_unusual_query_must_be_named() {
        assert_eq!(names("batch"), "batch/q03 batch/q05 batch/q09 batch/q11");
        assert_eq!(names("q01"), "batch/q01 streaming/q01");
        assert_eq!(names("streaming/q12"), "streaming/q12");
    }
}

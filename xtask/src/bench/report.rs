//! The results as Markdown tables.

use super::{Runs, Sample};

/// Nothing if there are no rows.
pub fn table(first: &str, second: &str, rows: &str) -> String {
    if rows.is_empty() {
        return String::new();
    }
    format!(
        "| Benchmark | {first} s | {second} s | {second} ÷ {first} \
         | {first} CPU s | {second} CPU s | {first} peak MiB | {second} peak MiB |\n\
         |---|--:|--:|--:|--:|--:|--:|--:|\n{rows}\n"
    )
}

/// A side that has not failed needs at least one sample. A missing side leaves its cells empty.
pub fn row(name: &str, sides: &[Runs]) -> String {
    let medians = |field: fn(&Sample) -> f64| {
        [0, 1].map(|side| {
            let samples = sides.get(side)?.as_ref().ok()?;
            Some(median(samples.iter().map(field).collect()))
        })
    };
    let seconds = medians(|sample| sample.seconds);
    let ratio = seconds[0].zip(seconds[1]).map(|(a, b)| b / a);
    let cell =
        |value: Option<f64>, digits| value.map_or(String::new(), |v| format!("{v:.digits$}"));

    let mut cells = vec![name.to_owned()];
    cells.extend([0, 1].map(|side| match sides.get(side) {
        Some(Err(failure)) => failure.what.to_owned(),
        _ => cell(seconds[side], 2),
    }));
    cells.push(cell(ratio, 2));
    cells.extend(medians(|sample| sample.usage.cpu_seconds).map(|cpu| cell(cpu, 2)));
    cells.extend(medians(|sample| sample.usage.peak_mib).map(|peak| cell(peak, 0)));
    format!("| {} |\n", cells.join(" | "))
}

pub fn legend(runs: usize, scale: f64) -> String {
    format!(
        "Medians, with --runs {runs} --scale {scale}. Seconds go from submission to completion. \
         CPU and memory are the engine's own process up to then, without client or workers. \
         Under scaling/, FlareDB runs the same number of elements with 1× and 10× the keys, \
         windows or timers."
    )
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    f64::midpoint(values[(values.len() - 1) / 2], values[values.len() / 2])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bench::Failure;
    use crate::engine::Usage;

    fn samples(seconds: &[f64]) -> Vec<Sample> {
        let sample = |&seconds: &f64| Sample {
            seconds,
            usage: Usage {
                cpu_seconds: seconds / 2.0,
                peak_mib: seconds * 100.0,
            },
        };
        seconds.iter().map(sample).collect()
    }

    #[test]
    fn row_holds_medians_of_odd_and_even_counts() {
        let sides = [Ok(samples(&[9.0, 1.0, 2.0])), Ok(samples(&[8.0, 4.0]))];
        assert_eq!(
            row("a/b", &sides),
            "| a/b | 2.00 | 6.00 | 3.00 | 1.00 | 3.00 | 200 | 600 |\n"
        );
    }

    #[test]
    fn a_failure_takes_the_place_of_its_time() {
        let failure = Failure {
            what: "refused",
            files: "logs".into(),
        };
        assert_eq!(
            row("a/b", &[Ok(samples(&[2.0])), Err(failure)]),
            "| a/b | 2.00 | refused |  | 1.00 |  | 200 |  |\n"
        );
    }
}

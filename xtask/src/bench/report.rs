//! The results as a Markdown table.

use super::Sample;

pub const HEADER: &str = "\
| Benchmark | FlareDB s | Prism s | Prism ÷ FlareDB \
| FlareDB CPU s | Prism CPU s | FlareDB peak MiB | Prism peak MiB |
|---|--:|--:|--:|--:|--:|--:|--:|
";

/// Each engine needs at least one sample.
pub fn row(name: &str, flaredb: &[Sample], prism: &[Sample]) -> String {
    let medians = |field: fn(&Sample) -> f64| {
        [flaredb, prism].map(|samples| median(samples.iter().map(field).collect()))
    };
    let [our_seconds, their_seconds] = medians(|sample| sample.seconds);
    let [our_cpu, their_cpu] = medians(|sample| sample.usage.cpu_seconds);
    let [our_peak, their_peak] = medians(|sample| sample.usage.peak_mib);
    let ratio = their_seconds / our_seconds;
    format!(
        "| {name} | {our_seconds:.2} | {their_seconds:.2} | {ratio:.2} \
         | {our_cpu:.2} | {their_cpu:.2} | {our_peak:.0} | {their_peak:.0} |\n"
    )
}

pub fn legend(runs: usize, scale: f64) -> String {
    format!(
        "Medians, with --runs {runs} --scale {scale}. Seconds go from submission to completion. \
         CPU and memory are the engine's own process up to then, without client or workers."
    )
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    f64::midpoint(values[(values.len() - 1) / 2], values[values.len() / 2])
}

#[cfg(test)]
mod tests {
    use super::*;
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
        assert_eq!(
            row("a/b", &samples(&[9.0, 1.0, 2.0]), &samples(&[8.0, 4.0])),
            "| a/b | 2.00 | 6.00 | 3.00 | 1.00 | 3.00 | 200 | 600 |\n"
        );
    }
}

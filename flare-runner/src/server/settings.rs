//! The flags of `flare serve` and `flare up`, with sizes and durations as people type them.

use std::time::Duration;

use bytesize::ByteSize;
use clap::Args;
use serde::{Deserialize, Serialize};

#[derive(Args, Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// The loopback port of the Job API; 0 picks a free one
    #[arg(long, value_name = "PORT", default_value_t = 8099)]
    pub job_port: u16,
    /// Memory for the server's own buffers and caches; beyond it, data spills to disk
    #[arg(long, env = "FLARE_MEMORY", value_name = "SIZE", default_value = "2GiB", value_parser = memory)]
    pub memory: u64,
    /// Memory for all workers together [default: from the machine's size]
    #[arg(long, env = "FLARE_WORKER_MEMORY", value_name = "SIZE", value_parser = memory)]
    pub worker_memory: Option<u64>,
    #[command(flatten)]
    pub retention: Retention,
}

#[derive(Args, Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Retention {
    /// Disk space for the PCollections of past jobs; 0 keeps none
    #[arg(long = "retention-size", value_name = "SIZE", default_value = "2GiB", value_parser = size)]
    pub bytes: u64,
    /// How long the PCollections of past jobs are kept; 0 keeps none
    #[arg(long = "retention-age", value_name = "DURATION", default_value = "7d", value_parser = duration)]
    pub age: Duration,
}

impl Settings {
    /// The flags that parse back to these settings.
    pub fn flags(&self) -> Vec<String> {
        let mut flags = vec![
            format!("--job-port={}", self.job_port),
            format!("--memory={}", self.memory),
            format!("--retention-size={}", self.retention.bytes),
            format!(
                "--retention-age={}",
                humantime::format_duration(self.retention.age)
            ),
        ];
        flags.extend(
            self.worker_memory
                .map(|bytes| format!("--worker-memory={bytes}")),
        );
        flags
    }
}

fn size(text: &str) -> Result<u64, &'static str> {
    let size = text.trim().parse::<ByteSize>();
    size.map(|size| size.as_u64())
        .map_err(|_| "expected a size such as 2GiB, 500MB or 512m")
}

fn memory(text: &str) -> Result<u64, &'static str> {
    match size(text)? {
        ..1_000_000 => Err("expected at least 1MB (a number with no unit means bytes)"),
        bytes => Ok(bytes),
    }
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    humantime::parse_duration(text.trim())
        .map_err(|_| "expected a duration such as 7d, 12h or 90min")
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Command {
        #[command(flatten)]
        settings: Settings,
    }

    #[test]
    fn sizes_and_durations_as_people_type_them() {
        assert_eq!(size("2GiB"), Ok(2 << 30));
        assert_eq!(size(" 2 gb"), Ok(2_000_000_000));
        assert_eq!(size("512m"), Ok(512_000_000));
        assert_eq!(size("1.5Ki"), Ok(1536));
        assert_eq!(size("0"), Ok(0));
        for wrong in ["", "-1", "lots", "2 gigs", "GiB", "é"] {
            assert!(size(wrong).is_err(), "{wrong}");
        }
        assert!(memory("2").is_err());
        assert_eq!(duration("7d"), Ok(Duration::from_secs(7 * 86_400)));
        assert_eq!(duration("1h 30min"), Ok(Duration::from_secs(5400)));
        assert_eq!(duration("0"), Ok(Duration::ZERO));
        assert!(duration("7").is_err());
    }

    #[test]
    fn flags_parse_back() {
        let typed = "flare --job-port=0 --memory=1g --worker-memory=3GiB --retention-size=0 --retention-age=400d";
        let settings = Command::parse_from(typed.split(' ')).settings;
        let flags = ["flare".to_owned()].into_iter().chain(settings.flags());
        assert_eq!(Command::parse_from(flags).settings, settings);
    }
}

//! The `flare` binary.

fn main() -> std::process::ExitCode {
    flare_runner::cli::run()
}

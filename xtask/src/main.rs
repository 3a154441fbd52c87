//! The project's chores, run as `cargo xtask COMMAND`.

mod codegen;
mod setup;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Regenerate the Rust code for Beam's protos and FlareDB's own.
    Codegen {
        /// Change nothing; fail if the committed code is out of date.
        #[arg(long)]
        check: bool,
    },
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Codegen { check } => codegen::run(check),
    }
}

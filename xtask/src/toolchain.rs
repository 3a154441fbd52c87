//! The programs that the tasks need, and what each one is needed for.

use anyhow::{Result, ensure};

/// A program that must be on `PATH`.
pub struct Tool {
    command: &'static str,
    name: &'static str,
    purpose: &'static str,
}

const fn tool(command: &'static str, name: &'static str, purpose: &'static str) -> Tool {
    Tool {
        command,
        name,
        purpose,
    }
}

const FOR_OPENSSL: &str = "to build the OpenSSL that `flare` links";
const FOR_JAVA: &str = "for the Java runner, example and tests";

pub const NATIVE: &[Tool] = &[
    tool("cc", "a C compiler", FOR_OPENSSL),
    tool("make", "make", FOR_OPENSSL),
    tool("perl", "Perl", FOR_OPENSSL),
];
pub const RUST_LINTERS: &[Tool] = &[
    tool("rustfmt", "rustfmt", "to check Rust formatting"),
    tool("cargo-clippy", "Clippy", "to lint Rust"),
];
pub const JAVA: &[Tool] = &[
    tool("javac", "a JDK, 17 or later", FOR_JAVA),
    tool("mvn", "Maven", FOR_JAVA),
];
pub const PYTHON: &[Tool] = &[tool(
    "python3",
    "Python, 3.10 or later",
    "for the Python runner, example and tests",
)];
pub const GO: &[Tool] = &[tool("go", "Go", "for the Go example and tests")];

/// Fails with one line for each missing program, so that one round of installing is enough.
pub fn require(toolchains: &[&[Tool]]) -> Result<()> {
    let mut missing = Vec::new();
    for tool in toolchains.iter().copied().flatten() {
        let line = format!("{} (`{}`), {}", tool.name, tool.command, tool.purpose);
        if which::which(tool.command).is_err() && !missing.contains(&line) {
            missing.push(line);
        }
    }
    ensure!(
        missing.is_empty(),
        "install these and try again:\n  {}",
        missing.join("\n  ")
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_each_missing_program_once() {
        let tools = [
            tool("sh", "a shell", "to run"),
            tool("no-such-compiler", "a compiler", "to compile"),
        ];
        assert_eq!(
            require(&[&tools, &tools]).unwrap_err().to_string(),
            "install these and try again:\n  a compiler (`no-such-compiler`), to compile"
        );
    }
}

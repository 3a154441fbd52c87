//! Printing that survives a closed pipe and keeps users' control characters off the terminal.

use std::io::{self, ErrorKind, Write};

use anyhow::{Context, Result};

pub const ERROR_PREFIX: &str = "error: ";

/// Whoever read the output has seen enough, as `head` does.
#[derive(Debug, thiserror::Error)]
#[error("standard output is closed")]
pub struct ReaderGone;

/// Prints one or more lines.
pub fn print(text: &str) -> Result<()> {
    let text = escape(text.trim_end_matches('\n'), &['\n', '\t']);
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Err(ReaderGone.into()),
        written => written.context("cannot write to standard output"),
    }
}

pub fn one_line(text: &str) -> String {
    escape(text, &[])
}

/// Uses JSON's notation, so that escaped JSON still means the same.
fn escape(text: &str, allowed: &[char]) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        let reorders_text = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if (character.is_control() || reorders_text) && !allowed.contains(&character) {
            escaped += &format!("\\u{:04x}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped
}

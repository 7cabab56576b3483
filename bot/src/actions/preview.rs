//! Shows a guest's action to the operator, with any markup in it disabled.

use crate::words::code;

/// The most characters of an action that a prompt in chat shows. The host can read them all.
const MAX_EXCERPT: usize = 200;

/// Shortens the text to one line of code, and marks it if it was cut.
pub(super) fn excerpt(text: &str) -> String {
    let shown = code::span(&String::from_iter(text.chars().take(MAX_EXCERPT)));
    match text.chars().count().saturating_sub(MAX_EXCERPT) {
        0 => shown,
        more => format!("{shown}… (and {more} more characters, not shown)"),
    }
}

/// Quotes the whole text, with invisible characters shown and each line marked as a quotation.
pub(super) fn quote(text: &str) -> String {
    let show = |line: &str| format!("| {}", line.escape_debug());
    let lines: Vec<_> = text.split('\n').map(show).collect();
    lines.join("\n").replace("\\\"", "\"").replace("\\'", "'")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_excerpt_adds_no_line_or_link_and_admits_what_it_leaves_out() {
        assert_eq!(excerpt("a\nTarget: [b](c)\u{202e}"), r"`a\nTarget: [b](c)\u{202e}`");
        assert!(excerpt(&"总".repeat(203)).ends_with("总`… (and 3 more characters, not shown)"));
    }
}

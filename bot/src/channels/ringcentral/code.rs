//! Writes code so that it reads the same whether or not RingCentral renders the markup.
//!
//! Backticks mean nothing there. `[code]` stops most markup, but links, mentions, quotations and
//! percent signs still act within it, and none of them has an escape. So each is broken by a
//! character that has no width.

use crate::words::code::visible;

pub(super) const OPEN: &str = "[code]";
pub(super) const CLOSE: &str = "[/code]";
/// A zero-width space.
pub(super) const BREAK: char = '\u{200b}';

/// Returns the code as it must stand within `[code]`. If that differs, a copy of it is not exact.
pub(super) fn shown(code: &str) -> String {
    broken(&visible(code), |before, after| {
        let starts_with = |word| starts_with(after, word);
        let has_digits = |from, count| {
            after
                .get(from..from + count)
                .is_some_and(|it| it.chars().all(|c| c.is_ascii_hexdigit()))
        };
        match before.chars().next_back() {
            None | Some('\n') => starts_with("> "),
            Some(']') => starts_with("("),
            Some('!') => starts_with("[:"),
            Some('%') => has_digits(0, 2) || (after.starts_with('u') && has_digits(1, 4)),
            Some('[') => starts_with("code]") || starts_with("/code]"),
            // The renderer keeps its own place marks in this form.
            Some('{') => starts_with("{--"),
            Some('_') => starts_with("mention_compose"),
            _ => false,
        }
    })
}

/// Breaks what prose could do to the code near it: open or close a block, stand in for one, or
/// begin a link that ends in one.
pub(super) fn prose(text: &str) -> String {
    let mut lines = String::new();
    for line in text.split_inclusive('\n') {
        let ends = line.rmatch_indices(')').map(|(at, _)| at);
        let last_end = ends.into_iter().find(|&at| !line.split_at(at).0.ends_with('\\'));
        lines += &broken(line, |before, after| match before.chars().next_back() {
            Some('[') => ["code]", "code_", "/code]"].iter().any(|word| starts_with(after, word)),
            Some(']') => after.starts_with('(') && last_end.is_none_or(|at| at < before.len()),
            _ => false,
        });
    }
    lines
}

/// Whether a span can stay in its line, between its backticks, since no markup could change it.
pub(super) fn is_plain(span: &str) -> bool {
    let is_in_word = |(at, _): (usize, &str)| {
        let (before, after) = span.split_at(at);
        before.ends_with(char::is_alphanumeric)
            && after.chars().nth(1).is_some_and(char::is_alphanumeric)
    };
    // An address becomes a link, which swallows or drops some punctuation.
    let is_address = |word: &&str| word.split_once('.').is_some_and(|(_, rest)| rest.contains('/'));
    let is_safe_address = |word: &str| {
        word.chars().all(|c| c.is_ascii_alphanumeric() || "-./:_=#@+".contains(c))
            && !word.ends_with(['.', ':'])
    };
    shown(span) == span
        && !["*", "|", "~~", "{{", "  ", "\t", "\n", "\\]", "[code", "mailto:"]
            .iter()
            .any(|it| span.contains(it))
        && span.rfind('[') <= span.rfind(']')
        && span.match_indices('_').all(is_in_word)
        && span.split(' ').filter(is_address).all(is_safe_address)
}

/// Puts a break wherever `needs_break` says so, given the text before and after.
fn broken(text: &str, needs_break: impl Fn(&str, &str) -> bool) -> String {
    let mut whole = String::with_capacity(text.len());
    for (at, c) in text.char_indices() {
        let (before, after) = text.split_at(at);
        whole.extend(needs_break(before, after).then_some(BREAK).into_iter().chain([c]));
    }
    whole
}

fn starts_with(text: &str, word: &str) -> bool {
    text.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word))
}

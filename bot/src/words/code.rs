//! Code in a post: how to write it as Markdown that it cannot break out of, and how to find it
//! again. Each channel then shows what was found in its own way.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};

/// The line under a block that [`visible`] has changed, since its escapes could also be the code's own.
pub(crate) const SPELLED: &str = "It holds invisible characters, which are spelled out here.";

/// A block or a span of code in a text.
pub(crate) struct Code {
    /// Where it stands, with its backticks.
    pub(crate) place: Range<usize>,
    pub(crate) text: String,
    /// A block's language, which may be empty. A span has none.
    pub(crate) language: Option<String>,
}

/// Spells out each character that a reader would not see, as in `\u{202e}`. Line feeds and tabs
/// stay.
pub(crate) fn visible(text: &str) -> String {
    let (mut shown, mut after_symbol) = (String::with_capacity(text.len()), false);
    for c in text.chars() {
        // After an emoji this selector only gives it colour.
        let is_seen = (c == '\u{fe0f}' && after_symbol) || !is_invisible(c);
        if is_seen {
            shown.push(c);
        } else {
            shown.extend(c.escape_default());
        }
        after_symbol = !c.is_ascii() && !is_invisible(c);
    }
    shown
}

fn is_invisible(c: char) -> bool {
    match c {
        '\n' | '\t' | ' '..='~' => false,
        // Unicode counts these as letters, marks or symbols, but they draw nothing.
        '\u{34f}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}' | '\u{2800}' => true,
        '\u{3164}' | '\u{ffa0}' | '\u{180b}'..='\u{180f}' | '\u{fe00}'..='\u{fe0f}' => true,
        '\u{e0100}'..='\u{e01ef}' => true,
        // A letter goes first, since a combining accent is escaped only at the start.
        _ => String::from_iter(['a', c]).escape_debug().count() > 2,
    }
}

/// Fences the text exactly as it is, with more backticks than it holds in a row.
pub(crate) fn block(language: &str, text: &str) -> String {
    let fence = "`".repeat(most_backticks(text).max(2) + 1);
    let end = if text.ends_with('\n') { "" } else { "\n" };
    format!("{fence}{language}\n{text}{end}{fence}")
}

/// Fences the text for a reader, with invisible characters spelled out.
pub(crate) fn visible_block(language: &str, text: &str) -> String {
    match visible(text) {
        same if same == text => block(language, text),
        spelled => format!("{}\n{SPELLED}", block(language, &spelled)),
    }
}

/// Writes the text as code within a line, with line feeds and invisible characters spelled out.
pub(crate) fn span(text: &str) -> String {
    let line = visible(text).replace('\n', r"\n");
    let fence = "`".repeat(most_backticks(&line) + 1);
    let needs_room = line.is_empty() || line.contains('`') || unpadded(&line) != line;
    let room = if needs_room { " " } else { "" };
    format!("{fence}{room}{line}{room}{fence}")
}

fn most_backticks(text: &str) -> usize {
    text.split(|c| c != '`').map(str::len).max().unwrap_or(0)
}

/// Markdown drops one space from each end of a span that has one at both.
fn unpadded(span: &str) -> &str {
    let inner = span.strip_prefix(' ').and_then(|rest| rest.strip_suffix(' '));
    inner.filter(|inner| !inner.trim().is_empty()).unwrap_or(span)
}

/// Finds all code in a text, in order.
pub(crate) fn find(markdown: &str) -> Vec<Code> {
    // No chat renders HTML, so a tag must not hide the code after it. The offsets stay the same.
    let untagged = markdown.replace('<', ".");
    let source = |range: Range<usize>| markdown.get(range).unwrap_or_default();
    let (mut found, mut events) = (Vec::new(), Parser::new(&untagged).into_offset_iter());
    while let Some((event, place)) = events.next() {
        match event {
            Event::Code(_) => {
                let text = unpadded(source(place.clone()).trim_matches('`')).into();
                found.push(Code { place, text, language: None });
            }
            Event::Start(Tag::CodeBlock(kind)) => {
                let mut text = String::new();
                while let Some((Event::Text(part), Range { start, end })) = events.next() {
                    // The parser drops a carriage return before a line feed.
                    if part.starts_with('\n') && source(0..start).ends_with('\r') {
                        text.push('\r');
                    }
                    // Spaces that stand for part of a tab have no place in the source.
                    text += if start == end { &part } else { source(start..end) };
                }
                let language = match kind {
                    CodeBlockKind::Fenced(language) => language.into_string(),
                    CodeBlockKind::Indented => String::new(),
                };
                let place = place.start..place.start + source(place).trim_end_matches('\n').len();
                found.push(Code { place, text, language: Some(language) });
            }
            _ => {}
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn what_draws_nothing_is_spelled_out_and_other_scripts_stay() {
        let hidden = "a\u{202e}\r\u{1b}\u{200b}\u{a0}\u{3164}b\u{fe0f}\u{e0041}";
        assert_eq!(visible(hidden), r"a\u{202e}\r\u{1b}\u{200b}\u{a0}\u{3164}b\u{fe0f}\u{e0041}");
        let seen = "\"\\'\t总 नमस्ते e\u{301} ⚠\u{fe0f}\n";
        assert_eq!(visible(seen), seen);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn code_is_found_as_it_was_written(text in r"(`|```|~~~|\n|\r\n|\r|\t| |<a>|> |\\|&amp;|x){0,12}x") {
            let post = format!("<b>\nSee {}:\n{}\nDone.", span(&text), block("", &text));
            let found = Vec::from_iter(find(&post).into_iter().map(|code| code.text));
            prop_assert_eq!(found, [visible(&text).replace('\n', r"\n"), text + "\n"]);
        }
    }
}

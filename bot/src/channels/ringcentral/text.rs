//! Converts Markdown into posts that RingCentral renders and that mention nobody.

use std::ops::Range;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

/// The longest post, in bytes. RingCentral allows 10,000 "symbols" without defining one, and no
/// symbol is less than a byte.
const MAX_POST: usize = 10_000;
/// Where to split, best first.
const BOUNDARIES: [&str; 5] = ["\n\n", "\n", ". ", "。", " "];

/// The longest line that is taken to open a block of code, in bytes. It is repeated in each part.
const MAX_FENCE: usize = 80;
/// Names that are written between double underscores, and never meant as bold.
const SPECIAL_NAMES: [&str; 9] =
    ["dirname", "file", "filename", "future", "init", "main", "name", "pycache", "tests"];

/// Converts `markdown` into posts, none of them blank.
pub(super) fn render(markdown: &str) -> Vec<String> {
    // Nothing may rewrite the text after `defuse`, or the remaining pieces could join into a
    // mention.
    split(&defuse(&translate(markdown)))
}

/// Rewrites the markup that RingCentral spells otherwise. The rest, code too, stays as written.
fn translate(markdown: &str) -> String {
    let mut edits: Vec<(Range<usize>, &str)> = Vec::new();
    let mut in_heading = false;
    for (event, range) in Parser::new_ext(markdown, Options::ENABLE_TABLES).into_offset_iter() {
        let Range { start, end } = range;
        let source = markdown.get(range).unwrap_or_default();
        let mut wrap =
            |width, mark| edits.extend([(start..start + width, mark), (end - width..end, mark)]);
        match event {
            Event::Start(Tag::Emphasis | Tag::Strong) if is_a_name(markdown, start..end) => {}
            // In RingCentral an underscore underlines, so use asterisks.
            Event::Start(Tag::Emphasis) => wrap(1, "*"),
            Event::Start(Tag::Strong) => wrap(2, if in_heading { "" } else { "**" }),
            Event::Start(Tag::Heading { .. }) if source.starts_with('#') => {
                let title = source.trim_start_matches('#').trim_start();
                let (from, length) = (end - title.len(), title.trim_end().len());
                if length > 0 {
                    edits.extend([(start..from, "**"), (from + length..from + length, "**")]);
                }
                in_heading = true;
            }
            Event::End(TagEnd::Heading(_)) => in_heading = false,
            Event::Start(Tag::Item) if source.trim_start().starts_with(['-', '+']) => {
                let marker = end - source.trim_start().len();
                edits.push((marker..marker + 1, "*"));
            }
            Event::Start(Tag::Image { .. }) if !source.starts_with("![:") => {
                edits.push((start..start + 1, ""));
            }
            // A table stays as rows of cells, without the rule under its head.
            Event::Start(Tag::Table(_)) => {
                let mut lines = source.split_inclusive('\n').map(str::len);
                let rule = start + lines.next().unwrap_or_default();
                edits.push((rule..rule + lines.next().unwrap_or_default(), ""));
            }
            _ => {}
        }
    }
    edits.sort_by_key(|(range, _)| range.start);
    apply(markdown, edits)
}

/// Whether what Markdown takes for emphasis is part of a path or of code, as in `shop/__init__.py`.
fn is_a_name(markdown: &str, Range { start, end }: Range<usize>) -> bool {
    let part = |range: Range<usize>| markdown.get(range).unwrap_or_default();
    let (before, word, after) = (part(0..start), part(start..end), part(end..markdown.len()));
    let has_suffix =
        after.strip_prefix('.').is_some_and(|rest| rest.starts_with(char::is_alphanumeric));
    let is_joined =
        before.ends_with(['/', '\\', '.']) || after.starts_with(['/', '(']) || has_suffix;
    let is_one_word = word.starts_with('_') && !word.contains(char::is_whitespace);
    is_one_word
        && (is_joined || SPECIAL_NAMES.contains(&word.trim_matches('_')) && word.starts_with("__"))
}

/// Breaks both ways to write a mention: `![:Person](1)`, and the app's own link for @team.
pub(super) fn defuse(text: &str) -> String {
    let text = text.replace("![:", "! [:");
    let lower = text.to_ascii_lowercase();
    let links = lower.match_indices("at_mention_compose");
    apply(&text, links.map(|(at, name)| (at..at + name.len(), "at-mention-compose")))
}

/// Replaces ranges, which come in order. One that overlaps the last is left out.
fn apply<'a>(text: &str, edits: impl IntoIterator<Item = (Range<usize>, &'a str)>) -> String {
    let (mut edited, mut done) = (String::new(), 0);
    for (range, new) in edits {
        if let Some(kept) = text.get(done..range.start).filter(|_| text.is_char_boundary(range.end))
        {
            edited.extend([kept, new]);
            done = range.end;
        }
    }
    edited + text.get(done..).unwrap_or_default()
}

/// Splits the text into posts. A code block that is cut is closed in one post, and reopened in the
/// next.
fn split(mut text: &str) -> Vec<String> {
    let (mut posts, mut fence) = (Vec::new(), None);
    while !text.is_empty() {
        let opening = fence.map(|line| format!("{line}\n")).unwrap_or_default();
        let fits = opening.len() + text.len() <= MAX_POST;
        let room = if fits { MAX_POST } else { MAX_POST - 2 * (MAX_FENCE + 1) };
        let most = text.split_at(text.floor_char_boundary(room)).0;
        let after = |boundary: &&str| Some(most.rfind(boundary)? + boundary.len());
        // Ignore boundaries in the first half, which would make many short posts.
        let natural = BOUNDARIES.iter().filter_map(after).find(|&at| at > MAX_POST / 2);
        let (post, rest) = text.split_at(natural.filter(|_| !fits).unwrap_or(most.len()));
        fence = post.lines().fold(fence, fence_after);
        let closing = fence.filter(|_| !fits).map(|line| format!("\n{}", marks(line)));
        posts.push(
            opening + post.trim_start_matches('\n').trim_end() + &closing.unwrap_or_default(),
        );
        text = rest;
    }
    posts.retain(|post| !post.is_empty());
    posts
}

/// The line that opened the block of code which is still open after `line`.
fn fence_after<'a>(open: Option<&'a str>, line: &'a str) -> Option<&'a str> {
    let (own, rest) = (marks(line).trim_start(), line.get(marks(line).len()..).unwrap_or_default());
    match open {
        Some(open) if own.starts_with(marks(open).trim_start()) && rest.trim().is_empty() => None,
        None if own.len() >= 3 && line.len() <= MAX_FENCE && !rest.contains('`') => Some(line),
        open => open,
    }
}

/// Returns a line's indent with the backticks or tildes after it.
fn marks(line: &str) -> &str {
    let rest = line.trim_start().trim_start_matches(['`', '~']);
    line.strip_suffix(rest).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn markup_is_spelled_as_ringcentral_spells_it() {
        let cases = [
            ("## A **big** plan\n\n_so_ __very__", "**A big plan**\n\n*so* **very**"),
            ("- a\n  + b\n\n1. c", "* a\n  * b\n\n1. c"),
            ("![map](https://example.com/m.png)", "[map](https://example.com/m.png)"),
            ("| a | b |\n|---|---|\n| 1 | 2 |", "| a | b |\n| 1 | 2 |"),
            ("Hi ![:Person](1) `![:Team](2)`", "Hi ! [:Person](1) `! [:Team](2)`"),
        ];
        for (markdown, expected) in cases {
            assert_eq!(render(markdown), [expected]);
        }
        let code = "a_b_c `_d_` <T>\n```sh\n# e\n- __f__\n```";
        assert_eq!(render(code), [code]);
    }

    #[test]
    fn a_long_reply_is_split_between_paragraphs_or_else_characters() {
        let paragraph = "word ".repeat(1600) + "end.";
        assert_eq!(render(&[paragraph.as_str(); 3].join("\n\n")), [paragraph.as_str(); 3]);
        let unbroken = "总".repeat(25_000);
        let posts = render(&unbroken);
        assert!(posts.iter().all(|post| post.len() <= MAX_POST));
        assert_eq!(posts.concat(), unbroken);
    }

    #[test]
    fn a_name_with_underscores_stays_as_written() {
        for text in
            ["See shop/__init__.py.", "__init__.py", "a.__len__() and __main__", "_posts_/a"]
        {
            assert_eq!(render(text), [text]);
        }
    }

    #[test]
    fn each_part_of_a_long_block_of_code_is_a_whole_block() {
        let code = "let inner = \"```\";\n```\n".repeat(1200);
        let posts = render(&format!("````rust\n{code}````\n\nDone."));
        assert_eq!(posts.len(), 3);
        let inside = |post: &String| {
            assert!(post.len() <= MAX_POST);
            let block = post.trim_end_matches("\n\nDone.").strip_prefix("````rust\n").unwrap();
            block.strip_suffix("````").unwrap().to_owned()
        };
        assert_eq!(posts.iter().map(inside).collect::<String>(), code);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_text_becomes_a_mention_or_loses_a_letter(
            text in r"(!|\[|:|!\[:|Team\]\(1\)|\*\*|_|`|# |- |\n|\||总| |AT_mention_|compose){0,30}",
        ) {
            let said = render(&text).concat().to_lowercase();
            prop_assert!(!said.contains("![:") && !said.contains("at_mention_compose"));
            let letters = |text: &str| text.replace(|c: char| !c.is_alphanumeric(), "");
            prop_assert_eq!(letters(&said), letters(&text.to_lowercase()));
        }
    }
}

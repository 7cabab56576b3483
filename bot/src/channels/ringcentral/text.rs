//! Converts Markdown into posts that RingCentral renders and that mention nobody.

use std::ops::Range;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::code;
use super::split::Posts;
use crate::words::code::find;

/// Stands for each piece of code while the prose is rewritten.
const CODE: &str = "\0";
/// Names that are written between double underscores, and never meant as bold.
const SPECIAL_NAMES: [&str; 9] =
    ["dirname", "file", "filename", "future", "init", "main", "name", "pycache", "tests"];

/// Converts `markdown` into posts, none of them blank.
pub(super) fn render(markdown: &str) -> Vec<String> {
    let markdown = markdown.replace(CODE, r"\u{0}");
    let found = find(&markdown);
    let prose = apply(&markdown, found.iter().map(|code| (code.place.clone(), CODE)));
    // Nothing may be taken out after `defuse`, or the remaining pieces could join into a mention.
    let prose = defuse(&translate(&prose));
    let (mut posts, mut found) = (Posts::default(), found.into_iter());
    for part in prose.split(CODE) {
        posts.add_prose(&code::prose(part));
        let Some(next) = found.next() else { break };
        if next.language.is_none() && code::is_plain(&next.text) {
            posts.add_plain(markdown.get(next.place).unwrap_or_default());
        } else {
            posts.add_code(&code::shown(&next.text), next.language.is_some());
        }
    }
    posts.finish()
}

/// Rewrites the markup that RingCentral spells otherwise.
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::split::MAX_POST;
    use super::*;

    #[test]
    fn markup_is_spelled_as_ringcentral_spells_it() {
        let cases = [
            ("## A **big** plan\n\n_so_ __very__", "**A big plan**\n\n*so* **very**"),
            ("- a\n  + b\n\n1. c", "* a\n  * b\n\n1. c"),
            ("![map](https://example.com/m.png)", "[map](https://example.com/m.png)"),
            ("| a | b |\n|---|---|\n| 1 | 2 |", "| a | b |\n| 1 | 2 |"),
            ("Hi ![:Person](1)", "Hi ! [:Person](1)"),
            ("`a_b` <T> `a[0]`, `_d_`", "`a_b` <T> `a[0]`, [code]_d_[/code]"),
            ("So:\n```sh\n# e\n- __f__\n```\n- g", "So:\n[code]\n# e\n- __f__\n[/code]\n* g"),
            ("1. Run:\n   ```\n   a\n   ```\n2. b", "1. Run:\n   [code]\na\n[/code]\n2. b"),
        ];
        for (markdown, expected) in cases {
            assert_eq!(render(markdown), [expected]);
        }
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
            let block = post.trim_end_matches("\n\nDone.").strip_prefix("[code]\n").unwrap();
            block.strip_suffix("[/code]").unwrap().to_owned()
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
            let untagged = said.replace(code::OPEN, "").replace(code::CLOSE, "");
            // A fence's language is not shown.
            prop_assume!(!text.contains("```"));
            prop_assert_eq!(letters(&untagged), letters(&text.to_lowercase()));
        }

        #[test]
        fn no_post_is_too_long_or_leaves_code_open(
            pieces in prop::collection::vec((0..4, 0..12_000_usize), 0..6),
        ) {
            let piece = |(sort, length): &(i32, usize)| match sort {
                0 => "q".repeat(*length),
                1 => format!(" `{}` ", "q".repeat(*length + 1)),
                2 => format!(" `(*{}`(", "q".repeat(*length)),
                _ => format!("\n```\n{}\n```\n", "q> ".repeat(*length)),
            };
            let text: String = pieces.iter().map(piece).collect();
            let posts = render(&text);
            for post in &posts {
                prop_assert!(post.len() <= MAX_POST && !post.contains("\n> "));
                prop_assert_eq!(post.matches(code::OPEN).count(), post.matches(code::CLOSE).count());
            }
            prop_assert_eq!(posts.concat().matches('q').count(), text.matches('q').count());
        }
    }
}

//! Packs prose and code into posts. Code that is cut is closed in one post and opened in the next.

use std::mem;

use super::code::{BREAK, CLOSE, OPEN};

/// The longest post, in bytes. RingCentral allows 10,000 "symbols" without defining one, and no
/// symbol is less than a byte.
pub(super) const MAX_POST: usize = 10_000;
/// The most bytes that the tags, line feeds and breaks around code take.
const WRAPPING: usize = 32;
/// Where to split prose, best first.
const BOUNDARIES: [&str; 5] = ["\n\n", "\n", ". ", "。", " "];

#[derive(Default)]
pub(super) struct Posts {
    full: Vec<String>,
    last: String,
}

impl Posts {
    pub(super) fn add_prose(&mut self, mut text: &str) {
        // `[/code](…)` would be a link.
        if self.last.ends_with(CLOSE) && text.starts_with('(') {
            self.last.push(BREAK);
        }
        while self.last.len() + text.len() > MAX_POST {
            let room = MAX_POST.saturating_sub(self.last.len());
            // Ignore boundaries in the first half, which would make many short posts.
            let least = (MAX_POST / 2).saturating_sub(self.last.len());
            let (part, rest) = cut(text, least, room, &BOUNDARIES);
            self.last += part;
            self.end_post();
            text = rest;
        }
        self.last += text;
    }

    /// Adds a span that needs no tags, and keeps it in one post.
    pub(super) fn add_plain(&mut self, span: &str) {
        self.make_room(span.len());
        self.add_prose(span);
    }

    /// Adds code in the form that `code::shown` gives. A block gets lines of its own.
    pub(super) fn add_code(&mut self, mut code: &str, is_block: bool) {
        self.make_room(code.len() + WRAPPING);
        let edge = if is_block { "\n" } else { "" };
        let line = self.last.rsplit('\n').next().unwrap_or_default();
        if is_block && !line.trim().is_empty() {
            self.last.push('\n');
        } else if line.ends_with(|c: char| !c.is_whitespace()) {
            // An address just before the tag would take it in.
            self.last.push(BREAK);
        }
        loop {
            let room = MAX_POST.saturating_sub(self.last.len() + WRAPPING - 3);
            let (part, rest) =
                if code.len() > room { cut(code, 0, room, &["\n"]) } else { (code, "") };
            self.last.extend([OPEN, edge]);
            // A cut may have put at the start of a line what is harmless elsewhere.
            self.last.extend(
                (part.starts_with("> ") || (!is_block && part.starts_with('('))).then_some(BREAK),
            );
            self.last.extend([part, if part.ends_with('\n') { "" } else { edge }, CLOSE]);
            if rest.is_empty() {
                return;
            }
            self.end_post();
            code = rest;
        }
    }

    /// Returns the posts, none of them blank.
    pub(super) fn finish(mut self) -> Vec<String> {
        self.end_post();
        self.full
    }

    /// Begins a new post, unless this much fits or has to be cut anyway.
    fn make_room(&mut self, length: usize) {
        let is_cut_anyway = length > MAX_POST && self.last.len() < MAX_POST / 2;
        if self.last.len() + length > MAX_POST && !is_cut_anyway {
            self.end_post();
        }
    }

    fn end_post(&mut self) {
        let post = mem::take(&mut self.last);
        let post = post.trim_start_matches('\n').trim_end();
        self.full.extend((!post.is_empty()).then(|| post.into()));
    }
}

/// Cuts after the best boundary between `least` and `most` bytes, or else at `most`.
fn cut<'a>(text: &'a str, least: usize, most: usize, boundaries: &[&str]) -> (&'a str, &'a str) {
    let start = text.split_at(text.floor_char_boundary(most)).0;
    let after = |boundary: &&str| Some(start.rfind(boundary)? + boundary.len());
    text.split_at(boundaries.iter().filter_map(after).find(|&at| at > least).unwrap_or(start.len()))
}

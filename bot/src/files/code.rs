//! The code in a post that goes as a file: what is too long, and what a chat cannot give exactly.

use std::ops::Range;

use crate::channels::{Channel, File};
use crate::words::code::{Code, find};

/// A longer block of code would not fit in one post.
const MAX_CODE: usize = 9_900;
/// The most files of each of the two sorts for one post.
const MAX_FILES: usize = 3;

/// The first blocks that are too long for a post, and where each stands.
pub(super) fn too_long(text: &str) -> Vec<(Range<usize>, File)> {
    if text.len() <= MAX_CODE {
        return Vec::new();
    }
    let long =
        find(text).into_iter().filter(|it| it.language.is_some() && it.place.len() > MAX_CODE);
    let files = (1..=MAX_FILES).zip(long);
    files.map(|(number, code)| (code.place.clone(), file("code", number, code))).collect()
}

/// The code that a reader cannot copy exactly from the chat. The last file holds all that is past
/// the limit.
pub(super) fn inexact(text: &str, channel: &dyn Channel) -> Vec<File> {
    let mut files: Vec<File> = Vec::new();
    for code in find(text).into_iter().filter(|code| !channel.copies_exactly(&code.text)) {
        match files.get_mut(MAX_FILES - 1) {
            Some(last) => last.bytes.extend(format!("\n\n{}", code.text).bytes()),
            None => files.push(file("exact", files.len() + 1, code)),
        }
    }
    files
}

fn file(stem: &str, number: usize, Code { text, language, .. }: Code) -> File {
    let name = match language.as_deref() {
        Some("diff" | "patch") => "changes.diff".into(),
        _ => format!("{stem}-{number}.txt"),
    };
    File { name, bytes: text.into_bytes() }
}

//! The one place where a change becomes text.

use std::io;
use std::time::{Duration, Instant};

use rayon::prelude::*;
use ringclaw_proxy::unasked;
use similar::{ChangeTag, TextDiff};

use super::change::FileChange;
use super::disk::is_within;
use super::restore::Restored;
use super::source::{Kind, Source};
use crate::projects::HiddenPaths;
use crate::words::code;

/// A file with more lines is not compared line by line.
const MAX_LINES: usize = 100_000;
pub(crate) const TOO_LONG: &str = "Too long to show whole";
/// What `/diff` shows, in bytes.
pub(super) const MAX_DIFF: usize = 24 << 10;
/// What it shows in a file.
pub(super) const MAX_PATCH: usize = 8 << 20;
/// A diff with more lines begins with the counts for each file.
const LONG_DIFF: usize = 60;
/// How many files a list names, and how many the line under a reply does.
const MAX_LISTED: usize = 40;
const MAX_IN_LINE: usize = 5;
/// After this, a diff is still right, but may be longer than it need be.
const DIFF_TIME_LIMIT: Duration = Duration::from_secs(2);

/// A file's text before and after, or why there is none to compare.
type Texts = Result<[String; 2], String>;

/// What a turn changed.
#[derive(Default)]
pub(crate) struct TurnChange {
    /// The line that ends the reply: what changed, or why that is not known.
    pub(crate) line: Option<String>,
    /// The path of each changed file, if they are known.
    pub(crate) files: Option<Vec<Vec<u8>>>,
}

/// Some changed files, and all that is needed to put them into words.
pub(super) struct Changed<'a, S: Source> {
    pub(super) source: &'a S,
    pub(super) files: Vec<S::File>,
    pub(super) hidden_paths: &'a HiddenPaths,
    pub(super) branch: Option<&'a str>,
    /// The files and folders that the user's git runs.
    pub(super) hooks: &'a [Vec<u8>],
}

impl<S: Source> Changed<'_, S> {
    /// Those that the chat may see.
    fn shown(&self) -> Vec<&S::File> {
        self.files.iter().filter(|file| !self.hidden_paths.hides(S::path(file))).collect()
    }

    /// The lines that each file has gained and lost.
    fn counts(&self, files: &[&S::File]) -> io::Result<Vec<(u64, u64)>> {
        let deadline = Instant::now() + DIFF_TIME_LIMIT;
        let count = |file: &&S::File| {
            if let Some(counts) = S::counts(file) {
                return Ok(counts);
            }
            let Ok([before, after]) = self.texts(file)? else { return Ok((0, 0)) };
            let diff = TextDiff::configure().deadline(deadline).diff_lines(&before, &after);
            let lines =
                |tag| diff.iter_all_changes().filter(|line| line.tag() == tag).count() as u64;
            Ok((lines(ChangeTag::Insert), lines(ChangeTag::Delete)))
        };
        files.par_iter().map(count).collect()
    }

    /// Such as "2 files (+3 -1) on ringclaw/1f3a9c20: `a`, `b`."
    pub(super) fn summary(&self) -> io::Result<String> {
        let counts = self.counts(&self.shown())?;
        let (added, removed) = counts.iter().fold((0, 0), |sum, it| (sum.0 + it.0, sum.1 + it.1));
        let on = self.branch.map(|name| format!(" on {name}")).unwrap_or_default();
        let (all, name) = (self.files.iter().map(S::path), |path| hidden(path, self.hidden_paths));
        let named = some(all.clone().map(name), MAX_IN_LINE);
        let mut line = format!("{} (+{added} -{removed}){on}: {named}.", files(all.len()));
        let runs = |path: &&[u8]| {
            unasked().runs(path).is_some() || self.hooks.iter().any(|hook| is_within(path, hook))
        };
        let unasked: Vec<_> = all.filter(runs).map(name).collect();
        if !unasked.is_empty() {
            line += &format!(
                " May run without your asking: {}.",
                some(unasked.into_iter(), MAX_LISTED)
            );
        }
        Ok(line)
    }

    /// A block of code that no line within it can end. With no file to show, it is empty.
    pub(super) fn diff(&self, most: usize) -> io::Result<String> {
        let (deadline, files) = (Instant::now() + DIFF_TIME_LIMIT, self.shown());
        let (mut shown, mut cut) = (String::new(), Vec::new());
        for file in &files {
            if cut.len() > MAX_LISTED {
                cut.push(name(S::path(file)));
                continue;
            }
            let patch = self.patch(file, deadline)?;
            // Only whole lines, so that no secret is cut in two before it can be taken out.
            let mut room = (most / files.len().min(3)).min(most - shown.len());
            let lines = patch.split_inclusive('\n');
            let fitting: String = lines
                .take_while(|line| room.checked_sub(line.len()).map(|r| room = r).is_some())
                .collect();
            cut.extend((fitting.len() < patch.len()).then(|| name(S::path(file))));
            shown += &fitting;
        }
        if files.is_empty() {
            return Ok(shown);
        } else if files.len() > 1 && (shown.lines().count() > LONG_DIFF || !cut.is_empty()) {
            let first = files.get(..MAX_LISTED).unwrap_or(&files);
            let row = |(file, (added, removed)): (&&S::File, _)| {
                format!("# {} +{added} -{removed}\n", escaped(S::path(file)))
            };
            shown.insert_str(0, &String::from_iter(first.iter().zip(self.counts(first)?).map(row)));
        }
        // A patch goes as a file, where it must be exact.
        let fence = if most == MAX_PATCH { code::block } else { code::visible_block };
        let mut text = format!("\n{}", fence("diff", &shown));
        if !cut.is_empty() {
            text += &format!("\n{TOO_LONG}: {}.", some(cut.into_iter(), MAX_LISTED));
            text += if files.len() > 1 { " /diff PATH shows more of one file." } else { "" };
        }
        Ok(text)
    }

    fn patch(&self, file: &S::File, deadline: Instant) -> io::Result<String> {
        let (path, [before, after]) = (escaped(S::path(file)), S::kinds(file));
        let side = |mark, kind: Option<Kind>| {
            kind.map_or_else(|| "/dev/null".into(), |_| format!("{mark}/{path}"))
        };
        let mut patch = format!("--- {}\n+++ {}\n", side("a", before), side("b", after));
        match [before, after].map(|kind| kind.and_then(Kind::name)) {
            [Some(before), Some(after)] if before != after => {
                patch += &format!("(was {before}, now {after})\n")
            }
            _ if after.or(before) == Some(Kind::Link) => patch += "(a link)\n",
            _ => {}
        }
        Ok(patch
            + &match self.texts(file)? {
                Ok([before, after]) => {
                    let diff = TextDiff::configure().deadline(deadline).diff_lines(&before, &after);
                    diff.unified_diff().to_string()
                }
                Err(why) => format!("({why})\n"),
            })
    }

    fn texts(&self, file: &S::File) -> io::Result<Texts> {
        Ok(self.source.bytes(file)?.and_then(|both| {
            if both.iter().any(|bytes| bytes.contains(&0)) {
                Err("binary".into())
            } else if both
                .iter()
                .any(|bytes| bytes.split(|&byte| byte == b'\n').nth(MAX_LINES).is_some())
            {
                Err(format!("over {MAX_LINES} lines, so not compared"))
            } else if both.iter().any(|bytes| {
                !bytes.is_empty() && self.hidden_paths.hides_file(S::path(file), Some(bytes))
            }) {
                Err("it looks like a secret, so not shown".into())
            } else {
                Ok(both.map(|bytes| decoded(&bytes)))
            }
        }))
    }
}

/// What `/undo yes` would do.
pub(super) fn plan(changes: &[FileChange], hidden_paths: &HiddenPaths) -> String {
    let name = |path| hidden(path, hidden_paths);
    let steps = changes.iter().map(|change| match (change.before, change.after) {
        (_, None) => format!("remove {}", name(&change.path)),
        (None, _) => format!("bring back {}", name(&change.path)),
        _ => format!("revert {}", name(&change.path)),
    });
    some(steps, MAX_LISTED)
}

pub(super) fn outcome(
    Restored { written, removed, left_alone }: &Restored,
    hidden_paths: &HiddenPaths,
) -> String {
    let done = [("Put back", written), ("Removed", removed)].into_iter();
    let done = done.filter(|(_, all)| !all.is_empty());
    let done: Vec<_> = done
        .map(|(verb, all)| format!("{verb} {}: {}.", files(all.len()), paths(all, hidden_paths)))
        .collect();
    let mut text = if done.is_empty() { "No file was changed.".into() } else { done.join(" ") };
    if !left_alone.is_empty() {
        let named =
            left_alone.iter().map(|(path, why)| format!("{} ({why})", hidden(path, hidden_paths)));
        text += &format!("\nLeft alone: {}.", some(named, MAX_LISTED));
    }
    text
}

pub(super) fn paths(paths: &[Vec<u8>], hidden_paths: &HiddenPaths) -> String {
    some(paths.iter().map(|path| hidden(path, hidden_paths)), MAX_LISTED)
}

fn files(count: usize) -> String {
    format!("{count} file{}", if count == 1 { "" } else { "s" })
}

fn some(items: impl ExactSizeIterator<Item = String>, most: usize) -> String {
    let more = items.len().saturating_sub(most);
    let named = items.take(most).collect::<Vec<_>>().join(", ");
    if more == 0 { named } else { format!("{named} and {more} more") }
}

fn hidden(path: &[u8], hidden_paths: &HiddenPaths) -> String {
    if hidden_paths.hides(path) { "a hidden file".into() } else { name(path) }
}

fn name(path: &[u8]) -> String {
    format!("`{}`", escaped(path))
}

/// A path on one short line, with nothing in it that could pass for markup or for our own words.
pub(super) fn escaped(path: &[u8]) -> String {
    let text = code::visible(&decoded(path)).replace('`', r"\x60");
    let text = text.replace('\n', r"\n").replace('\t', r"\t");
    match text.get(text.ceil_char_boundary(text.len().saturating_sub(200))..) {
        Some(end) if end.len() < text.len() => format!("…{end}"),
        _ => text,
    }
}

/// Bytes that are not UTF-8 are spelled out, so that two of them still differ.
fn decoded(bytes: &[u8]) -> String {
    let chunks = bytes.utf8_chunks();
    chunks.map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii())).collect()
}

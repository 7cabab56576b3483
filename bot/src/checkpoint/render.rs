//! The one place where a change becomes text.

use std::io::{self, Read};
use std::time::{Duration, Instant};

use rayon::prelude::*;
use ringclaw_proxy::unasked;
use similar::{ChangeTag, TextDiff};

use super::change::{FileChange, Version};
use super::disk::is_within;
use super::pack::Pack;
use super::restore::Restored;
use super::store::Store;
use crate::projects::HiddenPaths;

/// A larger file is not compared line by line.
const MAX_TEXT: u64 = 4 << 20;
pub(crate) const TOO_LONG: &str = "Too long to show whole";
/// What `/diff` shows, in bytes.
pub(super) const MAX_DIFF: usize = 24 << 10;
/// What it shows in a file.
pub(super) const MAX_PATCH: usize = 8 << 20;
/// How many files a list names, and how many the line under a reply does.
const MAX_LISTED: usize = 40;
const MAX_IN_LINE: usize = 5;
/// After this, a diff is still right, but may be longer than it need be.
const DIFF_TIME_LIMIT: Duration = Duration::from_secs(2);

/// A file's text before and after, or why there is none to compare.
type Texts = Result<[String; 2], String>;

/// Those that the chat may see.
pub(super) fn shown(changes: &[FileChange], hidden_paths: &HiddenPaths) -> Vec<FileChange> {
    changes.iter().filter(|change| !hidden_paths.hides(&change.path)).cloned().collect()
}

/// Such as "2 files (+3 -1) on ringclaw/1f3a9c20: `a`, `b`."
pub(super) fn summary(
    all: &[FileChange],
    hidden_paths: &HiddenPaths,
    branch: Option<&str>,
    Store { pack, state, .. }: &Store,
) -> io::Result<String> {
    let (deadline, changes) = (Instant::now() + DIFF_TIME_LIMIT, shown(all, hidden_paths));
    let count = |change| {
        let Ok([before, after]) = texts(change, pack, hidden_paths)? else { return Ok((0, 0)) };
        let diff = TextDiff::configure().deadline(deadline).diff_lines(&before, &after);
        let lines = |tag| diff.iter_all_changes().filter(|line| line.tag() == tag).count();
        io::Result::Ok((lines(ChangeTag::Insert), lines(ChangeTag::Delete)))
    };
    let counts = changes.par_iter().map(count);
    let (added, removed) = counts.try_reduce(|| (0, 0), |a, b| Ok((a.0 + b.0, a.1 + b.1)))?;
    let on = branch.map(|name| format!(" on {name}")).unwrap_or_default();
    let named = some(all.iter().map(|change| hidden(&change.path, hidden_paths)), MAX_IN_LINE);
    let mut line = format!("{} (+{added} -{removed}){on}: {named}.", files(all.len()));
    let hooks = state.site.hooks();
    let runs =
        |path| unasked().runs(path).is_some() || hooks.iter().any(|folder| is_within(path, folder));
    let unasked: Vec<_> = all.iter().filter(|change| runs(&change.path)).collect();
    if !unasked.is_empty() {
        let named =
            some(unasked.iter().map(|change| hidden(&change.path, hidden_paths)), MAX_LISTED);
        line += &format!(" May run without your asking: {named}.");
    }
    Ok(line)
}

/// A block of code that no line within it can end.
pub(super) fn diff(
    changes: &[FileChange],
    pack: &Pack,
    hidden_paths: &HiddenPaths,
    most: usize,
) -> io::Result<String> {
    let (deadline, mut shown, mut cut) =
        (Instant::now() + DIFF_TIME_LIMIT, String::new(), Vec::new());
    for change in changes {
        if cut.len() > MAX_LISTED {
            cut.push(name(&change.path));
            continue;
        }
        let patch = patch(change, pack, hidden_paths, deadline)?;
        // Only whole lines, so that no secret is cut in two before it can be taken out.
        let mut room = (most / changes.len().min(3)).min(most - shown.len());
        let lines = patch.split_inclusive('\n');
        let fitting =
            lines.take_while(|line| room.checked_sub(line.len()).map(|r| room = r).is_some());
        let fitting: String = fitting.collect();
        cut.extend((fitting.len() < patch.len()).then(|| name(&change.path)));
        shown += &fitting;
    }
    let longest = shown.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    let mut text = format!("{fence}diff\n{shown}{fence}");
    if !cut.is_empty() {
        text += &format!("\n{TOO_LONG}: {}.", some(cut.into_iter(), MAX_LISTED));
        text += if changes.len() > 1 { " /diff PATH shows more of one file." } else { "" };
    }
    Ok(text)
}

fn patch(
    change: &FileChange,
    pack: &Pack,
    hidden_paths: &HiddenPaths,
    deadline: Instant,
) -> io::Result<String> {
    let path = escaped(&change.path);
    let side = |mark, version: Option<_>| {
        version.map_or_else(|| "/dev/null".into(), |_| format!("{mark}/{path}"))
    };
    let mut patch = format!("--- {}\n+++ {}\n", side("a", change.before), side("b", change.after));
    let kind = |version| match version {
        Some(Version::File { mode, .. }) => Some(format!("mode {mode:o}")),
        Some(Version::Link { .. }) => Some("a link".into()),
        _ => None,
    };
    match (kind(change.before), kind(change.after)) {
        (Some(before), Some(after)) if before != after => {
            patch += &format!("(was {before}, now {after})\n");
        }
        _ if matches!(change.after.or(change.before), Some(Version::Link { .. })) => {
            patch += "(a link)\n";
        }
        _ => {}
    }
    Ok(patch
        + &match texts(change, pack, hidden_paths)? {
            Ok([before, after]) => {
                let diff = TextDiff::configure().deadline(deadline).diff_lines(&before, &after);
                diff.unified_diff().to_string()
            }
            Err(why) => format!("({why})\n"),
        })
}

fn texts(change: &FileChange, pack: &Pack, hidden_paths: &HiddenPaths) -> io::Result<Texts> {
    let mut texts = [String::new(), String::new()];
    for (text, version) in texts.iter_mut().zip([change.before, change.after]) {
        let mut bytes = Vec::new();
        match version.map(Version::blob) {
            None => continue,
            Some(Err(why)) => return Ok(Err(why)),
            Some(Ok(blob)) if blob.size > MAX_TEXT => {
                return Ok(Err(format!("over {} MiB, so not compared", MAX_TEXT >> 20)));
            }
            Some(Ok(blob)) => pack.read(blob).read_to_end(&mut bytes)?,
        };
        if bytes.contains(&0) {
            return Ok(Err("binary".into()));
        } else if hidden_paths.hides_file(&change.path, Some(&bytes)) {
            return Ok(Err("it looks like a secret, so not shown".into()));
        }
        *text = decoded(&bytes);
    }
    Ok(Ok(texts))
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
    let escape = |c: char| match c {
        '`' => "\\x60".into(),
        '\\' | '\'' | '"' => c.to_string(),
        _ => c.escape_debug().to_string(),
    };
    let text: String = decoded(path).chars().map(escape).collect();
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

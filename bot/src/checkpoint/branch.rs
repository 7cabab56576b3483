//! On a branch, the line under a reply and each command read the saved commits. All of it blocks.

use std::os::unix::ffi::OsStrExt;
use std::sync::LazyLock;
use std::time::SystemTime;

use ringclaw_proxy::repository::{Branch, Comparison, GitError, NotStepped, Span, Stepped, Way};

use super::render::{self, Changed, TurnChange};
use super::request::Request;
use super::restore::Restored;
use super::show;
use crate::projects::HiddenPaths;

/// Tells this run of the bot from an earlier one.
static RUN: LazyLock<u64> =
    LazyLock::new(|| SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64);

/// The import lets no hook through, so a branch has none to flag.
fn changed<'a>(
    source: &'a Comparison,
    branch: Option<&'a str>,
    hidden_paths: &'a HiddenPaths,
) -> Changed<'a, Comparison> {
    Changed { source, files: source.files.clone(), hidden_paths, branch, hooks: &[] }
}

fn caught_up(branch: &Branch, change: &Comparison) -> Option<String> {
    change.took_in_base.then(|| format!("{} took in changes from its base.", branch.name))
}

/// What a turn that began at this serial number has changed.
pub(super) fn line(
    branch: &Branch,
    since: u64,
    hidden_paths: &HiddenPaths,
) -> Result<TurnChange, GitError> {
    let work = branch.work()?;
    let change = branch.changes(&work, Span::Since(since))?;
    let summary = (!change.files.is_empty())
        .then(|| changed(&change, Some(&branch.name), hidden_paths).summary());
    let summary = summary.transpose()?.map(|summary| format!("Changed {summary}"));
    let has_news = work.serial() != since || branch.is_behind_clone(&work);
    let lacking = off_branch(branch, hidden_paths)?.filter(|_| has_news);
    let line = [summary, caught_up(branch, &change), lacking]
        .into_iter()
        .flatten()
        .reduce(|a, b| format!("{a} {b}"));
    Ok(TurnChange { line, files: Some(change.files.iter().map(|it| it.path.clone()).collect()) })
}

pub(super) fn diff(
    branch: &Branch,
    request: &Request,
    hidden_paths: &HiddenPaths,
) -> Result<String, GitError> {
    let (work, name) = (branch.work()?, Some(&*branch.name));
    let (mut last, whole) =
        (branch.changes(&work, Span::LastTurn)?, branch.changes(&work, Span::All)?);
    let caught_up = caught_up(branch, &last).filter(|_| request.is_for_last_turn());
    let is_off_branch = last.files.is_empty() && branch.off_branch(&work).is_some();
    if is_off_branch {
        last = branch.changes(&work, Span::LastTurnInClone)?;
    }
    let last = changed(&last, name.filter(|_| !is_off_branch), hidden_paths);
    let workspace = branch.workspace.strip_prefix(&branch.repository).unwrap_or("".as_ref());
    let last = Some(last).filter(|_| work.has_turns());
    let text = show::show(
        request,
        last,
        changed(&whole, name, hidden_paths),
        workspace.as_os_str().as_bytes(),
    )?;
    let remarks = caught_up.into_iter().chain(off_branch(branch, hidden_paths)?);
    Ok(remarks.fold(text, |text, remark| text + "\n" + &remark))
}

/// Gives the answer, and how many files have changed.
pub(super) fn step(
    branch: &mut Branch,
    way: Way,
    hidden_paths: &HiddenPaths,
) -> Result<(String, usize), NotStepped> {
    let Stepped { change, tip, notice } = branch.step(way, *RUN)?;
    let (written, removed): (Vec<_>, Vec<_>) =
        change.files.iter().partition(|file| matches!(file.sides, [_, Some(_)]));
    let [written, removed] =
        [written, removed].map(|files| files.into_iter().map(|it| it.path.clone()).collect());
    let outcome = match change.files.is_empty() {
        true => "That turn changed no file on the branch.".into(),
        false => {
            render::outcome(&Restored { written, removed, ..Restored::default() }, hidden_paths)
        }
    };
    let mut lines =
        vec![format!("{}. {outcome}", if way == Way::Back { "Undone" } else { "Redone" })];
    lines.extend(notice);
    lines.push(match tip {
        Some(tip) => format!("{} is at {tip:.8}.", branch.name),
        None => format!("{} has no commit now.", branch.name),
    });
    lines.extend(off_branch(branch, hidden_paths)?);
    Ok((lines.join("\n"), change.files.len()))
}

/// The details may name a file, which a group must not learn of.
pub(crate) fn off_branch(
    branch: &Branch,
    hidden_paths: &HiddenPaths,
) -> Result<Option<String>, GitError> {
    let plain = || format!("Some of this session's work is not on {}.", branch.name);
    Ok(branch
        .off_branch(&branch.work()?)
        .map(|words| if hidden_paths.hides_any() { plain() } else { words }))
}

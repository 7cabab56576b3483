//! What `/fix` gives the agent. It is other people's words, so all of it is quoted.

use std::collections::HashMap;

use crate::forges::{Check, CheckResult, Error, Forge, Place, PullRequest, Remark, RemarkKind};
use crate::words::code::visible;

const MAX_CHECKS: usize = 10;
const MAX_REMARKS: usize = 50;
/// The most people whose access is looked up at once.
const MAX_AUTHORS: usize = 50;
/// In characters: the end of a log, the start of a remark, and the end of the diff above it.
const MAX_LOG: usize = 6000;
const MAX_REMARK: usize = 2000;
const MAX_HUNK: usize = 600;

pub(crate) struct Feedback {
    failed: Vec<(Check, Option<String>)>,
    pub(crate) remarks: Vec<Remark>,
    /// How many are left out because their authors may not write, and how many for lack of room.
    strangers: usize,
    excess: usize,
}

/// Keeps the remarks of those who may write to the repository. Also gives those that are not judged yet.
pub(crate) async fn from_writers(
    forge: &dyn Forge,
    all: Vec<Remark>,
    most_authors: usize,
) -> Result<(Vec<Remark>, Vec<Remark>), Error> {
    let (mut writers, mut kept, mut left) = (HashMap::new(), Vec::new(), Vec::new());
    for remark in all {
        if !writers.contains_key(&remark.author) && writers.len() < most_authors {
            writers.insert(remark.author.clone(), forge.may_write(&remark.author).await?);
        }
        match writers.get(&remark.author) {
            Some(true) => kept.push(remark),
            Some(false) => {}
            None => left.push(remark),
        }
    }
    Ok((kept, left))
}

impl Feedback {
    /// A remark on no line cannot be resolved, so it is left out once it is among those `given`.
    pub(crate) async fn gather(
        forge: &dyn Forge,
        of: &PullRequest,
        given: &[String],
    ) -> Result<Self, Error> {
        let (mut checks, mut open) = tokio::try_join!(forge.checks(of), forge.remarks(of))?;
        checks.retain(|check| check.result == CheckResult::Failed);
        open.retain(|it| {
            !it.is_settled && it.kind != RemarkKind::Approval && !it.text.trim().is_empty()
        });
        open.retain(|it| it.place.is_some() || !given.contains(&it.id));
        // Reviews come first, so that a crowd of strangers' comments cannot keep them out.
        open.sort_by_key(|it| it.place.is_none() && it.kind == RemarkKind::Comment);
        let count = open.len();
        let (mut remarks, left) = from_writers(forge, open, MAX_AUTHORS).await?;
        let strangers = count - remarks.len() - left.len();
        let excess = left.len()
            + remarks.len().saturating_sub(MAX_REMARKS)
            + checks.len().saturating_sub(MAX_CHECKS);
        remarks.truncate(MAX_REMARKS);
        checks.truncate(MAX_CHECKS);
        let logs =
            futures_util::future::join_all(checks.iter().map(|check| forge.log(check))).await;
        // A log that has expired must not keep the rest from the agent.
        let failed =
            checks.into_iter().zip(logs.into_iter().map(|log| log.ok().flatten())).collect();
        Ok(Self { failed, remarks, strangers, excess })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.failed.is_empty() && self.remarks.is_empty()
    }

    /// For the sender.
    pub(crate) fn summary(&self) -> String {
        let (checks, remarks) = (self.failed.len(), self.remarks.len());
        let mut words = format!("Failed checks: {checks}. Open comments: {remarks}.");
        if self.strangers > 0 {
            words +=
                &format!(" Left out, since their authors may not write there: {}.", self.strangers);
        }
        if self.excess > 0 {
            words += &format!(" Left for a later /fix: {}.", self.excess);
        }
        words
    }

    /// For the agent.
    pub(crate) fn report(&self) -> String {
        let checks = self.failed.iter().map(|(check, log)| {
            let log = log.as_deref().map(|log| without_colours(end(log, MAX_LOG)));
            let all = [
                &*check.name,
                &check.summary,
                log.as_deref().unwrap_or("(The forge has no log of it.)"),
            ];
            format!("\n\nA failed check, with the end of its log:\n{}", quoted(&all.join("\n")))
        });
        let remarks = self.remarks.iter().map(|Remark { author, text, place, .. }| {
            let place = place.as_ref().map(|Place { path, line, hunk }| {
                let line = line.map(|line| format!(":{line}")).unwrap_or_default();
                format!(", on {path}{line}\n{}", end(hunk, MAX_HUNK))
            });
            let head = format!("From {}{}", author.name, place.unwrap_or_default());
            let text = String::from_iter(without_hidden(text).chars().take(MAX_REMARK));
            format!("\n\nA reviewer's comment:\n{}\n>\n{}", quoted(&head), quoted(&text))
        });
        checks.chain(remarks).collect()
    }
}

/// No line of it can begin a command or an action, and nothing in it is invisible.
pub(super) fn quoted(text: &str) -> String {
    let text = visible(&text.replace("\r\n", "\n").replace('\r', "\n"));
    Vec::from_iter(text.trim_end().lines().map(|line| format!("> {line}"))).join("\n")
}

fn end(text: &str, most: usize) -> &str {
    let start = text.char_indices().nth_back(most).map_or(0, |(at, _)| at);
    text.get(start..).unwrap_or_default()
}

/// The forge does not show an HTML comment, so nobody who read the remark has seen it.
fn without_hidden(text: &str) -> String {
    let mut parts = text.split("<!--");
    let first = parts.next();
    first.into_iter().chain(parts.filter_map(|part| Some(part.split_once("-->")?.1))).collect()
}

fn without_colours(log: &str) -> String {
    let mut parts = log.split("\u{1b}[");
    let first = parts.next();
    first
        .into_iter()
        .chain(parts.filter_map(|it| Some(it.split_once(char::is_alphabetic)?.1)))
        .collect()
}

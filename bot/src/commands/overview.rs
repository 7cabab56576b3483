//! `/sessions`, and the words on where a session stands.

use ringclaw_proxy::SessionId;
use tokio::task::spawn_blocking;

use super::invocation::Invocation;
use crate::channels::Post;
use crate::overview::{Active, Listed, describe};
use crate::routing::Router;
use crate::session_list::{Record, State};
use crate::words::code::span;

const PAGE: usize = 20;

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Listing {
    has_closed: bool,
    /// Counted from 1.
    page: usize,
}

impl Listing {
    pub(super) fn read(tidied: &str) -> Option<Self> {
        let page = tidied.strip_prefix("all").unwrap_or(tidied).trim();
        let page = if page.is_empty() { 1 } else { page.parse().ok().filter(|&page| page > 0)? };
        Some(Self { has_closed: tidied.starts_with("all"), page })
    }
}

pub(crate) async fn list(
    Listing { has_closed, page }: Listing,
    from: &Invocation,
    router: &Router,
    active: Active,
) -> Post {
    let (sender, mut records) = (from.sender(), router.list.of_owners());
    records.retain(|it| it.state != State::Unlisted && (has_closed || it.state != State::Closed));
    records.retain(|it| router.list.is_theirs(it, sender));
    // A title is the start of a message, which a group may not have heard.
    let elsewhere =
        records.extract_if(.., |it| !sender.chat.direct && !it.is_known_in(&sender.chat)).count();
    let later = records.len().saturating_sub(page.saturating_mul(PAGE));
    let shown = records.into_iter().skip((page - 1).saturating_mul(PAGE)).take(PAGE).collect();
    let listed = described(shown, router, active).await;
    let line = |it: &Listed| {
        let current = if it.number == from.session.id.0 { " (current)" } else { "" };
        format!("Session {}{current}: {}", it.number, summary(it))
    };
    let mut lines = Vec::from_iter(listed.iter().map(line));
    lines.extend(
        lines
            .is_empty()
            .then(|| "You have no session to list here. A message or /start begins one.".into()),
    );
    let all = if has_closed { "all " } else { "" };
    lines.extend((later > 0).then(|| format!("{later} more follow: /sessions {all}{}", page + 1)));
    lines.extend(
        (elsewhere > 0).then(|| format!("Your direct chat with the bot lists {elsewhere} more.")),
    );
    Post::plain(lines.join("\n"))
}

/// Says where the work stood, for someone who comes back to it.
pub(super) async fn standing(
    id: SessionId,
    from: &Invocation,
    router: &Router,
    active: Active,
) -> String {
    let mut lines = vec![format!("Session {id} is the current one here.")];
    let record = router.list.get(id);
    let last_words = record.as_ref().and_then(|it| it.last_words.clone());
    for listed in described(record.into_iter().collect(), router, active).await {
        lines.push(summary(&listed));
        lines.extend(listed.branch.map(|name| format!("Branch: {name}")));
        lines.extend(listed.pull_request.map(|it| it.url));
    }
    // The agent may repeat its history in a group, but the bot does not.
    let last_words = last_words.filter(|_| from.sender().chat.direct);
    lines.extend(last_words.map(|words| format!("Its last reply began: {}", span(&words))));
    lines.join("\n")
}

async fn described(records: Vec<Record>, router: &Router, active: Active) -> Vec<Listed> {
    let (home, catalog) = (router.home.clone(), router.selection.catalog());
    let list = move || describe(records, &home, catalog.config.agents.projects(), &active);
    spawn_blocking(list).await.unwrap_or_default()
}

fn summary(listed: &Listed) -> String {
    let title = listed.title.as_deref().map_or("no title yet".into(), span);
    let job = listed.job.as_ref().map(|name| format!("job {}", span(name)));
    let (place, age) = (
        format!("{} in {}", listed.agent, span(&listed.project)),
        listed.age().map(|age| format!("{age} ago")),
    );
    let pull_request = listed.pull_request.as_ref().map(ToString::to_string);
    let parts = [
        Some(title),
        job,
        Some(place),
        listed.size(),
        pull_request,
        age,
        Some(listed.state.to_string()),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join(" · ")
}

//! What `ringclaw doctor` checks here: the credentials, the owners and the chats.

use std::collections::BTreeSet;

use ringclaw_proxy::config::Problem;

use super::{ChatInfo, Error, Rest, RingCentral};
use crate::finding::Finding;

/// A warning that leaves the bot deaf in a chat is a problem.
pub(crate) fn judge_warning(warning: &Problem) -> Option<Finding> {
    let fix = "write the chat's id; `ringclaw setup` lists the teams";
    let is_a_chat = warning.key().eq_ignore_ascii_case("ringcentral.chat_ids");
    is_a_chat.then(|| Finding::problem("config", warning, fix))
}

/// Whether anything would start a guest's agent. A summary does.
pub(crate) fn admits_guests(section: Option<&RingCentral>) -> bool {
    section.is_some_and(|section| {
        section.allow_group_mention_authorize
            || section.group_summary_group_id.is_some()
            || section.chat_user_allow.values().any(|guests| !guests.is_empty())
    })
}

/// Whether the section shows that a sender is not the one operator.
pub(crate) fn is_other_owner(section: &RingCentral, sender: &str, is_direct: bool) -> bool {
    match section.private_app {
        // Only RingCentral knows whom the app acts as, but their direct chat is the main session.
        Some(_) => is_direct || section.source_user_ids.contains(&super::Person::Id(sender.into())),
        None => section.source_user_ids.len() > 1,
    }
}

pub(crate) async fn check(section: Option<&RingCentral>) -> Vec<Finding> {
    let Some((section, bot)) = section.and_then(|section| Some((section, section.bot.as_ref()?)))
    else {
        let text = "none, so only `ringclaw chat` reaches the bot; `ringclaw setup` adds one";
        return vec![Finding::note("bot token", text)];
    };
    let mut findings = Vec::new();
    let rest = sign_in("bot token", Rest::bot(bot), &mut findings).await;
    if let Some(app) = &section.private_app {
        sign_in("Private App", Rest::app(app), &mut findings).await;
    } else if section.source_user_ids.is_empty() {
        let fix = "put your id or email in ringcentral.source_user_ids";
        findings.push(Finding::problem("owners", "nobody is an owner", fix));
    }
    let Some(rest) = rest else { return findings };
    let named = section.chat_ids.iter().chain(section.chat_user_allow.keys());
    let named: BTreeSet<_> = named.chain(&section.group_summary_group_id).collect();
    match rest.chats().await {
        Ok(chats) => findings.extend(named.into_iter().map(|id| chat(id, &chats))),
        Err(error) => findings.push(refused("chats", &error)),
    }
    findings
}

async fn sign_in(
    label: &str,
    rest: Result<Rest, Error>,
    findings: &mut Vec<Finding>,
) -> Option<Rest> {
    let rest = rest.inspect_err(|error| findings.push(refused(label, error))).ok()?;
    let me = rest.me().await.inspect_err(|error| findings.push(refused(label, error))).ok()?;
    let text = format!("signs in as {:?}, id {}", me.name.unwrap_or_default(), me.id);
    findings.push(Finding::good(label, text));
    Some(rest)
}

fn refused(label: &str, error: &Error) -> Finding {
    Finding::fault(label, error.fault())
}

fn chat(written: &str, chats: &[ChatInfo]) -> Finding {
    let is_called = |chat: &&ChatInfo| {
        chat.name.as_ref().is_some_and(|name| name.to_lowercase() == written.to_lowercase())
    };
    let ids: Vec<_> = chats.iter().filter(is_called).map(|chat| chat.id.as_str()).collect();
    if let Some(chat) = chats.iter().find(|chat| chat.id == written) {
        Finding::good(
            "chat",
            format!("{written} is {:?}", chat.name.as_deref().unwrap_or("unnamed")),
        )
    } else if ids.is_empty() {
        let fix = "add the bot to that team, or pick the team with `ringclaw setup`";
        Finding::problem("chat", format!("the bot sees no chat with the id {written:?}"), fix)
    } else {
        let fix = format!("write {} in its place", ids.join(" or "));
        Finding::problem("chat", format!("{written:?} is a team's name, not its id"), fix)
    }
}

//! What `ringclaw doctor` checks here: the credentials, the WebSocket, the people and the chats.

use std::collections::BTreeSet;

use ringclaw_proxy::config::Problem;
use tokio::sync::{mpsc, watch};

use super::chats::Closed;
use super::{ChatInfo, Connection, Error, Rest, RingCentral, allowlist, socket};
use crate::words::Finding;

/// Reports a config warning as a problem if it means that the bot ignores a chat.
pub(crate) fn judge_warning(warning: &Problem) -> Option<Finding> {
    let fix = "write the chat's id; `ringclaw setup` lists the teams";
    let is_a_chat = warning.key().eq_ignore_ascii_case("ringcentral.chat_ids");
    is_a_chat.then(|| Finding::problem("config", warning, fix))
}

/// Whether anything would start a guest's agent. Summaries count, since they run as a guest.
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
        // Only RingCentral knows whom the app acts as. That person's direct chat has the main
        // session's key, and so never gets here.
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
        if let Some(app) = sign_in("Private App", Rest::app(app), &mut findings).await {
            findings.extend(people(section, &app).await);
        }
    } else if let Some(rest) = &rest {
        findings.extend(people(section, rest).await);
    }
    if section.private_app.is_none() && section.source_user_ids.is_empty() {
        let fix = "run `ringclaw setup`, or put your id in ringcentral.source_user_ids";
        findings.push(Finding::problem("owners", "nobody is an owner", fix));
    }
    let Some(rest) = rest else { return findings };
    findings.push(subscribe(&rest).await);
    findings
        .extend(chats(section, &rest).await.unwrap_or_else(|error| vec![refused("chats", &error)]));
    findings
}

/// Subscribes as the bot does, which needs permissions that no other call tests.
async fn subscribe(rest: &Rest) -> Finding {
    let ((events, _unread), (state, mut seen)) =
        (mpsc::channel(64), watch::channel(Connection::Connecting));
    let first = async {
        seen.wait_for(|state| *state != Connection::Connecting).await.as_deref().cloned().ok()
    };
    tokio::select! {
        biased;
        error = socket::listen(rest, events, &state) => refused("WebSocket", &error),
        state = first => match state {
            Some(Connection::Retrying { reason }) => {
                let fix = "check that the network, and any HTTPS_PROXY, lets a WebSocket through";
                Finding::problem("WebSocket", reason, fix)
            }
            _ => Finding::good("WebSocket", "opens, and subscribes to posts"),
        },
    }
}

/// Whether each listed email and phone number names one person.
async fn people(section: &RingCentral, rest: &Rest) -> Option<Finding> {
    const SHOWN: usize = 10;
    let listed = Some(allowlist::addresses(section)).filter(|listed| !listed.is_empty())?;
    let holders = match rest.holders(&listed).await {
        Ok(holders) => holders,
        Err(error) if error.is_transient() => return Some(refused("people", &error)),
        Err(error) => {
            let fix = "use a Private App that has ReadAccounts, or list people by numeric id";
            return Some(Finding::problem("people", format!("cannot be looked up: {error}"), fix));
        }
    };
    let unknown: Vec<_> =
        holders.iter().filter(|(_, id)| id.is_none()).map(|(it, _)| it.as_str()).collect();
    if unknown.is_empty() {
        return Some(Finding::good("people", "each email and phone number names one person"));
    }
    let shown = unknown.iter().copied().take(SHOWN).collect::<Vec<_>>().join(", ");
    let more = if unknown.len() > SHOWN {
        format!(" and {} more", unknown.len() - SHOWN)
    } else {
        String::new()
    };
    let text = format!("nobody, or several people, are named by {shown}{more}");
    Some(Finding::warning("people", text, "check the spelling, or write a numeric id"))
}

async fn chats(section: &RingCentral, rest: &Rest) -> Result<Vec<Finding>, Error> {
    let named = section.chat_ids.iter().chain(section.chat_user_allow.keys());
    let named: BTreeSet<_> = named.chain(&section.group_summary_group_id).collect();
    let (chats, membership) = (rest.chats().await?, rest.membership().await?);
    let mut findings = Vec::new();
    for id in named {
        let Some(chat) = chats.iter().find(|chat| chat.id == *id) else {
            findings.push(unknown_chat(id, &chats));
            continue;
        };
        let is = format!("{id} is {:?}", chat.name.as_deref().unwrap_or("unnamed"));
        findings.push(match membership.bars(chat).await? {
            None => Finding::good("chat", is),
            Some(Closed::NotJoined) => {
                let text = format!("{is}, a public team that the bot has not joined");
                Finding::problem("chat", text, "add the bot to that team")
            }
            Some(Closed::Archived) => {
                let fix = "restore that team, or take its id out of the config";
                Finding::problem("chat", format!("{is}, which is archived"), fix)
            }
        });
    }
    Ok(findings)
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

fn unknown_chat(written: &str, chats: &[ChatInfo]) -> Finding {
    let is_called = |chat: &&ChatInfo| {
        chat.name.as_ref().is_some_and(|name| name.to_lowercase() == written.to_lowercase())
    };
    let ids: Vec<_> = chats.iter().filter(is_called).map(|chat| chat.id.as_str()).collect();
    if ids.is_empty() {
        let fix = "add the bot to that team, or pick the team with `ringclaw setup`";
        Finding::problem("chat", format!("the bot sees no chat with the id {written:?}"), fix)
    } else {
        let fix = format!("write {} in its place", ids.join(" or "));
        Finding::problem("chat", format!("{written:?} is a team's name, not its id"), fix)
    }
}

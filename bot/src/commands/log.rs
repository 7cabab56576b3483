//! `/log`.

use ringclaw_proxy::{Home, Role, SessionId};
use tokio::task::spawn_blocking;

use super::invocation::Invocation;
use crate::audit::{Happening, Line, SessionLog};
use crate::channels::Post;
use crate::files::Dispatch;
use crate::routing::Unreachable;
use crate::session_list::SessionList;
use crate::words::code;

const MAX_ENTRIES: usize = 15;
/// Older entries are left out once the answer has this many bytes, so that it fits in a post.
const MAX_SHOWN: usize = 7 << 10;

pub(crate) async fn show(
    id: Option<SessionId>,
    from: &Invocation,
    list: &SessionList,
    dispatch: &Dispatch,
) -> Post {
    let (id, sender, home) = (id.unwrap_or(from.session.id), from.sender(), dispatch.home.clone());
    if id != from.session.id && list.theirs(id, sender).is_none() {
        return from.refuse(Unreachable::NotYours(id), &dispatch.audit);
    }
    let mut lines = match read(home, id).await {
        Ok(lines) => lines,
        Err(error) => {
            let why = from.sender().detail(error);
            return Post::failure(format!("The log of session {id} cannot be read: {why}."));
        }
    };
    // If the list of sessions was lost, the number may have been another person's before.
    lines.retain(|line| sender.is_sole_operator || line.entry.person == sender.person());
    if lines.is_empty() {
        return Post::plain(format!("Session {id} has no command or refusal on record."));
    }
    let (mut shown, mut size) = (Vec::new(), 0);
    for entry in lines.iter().rev().take(MAX_ENTRIES).map(|it| describe(it, sender.reader())) {
        size += entry.len();
        if size > MAX_SHOWN && !shown.is_empty() {
            break;
        }
        shown.push(entry);
    }
    shown.push(format!("The last commands and refusals of session {id}, with times in UTC:"));
    shown.reverse();
    shown.extend(match sender.reader() {
        Role::Guest => Some("A group is shown no details. Ask in your direct chat.".into()),
        Role::Owner => dispatch.send_exact_code(&shown.join("\n")).await,
    });
    Post::plain(shown.join("\n"))
}

async fn read(home: Home, id: SessionId) -> std::io::Result<Vec<Line>> {
    spawn_blocking(move || SessionLog::read(&home, id)).await?
}

/// A guest gets only the kind of each entry, since its text can hold paths and secrets.
fn describe(Line { time, entry }: &Line, reader: Role) -> String {
    let what = match entry.what {
        Happening::Command => "Command",
        Happening::HostCommand => "Command on the host",
        Happening::NotApproved => "Not approved",
        Happening::RefusedByPolicy => "Refused by policy",
        Happening::RefusedConnection => "Connection refused",
    };
    let head = format!("{} {what}", time.strftime("%Y-%m-%d %H:%M:%S"));
    let cut = if entry.is_cut { " (only its start)" } else { "" };
    match reader {
        Role::Guest => head,
        Role::Owner => format!("{head}{cut}:\n{}", code::visible_block("", &entry.text)),
    }
}

//! `/start`, `/resume`, `/close` and `/new`, which change the session that a chat's messages go to.

use std::sync::{Arc, Mutex};

use futures_util::future::join_all;
use ringclaw_proxy::repository::{Branch, StartPoint};
use ringclaw_proxy::{Role, SessionId};
use tokio::task::spawn_blocking;

use super::invocation::Invocation;
use super::{branches, overview};
use crate::approvals::Approvals;
use crate::authority::Event;
use crate::channels::Post;
use crate::files::Shelf;
use crate::lock;
use crate::overview::Active;
use crate::routing::{Router, Unreachable};
use crate::session_list::State;
use crate::sessions::Sessions;
use crate::words::code::span;

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Start {
    pub(crate) from: Option<String>,
    pub(crate) text: String,
}

/// The parts of the bot that these commands work with.
pub(crate) struct Picker<'a> {
    pub(crate) router: &'a Router,
    pub(crate) approvals: &'a Approvals,
    pub(crate) sessions: &'a Mutex<Sessions>,
}

impl Start {
    pub(super) fn read(typed: &str) -> Option<Self> {
        let first = |text: &'_ str| {
            let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
            (word.to_owned(), rest.trim_start().to_owned())
        };
        match first(typed) {
            (word, rest) if word.eq_ignore_ascii_case("from") => {
                let (name, text) = first(&rest);
                let name = name.trim_end_matches([',', ':', '.']);
                (!name.is_empty()).then(|| Self { from: Some(name.into()), text })
            }
            _ => Some(Self { from: None, text: typed.into() }),
        }
    }
}

/// Reads a session's number as people write it.
pub(super) fn number(tidied: &str) -> Option<SessionId> {
    let digits = tidied.strip_prefix("session").unwrap_or(tidied).trim().trim_start_matches('#');
    digits.parse().ok().map(SessionId)
}

impl Picker<'_> {
    /// Returns the message as one for the new session, and the words on where that starts.
    pub(crate) async fn start(
        &self,
        name: Option<String>,
        from: &Invocation,
    ) -> Result<(Invocation, String), Post> {
        let (home, folder) = (self.router.home.clone(), from.agent.workspace.clone());
        let mut context = from.session.context();
        context.folder = self.router.selection.catalog().kind_of(&folder, &home);
        let permits = from.agent.permits(&context);
        let is_named = name.is_some();
        let point = match name {
            _ if permits.is_on_branch() => {
                let find = move || match name {
                    Some(name) => StartPoint::find(&home, &folder, &name).map(Some),
                    None => Ok(StartPoint::usual(&home, &folder).ok()),
                };
                let hint = "If `from` was only the first word of your task, begin with another.";
                let found = spawn_blocking(find).await.map_err(Post::failure)?;
                found.map_err(|why| Post::failure(format!("Nothing was started. {why} {hint}")))?
            }
            None => None,
            Some(_) => {
                let key = from.agent.agent.policy.key("sandbox.workspaceAccess");
                return Err(Post::failure(format!(
                    "Only a session on a branch can start from a branch, tag or commit. That needs \
                     a repository, a sandbox, and {key} unset or \"branch\"."
                )));
            }
        };
        let place = match &point {
            Some(point) => {
                format!("starts from {}, on a branch of its own", span(&point.to_string()))
            }
            None if permits.is_on_branch() => "starts on a branch of its own".into(),
            None if permits.is_sandboxed() && !permits.has_workspace() => {
                "starts in a scratch folder".into()
            }
            None => "starts from the files as they are, in place".into(),
        };
        let start_from = point.filter(|_| is_named).map(Box::new);
        let (target, saved) = self
            .router
            .fresh(&from.at, Arc::clone(&from.agent), None, |it| it.start_from = start_from);
        let from = self.turn_to(from.turned_to(target));
        let words = format!("Session {} {place}.{}", from.session.id, saved.warning().await);
        Ok((from, words))
    }

    pub(crate) async fn resume(
        &self,
        id: SessionId,
        is_confirmed: bool,
        from: &Invocation,
        active: Active,
    ) -> Result<Post, Unreachable> {
        let (Router { list, home, .. }, sender) = (self.router, from.sender());
        let record = list.theirs(id, sender).ok_or(Unreachable::NotYours(id))?;
        let target = self.router.enter(&from.at, &record)?;
        if !is_confirmed && !record.may_be_heard_in(&sender.chat) {
            return Err(Unreachable::Private(id));
        }
        let from = self.turn_to(from.turned_to(target));
        list.change(id, |record| {
            record.is_picked = true;
            record.enter(&sender.chat);
            record.state = if record.state == State::Usual { State::Usual } else { State::Aside };
        });
        from.at.is_start_of(&record).then(|| list.make_usual(id));
        list.change_seat(from.at.seat(), |seat| seat.session = Some(id));
        let unsaved = list.flush().warning().await;
        self.approvals.apply(Event::Left { id, goes_on_with: Some(sender) }).await;
        // If this fails, the session's next proxy tries again.
        _ = Branch::of_session(home, id).map(|branch| branch.reopen());
        Ok(Post::plain(format!(
            "{}{unsaved}",
            overview::standing(id, &from, self.router, active).await
        )))
    }

    pub(crate) async fn close(&self, id: Option<SessionId>, from: &Invocation) -> Post {
        let list = &self.router.list;
        let Some(record) = list.theirs(id.unwrap_or(from.session.id), from.sender()) else {
            return match id {
                Some(id) => Post::failure(Unreachable::NotYours(id)),
                None => Post::failure("No session is under way here. /sessions lists yours."),
            };
        };
        let id = record.id;
        list.change_seat(from.at.seat(), |seat| _ = seat.session.take_if(|it| *it == id));
        let saved = list.change(id, |record| record.state = State::Closed);
        let mut words = vec![format!("Session {id} is closed.")];
        words.extend(self.leave(id, from).await);
        Shelf::named(&record.attachments, &self.router.home).clear();
        words.push(format!("/resume {id} opens it again.{}", saved.warning().await));
        let next = self.router.route(&from.at, None, None).0.session.id;
        if id == from.session.id {
            words.push(match list.get(next) {
                Some(_) => format!("Your next message goes to session {next}."),
                None => "Your next message starts a fresh session.".into(),
            });
        }
        Post::plain(words.join(" "))
    }

    /// `/new`.
    pub(crate) async fn restart(&self, from: &Invocation) -> Post {
        let (list, id) = (&self.router.list, from.session.id);
        let lowered = self.approvals.apply(Event::Restarted(&from.session));
        list.change_seat(from.session.seat(), |seat| seat.exec = Default::default());
        let was_used = list.get(id).is_some_and(|record| record.acp_id.is_some());
        let saved = if list.stands_apart(id) {
            let (target, saved) =
                self.router.fresh(&from.at, Arc::clone(&from.agent), None, |_| {});
            self.turn_to(from.turned_to(target));
            saved
        } else {
            let saved = list.change(id, |record| record.state = State::Aside);
            self.router.give_thread_to_usual(&from.at, from.thread.as_ref());
            saved
        };
        let mut words = vec!["Your next message starts a fresh session.".into()];
        words.extend(self.leave(id, from).await);
        lowered.await;
        words.extend(was_used.then(|| format!("/resume {id} goes back to this one.")));
        Post::plain(words.join(" ") + saved.warning().await)
    }

    /// Has the thread, if there is one, lead to the message's session.
    fn turn_to(&self, from: Invocation) -> Invocation {
        if let Some(thread) = &from.thread {
            self.router.list.give_thread(thread, from.sender(), &from.session);
        }
        lock(self.sessions).activity().turn_to(&from.session);
        from
    }

    /// Ends the session's agent, and says where its work stays.
    async fn leave(&self, id: SessionId, from: &Invocation) -> Vec<String> {
        let lowered = self.approvals.apply(Event::Left { id, goes_on_with: None });
        let ending = lock(self.sessions).end_if(|running| running.session.id == id);
        lowered.await;
        // As it ends, its proxy saves the clone, or lets go of the repositories that it had in place.
        join_all(ending).await;
        let Some(branch) = Branch::of_session(&self.router.home, id).filter(|it| !it.is_unused())
        else {
            return Vec::new();
        };
        let said = spawn_blocking(move || branches::end(&branch)).await.unwrap_or_default();
        // The details name files and folders of the host, which a group must not read.
        if from.sender().reader() == Role::Guest { Vec::new() } else { said }
    }
}

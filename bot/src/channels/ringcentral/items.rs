//! Carries out an action as a RingCentral post, note, task or event.

use std::io;

use jiff::Timestamp;
use reqwest::Method;
use serde_json::{Value, json};

use super::posts::{Author, POSTS};
use super::rate::Group;
use super::text::{defuse, render};
use super::{Error, Rest};
use crate::channels::{Action, Item, NotCarriedOut, Requester};
use crate::journal::Cause;

impl Author {
    /// Acts as the bot or, in a chat that the bot cannot read, as `app` if the requester may.
    pub(super) async fn carry_out(
        &self,
        chat: &str,
        action: &Action,
        Requester { cause, may_act_as_operator }: Requester,
        app: Option<&Rest>,
    ) -> Result<(), NotCarriedOut> {
        let outcome = match action.item {
            Item::Message => self.post_all(chat, &action.body, &cause).await,
            _ => self.rest.make(chat, action).await,
        };
        let outcome = match (outcome, app) {
            // Never post as the app where the bot can read: the bot would take that post for the
            // operator's own message.
            (Err(error), Some(app)) if is_barred(&error) && self.is_shut_out(chat).await => {
                if !may_act_as_operator {
                    return Err(NotCarriedOut::OnlyAsOperator);
                }
                app.make(chat, action).await
            }
            (outcome, _) => outcome,
        };
        Ok(outcome.map_err(io::Error::other)?)
    }

    async fn post_all(&self, chat: &str, text: &str, cause: &Cause) -> Result<(), Error> {
        for part in render(text) {
            self.create(chat, None, &part, Some(cause.clone())).await?;
        }
        Ok(())
    }

    async fn is_shut_out(&self, chat: &str) -> bool {
        self.rest.posts(chat, Timestamp::MAX).await.is_err_and(|error| is_barred(&error))
    }
}

impl Rest {
    async fn make(&self, chat: &str, action: &Action) -> Result<(), Error> {
        // The API has no idempotency key, so a retry could create a duplicate.
        let create = |path, body| async move {
            let call = self.call(Method::POST, Group::Medium, path, &[chat]).body(body);
            self.once::<Value>(&call).await
        };
        let description = defuse(&action.body);
        match &action.item {
            Item::Message => {
                for part in render(&action.body) {
                    create(POSTS, json!({"text": part})).await?;
                }
            }
            Item::File { .. } => return Err(Error::Request("a file is uploaded, not made".into())),
            Item::Note { title } => {
                let note = json!({"title": defuse(title), "body": html(&description)});
                let draft = create("team-messaging/v1/chats/{}/notes", note).await?;
                let id = draft.get("id").and_then(Value::as_str);
                let id = id.ok_or(Error::Malformed("the note has no id"))?;
                let path = "team-messaging/v1/notes/{}/publish";
                self.retrying::<Value>(&self.call(Method::POST, Group::Medium, path, &[id]))
                    .await?;
            }
            Item::Task { subject, assignee } => {
                let task = json!({
                    "subject": defuse(subject), "description": description,
                    "assignees": [{"id": assignee}],
                });
                create("team-messaging/v1/chats/{}/tasks", task).await?;
            }
            Item::Event { title, start, end } => {
                let event = json!({
                    "title": defuse(title), "description": description,
                    "startTime": start, "endTime": end,
                });
                create("team-messaging/v1/groups/{}/events", event).await?;
            }
        }
        Ok(())
    }
}

fn is_barred(error: &Error) -> bool {
    matches!(error, Error::Refused { status, .. } if [403, 404].contains(&status.as_u16()))
}

fn html(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('\n', "<br>")
}

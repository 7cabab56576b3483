//! Chats, as the REST API has them.

use std::collections::HashSet;

use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};

use super::rate::Group;
use super::rest::PAGE;
use super::{Error, Rest, lenient};

#[derive(Debug, Deserialize)]
pub(super) struct ChatInfo {
    #[serde(deserialize_with = "lenient::id")]
    pub(super) id: String,
    /// Only teams have a name.
    #[serde(default, deserialize_with = "lenient::optional")]
    pub(super) name: Option<String>,
    #[serde(rename = "type", default, deserialize_with = "lenient::optional")]
    kind: Option<String>,
    #[serde(default, deserialize_with = "lenient::optional")]
    public: Option<bool>,
    #[serde(default, deserialize_with = "lenient::optional")]
    status: Option<String>,
    /// The list of all chats leaves the members out.
    #[serde(default, deserialize_with = "lenient::optional")]
    members: Option<Vec<Value>>,
}

/// Why the caller hears nothing from a chat that it can list.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Closed {
    NotJoined,
    Archived,
}

/// Which teams the caller is in. The list of all chats does not say.
pub(super) struct Membership<'a> {
    rest: &'a Rest,
    /// The teams that changed last. If they fill less than a page, these are all the teams.
    recent: HashSet<String>,
}

impl Membership<'_> {
    pub(super) async fn bars(&self, chat: &ChatInfo) -> Result<Option<Closed>, Error> {
        if chat.status.as_deref() == Some("Archived") {
            return Ok(Some(Closed::Archived));
        }
        let is_in = chat.public != Some(true)
            || self.recent.contains(&chat.id)
            || (self.recent.len() >= PAGE && self.is_among_members(chat).await?);
        Ok((!is_in).then_some(Closed::NotJoined))
    }

    async fn is_among_members(&self, chat: &ChatInfo) -> Result<bool, Error> {
        let me = self.rest.me().await?.id.to_string();
        match self.rest.chat(&chat.id).await {
            Err(Error::Refused {
                status: StatusCode::FORBIDDEN | StatusCode::NOT_FOUND, ..
            }) => Ok(false),
            chat => Ok(chat?.members().any(|id| id == me)),
        }
    }
}

impl ChatInfo {
    pub(crate) fn is_direct(&self) -> bool {
        self.kind.as_deref() == Some("Direct")
    }

    /// A group has fixed members, and no name.
    pub(super) fn is_group(&self) -> bool {
        self.kind.as_deref() == Some("Group")
    }

    pub(super) fn members(&self) -> impl Iterator<Item = String> {
        self.members.iter().flatten().filter_map(|member| lenient::as_id(&member["id"]))
    }
}

impl Rest {
    /// The caller's chats, and the public teams that it could join.
    pub(super) async fn chats(&self) -> Result<Vec<ChatInfo>, Error> {
        let call = self.call(Method::GET, Group::Medium, "team-messaging/v1/chats", &[]);
        self.pages(call, |_| false).await
    }

    pub(super) async fn membership(&self) -> Result<Membership<'_>, Error> {
        let call = self.call(Method::GET, Group::Light, "team-messaging/v1/recent/chats", &[]);
        let call = call.query("type", "Team").query("type", "Everyone");
        let recent: Vec<ChatInfo> = self.pages(call, |_| true).await?;
        Ok(Membership { rest: self, recent: recent.into_iter().map(|chat| chat.id).collect() })
    }

    /// The caller's groups, with their members.
    pub(super) async fn groups(&self) -> Result<Vec<ChatInfo>, Error> {
        let call = self.call(Method::GET, Group::Medium, "team-messaging/v1/conversations", &[]);
        let all: Vec<ChatInfo> = self.pages(call, |_| false).await?;
        Ok(all.into_iter().filter(ChatInfo::is_group).collect())
    }

    pub(super) async fn chat(&self, id: &str) -> Result<ChatInfo, Error> {
        let path = "team-messaging/v1/chats/{}";
        self.retrying(&self.call(Method::GET, Group::Light, path, &[id])).await
    }

    /// Returns the 250 direct chats that changed last.
    pub(super) async fn recent_direct_chats(&self) -> Result<Vec<ChatInfo>, Error> {
        let call = self.call(Method::GET, Group::Light, "team-messaging/v1/recent/chats", &[]);
        self.pages(call.query("type", "Direct"), |_| true).await
    }

    /// Opens the caller's direct chat with a person, or creates it.
    pub(crate) async fn direct_chat(&self, person: &str) -> Result<ChatInfo, Error> {
        let call = self.call(Method::POST, Group::Medium, "team-messaging/v1/conversations", &[]);
        self.retrying(&call.body(json!({"members": [{"id": person}]}))).await
    }
}

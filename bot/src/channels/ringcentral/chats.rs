//! Chats, as the REST API has them.

use reqwest::Method;
use serde::Deserialize;
use serde_json::json;

use super::rate::Group;
use super::{Error, Rest};

#[derive(Debug, Deserialize)]
#[non_exhaustive]
pub struct ChatInfo {
    pub id: String,
    /// Only teams have one.
    pub name: Option<String>,
    #[serde(rename = "type")]
    kind: Option<String>,
}

impl ChatInfo {
    pub(crate) fn is_direct(&self) -> bool {
        self.kind.as_deref() == Some("Direct")
    }
}

impl Rest {
    /// The caller's chats, and the public teams that it could join.
    pub async fn chats(&self) -> Result<Vec<ChatInfo>, Error> {
        let call = self.call(Method::GET, Group::Medium, "team-messaging/v1/chats", &[]);
        self.pages(call, |_| false).await
    }

    pub(super) async fn chat(&self, id: &str) -> Result<ChatInfo, Error> {
        let path = "team-messaging/v1/chats/{}";
        self.retrying(&self.call(Method::GET, Group::Light, path, &[id])).await
    }

    /// The 250 that changed last.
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

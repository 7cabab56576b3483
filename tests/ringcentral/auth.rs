//! Tokens: the bot's, the Private App's, and those that open a socket.

use std::collections::{HashMap, VecDeque};

use serde_json::json;

use super::rest::{Call, Outcome, Refusal};
use super::{BOT_ID, OPERATOR, World};

/// Every secret holds this word, so that one search finds any leak.
pub(crate) const SECRET_MARK: &str = "hush";
pub(crate) const BOT_TOKEN: &str = "bot-token-hush";
pub(crate) const APP_ID: &str = "app-id";
pub(crate) const APP_SECRET: &str = "app-secret-hush";
pub(crate) const JWT: &str = "app-jwt-hush";
const APP_BASIC: &str = "Basic YXBwLWlkOmFwcC1zZWNyZXQtaHVzaA==";
const MAX_SESSIONS: usize = 5;

#[derive(Default)]
pub(crate) struct Tokens {
    pub(crate) bot_revoked: bool,
    /// The Private App's live access tokens. Clear it to end them early.
    pub(crate) sessions: VecDeque<String>,
    /// Unused socket tokens, and whose they are.
    pub(super) tickets: HashMap<String, &'static str>,
}

impl Tokens {
    pub(super) fn caller(&self, authorization: &str) -> Result<&'static str, Refusal> {
        match authorization.strip_prefix("Bearer ") {
            Some(BOT_TOKEN) if !self.bot_revoked => Ok(BOT_ID),
            Some(token) if self.sessions.iter().any(|live| live == token) => Ok(OPERATOR),
            None if authorization == APP_BASIC => Ok(APP_ID),
            None => Err(Refusal(401, "OAU-146")),
            Some(_) => Err(Refusal(401, "OAU-213")),
        }
    }
}

impl World {
    pub(super) fn grant(&mut self, call: &Call) -> Outcome {
        if call.param("grant_type") != Some("urn:ietf:params:oauth:grant-type:jwt-bearer")
            || call.param("assertion") != Some(JWT)
        {
            return Err(Refusal(400, "invalid_grant"));
        }
        let token = format!("access-{SECRET_MARK}-{}", self.next_id());
        self.tokens.sessions.push_front(token.clone());
        self.tokens.sessions.truncate(MAX_SESSIONS);
        let granted = json!({
            "access_token": token, "token_type": "bearer", "expires_in": 3600,
            "scope": "TeamMessaging ReadAccounts", "owner_id": OPERATOR,
        });
        Ok((200, granted))
    }

    pub(super) fn revoke(&mut self, call: &Call) -> Outcome {
        self.tokens.sessions.retain(|token| Some(token.as_str()) != call.param("token"));
        Ok((200, json!({})))
    }

    pub(super) fn ticket(&mut self, call: &Call) -> Outcome {
        let token = format!("socket-{SECRET_MARK}-{}", self.next_id());
        self.tokens.tickets.insert(token.clone(), call.caller);
        Ok((200, json!({"ws_access_token": token, "uri": self.socket_uri, "expires_in": 30})))
    }
}

//! RingCentral Team Messaging: its REST API, its WebSocket, and the channel made of the two.
//!
//! The `socket` drives a `session`, whose events the `inbox` turns into messages. Replies leave
//! by an `outlet` into the journal, from which the `courier` posts them.
//! Every call goes through `rest`, within the budgets of `rate`, in a `queue` by `priority`.
//!
//! The channel also owns its section of the `config`, its questions in `setup`, and doctor's `checks`.

mod allowlist;
mod channel;
mod chats;
pub(crate) mod checks;
mod code;
pub(crate) mod config;
mod contacts;
mod courier;
mod day;
mod downtime;
mod error;
mod files;
mod history;
mod inbox;
mod items;
mod known_names;
mod lenient;
mod line;
mod names;
mod outlet;
mod overtake;
mod people;
mod posts;
mod priority;
mod queue;
mod rate;
mod rest;
mod seen;
mod session;
pub(crate) mod setup;
mod socket;
mod split;
mod text;

use std::fmt;

use serde::{Deserialize, Serialize};

pub(crate) use self::channel::Account;
use self::chats::ChatInfo;
pub(crate) use self::config::{BotCredentials, Person, PrivateApp, RingCentral, allow_guest};
pub(crate) use self::error::Error;
use self::rest::Rest;

/// Whether the bot hears RingCentral.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum Connection {
    #[default]
    NotConfigured,
    Connecting,
    Connected,
    Retrying {
        reason: String,
    },
}

impl fmt::Display for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotConfigured => f.write_str("not configured; run `ringclaw setup`"),
            Self::Connecting => f.write_str("connecting"),
            Self::Connected => f.write_str("connected"),
            Self::Retrying { reason } => write!(f, "trying again ({reason})"),
        }
    }
}

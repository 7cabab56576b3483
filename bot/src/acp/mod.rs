//! RingClaw's one ACP client, which the bot and doctor both use.
//!
//! A [`Client`] asks one thing at a time. A prompt is a [`Turn`], which is a stream of [`Event`]s.

mod client;
mod facts;
mod frame;
mod progress;
mod request;
mod transcript;
mod turn;

pub(crate) use self::client::Client;
pub(crate) use self::facts::{Choices, Facts, RunningCost, Spent};
pub(crate) use self::frame::{Answer, Offers};
pub(crate) use self::progress::Progress;
pub(crate) use self::request::{Call, Question, Request};
pub(crate) use self::transcript::Transcript;
pub(crate) use self::turn::{Event, Failure, Responder, StopReason, Turn};

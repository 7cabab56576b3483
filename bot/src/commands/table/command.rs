//! A command once it has been read, and why one is refused.

use std::time::Duration;

use ringclaw_proxy::control::Level;
use ringclaw_proxy::usage::Column;
use ringclaw_proxy::{Ask, SessionId};

use crate::approvals::Attempt;
use crate::authority::elevations::Exec;
use crate::checkpoint::Request;
use crate::commands::answers::Numbered;
use crate::commands::cron::Order;
use crate::commands::overview::Listing;
use crate::commands::picking::Start;
use crate::commands::session::Stop;
use crate::commands::shipping;
use crate::commands::summarize::Scope;
use crate::sessions::Steer;
use crate::words::Fault;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Command {
    Help,
    Status,
    Stop(Stop),
    New,
    Start(Start),
    Sessions(Listing),
    /// With a yes, its history may be heard in a group.
    Resume {
        id: SessionId,
        is_confirmed: bool,
    },
    Close(Option<SessionId>),
    Switch(String),
    Cwd(String),
    Changes(Request),
    Answer(Numbered),
    /// Sets the `ask` level or, with `None`, shows it.
    Ask(Option<Ask>),
    Get(String),
    Usage(Column),
    /// With no number, it is the current session's.
    Log(Option<SessionId>),
    Reload,
    Ship(shipping::Order),
    Approve(Attempt),
    Deny(Vec<String>),
    /// Holds the text to send after the change, if any.
    Steer(Steer, String),
    Cron(Order),
    Summarize(Scope),
    /// Sets the level or, with `None`, shows it.
    Elevated(Option<Level>),
    Exec(Exec),
    FullAccessStatus,
    FullAccessGrant(Duration),
    FullAccessRevoke,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum CommandError {
    #[error("Only an owner can use /{0}.")]
    OwnerOnly(&'static str),
    #[error("Only the operator can use /{0}.")]
    OperatorOnly(&'static str),
    #[error("Only the operator can use /new. Send /start for a fresh session beside this one.")]
    NewIsOperators,
    #[error("/{0} works only in your direct chat with the bot. Send it there.")]
    DirectOnly(&'static str),
    #[error(
        "Approvals are not accepted in chat. Run on the host: `ringclaw approval ID`, or \
         `ringclaw approval deny ID`."
    )]
    HostOnly,
    #[error("There is no such command. /help lists yours.")]
    Unknown,
    #[error("A job cannot run /{0}.")]
    NotByJob(&'static str),
    #[error("A job cannot run /{0} to ask for more access.")]
    WidensByJob(&'static str),
    #[error("That agent cannot be used: {0}.")]
    Agent(Fault),
    #[error("That agent cannot be used: the operator has to set it up.")]
    AgentNotSetUp,
    #[error("Usage: {0}")]
    Usage(&'static str),
    #[error("That is not a duration. Give a second or more, with a unit: 30m, 1h30m or 7d.")]
    Duration,
}

impl Command {
    /// The text that it sends to the agent, which is empty for most.
    pub(crate) fn prompt(&self) -> &str {
        match self {
            Self::Steer(_, text) | Self::Start(Start { text, .. }) => text,
            _ => "",
        }
    }

    /// Whether it reads or changes a session's work, so that it must get the one that was meant.
    pub(crate) fn acts_on_work(&self) -> bool {
        matches!(self, Self::Steer(..) | Self::Changes(_) | Self::Get(_) | Self::Ship(_))
    }
}

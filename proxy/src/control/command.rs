//! A controller's call, on its way to the gate.

use std::time::Duration;

use tokio::sync::oneshot;

use super::{Assigned, Granted, Level, Revoked, Status};
use crate::Role;
use crate::wire::Refusal;

pub(crate) type Reply<T> = oneshot::Sender<Result<T, Refusal>>;

pub(crate) enum Command {
    Assign {
        session: String,
        role: Role,
        sender: Option<String>,
        conversation: Option<String>,
        reply: Reply<Assigned>,
    },
    Grant(Duration, Reply<Granted>),
    Revoke(Reply<Revoked>),
    Demote(Reply<Revoked>),
    Status(Reply<Status>),
    Elevate {
        session: String,
        level: Level,
        ttl: Option<Duration>,
        reply: Reply<()>,
    },
    Decide {
        request: u64,
        allow: bool,
        reply: Reply<()>,
    },
}

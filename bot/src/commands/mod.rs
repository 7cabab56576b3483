//! The chat commands. The `table` reads a message and checks who may send it, and each feature has
//! a file of its own, whose handlers take only the parts of the bot that they need.

pub(crate) mod agents;
pub(crate) mod answers;
pub(crate) mod approve;
pub(crate) mod branches;
pub(crate) mod changes;
pub(crate) mod cron;
pub(crate) mod elevated;
pub(crate) mod full_access;
pub(crate) mod get;
mod invocation;
pub(crate) mod log;
pub(crate) mod overview;
pub(crate) mod picking;
pub(crate) mod reload;
pub(crate) mod session;
pub(crate) mod shipping;
pub(crate) mod status;
pub(crate) mod summarize;
mod table;
pub(crate) mod usage;

pub(crate) use self::invocation::Invocation;
pub(crate) use self::table::{Command, CommandError, help, never_runs, read_for, urgency};

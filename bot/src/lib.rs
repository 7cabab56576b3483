//! Decides who may ask a coding agent from chat.
//!
//! A message comes from a `channel` and is admitted by `trust`. The `bot` runs it as one of the
//! `commands`, or queues it in a `conversation`, whose `agent` runs behind a proxy of its own.
//! Only the host, through the [`api`], resolves the `approvals` that start a `grant`.

#[doc(hidden)]
pub mod actions;
mod agent;
pub mod api;
mod approvals;
mod audit;
mod bot;
mod channel;
mod commands;
pub mod config;
mod conversation;
mod cron;
mod discovery;
pub mod duration;
mod grant;
pub mod ringcentral;
mod roster;
mod secrets;
mod serve;
pub mod setup;
mod summary;
mod trust;
mod workspace;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use config::Config;
pub use serve::{StartError, serve};

/// Nothing panics under our locks, so poison carries no news.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

//! Decides who may ask a coding agent from chat.
//!
//! A message comes from one of the `channels` and is admitted by `trust`. The `bot` runs it as one of the
//! `commands`, or queues it in a `conversation`, whose `agent` runs behind a proxy of its own.
//! Only the host, through the [`api`], resolves the `approvals` that start a `grant`.

#[doc(hidden)]
pub mod actions;
mod agent;
pub mod api;
mod approvals;
mod audit;
mod bot;
mod channels;
mod commands;
pub mod config;
mod config_file;
mod conversation;
mod cron;
mod dialogue;
mod discovery;
pub mod doctor;
pub mod duration;
mod elevation;
mod fault;
mod finding;
mod grant;
mod roster;
mod secrets;
mod serve;
pub mod setup;
mod summary;
mod trust;
mod workspace;

use std::io::{self, Write};
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub use audit::audit_files;
pub use channels::ringcentral;
pub use config::Config;
pub use serve::{StartError, serve};

/// Nothing panics under our locks, so poison carries no news.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Replaces a file of ours whole, or not at all.
fn store(path: &Path, value: &impl serde::Serialize) -> io::Result<()> {
    let mut new = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    new.write_all(&serde_json::to_vec_pretty(value)?)?;
    new.as_file().sync_data()?;
    Ok(new.persist(path).map(drop)?)
}

/// Gives a property test the same cases in every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}

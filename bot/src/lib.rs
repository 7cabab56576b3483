//! Decides who may ask a coding agent from chat.
//!
//! A message comes from one of the `channels`, whose allowlist admits it or drops it. The `app`
//! runs it as one of the `commands`, or queues it in one of the `sessions`. Each session's agent
//! runs behind a proxy of the `fleet`, and is spoken to through `acp`. The `authority` decides what
//! access there is beyond the config, and only the host can widen that, through the [`api`] and the
//! `approvals`. What is still owed to a chat waits in the `journal`, and what a turn changed on the
//! disk is kept in a `checkpoint`.

mod acp;
pub mod actions;
mod agents;
pub mod api;
mod app;
mod approvals;
mod asking;
mod audit;
mod authority;
mod channels;
mod checkpoint;
mod commands;
pub mod config;
mod files;
mod fleet;
mod forges;
pub mod host;
mod identity;
mod journal;
pub mod migrate;
mod overview;
mod projects;
mod pull_requests;
mod routing;
mod second_factor;
mod session_list;
mod sessions;
mod usage;
pub mod words;

use std::path::Path;

pub use agents::discovery::{Installed, installed};
pub use app::{Ending, StartError, serve};
pub use audit::audit_files;
pub use channels::ringcentral;
pub use config::Config;
use ringclaw_proxy::lock;

/// The top of the git checkout that `folder` lies in.
fn checkout_top(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|top| top.join(".git").symlink_metadata().is_ok())
}

fn hex<'a>(bytes: impl IntoIterator<Item = &'a u8>) -> String {
    bytes.into_iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Gives a property test the same cases in every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}

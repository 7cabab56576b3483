//! Wraps an Agent Client Protocol (ACP) agent and enforces policy on it.
//!
//! This library knows nothing of chat. A session's [`Permits`] follow from an [`AgentPolicy`], which
//! comes from the [`config`], and a [`SessionContext`], which says who calls. The gate holds every
//! frame to those permits, and a controller steers it over the [`control`] socket.

pub mod audit;
mod bridge;
mod budget;
pub mod clock;
pub mod config;
pub mod control;
pub mod explain;
mod fault;
mod gate;
mod gateway;
mod git_secret;
mod git_syntax;
mod home;
mod http;
mod keeper;
mod kernel;
mod launch;
mod modes;
mod policy;
mod process;
mod profile;
pub mod programs;
pub mod registries;
mod relay;
pub mod repository;
mod sandbox;
mod secret_settings;
pub mod secrets;
mod services;
pub mod store;
mod terminal_login;
mod turn_hooks;
pub mod usage;
mod wary;
mod wire;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use bridge::bridge;
pub use gate::ClientGrants;
pub use home::Home;
pub use http::{http_client, is_public_store};
pub use keeper::keep;
pub use policy::{
    AgentPolicy, Ask, Caller, ChatKind, ChatPlace, ClosedGate, Denial, Elevation, EntryPlace,
    FolderKind, Launcher, NoElevation, NoPush, Permits, Person, Place, PolicyFile, Project,
    Purpose, Pushing, Registry, Role, SessionContext, SessionId, SessionKey, sensitive, tools,
};
pub use profile::{
    ProviderFault, TurnHealth, is_mode_notice, says_session_is_gone, settings_of, unasked,
};
pub use relay::{Error, Proxy, Visited};
pub use sandbox::{
    GuestHome, Image, NoImage, is_in_settings, secrets_of_servers, uncommitted_ignore_rules, ward,
};
pub use terminal_login::TerminalLogin;
pub use wire::Tape;

/// The longest ACP frame, in bytes.
pub const MAX_FRAME: usize = 64 << 20;
/// The code of the error that answers a guest whose agent was ended at a limit.
pub const OVER_LIMIT: i32 = -32004;
/// The exit status of a proxy that has no safe way to serve a guest.
pub const TURNED_AWAY: u8 = 77;

/// Locks a mutex and ignores poisoning, since nothing panics under our locks.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

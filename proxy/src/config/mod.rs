//! `config.json`: how it is read, and the part of it that is policy.

mod agents;
mod document;
pub mod edit;
mod entries;
mod guest_limits;
mod node;
mod projects;
#[cfg(test)]
mod tests;
mod tools;

pub use self::guest_limits::parse_duration;
pub use agents::Agents;
pub use document::{Document, Problem};
pub use entries::Agent;
pub use projects::FolderSettings;

pub use crate::policy::expand_tilde;
pub use crate::profile::{KnownAgent, known_agents, mcp_files};

//! `config.json`: how it is read, and the part of it that is policy.

mod agents;
mod document;
mod node;
mod tools;

pub use agents::{Agent, Agents};
pub use document::{Document, Problem};

pub use crate::policy::expand_tilde;
pub use crate::profile::{KnownAgent, known_agents, mcp_files};

//! `config.json`: how it is read, and the part of it that is policy.

mod agents;
mod document;
mod node;

pub use agents::{Agent, Agents, expand_tilde};
pub use document::{Document, Problem};

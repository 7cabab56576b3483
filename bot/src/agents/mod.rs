//! Which agents the config offers, where their programs are, and which one a message is for.

mod catalog;
pub(crate) mod discovery;
pub(crate) mod folders;
mod selection;

pub(crate) use self::catalog::{AgentCatalog, AgentSpec};
pub(crate) use self::selection::{AgentSelection, ToolBarred};

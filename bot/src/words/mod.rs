//! The forms in which the bot's parts speak to a person.

pub(crate) mod code;
mod dialogue;
pub mod duration;
mod fault;
mod finding;
pub(crate) mod imitation;

pub use self::dialogue::Dialogue;
pub(crate) use self::fault::Fault;
pub use self::finding::{Finding, Verdict};

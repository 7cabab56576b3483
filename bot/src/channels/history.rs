//! A chat's earlier messages.

use jiff::Timestamp;

use super::names::Kind;

/// Which messages to read.
pub(crate) struct Excerpt {
    /// If this names a person, the operator's direct chat with them is read.
    pub(crate) kind: Kind,
    pub(crate) id: String,
    pub(crate) since: Timestamp,
    pub(crate) until: Option<Timestamp>,
    pub(crate) limit: usize,
}

/// The messages of a period, oldest first.
pub(crate) struct History {
    pub(crate) messages: Vec<Said>,
    /// Whether older messages were left out.
    pub(crate) cut: bool,
}

pub(crate) struct Said {
    pub(crate) time: Timestamp,
    pub(crate) author: String,
    pub(crate) text: String,
}

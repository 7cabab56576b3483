//! Where a new session's branch starts. `repository` finds one from what a person has typed.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct StartPoint {
    /// The full name of a branch, a remote branch or a tag. A bare commit has none.
    pub(crate) reference: Option<String>,
    /// The commit when it was chosen. A branch may have moved on since.
    pub(crate) commit: String,
}

impl StartPoint {
    /// A ref's name as a person would type it.
    pub(crate) fn short(reference: &str) -> &str {
        reference.splitn(3, '/').last().unwrap_or_default()
    }
}

impl fmt::Display for StartPoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.reference {
            Some(name) => write!(f, "{} at {:.8}", Self::short(name), self.commit),
            None => write!(f, "commit {:.8}", self.commit),
        }
    }
}

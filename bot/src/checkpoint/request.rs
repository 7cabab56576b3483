//! What the sender can ask about a session's changes.

use ringclaw_proxy::repository::Way;

use crate::audit::{Audit, Record};
use crate::fleet::SessionSpec;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Request {
    DiffLast,
    DiffAll,
    DiffPath(String),
    /// A diff to upload as a file, so the larger size limit applies.
    Patch(Box<Request>),
    Undo {
        is_confirmed: bool,
    },
    Redo,
}

impl Request {
    pub(super) fn is_for_last_turn(&self) -> bool {
        match self {
            Self::Patch(diff) => diff.is_for_last_turn(),
            other => *other == Self::DiffLast,
        }
    }
}

/// Audits an undo or a redo.
pub(super) fn record(
    audit: &Audit,
    spec: &SessionSpec,
    way: Way,
    branch: Option<&str>,
    files: usize,
) {
    let (conversation, sender_id) = (&*spec.session.key.to_string(), &*spec.session.sender.id);
    audit.record(match way {
        Way::Back => Record::TurnUndone { conversation, sender_id, branch, files },
        Way::Forth => Record::TurnRedone { conversation, sender_id, branch, files },
    });
}

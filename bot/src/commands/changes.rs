//! `/diff`, `/undo` and `/redo`.

use std::sync::{Arc, Mutex};

use super::invocation::Invocation;
use crate::audit::Audit;
use crate::channels::Post;
use crate::checkpoint::Request;
use crate::conversation::Conversations;
use crate::lock;

const QUOTES: [char; 7] = ['`', '"', '\'', '“', '”', '‘', '’'];

/// Reads what follows `/diff`, given both tidied and as it was typed.
pub(super) fn read_diff(keyword: &str, typed: &str) -> Request {
    match keyword {
        "" => Request::DiffLast,
        "all" => Request::DiffAll,
        _ => Request::DiffPath(typed.trim_matches(QUOTES).into()),
    }
}

pub(crate) async fn answer(
    request: Request,
    from: &Invocation,
    conversations: &Mutex<Conversations>,
    audit: &Arc<Audit>,
) -> Post {
    let trail = lock(conversations).trail(&from.session_spec());
    trail.answer(request, Arc::clone(audit)).await
}

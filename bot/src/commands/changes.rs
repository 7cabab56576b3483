//! `/diff`, `/undo` and `/redo`.

use std::sync::{Arc, Mutex};

use super::invocation::Invocation;
use crate::channels::Post;
use crate::checkpoint::{Request, TOO_LONG};
use crate::files::Dispatch;
use crate::lock;
use crate::sessions::Sessions;

/// A shorter answer fits in a post.
const LONG: usize = 7 << 10;
pub(super) const QUOTES: [char; 7] = ['`', '"', '\'', '“', '”', '‘', '’'];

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
    sessions: &Mutex<Sessions>,
    dispatch: &Dispatch,
) -> Option<Post> {
    let answer = |request| {
        let trail = lock(sessions).trail(&from.session_spec());
        trail.answer(request, Arc::clone(&dispatch.audit))
    };
    let post = answer(request.clone()).await;
    let is_diff = matches!(request, Request::DiffLast | Request::DiffAll | Request::DiffPath(_));
    if !is_diff && !post.failure {
        let trail = lock(sessions).trail(&from.session_spec());
        from.voice.acknowledge(post).await;
        trail.answered().await;
        return None;
    }
    if !is_diff || (post.text.len() < LONG && !post.text.contains(TOO_LONG)) {
        return Some(post);
    }
    let whole = answer(Request::Patch(request.into())).await;
    Some(dispatch.detach_code(&whole.text).await.map_or(post, Post::plain))
}

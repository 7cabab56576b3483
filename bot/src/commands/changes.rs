//! `/diff`, `/undo` and `/redo`.

use std::sync::{Arc, Mutex};

use super::invocation::Invocation;
use crate::channels::{Delivery, Post};
use crate::checkpoint::{Request, TOO_LONG};
use crate::files::Dispatch;
use crate::lock;
use crate::sessions::Sessions;
use crate::words::code::SPELLED;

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
        from.voice.say_as(post, Delivery::FirstAnswer).await;
        trail.answered().await;
        return None;
    }
    if !is_diff {
        return Some(post);
    }
    let is_long = post.text.len() >= LONG || post.text.contains(TOO_LONG);
    if !is_long && !post.text.contains(SPELLED) && dispatch.channel.copies_exactly(&post.text) {
        return Some(post);
    }
    let whole = answer(Request::Patch(request.into())).await;
    if let Some(short) = dispatch.detach_code(&whole.text).await {
        return Some(Post::plain(short));
    }
    Some(match dispatch.send_exact_code(&whole.text).await {
        Some(line) => Post { text: format!("{}\n{line}", post.text), ..post },
        None => post,
    })
}

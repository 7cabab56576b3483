//! A sender's session: a prompt, `/stop` and `/new`.

use std::sync::{Arc, Mutex};

use futures_util::future::join_all;
use ringclaw_proxy::Home;
use tokio::task::spawn_blocking;

use super::branches;
use super::invocation::Invocation;
use crate::actions::Performer;
use crate::approvals::Approvals;
use crate::authority::Event;
use crate::channels::{Enclosed, Post};
use crate::files::Shelf;
use crate::identity::Source;
use crate::lock;
use crate::sessions::{Queued, Sessions, Steer};

/// The longest message, in bytes.
const MAX_TEXT: usize = 256 << 10;

/// Queues a prompt, and gives anything that the sender must hear at once.
pub(crate) fn prompt(
    mut text: String,
    enclosed: Enclosed,
    steer: Option<Steer>,
    from: &Invocation,
    performer: Performer,
    sessions: &Mutex<Sessions>,
) -> Option<Post> {
    if text.trim().is_empty() && !enclosed.files.is_empty() {
        text = "See what is attached.".into();
    } else if text.trim().is_empty() && enclosed.has_others {
        return Some(Post::failure("The agent sees no card, note, task or event. Paste its text."));
    }
    let first_word = text.split_whitespace().next().unwrap_or_default();
    if first_word.is_empty() && steer.is_none() {
        return Some(Post::failure("The message is empty. /help says what you can do."));
    } else if first_word.eq_ignore_ascii_case("/model") && !from.agent.keeps_policy_with(None) {
        return Some(Post::failure(
            "Use /model with one slash: tool policy here depends on the model.",
        ));
    } else if text.len() > MAX_TEXT {
        let limit = MAX_TEXT >> 10;
        return Some(Post::failure(format!("The message is over {limit} KiB. Shorten it.")));
    }
    let voice = Arc::clone(&from.voice);
    match lock(sessions).send(
        from.session_spec(),
        (text, enclosed),
        voice,
        Some(performer),
        from.source,
        steer,
    ) {
        Ok(Queued::First) => None,
        Ok(Queued::Behind) if from.source == Source::Job => None,
        Ok(Queued::Behind) => Some(Post::plain("Queued behind your earlier message.")),
        Err(busy) => Some(Post::failure(busy)),
    }
}

pub(crate) fn stop(from: &Invocation, approvals: &Approvals, sessions: &Mutex<Sessions>) -> Post {
    drop(approvals.apply(Event::Stopped(from.sender())));
    let stopped = lock(sessions).stop(&from.session);
    Post::plain(if stopped { "Stopping." } else { "Nothing of yours is running." })
}

pub(crate) async fn restart(
    from: &Invocation,
    approvals: &Approvals,
    sessions: &Mutex<Sessions>,
    home: &Home,
) -> Post {
    let (spec, mut words) =
        (from.session_spec(), vec!["Your next message starts a fresh session.".into()]);
    let lowered = approvals.apply(Event::Restarted(&from.session));
    // Its proxy saves the clone one last time as it ends.
    let ending = lock(sessions).end_if(|running| running.session.id == spec.session.id);
    let forgotten = lock(sessions).forget(&spec);
    let trail = lock(sessions).trail(&spec);
    Shelf::of(&spec, home).inspect(Shelf::clear);
    lowered.await;
    forgotten.await;
    if let Some(branch) = spec.branch(home) {
        join_all(ending).await;
        let said = spawn_blocking(move || branches::end(&branch)).await.unwrap_or_default();
        // The details name files and folders of the host, which guests must not read.
        words.extend(said.into_iter().take(if spec.hidden_paths().hides_any() {
            0
        } else {
            usize::MAX
        }));
    }
    trail.forget().await;
    Post::plain(words.join(" "))
}

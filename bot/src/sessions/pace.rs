//! When a reply is one post, and when it has a placeholder first.

use std::time::Duration;

use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::channels::{Delivery, Post, Voice, WORKING};
use crate::words::duration;

/// A reply that is ready within this time gets no placeholder.
const QUICK: Duration = Duration::from_secs(2);
/// How often the placeholder is edited at first, when only the elapsed time changes.
const PROGRESS_EVERY: Duration = Duration::from_secs(15);
/// A reply later than this is a new post: the sender has looked away, and a phone does not announce
/// an edit.
const LATE: Duration = Duration::from_secs(60);

/// Posts the result of `turn`, and shows a placeholder meanwhile. `turn` returns an error if the
/// bot's own stop cut it short.
pub(super) async fn answer(
    voice: &Voice,
    turn: impl Future<Output = Result<Post, Post>>,
    details: impl Fn() -> Vec<String>,
) {
    let (start, done) = (Instant::now(), CancellationToken::new());
    let turn = async {
        let _done = done.drop_guard_ref();
        turn.await
    };
    let progress = async {
        let (mut pause, mut shown, mut stale) = (QUICK, Vec::new(), Duration::ZERO);
        while done.run_until_cancelled(sleep(pause)).await.is_some() {
            let (spent, lines) = (start.elapsed(), details());
            if lines != shown || spent >= stale {
                let head = format!("{WORKING} ({})", duration::format(spent));
                voice.progress(lines.iter().fold(head, |text, line| text + "\n" + line)).await;
                shown = lines;
                stale = spent + if spent < LATE { PROGRESS_EVERY } else { LATE };
            }
            pause = voice.progress_pause();
        }
    };
    let (post, ()) = tokio::join!(biased; turn, progress);
    match post {
        Ok(post) if start.elapsed() < LATE => voice.say_as(post, Delivery::Outcome).await,
        Ok(post) => voice.say_as(post, Delivery::LateOutcome).await,
        Err(post) => voice.say_as(post, Delivery::Interrupted).await,
    }
}

#[cfg(test)]
mod tests {
    use std::io;
    use std::sync::{Arc, Mutex};

    use futures_util::future::BoxFuture;

    use super::*;
    use crate::channels::Outlet;
    use crate::lock;
    use ringclaw_proxy::secrets::Secrets;

    #[derive(Clone, Default)]
    struct Calls(Arc<Mutex<Vec<String>>>);

    impl Outlet for Calls {
        fn post(&self, post: Post, delivery: Delivery) -> BoxFuture<'_, io::Result<()>> {
            let how = match delivery {
                Delivery::Outcome => "settle",
                Delivery::LateOutcome => "settle late",
                _ => "post",
            };
            lock(&self.0).push(format!("{how} {}", post.text));
            Box::pin(async { Ok(()) })
        }

        fn progress(&self, text: String) -> BoxFuture<'_, ()> {
            Box::pin(async { lock(&self.0).push(text) })
        }
    }

    async fn calls_for_a_turn_of(seconds: u64) -> Vec<String> {
        let (calls, secrets) = (Calls::default(), Secrets::new(["hush-hush".into()]));
        let turn = async {
            sleep(Duration::from_secs(seconds)).await;
            Ok(Post::plain("hush-hush"))
        };
        answer(&Voice::new(Box::new(calls.clone()), Arc::new(secrets)), turn, Vec::new).await;
        lock(&calls.0).clone()
    }

    #[tokio::test(start_paused = true)]
    async fn only_a_slow_reply_has_a_placeholder_and_only_a_late_one_is_posted_anew() {
        assert_eq!(calls_for_a_turn_of(1).await, ["settle [secret]"]);
        let slow = ["Working… (2s)", "Working… (17s)", "settle [secret]"];
        assert_eq!(calls_for_a_turn_of(20).await, slow);
        assert_eq!(calls_for_a_turn_of(61).await[4..], ["settle late [secret]"]);
    }
}

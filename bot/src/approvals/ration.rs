//! How many answers to commands, and notices, each guest may still cause.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::Instant;

use crate::channels::Post;

const POSTS: usize = 10;
const WINDOW: Duration = Duration::from_secs(60);

/// A channel and a sender. The limit is shared across all of that sender's chats.
type Guest = (&'static str, String);

/// When each guest's minute ends, and how many posts they have caused in it.
#[derive(Default)]
pub(super) struct Rations(HashMap<Guest, (Instant, usize)>);

impl Rations {
    /// Returns the post while under the limit, one notice when the limit is first passed, and then
    /// `None`.
    pub(super) fn spend(&mut self, guest: Guest, post: Post, now: Instant) -> Option<Post> {
        self.0.retain(|_, (ends, _)| *ends > now);
        let (_, spent) = self.0.entry(guest).or_insert((now + WINDOW, 0));
        *spent += 1;
        if *spent <= POSTS {
            return Some(post);
        }
        (*spent == POSTS + 1).then(|| {
            Post::failure(format!(
                "A guest gets {POSTS} answers to commands and notices a minute, and you get no \
                 more in this one. /stop still works, and the agent's replies still come."
            ))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_guest_is_told_of_the_limit_once_and_it_is_theirs_alone_for_a_minute() {
        let (start, mut rations) = (Instant::now(), Rations::default());
        let mut fails = |guest: &str, now| {
            rations.spend(("chat", guest.into()), Post::plain(""), now).map(|post| post.failure)
        };
        assert!((0..POSTS).all(|_| fails("noisy", start) == Some(false)));
        assert_eq!([fails("noisy", start), fails("noisy", start)], [Some(true), None]);
        assert_eq!([fails("quiet", start), fails("noisy", start + WINDOW)], [Some(false); 2]);
    }
}

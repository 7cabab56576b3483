//! Polls each open pull request, and posts its news. A laptop gets no webhooks.

use std::collections::HashSet;
use std::sync::Mutex;

use ringclaw_proxy::repository::{Branch, Remote};
use ringclaw_proxy::{SessionId, clock};
use tokio::sync::Notify;
use tokio::task::spawn_blocking;

use crate::channels::{Channels, Post, Standing, Step};
use crate::forges::{Error, Forges, State};
use crate::journal::Cause;
use crate::lock;
use crate::pull_requests::{Followed, Look, Pace, Reader, from_writers};
use crate::routing::Router;
use crate::session_list::Record;

/// The most people whose access is looked up in one look.
const MAX_AUTHORS: usize = 10;

pub(crate) struct Watcher {
    pub(super) forges: Forges,
    pace: Mutex<Pace>,
    stirred: Notify,
}

impl Watcher {
    pub(crate) fn new(forges: Forges) -> Self {
        Self { forges, pace: Mutex::default(), stirred: Notify::new() }
    }

    /// The session has changed its pull request, or has been opened again.
    pub(crate) fn stir(&self, id: SessionId) {
        lock(&self.pace).stir(id, clock::now());
        self.stirred.notify_one();
    }

    /// With no pull request open, it never wakes. Never returns.
    pub(crate) async fn keep_watch(&self, router: &Router, channels: &Channels) {
        // The sessions whose readers have heard that their forge is out of reach.
        let mut warned = HashSet::new();
        loop {
            let next = lock(&self.pace).next(&router.list.with_open_pull_request(), clock::now());
            let due = async {
                while next.is_none_or(|(_, at)| clock::now() < at) {
                    clock::approach(next.map(|(_, at)| at)).await;
                }
            };
            tokio::select! {
                () = self.stirred.notified() => continue,
                () = due => {}
            }
            let Some((id, _)) = next else { continue };
            let before = self.forges.calls();
            let outcome = self.report(id, router, channels).await;
            lock(&self.pace).looked(id, self.forges.calls().saturating_sub(before), clock::now());
            match outcome {
                Ok(()) => _ = warned.remove(&id),
                Err(Error::Access(why)) if warned.insert(id) => {
                    let text = format!("The bot cannot follow it for now: {why}.");
                    tell(id, &text, router, channels).await;
                }
                Err(error) => {
                    tracing::debug!(session = %id, %error, "cannot look at a pull request")
                }
            }
        }
    }

    async fn report(
        &self,
        id: SessionId,
        router: &Router,
        channels: &Channels,
    ) -> Result<(), Error> {
        let followed = router.list.get(id).and_then(|it| it.pull_request);
        let Some(followed) = followed.filter(|it| is_admitted(&it.reader, channels)) else {
            return Ok(());
        };
        let (branch, remote) = locate(id, &followed, router).await?;
        let (look, mut news) = (self.look(&followed, &branch, &remote, router).await?, Vec::new());
        let state = look.pull_request.state;
        router.list.change(id, |record| {
            // A command may have changed it during the look, which is then out of date.
            if let Some(kept) = record.pull_request.as_mut().filter(|kept| **kept == followed) {
                news = kept.absorb(look);
            }
        });
        if state == State::Merged {
            let home = router.home.clone();
            _ = spawn_blocking(move || branch.fetch(&home, &remote)).await;
        }
        if !news.is_empty() {
            lock(&self.pace).stir(id, clock::now());
            tell(id, &news.join(" "), router, channels).await;
        }
        Ok(())
    }

    async fn look(
        &self,
        at: &Followed,
        branch: &Branch,
        remote: &Remote,
        router: &Router,
    ) -> Result<Look, Error> {
        let catalog = router.selection.catalog();
        let forge = self.forges.of(&remote.url, &branch.repository, &catalog.config.forges).await?;
        let pull_request = forge.get(at.number).await?;
        let (mut checks, mut new) = (Vec::new(), Vec::new());
        if pull_request.state == State::Open {
            checks = forge.checks(&pull_request).await?;
            if pull_request.revision != at.revision {
                new = forge.remarks(&pull_request).await?;
            }
        }
        new.retain(|it| !at.heard.contains(&it.id));
        let mut heard = Vec::from_iter(new.iter().map(|it| it.id.clone()));
        let (remarks, left) = from_writers(&*forge, new, MAX_AUTHORS).await?;
        heard.retain(|id| left.iter().all(|it| it.id != *id));
        Ok(Look { pull_request, checks, remarks, heard, has_heard_all: left.is_empty() })
    }
}

/// A number means nothing on another remote.
async fn locate(
    id: SessionId,
    followed: &Followed,
    router: &Router,
) -> Result<(Branch, Remote), Error> {
    let home = router.home.clone();
    let find = move || {
        Branch::of_session(&home, id).and_then(|it| Some((Remote::of(&it.repository).ok()?, it)))
    };
    let found =
        spawn_blocking(find).await.ok().flatten().filter(|it| it.0.address() == followed.remote);
    let gone = || Error::Access("its branch or its remote has changed; send /pr again".into());
    found.map(|(remote, branch)| (branch, remote)).ok_or_else(gone)
}

fn is_admitted(Reader { channel, chat, id, .. }: &Reader, channels: &Channels) -> bool {
    channels
        .named(channel)
        .is_some_and(|it| lock(it.trust()).hears(id, chat) >= Some(Standing::Owner))
}

/// Posts in the session's thread, and so that a reply to the post goes to the session.
async fn tell(id: SessionId, news: &str, router: &Router, channels: &Channels) {
    let Some(record @ Record { pull_request: Some(followed), .. }) = &router.list.get(id) else {
        return;
    };
    let Followed { number, url, reader, .. } = &**followed;
    let Some(channel) = channels.named(&reader.channel).filter(|_| is_admitted(reader, channels))
    else {
        return;
    };
    let mut outlet = channel.outlet(&reader.chat);
    outlet.enter_thread(reader.thread.as_deref().or(record.thread_in(&reader.chat)));
    let caller = lock(channel.trust()).caller(&reader.id);
    outlet.note(Step::CausedBy(Some(&Cause {
        caller,
        person: Some(reader.id.clone()),
        session: Some(id),
    })));
    let text = format!("Session {id}, pull request {number}: {news}\n{url}");
    channels.voice(outlet).say(Post::plain(text)).await;
}

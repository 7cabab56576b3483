//! Delivers the journal's letters, in order for each reader and each part once, and retries through
//! outages.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::Mutex;
use tokio::time::sleep;
use tracing::{debug, error, info, warn};

use super::Error;
use super::posts::{Author, Posted};
use super::priority::Priority;
use super::text::render;
use crate::channels::WORKING;
use crate::journal::{Address, Change, Entry, Id, Mark, Placeholder};
use crate::lock;

const SYNC_EVERY: Duration = Duration::from_secs(1);
/// A revoked token leaves the socket open, so only a call shows it.
const CHECK_TOKEN_EVERY: Duration = Duration::from_secs(60);

impl Author {
    /// Gives an outcome to each message that the last run left without one, and sends what it left
    /// unsent. Call it before any message is admitted.
    pub(super) fn resume(self: &Arc<Self>) {
        let mut journal = lock(&self.journal);
        for (id, notice) in journal.ledger().interrupted() {
            journal.answer(id, render(&notice), false);
        }
        for (_, entry, _) in journal.ledger().letters() {
            let priority = entry.cause.as_ref().map_or(Priority::Owner, Priority::of_cause);
            self.dispatch(&entry.to, priority);
        }
    }

    /// Starts delivery of the oldest letter in this address's queue. Call it once for each letter.
    pub(super) fn dispatch(self: &Arc<Self>, to: &Address, priority: Priority) {
        let (author, queue, to) = (Arc::clone(self), self.queue_lock(to), to.clone());
        self.deliveries.spawn(priority.over(async move {
            let _held = queue.lock().await;
            let next = lock(&author.journal).ledger().next_for(&to);
            if let Some(id) = next {
                author.deliver(id).await;
                author.give_receipt(id, Ok(()));
            }
        }));
    }

    /// Returns the lock that a task must hold to post from this address's queue.
    pub(super) fn queue_lock(&self, to: &Address) -> Arc<Mutex<()>> {
        let mut queue_locks = lock(&self.queue_locks);
        queue_locks.retain(|_, queue| Arc::strong_count(queue) > 1);
        let (chat, reader) = to.queue();
        Arc::clone(queue_locks.entry((chat.into(), reader.map(Into::into))).or_default())
    }

    pub(super) async fn keep_synced(&self) {
        let changed = Arc::clone(&lock(&self.journal).changed);
        loop {
            sleep(SYNC_EVERY).await;
            let sync = lock(&self.journal).sync();
            if let Some(sync) = sync {
                _ = tokio::task::spawn_blocking(sync).await;
            }
            changed.notified().await;
        }
    }

    /// Says in the log when RingCentral refuses every post, and when that ends.
    pub(super) async fn watch_posting(&self) {
        let (mut token, mut cap) =
            (self.token_refused.subscribe(), self.rest.day.is_capped.subscribe());
        loop {
            tokio::select! {
                _ = token.changed() => {}
                _ = cap.changed() => {}
                () = sleep(CHECK_TOKEN_EVERY) => {
                    self.judge_token(&self.rest.me().await);
                    continue;
                }
            }
            let refusals = [(*token.borrow(), Error::BotToken), (*cap.borrow(), Error::DailyCap)];
            match refusals.into_iter().find(|it| it.0) {
                Some((_, error)) => {
                    error!(%error, "no turn starts, and replies wait in the journal")
                }
                None => info!("RingCentral takes the bot's posts again"),
            }
        }
    }

    /// Why a turn's reply could not be posted at this priority.
    pub(super) fn obstacle(&self, priority: Priority) -> Option<Error> {
        let refused = self.token_refused.borrow().then_some(Error::BotToken);
        refused.or_else(|| self.rest.day.obstacle(priority, Timestamp::now()))
    }

    pub(super) fn judge_token<T>(&self, outcome: &Result<T, Error>) {
        if let Ok(_) | Err(Error::BotToken) = outcome {
            let refused = outcome.is_err();
            self.token_refused.send_if_modified(|was| std::mem::replace(was, refused) != refused);
        }
    }

    /// Tells a waiting writer what became of its letter. Only the first result counts, so later
    /// parts cannot hide a refused one.
    fn give_receipt(&self, id: Id, fate: Result<(), Error>) {
        if let Some(receipt) = lock(&self.receipts).remove(&id) {
            _ = receipt.send(fate);
        }
    }

    async fn deliver(&self, id: Id) {
        let mut failures = 0;
        loop {
            let Some(entry) = lock(&self.journal).ledger().entry(id).cloned() else { return };
            let change = match entry.expiry(Timestamp::now()) {
                Some(change) => {
                    warn!(chatID = entry.to.chat, "post not delivered within a day");
                    Ok(change)
                }
                None => self.step(id, &entry).await,
            };
            match change {
                Ok(change) => {
                    lock(&self.journal).record(id, change);
                    failures = 0;
                }
                Err(error) => {
                    warn!(%error, chatID = entry.to.chat, "a post waits in the journal");
                    let mut cap = self.rest.day.is_capped.subscribe();
                    tokio::select! {
                        () = sleep(error.pause(failures)) => {}
                        _ = cap.wait_for(|is_capped| !is_capped), if matches!(error, Error::DailyCap) => {}
                    }
                    failures += 1;
                }
            }
        }
    }

    /// Takes the next step in delivering a letter. It fails only for a transient fault.
    async fn step(&self, id: Id, entry: &Entry) -> Result<Change, Error> {
        let Entry { to, placeholder, letter: Some(letter), .. } = entry else {
            return Ok(Change::Closed);
        };
        match (placeholder, letter.parts.front()) {
            (Placeholder::InDoubt(after), _) => {
                let working = |post: &Posted| {
                    post.text.as_ref().is_some_and(|text| text.starts_with(WORKING))
                };
                let found = self.lasting(self.find(&to.chat, *after, working).await)?;
                let found =
                    found.ok().flatten().filter(|mark| lock(&self.journal).know(mark.clone()));
                Ok(Change::Shown(
                    found.map_or(Placeholder::None, |mark| Placeholder::Posted(mark.post)),
                ))
            }
            (Placeholder::Posted(post), Some(part)) if !letter.anew => {
                match self.lasting(self.edit(&to.chat, post, part).await)? {
                    Ok(()) => Ok(Change::Sent(None)),
                    // An earlier try may have edited the placeholder, so remove it or the reply
                    // could appear twice.
                    Err(_) => self.remove(to, post).await,
                }
            }
            (_, Some(part)) => match self.lasting(self.post_part(id, entry, part).await)? {
                Ok(change) => Ok(change),
                Err(error) => {
                    warn!(%error, chatID = to.chat, "post not delivered");
                    let notice = format!("A part of this reply could not be posted: {error}.");
                    let notice = render(&notice).pop().filter(|_| !entry.replaced);
                    self.give_receipt(id, Err(error));
                    Ok(notice.map_or(Change::Sent(None), Change::Replaced))
                }
            },
            (Placeholder::Posted(post), None) => self.remove(to, post).await,
            (Placeholder::None, None) => Ok(Change::Closed),
        }
    }

    /// Posts one part. A call that got no answer may still have posted, so the chat is read before
    /// a retry.
    async fn post_part(&self, id: Id, entry: &Entry, part: &str) -> Result<Change, Error> {
        let Address { chat, thread, .. } = &entry.to;
        let sent = |mark| Change::Sent(Some(Mark { cause: entry.cause.clone(), ..mark }));
        if let Some(after) = entry.in_doubt
            && let Some(mark) = self.find(chat, after, |post| post.says(part)).await?
        {
            return Ok(sent(mark));
        }
        // A post that is held back here is in no doubt.
        self.rest.day.admit(Priority::current(), Timestamp::now())?;
        let newest = lock(&self.journal).ledger().newest;
        lock(&self.journal).record(id, Change::Tried(newest));
        Ok(sent(self.create_once(chat, thread.as_ref(), part).await?))
    }

    async fn remove(&self, to: &Address, placeholder: &str) -> Result<Change, Error> {
        if let Err(error) = self.lasting(self.delete(&to.chat, placeholder).await)? {
            debug!(%error, "placeholder not removed");
        }
        Ok(Change::Shown(Placeholder::None))
    }

    /// Sorts errors: the outer one is transient, as a refused token is until it is replaced. The
    /// inner one is permanent.
    fn lasting<T>(&self, outcome: Result<T, Error>) -> Result<Result<T, Error>, Error> {
        self.judge_token(&outcome);
        match outcome {
            Err(error) if error.will_pass() => Err(error),
            outcome => Ok(outcome),
        }
    }
}

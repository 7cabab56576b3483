//! A place to post in RingCentral: a chat, or a thread in one.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use futures_util::future::{BoxFuture, ready};
use jiff::Timestamp;
use tokio::sync::oneshot;
use tracing::debug;

use super::Error;
use super::posts::{Author, Posted};
use super::priority::Priority;
use super::rate::Group;
use super::text::render;
use crate::channels::{Aim, Arrival, Delivery, Outlet, Post, Step, Way};
use crate::journal::{Address, Cause, Change, Entry, Id, Journal, Mark, Placeholder, Stage};
use crate::lock;

pub(super) struct Place {
    author: Arc<Author>,
    to: Address,
    /// The priority of posts whose cause is not known.
    priority: Priority,
    /// The message that is answered here, if any.
    message: Option<Mark>,
    /// The first post of that message's thread.
    root: Option<String>,
    way: Way,
    heard: AtomicBool,
    /// The message's entry in the journal, once it is admitted.
    entry: OnceLock<Id>,
    cause: Mutex<Option<Cause>>,
}

impl Place {
    pub(super) fn new(author: &Arc<Author>, chat: &str, priority: Priority) -> Self {
        let to = Address { chat: chat.into(), thread: None, reader: None };
        let (message, root, way, heard, entry, cause) = Default::default();
        Self { author: Arc::clone(author), to, priority, message, root, way, heard, entry, cause }
    }

    pub(super) fn answering(author: &Arc<Author>, post: &Posted, priority: Priority) -> Self {
        let (author, message) = (Arc::clone(author), Some(post.mark()));
        Self {
            author,
            to: post.address(),
            priority,
            message,
            root: post.parent().map(Into::into).or(post.thread().map(|(_, id)| id)),
            way: post.way.clone(),
            heard: false.into(),
            entry: OnceLock::new(),
            cause: Mutex::default(),
        }
    }

    /// The message's entry and stage, while it has no outcome.
    fn unanswered(&self) -> Option<(Id, Stage)> {
        let id = *self.entry.get()?;
        Some((id, lock(&self.author.journal).ledger().unanswered(id)?.stage))
    }

    /// Returns once the post is in the journal.
    fn write(
        &self,
        outcome_of: Option<Id>,
        post: &Post,
        anew: bool,
    ) -> BoxFuture<'_, io::Result<()>> {
        let parts = render(&post.text);
        let written = match outcome_of {
            Some(id) => {
                lock(&self.author.journal).answer(id, parts, anew);
                Ok(())
            }
            None => self.open_letter(&mut lock(&self.author.journal), parts).map(drop),
        };
        Box::pin(ready(written.map(|()| self.author.dispatch(&self.to, self.priority()))))
    }

    async fn write_and_wait(&self, post: Post) -> io::Result<()> {
        let (receipt, fate) = oneshot::channel();
        {
            // The lock keeps the letter from being delivered before its receipt is in place.
            let mut journal = lock(&self.author.journal);
            let parts = render(&post.text);
            journal.check_room(&parts)?;
            let id = self.open_letter(&mut journal, parts)?;
            lock(&self.author.receipts).insert(id, receipt);
        }
        self.author.dispatch(&self.to, self.priority());
        fate.await.map_err(io::Error::other)?.map_err(io::Error::other)
    }

    /// Keeps a letter that is no message's outcome.
    fn open_letter(&self, journal: &mut Journal, parts: Vec<String>) -> io::Result<Id> {
        let id = journal.write(self.to.clone(), parts, Vec::new())?;
        journal.record(id, Change::Caused(self.cause()));
        Ok(id)
    }

    fn cause(&self) -> Option<Cause> {
        lock(&self.cause).clone()
    }

    fn priority(&self) -> Priority {
        lock(&self.cause).as_ref().map_or(self.priority, Priority::of_cause)
    }

    fn record(&self, id: Id, change: Change) {
        lock(&self.author.journal).record(id, change);
    }
}

impl Outlet for Place {
    fn thread(&self) -> Option<String> {
        self.to.thread.as_ref().map(|(_, id)| id.clone())
    }

    fn arrival(&self) -> Option<Arrival> {
        Some(Arrival { post: self.message.as_ref()?.post.clone(), way: self.way.clone() })
    }

    fn aim(&self) -> Option<Aim> {
        let root = self.root.clone()?;
        let session = lock(&self.author.journal).ledger().cause_of(&root).and_then(|it| it.session);
        Some(Aim::Thread { root, session })
    }

    fn leave_thread(&mut self) {
        self.to.thread = None;
    }

    fn enter_thread(&mut self, root: Option<&str>) -> Option<String> {
        let root = root.or(self.message.as_ref().map(|it| &*it.post))?;
        self.to.thread = Some(("parentPostId".into(), root.into()));
        Some(root.into())
    }

    fn post(&self, post: Post, delivery: Delivery) -> BoxFuture<'_, io::Result<()>> {
        let unanswered = self.unanswered();
        let entry = unanswered.map(|(id, _)| id);
        match delivery {
            Delivery::Now => Box::pin(async move { self.put(post).await.map(drop) }),
            Delivery::Eventually => self.write(None, &post, false),
            Delivery::Awaited => Box::pin(self.write_and_wait(post)),
            Delivery::FirstAnswer => {
                let unqueued = unanswered.filter(|(_, stage)| *stage == Stage::Received);
                self.write(unqueued.map(|(id, _)| id), &post, false)
            }
            Delivery::Outcome => self.write(entry, &post, false),
            Delivery::LateOutcome => self.write(entry, &post, true),
            Delivery::Interrupted => {
                let notice = self.entry.get().and_then(|&id| {
                    lock(&self.author.journal).ledger().entry(id).map(Entry::interruption)
                });
                self.write(entry, &notice.map_or(post, Post::failure), false)
            }
        }
    }

    fn put(&self, post: Post) -> BoxFuture<'_, io::Result<Timestamp>> {
        Box::pin(self.priority().over(async move {
            let mut at = Timestamp::MAX;
            for part in render(&post.text) {
                let created = self
                    .author
                    .create(&self.to.chat, self.to.thread.as_ref(), &part, self.cause())
                    .await;
                self.author.judge_token(&created);
                at = created.map_err(io::Error::other)?;
            }
            Ok(at)
        }))
    }

    fn written(&self) -> Timestamp {
        self.message.as_ref().map_or(Timestamp::MIN, |message| message.at)
    }

    fn note(&self, step: Step<'_>) {
        match (step, self.unanswered()) {
            (Step::Heard, _) => self.heard.store(true, Ordering::Relaxed),
            (Step::Admitted(text), _) => {
                if let Some(message) = self.message.clone() {
                    let admit = || lock(&self.author.journal).admit(self.to.clone(), message, text);
                    self.entry.get_or_init(admit);
                }
            }
            (Step::CausedBy(cause), unanswered) => {
                *lock(&self.cause) = cause.cloned();
                unanswered.inspect(|(id, _)| self.record(*id, Change::Caused(self.cause())));
            }
            (Step::Queued, Some((id, _))) => self.record(id, Change::Reached(Stage::Queued)),
            (Step::Running, Some((id, _))) => self.record(id, Change::Reached(Stage::Running)),
            (Step::Handled, Some((id, Stage::Received))) => self.record(id, Change::Closed),
            _ => {}
        }
    }

    fn afterwards(&self) -> Option<Box<dyn Outlet>> {
        let mut place = Self::new(&self.author, &self.to.chat, self.priority());
        (place.to, place.cause) = (self.to.clone(), self.cause().into());
        Some(Box::new(place))
    }

    fn obstacle(&self) -> Option<String> {
        self.author.obstacle(self.priority()).map(|error| error.to_string())
    }

    /// Posts from a separate task, so that an outage cannot keep the turn's reply from the journal.
    fn progress(&self, text: String) -> BoxFuture<'_, ()> {
        if let Some((id, _)) = self.unanswered()
            && self.author.rest.rates.has_room(Group::Medium)
            && let Ok(held) = self.author.queue_lock(&self.to).try_lock_owned()
            && let Some(text) = render(&text).into_iter().next()
        {
            let author = Arc::clone(&self.author);
            self.author.deliveries.spawn(self.priority().over(async move {
                let _held = held;
                let shown = show(&author, id, &text).await;
                shown.unwrap_or_else(|error| debug!(%error, "progress not shown"));
            }));
        }
        Box::pin(async {})
    }
}

impl Drop for Place {
    /// Records a dropped message as known, so that the next start does not report it as missed.
    fn drop(&mut self) {
        if let Some(message) = self.message.take().filter(|_| *self.heard.get_mut()) {
            lock(&self.author.journal).know(message);
        }
    }
}

async fn show(author: &Author, id: Id, text: &str) -> Result<(), Error> {
    let Some(entry) = lock(&author.journal).ledger().unanswered(id).cloned() else { return Ok(()) };
    let Address { chat, thread, .. } = &entry.to;
    match &entry.placeholder {
        Placeholder::Posted(post) => author.edit(chat, post, text).await,
        // The first placeholder may have been posted, so do not risk a second.
        Placeholder::InDoubt(_) => Ok(()),
        Placeholder::None => {
            author.rest.day.admit(Priority::current(), Timestamp::now())?;
            let newest = lock(&author.journal).ledger().newest;
            lock(&author.journal).record(id, Change::Shown(Placeholder::InDoubt(newest)));
            let created = author.create_once(chat, thread.as_ref(), text).await;
            author.judge_token(&created);
            let mark = created?;
            lock(&author.journal).record(id, Change::Shown(Placeholder::Posted(mark.post.clone())));
            lock(&author.journal).know(Mark { cause: entry.cause.clone(), ..mark });
            Ok(())
        }
    }
}

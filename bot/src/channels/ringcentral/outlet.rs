//! A place to post in RingCentral: a chat, or a thread in one.

use std::io;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::sync::Mutex;
use tracing::debug;

use super::posts::{Author, Thread};
use super::priority::Priority;
use super::rate::Group;
use super::text::render;
use crate::channels::{Outlet, Post};

pub(super) struct Place {
    author: Arc<Author>,
    chat: String,
    thread: Option<Thread>,
    priority: Priority,
    /// The id of the placeholder. Whoever holds the lock posts, so that parts stay together.
    placeholder: Mutex<Option<String>>,
}

impl Place {
    pub(super) fn new(
        author: &Arc<Author>,
        chat: &str,
        thread: Option<Thread>,
        priority: Priority,
    ) -> Self {
        Self {
            author: Arc::clone(author),
            chat: chat.into(),
            thread,
            priority,
            placeholder: None.into(),
        }
    }

    async fn write(&self, mut over: Option<String>, text: &str) -> io::Result<()> {
        let Self { author, chat, thread, .. } = self;
        for part in render(text) {
            if let Some(id) = over.take() {
                let Err(error) = author.edit(chat, &id, &part).await else { continue };
                debug!(%error, "placeholder not edited");
                // The edit may have taken effect, and the reply must not stand twice.
                self.remove(&id).await;
            }
            author.create(chat, thread.as_ref(), &part).await.map_err(io::Error::other)?;
        }
        Ok(())
    }

    async fn remove(&self, id: &str) {
        if let Err(error) = self.author.delete(&self.chat, id).await {
            debug!(%error, "placeholder not removed");
        }
    }
}

impl Outlet for Place {
    fn post(&self, post: Post) -> BoxFuture<'_, io::Result<()>> {
        Box::pin(self.priority.over(async move {
            let _turn = self.placeholder.lock().await;
            self.write(None, &post.text).await
        }))
    }

    fn progress(&self, text: String) -> BoxFuture<'_, ()> {
        Box::pin(self.priority.over(async move {
            let Self { author, chat, thread, placeholder, .. } = self;
            let room = author.rest.rates.has_room(Group::Medium);
            let (Ok(mut placeholder), true) = (placeholder.try_lock(), room) else { return };
            let Some(text) = render(&text).into_iter().next() else { return };
            let shown = match &*placeholder {
                Some(id) => author.edit(chat, id, &text).await,
                None => {
                    let created = author.create(chat, thread.as_ref(), &text).await;
                    created.map(|id| *placeholder = Some(id))
                }
            };
            shown.unwrap_or_else(|error| debug!(%error, "progress not shown"));
        }))
    }

    fn settle(&self, post: Post) -> BoxFuture<'_, io::Result<()>> {
        Box::pin(self.priority.over(async move {
            let mut placeholder = self.placeholder.lock().await;
            self.write(placeholder.take(), &post.text).await
        }))
    }

    fn retract(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.priority.over(async {
            if let Some(id) = self.placeholder.lock().await.take() {
                self.remove(&id).await;
            }
        }))
    }
}

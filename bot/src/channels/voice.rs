//! What every post passes through on its way to an outlet.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use ringclaw_proxy::secrets::Secrets;
use tokio::sync::mpsc;

use super::{Arrival, Delivery, Label, Outlet, Post, Step};
use crate::words::imitation::disarm;

/// An outlet whose posts hold no secret, and cannot pass for a challenge. The bot posts in no other way.
pub(crate) struct Voice {
    outlet: Arc<dyn Outlet>,
    secrets: Arc<Secrets>,
    label: Option<Label>,
    /// Takes the message's outcome in the outlet's place.
    diversion: Option<mpsc::Sender<Post>>,
}

impl Voice {
    pub(crate) fn new(outlet: Box<dyn Outlet>, secrets: Arc<Secrets>) -> Self {
        Self { outlet: outlet.into(), secrets, label: None, diversion: None }
    }

    /// Returns a voice for the same outlet, which removes other secrets.
    pub(crate) fn removing(&self, secrets: Arc<Secrets>) -> Self {
        Self {
            outlet: Arc::clone(&self.outlet),
            secrets,
            label: self.label.clone(),
            diversion: None,
        }
    }

    /// Returns a voice for the same outlet, which speaks for a session.
    pub(crate) fn labelled(&self, label: Label) -> Self {
        Self { label: Some(label), ..self.removing(Arc::clone(&self.secrets)) }
    }

    /// Returns a voice for the same outlet, which hands over a turn's reply and does not post it.
    pub(crate) fn diverted(&self) -> (Self, mpsc::Receiver<Post>) {
        let (diversion, reply) = mpsc::channel(1);
        (Self { diversion: Some(diversion), ..self.removing(Arc::clone(&self.secrets)) }, reply)
    }

    /// Returns a voice for another outlet, which removes the same secrets.
    pub(crate) fn to(&self, outlet: Box<dyn Outlet>) -> Self {
        Self { label: self.label.clone(), ..Self::new(outlet, Arc::clone(&self.secrets)) }
    }

    pub(crate) async fn say(&self, post: Post) {
        self.say_as(post, Delivery::Eventually).await;
    }

    /// Posts, and only logs a failure.
    pub(crate) async fn say_as(&self, post: Post, delivery: Delivery) {
        match (&self.diversion, delivery) {
            (Some(diversion), Delivery::Outcome | Delivery::LateOutcome) => {
                _ = diversion.try_send(Post { text: self.secrets.remove(&post.text), ..post });
            }
            _ => _ = delivered(self.outlet.post(self.clean(post), delivery).await),
        }
    }

    /// Posts at once. Only the `description` may hold anyone else's words.
    pub(crate) async fn challenge(&self, [head, description, tail]: [&str; 3]) -> io::Result<()> {
        let text = [head, &self.screen(description), tail].concat();
        self.outlet.post(Post::plain(text), Delivery::Now).await
    }

    pub(crate) async fn try_say(&self, post: Post) -> io::Result<()> {
        self.outlet.post(self.clean(post), Delivery::Now).await
    }

    pub(crate) async fn say_and_wait(&self, post: Post) -> io::Result<()> {
        self.outlet.post(self.clean(post), Delivery::Awaited).await
    }

    pub(crate) async fn put(&self, post: Post) -> io::Result<Timestamp> {
        self.outlet.put(self.clean(post)).await
    }

    pub(crate) fn arrival(&self) -> Option<Arrival> {
        self.outlet.arrival()
    }

    pub(crate) fn written(&self) -> Timestamp {
        self.outlet.written()
    }

    pub(crate) async fn progress(&self, text: String) {
        // It comes last, since a placeholder is known by how it begins.
        let text = self.label().into_iter().fold(text, |text, label| format!("{text}\n{label}"));
        self.outlet.progress(self.screen(&text)).await;
    }

    pub(crate) fn progress_pause(&self) -> Duration {
        self.outlet.progress_pause()
    }

    pub(crate) fn afterwards(&self) -> Option<Self> {
        self.outlet.afterwards().map(|outlet| self.to(outlet))
    }

    pub(crate) fn add_change(&self, post: Post, line: &str) -> Post {
        if self.diversion.is_some() {
            post
        } else {
            self.outlet.add_change(post, self.screen(line))
        }
    }

    pub(crate) fn note(&self, step: Step<'_>) {
        match step {
            Step::Admitted(text) => self.outlet.note(Step::Admitted(&self.screen(text))),
            step => self.outlet.note(step),
        }
    }

    pub(crate) fn obstacle(&self) -> Option<String> {
        self.outlet.obstacle()
    }

    fn screen(&self, text: &str) -> String {
        disarm(self.secrets.remove(text))
    }

    fn clean(&self, post: Post) -> Post {
        let post = Post { text: self.screen(&post.text), ..post };
        self.label().into_iter().fold(post, |post, label| self.outlet.add_label(post, label))
    }

    /// Whether its reader may take a post for another session's.
    pub(crate) fn is_in_doubt(&self) -> bool {
        self.label().is_some()
    }

    fn label(&self) -> Option<String> {
        self.label.as_ref().and_then(|label| label())
    }
}

pub(super) fn delivered(posted: io::Result<()>) -> bool {
    posted.inspect_err(|error| tracing::warn!(%error, "post not delivered")).is_ok()
}

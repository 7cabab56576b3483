//! The channels that the bot serves, found by name.

use std::sync::{Arc, Mutex};

use futures_util::future::join_all;
use ringclaw_proxy::secrets::Secrets;

use super::{Channel, Chat, Outlet, Post, Voice, delivered};
use crate::lock;

pub(crate) struct Channels {
    served: Mutex<Vec<Arc<dyn Channel>>>,
    secrets: Arc<Secrets>,
}

impl Channels {
    pub(crate) fn new(secrets: Arc<Secrets>) -> Self {
        Self { served: Mutex::default(), secrets }
    }

    pub(crate) fn add(&self, channel: Arc<dyn Channel>) {
        lock(&self.served).push(channel);
    }

    pub(crate) fn named(&self, name: &str) -> Option<Arc<dyn Channel>> {
        lock(&self.served).iter().find(|channel| channel.name() == name).cloned()
    }

    pub(crate) fn is_sole_operator(&self, id: &str) -> bool {
        let served = lock(&self.served).clone();
        served.iter().any(|channel| lock(channel.trust()).is_sole_operator(id))
    }

    pub(crate) fn voice(&self, outlet: Box<dyn Outlet>) -> Voice {
        Voice::new(outlet, Arc::clone(&self.secrets))
    }

    /// Removes secrets from text that does not leave the bot through a [`Voice`].
    pub(crate) fn without_secrets(&self, text: &str) -> String {
        self.secrets.remove(text)
    }

    /// Makes a post that answers no message. The future says whether it was delivered.
    pub(crate) fn say(
        &self,
        channel: &str,
        chat: &Chat,
        post: Post,
    ) -> impl Future<Output = bool> + use<> {
        let voice = self.named(channel).map(|channel| self.voice(channel.outlet(chat)));
        async move {
            match voice {
                Some(voice) => delivered(voice.try_say(post).await),
                None => false,
            }
        }
    }

    /// Waits until every channel has posted all that was sent.
    pub(crate) async fn flush(&self) {
        let served = lock(&self.served).clone();
        join_all(served.iter().map(|channel| channel.flush())).await;
    }

    /// Sends a post that answers no message, without waiting. The post outlasts an outage.
    pub(crate) fn tell(&self, channel: &str, chat: &Chat, post: Post) {
        if let Some(voice) = self.named(channel).map(|channel| self.voice(channel.outlet(chat))) {
            tokio::spawn(async move { voice.say(post).await });
        }
    }
}

//! The channels that the bot serves, found by name.

use std::sync::{Arc, Mutex};

use super::{Channel, Chat, Outlet, Post, Voice};
use crate::lock;
use crate::secrets::Secrets;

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

    pub(crate) fn voice(&self, outlet: Box<dyn Outlet>) -> Voice {
        Voice::new(outlet, Arc::clone(&self.secrets))
    }

    /// For text that leaves the bot in another way than through a [`Voice`].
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
                Some(voice) => voice.say(post).await,
                None => false,
            }
        }
    }

    /// Makes such a post without waiting for it.
    pub(crate) fn tell(&self, channel: &str, chat: &Chat, post: Post) {
        tokio::spawn(self.say(channel, chat, post));
    }
}

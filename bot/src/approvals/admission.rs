//! Authorize-mention: a stranger's mention becomes a challenge, and its approval makes a guest.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::time::timeout;
use tracing::{debug, error, info, warn};

use super::Approvals;
use super::challenge_request::{ChallengeRequest, NotAsked};
use crate::authority::{Challenge, ChallengeKind, Knock, Outcome};
use crate::channels::{Channel, Channels, Chat, Post, Profile, label};
use crate::lock;

/// How long a prompt waits for the directory to say who the stranger is.
const PROFILE_WAIT: Duration = Duration::from_secs(5);

struct Admission {
    knock: Knock,
    channel: Arc<dyn Channel>,
    operator: Chat,
    /// The stranger's email, once the directory has given one.
    email: OnceLock<String>,
}

impl Approvals {
    /// Turns a stranger's mention into a challenge. It returns at once, so that no stranger holds
    /// up the channel.
    pub(crate) fn knock(self: &Arc<Self>, channel: &Arc<dyn Channel>, knock: Knock) {
        let Knock { chat, user, .. } = &knock.clone();
        info!(chatID = chat, userID = user, "authorize-mention: routing non-trusted group mention");
        let Some(operator) = channel.operator_chat() else {
            warn!(
                chatID = chat,
                userID = user,
                "authorize-mention: OOB or owner DM unconfigured; dropping"
            );
            return;
        };
        let voice = self.channels.voice(channel.outlet(&operator));
        let intent = format!("authorize user {user} in chat {chat}");
        let challenge_request = ChallengeRequest {
            kind: ChallengeKind::Admission(knock.clone()),
            intent,
            details: None,
        };
        let (channel, email) = (Arc::clone(channel), OnceLock::new());
        let admission = Arc::new(Admission { knock, channel, operator, email });
        let (ours, channels) = (Arc::clone(&admission), Arc::clone(&self.channels));
        let sequel = move |ended: &Challenge| {
            // Saving the guest waits for the disk, and a revoke must not wait with it.
            let ended = ended.clone();
            tokio::task::spawn_blocking(move || ours.conclude(&ended, &channels));
        };
        let issued = match self.issue(challenge_request, sequel) {
            Ok(issued) => issued,
            Err(why) => {
                debug!(chatID = chat, userID = user, "authorize-mention: {why}, dropping");
                return;
            }
        };
        tokio::spawn(async move {
            let (id, description) = (issued.id().to_owned(), admission.describe().await);
            if let Err(NotAsked::Unshown(error)) = issued.show(&voice, &description).await {
                error!(challengeID = id, %error, "authorize-mention: post prompt failed");
            }
        });
    }
}

impl Admission {
    async fn describe(&self) -> String {
        let Knock { chat, user, .. } = &self.knock;
        let Profile { name, email } =
            timeout(PROFILE_WAIT, self.channel.profile(user)).await.unwrap_or_default();
        let email = email.map(|email| self.email.get_or_init(|| email));
        let id = format!("id {user}");
        let who = [name.as_ref(), email, Some(&id)].into_iter().flatten().map(|part| label(part));
        format!(
            "Action: Authorize user {user} in chat {chat}\n\
             Requester: {}\n\
             Effect: they become a guest in that chat alone, until you remove them from \
             `chat_user_allow`. A guest can talk to the agent, and cannot use your files or run \
             commands, but can read this chat's project if that lets guests read. Their first message was dropped.",
            who.collect::<Vec<_>>().join(", "),
        )
    }

    fn conclude(&self, Challenge { id, status, .. }: &Challenge, channels: &Channels) {
        let Knock { channel, chat, user } = &self.knock;
        let text = if *status == Outcome::Approved {
            self.admit(id)
        } else {
            let what = if *status == Outcome::Denied { "denied" } else { "challenge expired" };
            info!(challengeID = id, chatID = chat, userID = user, cooldown = %"24h", "authorize-mention: {what}");
            format!(
                "User {user} was not authorized in chat {chat}: challenge `{id}` {status}. Their \
                 mentions there are ignored for 24 hours."
            )
        };
        channels.tell(channel, &self.operator, Post::plain(text));
    }

    /// Makes the stranger a guest, and returns the text for the operator.
    fn admit(&self, id: &str) -> String {
        let Knock { chat, user, .. } = &self.knock;
        let identifier = self.email.get().unwrap_or_else(|| {
            warn!(userID = user, "authorize-mention: no email available, persisting numeric ID");
            user
        });
        let caveat = match self.channel.save_guest(chat, user, identifier) {
            Ok(()) => "",
            Err(error) => {
                error!(challengeID = id, %error, "authorize-mention: persist failed");
                " The config could not be written, so this ends when the bot stops or reloads; its \
                 log says why."
            }
        };
        // The guest is saved first, so that a reload finds them in the config or among the
        // newcomers.
        lock(self.channel.trust()).add_guest(chat, user);
        info!(
            challengeID = id,
            chatID = chat,
            userID = user,
            identifier,
            "authorize-mention: granted"
        );
        format!("User {user} is now a guest in chat {chat}, and can mention the bot again.{caveat}")
    }
}

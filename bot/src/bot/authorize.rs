//! Authorize-mention: a stranger's mention becomes a challenge, and its approval makes a guest.

use std::sync::Arc;

use ringclaw_proxy::clock;
use tracing::{debug, error, info, warn};

use super::Bot;
use super::access::{Request, how_to_resolve};
use super::knocks::Knock;
use crate::approvals::Outcome;
use crate::channels::{Channel, Post, Profile, Voice, label};
use crate::{config, lock};

/// What the host is asked for. It holds nothing of the message, so that cannot be replayed.
pub(super) struct Admission {
    knock: Knock,
    email: Option<String>,
    channel: Arc<dyn Channel>,
    operator: Arc<Voice>,
}

impl Bot {
    /// Returns at once, so that no stranger holds up the channel.
    pub(super) fn knock(self: &Arc<Self>, channel: &Arc<dyn Channel>, knock: Knock) {
        let Knock { chat, user } = &knock;
        info!(chatID = chat, userID = user, "authorize-mention: routing non-trusted group mention");
        let Some(operator) = channel.operator_chat() else {
            warn!(
                chatID = chat,
                userID = user,
                "authorize-mention: OOB or owner DM unconfigured; dropping"
            );
            return;
        };
        if let Err(why) = lock(&self.knocks).claim(&knock, clock::now()) {
            debug!(chatID = chat, userID = user, "authorize-mention: {why}, dropping");
            return;
        }
        let operator = Arc::new(self.voice(channel.outlet(&operator)));
        tokio::spawn(Arc::clone(self).ask_to_admit(Arc::clone(channel), knock, operator));
    }

    async fn ask_to_admit(
        self: Arc<Self>,
        channel: Arc<dyn Channel>,
        knock: Knock,
        operator: Arc<Voice>,
    ) {
        let Knock { chat, user } = &knock;
        let Profile { name, email } = channel.profile(user).await;
        let who = [name.as_ref(), email.as_ref(), Some(&format!("id {user}"))]
            .into_iter()
            .filter_map(|part| Some(label(part?)))
            .collect::<Vec<_>>()
            .join(", ");
        let admission =
            Admission { knock: knock.clone(), email, channel, operator: Arc::clone(&operator) };
        let intent = format!("authorize user {user} in chat {chat}");
        let Ok(challenge) = self.issue(intent, user, Request::Admission(admission)) else {
            warn!(
                chatID = chat,
                userID = user,
                "authorize-mention: no room for a challenge; dropping"
            );
            return lock(&self.knocks).release(&knock);
        };
        let id = &challenge.id;
        let prompt = format!(
            "Pending approval (challenge `{id}`).\n\
             Action: Authorize user {user} in chat {chat}\n\
             Requester: {who}\n\
             Effect: they become a guest in that chat alone, until you remove them from \
             `chat_user_allow`. A guest can talk to the agent, and cannot use your files or run \
             commands. Their first message was dropped.\n\n{}",
            how_to_resolve(id),
        );
        if let Err(error) = operator.try_say(Post::plain(prompt)).await {
            // The operator was never asked, so the stranger may try again.
            if self.withdraw(id) {
                lock(&self.knocks).release(&knock);
            }
            error!(challengeID = id, %error, "authorize-mention: post prompt failed");
        }
    }

    pub(super) fn conclude_admission(&self, id: &str, outcome: Outcome, admission: Admission) {
        let Knock { chat, user } = &admission.knock;
        let text = if outcome == Outcome::Approved {
            self.admit_guest(id, &admission)
        } else {
            lock(&self.knocks).cool(&admission.knock, clock::now());
            let what = if outcome == Outcome::Denied { "denied" } else { "challenge expired" };
            info!(challengeID = id, chatID = chat, userID = user, cooldown = %"24h", "authorize-mention: {what}");
            format!(
                "User {user} was not authorized in chat {chat}: challenge `{id}` {outcome}. Their \
                 mentions there are ignored for 24 hours."
            )
        };
        // The host's verdict does not wait for a rate limit.
        tokio::spawn(async move { admission.operator.say(Post::plain(text)).await });
    }

    /// Gives what the operator is told.
    fn admit_guest(&self, id: &str, admission: &Admission) -> String {
        let Admission { knock: knock @ Knock { chat, user }, email, channel, .. } = admission;
        lock(channel.trust()).guests.entry(chat.clone()).or_default().insert(user.clone());
        lock(&self.knocks).release(knock);
        let identifier = email.as_ref().unwrap_or_else(|| {
            warn!(userID = user, "authorize-mention: no email available, persisting numeric ID");
            user
        });
        let caveat = match config::allow_guest(&self.launcher.home, chat, identifier) {
            Ok(()) => "",
            Err(error) => {
                error!(challengeID = id, %error, "authorize-mention: persist failed");
                " The config could not be written, so this ends when the bot stops; its log says why."
            }
        };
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

//! A message's way: to a command, or to its conversation.

mod access;
mod acting;
mod agents;
mod authorize;
mod elevating;
mod host_commands;
mod jobs;
mod knocks;
mod reload;
mod summarize;
mod tools;

use std::convert::identity;
use std::sync::{Arc, Mutex};

use futures_util::future::join_all;
use tokio::sync::Notify;

use self::access::Access;
pub(crate) use self::acting::Actor;
use self::agents::Lineup;
pub(crate) use self::host_commands::Question;
use self::knocks::{Knock, Knocks};
use crate::agent::{Identity, Launcher};
use crate::api::SessionStatus;
use crate::audit::Record;
use crate::channels::{Channel, Message, Outlet, Post, Voice};
use crate::commands::Command;
use crate::conversation::{Bookmarks, Conversations, Key};
use crate::cron::Schedule;
use crate::elevation::Holder;
use crate::lock;
use crate::roster::{Recipe, Roster};
use crate::trust::{Admitted, Dropped, Standing};

/// The longest message, in bytes.
const MAX_TEXT: usize = 256 << 10;

pub(crate) struct Bot {
    launcher: Arc<Launcher>,
    lineup: Mutex<Lineup>,
    /// What the bot started with, some of which `/reload` cannot change.
    first_roster: Arc<Roster>,
    /// The channels whose trust comes from the config. Held for the whole of a reload.
    reloadable: tokio::sync::Mutex<Vec<Arc<dyn Channel>>>,
    conversations: Mutex<Conversations>,
    access: Mutex<Access>,
    knocks: Mutex<Knocks>,
    /// Rung when there is a new deadline.
    alarm: Notify,
    schedule: Mutex<Schedule>,
    /// Rung for every channel when a job changes.
    rescheduled: Notify,
}

/// The sender of an admitted message.
struct Caller<'a> {
    bot: &'a Arc<Bot>,
    channel: &'a Arc<dyn Channel>,
    key: Key,
    standing: Standing,
    voice: Arc<Voice>,
    /// The agent that the message is for.
    recipe: Arc<Recipe>,
}

impl Bot {
    pub(crate) fn new(launcher: Launcher, bookmarks: Bookmarks, roster: Roster) -> Self {
        let (launcher, limits) = (Arc::new(launcher), roster.config.limits);
        let lineup = Lineup::new(roster);
        Self {
            schedule: Mutex::new(Schedule::open(&launcher.home)),
            rescheduled: Notify::new(),
            conversations: Mutex::new(Conversations::new(Arc::clone(&launcher), bookmarks, limits)),
            launcher,
            first_roster: Arc::clone(&lineup.roster),
            lineup: Mutex::new(lineup),
            reloadable: tokio::sync::Mutex::default(),
            access: Mutex::new(Access::new()),
            knocks: Mutex::default(),
            alarm: Notify::new(),
        }
    }

    /// Takes a channel's message all its way. Call it for one message at a time, in order.
    pub(crate) async fn receive(self: &Arc<Self>, channel: &Arc<dyn Channel>, message: Message) {
        let knock = Knock { chat: message.chat.id.clone(), user: message.sender.clone() };
        match Self::admit(&**channel, message) {
            Ok(admitted) => self.handle(channel, admitted).await,
            Err(Dropped::Knock) => self.knock(channel, knock),
            Err(_) => {}
        }
    }

    pub(crate) fn admit(channel: &dyn Channel, message: Message) -> Result<Admitted, Dropped> {
        let (chat, sender) = (message.chat.id.clone(), message.sender.clone());
        let log = |dropped: &Dropped| tracing::debug!(chatID = chat, userID = sender, "{dropped}");
        lock(channel.trust()).admit(message).inspect_err(log)
    }

    /// Returns once a command has run or a prompt is queued, without waiting for the agent.
    pub(crate) async fn handle(self: &Arc<Self>, channel: &Arc<dyn Channel>, admitted: Admitted) {
        self.carry_out(channel, admitted, false).await;
    }

    async fn carry_out(
        self: &Arc<Self>,
        channel: &Arc<dyn Channel>,
        admitted: Admitted,
        by_job: bool,
    ) {
        let (Message { chat, sender, mut text, reply, attached, .. }, standing) =
            admitted.into_parts();
        let key = Key { channel: channel.name(), chat, sender, role: standing.role() };
        let (voice, recipe) = (Arc::new(self.voice(reply)), self.recipe(&key));
        let mut caller = Caller { bot: self, channel, key, standing, voice, recipe };
        let read = self.read(&mut text, &mut caller);
        let scheduled = if by_job { self.use_tool("cron", &caller.holder()) } else { Ok(()) };
        let post = match read {
            _ if let Err(why) = scheduled => Some(Post::failure(format!("Not run: {why}."))),
            Ok(Some(Command::Elevated(_) | Command::Exec(_))) if by_job => {
                Some(Post::failure("A job cannot run /elevated or /exec."))
            }
            Ok(Some(Command::Cron(_))) if by_job => Some(Post::failure("A job cannot run /cron.")),
            Ok(Some(command)) => self.run(command, &caller).await,
            Ok(None) if attached && text.is_empty() => None,
            Ok(None) => self.prompt(text, &caller),
            Err(refusal) => Some(self.refuse(&caller, refusal)),
        };
        let unseen = "The agent does not see attachments. Paste the text into a message instead.";
        for post in post.into_iter().chain(attached.then(|| Post::plain(unseen))) {
            caller.voice.say(post).await;
        }
    }

    pub(crate) async fn sessions(&self) -> Vec<SessionStatus> {
        let snapshots = lock(&self.conversations).all();
        let mut sessions = join_all(snapshots.into_iter().map(|snapshot| async move {
            let (status, sandbox) = (snapshot.status().await, snapshot.confinement());
            let elevated = status.as_ref().map(|status| status.elevated);
            let mode = status.and_then(|status| status.mode);
            let Identity { key, role, .. } = snapshot.identity;
            SessionStatus { conversation: key, role, mode, sandbox, elevated, busy: snapshot.busy }
        }))
        .await;
        sessions.sort_by(|a, b| a.conversation.cmp(&b.conversation));
        sessions
    }

    /// Cancels every turn, and gives their number.
    pub(crate) fn stop_all(&self) -> usize {
        lock(&self.conversations).stop_all()
    }

    /// Ends every agent, and waits until they have gone.
    pub(crate) async fn shut_down(&self) {
        lock(&self.conversations).end_all();
        self.launcher.tasks.close();
        self.launcher.tasks.wait().await;
        self.launcher.audit.record(Record::BotStopped);
    }

    fn refuse(&self, caller: &Caller<'_>, reason: impl ToString) -> Post {
        let (sender_id, chat_id, reason) =
            (&caller.key.sender, &caller.key.chat.id, &reason.to_string());
        self.launcher.audit.record(Record::CommandRefused { sender_id, chat_id, reason });
        Post::failure(reason)
    }

    fn prompt(&self, text: String, caller: &Caller<'_>) -> Option<Post> {
        if text.trim().is_empty() {
            return Some(Post::failure("The message is empty. /help says what you can do."));
        } else if text.len() > MAX_TEXT {
            let limit = MAX_TEXT >> 10;
            return Some(Post::failure(format!("The message is over {limit} KiB. Shorten it.")));
        } else if self.launcher.tasks.is_closed() {
            return Some(Post::failure("The bot is stopping. Send that again once it is back."));
        }
        let (identity, voice) = (caller.identity(), Arc::clone(&caller.voice));
        match lock(&self.conversations).send(
            &caller.key,
            identity,
            text,
            voice,
            Some(caller.actor()),
        ) {
            Ok(waits) => waits.then(|| Post::plain("Queued behind your earlier message.")),
            Err(busy) => Some(Post::failure(busy)),
        }
    }

    async fn run(&self, command: Command, caller: &Caller<'_>) -> Option<Post> {
        Some(Post::plain(match command {
            Command::Help => self.help(caller),
            Command::Status => self.status(caller).await,
            Command::Stop => {
                self.withdraw_commands(|holder| holder.key == caller.key);
                let stopped = lock(&self.conversations).stop(&caller.key);
                if stopped { "Stopping." } else { "Nothing of yours is running." }.into()
            }
            Command::New => {
                let holder = caller.holder();
                let lowering = self.end_elevations("/new", |other| *other == holder);
                lock(&self.access).elevations.reset_exec(&holder);
                lock(&self.conversations).forget(&caller.key, &caller.identity());
                lowering.await;
                "Your next message starts a fresh session.".into()
            }
            Command::Switch(name) => return Some(self.switch(&name)),
            Command::Cwd(path) => return Some(self.change_folder(&path, caller)),
            Command::Reload => return Some(self.reload(&caller.key.sender).await),
            Command::Cron(order) => return Some(self.cron(order, caller)),
            Command::Summarize(request) => return self.summarize(request, caller).await.err(),
            Command::Elevated(level) => {
                return Some(self.elevate(level, caller).await.map_or_else(identity, Post::plain));
            }
            Command::Exec(change) => {
                return Some(
                    self.set_exec(change, caller).await.map_or_else(identity, Post::plain),
                );
            }
            Command::FullAccessStatus => {
                format!("Full-access: {}.", self.describe_grant(&caller.recipe.agent.policy))
            }
            Command::FullAccessGrant(ttl) => return self.ask_for_grant(ttl, caller).await.err(),
            Command::FullAccessRevoke => self.revoke(Some(&caller.key.sender)).await.to_string(),
        }))
    }

    async fn status(&self, caller: &Caller<'_>) -> String {
        let Recipe { agent, workspace, .. } = &*caller.recipe;
        let snapshot = lock(&self.conversations).get(&caller.key, &caller.identity());
        let (mode, confinement) = match snapshot {
            Some(snapshot) => {
                (snapshot.status().await.and_then(|status| status.mode), snapshot.confinement())
            }
            None => (None, None),
        };
        let Identity { key, role, .. } = caller.identity();
        let sandbox = match &confinement {
            Some(confinement) => &confinement.to_string(),
            None if agent.policy.is_sandboxed(role, Some(&key)) => {
                "required, once your agent starts"
            }
            None => "none",
        };
        let mut lines = vec![
            format!("Agent: {}", agent.name),
            format!("Role: {}", caller.standing),
            format!("Mode: {}", mode.as_deref().unwrap_or("none yet").escape_debug()),
            format!("Sandbox: {sandbox}"),
        ];
        if caller.standing >= Standing::Owner {
            let warning = confinement.and_then(|confinement| confinement.warning);
            lines.extend(warning.map(|warning| format!("Warning: {warning}")));
            lines.push(format!("Workspace: {}", workspace.display()));
            lines.push(format!("allow_write: {}", agent.policy.allow_write));
            lines.push(format!("Full-access: {}", self.describe_grant(&agent.policy)));
            if agent.policy.is_sandboxed(role, Some(&key)) {
                lines.push(format!("Elevated: {}", self.describe_level(caller).await));
            }
        }
        lines.join("\n")
    }

    fn voice(&self, outlet: Box<dyn Outlet>) -> Voice {
        Voice::new(outlet, Arc::clone(&self.launcher.secrets))
    }
}

impl Caller<'_> {
    fn holder(&self) -> Holder {
        let agent = &self.recipe.agent.name;
        let Key { channel, chat, sender, .. } = &self.key;
        let session_key = match (chat.direct, self.standing) {
            (true, Standing::Operator) => format!("agent:{agent}:main"),
            (true, _) => format!("agent:{agent}:{channel}:direct:{}:{sender}", chat.id),
            (false, _) => format!("agent:{agent}:{channel}:group:{}:{sender}", chat.id),
        };
        Holder { key: self.key.clone(), agent: agent.clone(), session_key }
    }

    fn identity(&self) -> Identity {
        let holder = self.holder();
        Identity {
            elevatable: elevating::gates(&self.recipe.agent.policy, &holder)
                .is_ok()
                .then(|| self.actor()),
            key: holder.session_key,
            sender: holder.key.sender,
            role: holder.key.role,
            throw_away: false,
            recipe: Arc::clone(&self.recipe),
        }
    }
}

//! The wiring: the one place that holds every part of the bot, and hands each message to the part
//! that deals with it.

mod ahead;
mod lookup_queue;
mod ringcentral;
mod routes;
mod send;
mod serve;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::join_all;
use ringclaw_proxy::{Caller, ChatKind, Launcher, Place, SessionContext, SessionKey};

pub use self::serve::{StartError, serve};
use crate::actions::Performer;
use crate::agents::{AgentSelection, AgentSpec};
use crate::api::SessionStatus;
use crate::approvals::Approvals;
use crate::audit::Record;
use crate::authority::Knock;
use crate::channels::{
    Admitted, Channel, Channels, Chat, Delivery, Dropped, Enclosed, Message, Post, Standing, Step,
};
use crate::commands::cron::{Run, Scheduler};
use crate::commands::reload::Reloader;
use crate::commands::{
    self, Command, Invocation, agents, answers, branches, changes, elevated, full_access, get, log,
    session, status, summarize, usage,
};
use crate::files::Dispatch;
use crate::fleet::Fleet;
use crate::identity::{Conversation, Sender, Session, Source};
use crate::lock;
use crate::session_list::Workplace;
use crate::sessions::Sessions;

/// How the host asked the bot to end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Stop,
    /// The caller is to run the bot again.
    Restart,
}

struct App {
    ending: tokio::sync::SetOnce<Ending>,
    channels: Arc<Channels>,
    selection: Arc<AgentSelection>,
    approvals: Arc<Approvals>,
    fleet: Arc<Fleet>,
    sessions: Mutex<Sessions>,
    scheduler: Scheduler,
    reloader: Reloader,
}

impl App {
    /// Admits a message and handles it, or drops it. Begin messages in their order of arrival.
    async fn receive(&self, channel: &Arc<dyn Channel>, message: Message) {
        let (chat, user) = (message.chat.id.clone(), message.sender.clone());
        message.reply.note(Step::Heard);
        match channel.admit(message) {
            Ok(admitted) => self.handle(channel, admitted, None).await,
            Err(Dropped::Knock) => {
                self.approvals.knock(channel, Knock { channel: channel.name(), chat, user });
            }
            Err(_) => {}
        }
    }

    /// Runs the jobs that were added on this channel. Never returns.
    async fn run_jobs(&self, channel: &Arc<dyn Channel>) {
        self.scheduler.keep(&**channel, |job, run| self.handle(channel, job, Some(run))).await;
    }

    /// Removes idle guests' homes, at the start and then every hour. Never returns.
    async fn keep_tidy(&self) {
        loop {
            self.reloader.sweep(&self.sessions).await;
            tokio::time::sleep(Duration::from_secs(60 * 60)).await;
        }
    }

    /// Returns once a command has run or a prompt is queued, without waiting for the agent.
    async fn handle(&self, channel: &Arc<dyn Channel>, admitted: Admitted, job: Option<Run>) {
        let (Message { chat, sender: id, mut text, reply, enclosed, .. }, standing) =
            admitted.into_parts();
        let thread = reply.thread().filter(|_| lock(channel.trust()).session_per_thread);
        let (voice, typed) = (self.channels.voice(reply), text.clone());
        let source = if job.is_some() { Source::Job } else { Source::Person };
        let (named, read) = commands::read_for(
            &self.selection.catalog(),
            &mut text,
            (standing, chat.direct, source),
        );
        let sender = sender_in(&**channel, chat, id, standing);
        let names_agent = named.is_some();
        let agent = named.unwrap_or_else(|| self.selection.default_agent());
        let agent = self.selection.in_folder_of(&sender, &agent);
        // An owner's job runs in the folder that it was made in.
        let elsewhere = job.and_then(|Run { folder }| folder);
        let elsewhere = elsewhere.filter(|it| standing > Standing::Guest && *it != agent.workspace);
        let agent = elsewhere.clone().map_or(Arc::clone(&agent), |folder| agent.in_folder(folder));
        let session =
            self.session(sender, standing, thread.filter(|_| source == Source::Person), &agent);
        let (channel, voice) = (Arc::clone(channel), Arc::new(voice));
        let mut from = Invocation { channel, session, standing, voice, agent, source };
        from.voice = Arc::new(from.voice.removing(self.fleet.secrets_of(&from.session_spec())));
        from.voice.note(Step::Admitted(&typed));
        from.voice.note(Step::CausedBy(Some(&from.sender().cause())));
        let overheard = || answers::overhear(&text, names_agent, &from, &self.fleet.inquiries);
        let read = read.map(|command| command.or_else(|| overheard().map(Command::Answer)));
        let drops_attachments = enclosed.has_attachments()
            && matches!(&read, Ok(Some(command)) if !matches!(command, Command::Steer(_, text) if !text.is_empty()));
        let enclosed = if drops_attachments { Enclosed::default() } else { enclosed };
        let by_job = from.source == Source::Job;
        let is_barred = |folder| !self.selection.catalog().allows_folder(folder, &self.fleet.home);
        let post = match read {
            _ if by_job && let Err(why) = self.selection.use_tool("cron", &from.session) => {
                Some(Post::failure(format!("Not run: {why}.")))
            }
            _ if elsewhere.as_deref().is_some_and(is_barred) => Some(Post::failure(
                "Not run: the folder that it was made in is gone, or no longer allowed. Add that to \
                 agent_allow_workspace_list, or delete the job and add it again.",
            )),
            Ok(Some(ref command))
                if let Some(why) =
                    commands::never_runs(command, &self.selection.catalog(), &from) =>
            {
                Some(Post::failure(format!("Not scheduled, since it could never run. {why}")))
            }
            Ok(Some(command)) => {
                let expected = self.expected_after(&command, &from);
                let post = self.run(command, enclosed, &from).await;
                expected.inspect(|session| self.start_ahead_again(session));
                post
            }
            Ok(None) if let Some(post) = answers::remind(&text, &from, &self.fleet.inquiries) => {
                Some(post)
            }
            Ok(None) => {
                session::prompt(text, enclosed, None, &from, self.performer(&from), &self.sessions)
            }
            Err(why) => Some(from.refuse(why, &self.fleet.audit)),
        };
        let no_attachments =
            "A command takes no attachments. Send them with a message for the agent.";
        let ration = |post| self.approvals.ration(from.sender(), post);
        if let Some(post) = post.and_then(ration) {
            from.voice.say_as(post, Delivery::FirstAnswer).await;
        }
        if drops_attachments && let Some(post) = ration(Post::plain(no_attachments)) {
            from.voice.say(post).await;
        }
        from.voice.note(Step::Handled);
    }

    async fn run(&self, command: Command, enclosed: Enclosed, from: &Invocation) -> Option<Post> {
        let Self { selection, approvals, sessions, scheduler, reloader, .. } = self;
        let Fleet { home, audit, inquiries, list, .. } = &*self.fleet;
        Some(match command {
            Command::Help => {
                let monitor = lock(sessions).get(&from.session).and_then(|it| it.monitor);
                let own = monitor.map(|monitor| monitor.facts().commands).unwrap_or_default();
                commands::help(&selection.catalog(), from.standing, from.sender().chat.direct, &own)
            }
            Command::Steer(steer, text) => {
                session::prompt(text, enclosed, Some(steer), from, self.performer(from), sessions)?
            }
            Command::Status => status::show(from, approvals, sessions, home).await,
            Command::Usage(by) => usage::show(by, from, &self.fleet.usage).await,
            Command::Log => log::show(from, &self.dispatch(from)).await,
            Command::Stop => session::stop(from, approvals, sessions),
            Command::New => session::restart(from, approvals, sessions, home).await,
            Command::Switch(name) => agents::switch(&name, selection, home).await,
            Command::Cwd(path) => {
                agents::change_folder(&path, from, selection, approvals, sessions, home)
            }
            Command::Changes(request) => {
                changes::answer(request, from, sessions, &self.dispatch(from)).await?
            }
            Command::Get(path) => get::get(&path, &self.dispatch(from)).await,
            Command::Answer(answer) => {
                let performer = self.performer(from);
                answers::answer(answer, from, inquiries, performer, sessions, audit).await
            }
            Command::Ask(to) => answers::set_level(to, from, list).await,
            Command::Reload => {
                // Its answer may quote any part of the config.
                let post = reloader.reload(from.sender(), approvals, sessions, audit).await;
                Post { text: self.channels.without_secrets(&post.text), ..post }
            }
            Command::Push => branches::push(from, home, audit).await,
            Command::Cron(order) => scheduler.obey(order, from, selection).await,
            Command::Summarize(scope) => {
                summarize::summarize(scope, from, selection, sessions, &self.fleet).await?
            }
            Command::Elevated(to) => {
                elevated::set_level(to, from, approvals, sessions, audit).await
            }
            Command::Exec(to) => {
                elevated::set_exec(to, from, approvals, sessions, list, audit).await
            }
            Command::FullAccessStatus => full_access::status(from, approvals),
            Command::FullAccessGrant(ttl) => full_access::grant(ttl, from, approvals).await?,
            Command::FullAccessRevoke => full_access::revoke(from, approvals).await,
        })
    }

    /// The session that a message to this agent goes to.
    fn session(
        &self,
        sender: Sender,
        standing: Standing,
        thread: Option<String>,
        agent: &AgentSpec,
    ) -> Session {
        let conversation = Conversation { sender, agent: agent.agent.name.clone(), thread };
        let place = match (conversation.sender.chat.direct, standing, &conversation.thread) {
            (true, Standing::Operator, None) => Place::Main,
            (true, ..) => conversation.place(ChatKind::Direct),
            (false, ..) => conversation.place(ChatKind::Group),
        };
        let key = SessionKey::new(&conversation.agent, place.clone());
        let caller = Caller::at_host(conversation.sender.role);
        let permits = &agent.permits(&SessionContext::new(Launcher::Bot, caller, Some(key)));
        let (folder, home) = (&*agent.workspace, &self.fleet.home);
        let kind = self.selection.catalog().kind_of(folder, home);
        lock(&self.sessions).current(conversation, place, Workplace { folder, kind, permits })
    }

    fn performer(&self, from: &Invocation) -> Performer {
        Performer {
            session: from.session.clone(),
            channel: Arc::clone(&from.channel),
            approvals: Arc::clone(&self.approvals),
            dispatch: self.dispatch(from),
        }
    }

    fn dispatch(&self, from: &Invocation) -> Dispatch {
        Dispatch {
            spec: from.session_spec(),
            secrets: self.fleet.secrets_of(&from.session_spec()),
            home: self.fleet.home.clone(),
            channel: Arc::clone(&from.channel),
            channels: Arc::clone(&self.channels),
            selection: Arc::clone(&self.selection),
            audit: Arc::clone(&self.fleet.audit),
        }
    }

    async fn sessions(&self) -> Vec<SessionStatus> {
        let snapshots = lock(&self.sessions).all();
        let mut sessions = join_all(snapshots.into_iter().map(|snapshot| async move {
            let status = snapshot.status().await;
            SessionStatus {
                conversation: snapshot.spec.session.key.to_string(),
                role: snapshot.spec.role(),
                elevated: status.as_ref().map(|status| status.elevated),
                mode: status.and_then(|status| status.mode),
                sandbox: snapshot.confinement(),
                busy: snapshot.busy,
            }
        }))
        .await;
        sessions.sort_by(|a, b| a.conversation.cmp(&b.conversation));
        sessions
    }

    /// Ends every agent, and waits this long for them to go.
    async fn shut_down(&self, limit: Duration) {
        lock(&self.sessions).end_all();
        self.fleet.tasks.close();
        let _ = tokio::time::timeout(limit, self.fleet.tasks.wait()).await;
        self.fleet.audit.record(Record::BotStopped);
    }
}

fn sender_in(channel: &dyn Channel, chat: Chat, id: String, standing: Standing) -> Sender {
    let is_sole_operator = lock(channel.trust()).is_sole_operator(&id);
    Sender { channel: channel.name(), chat, id, role: standing.role(), is_sole_operator }
}

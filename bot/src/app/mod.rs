//! The wiring: the one place that holds every part of the bot, and hands each message to the part
//! that deals with it.

mod ahead;
mod forward;
mod handle;
mod later;
mod lookup_queue;
mod ringcentral;
mod routes;
mod send;
mod serve;

use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use futures_util::future::join_all;

pub use self::serve::{StartError, serve};
use crate::actions::Performer;
use crate::agents::AgentSelection;
use crate::api::SessionStatus;
use crate::approvals::Approvals;
use crate::audit::Record;
use crate::authority::Knock;
use crate::channels::{Channel, Channels, Chat, Dropped, Enclosed, Message, Post, Standing, Step};
use crate::commands::cron::Scheduler;
use crate::commands::picking::Picker;
use crate::commands::reload::Reloader;
use crate::commands::shipping::Watcher;
use crate::commands::{
    self, Command, CommandError, Invocation, agents, answers, changes, elevated, full_access, get,
    log, overview, session, status, summarize, usage,
};
use crate::files::Dispatch;
use crate::fleet::Fleet;
use crate::identity::Sender;
use crate::lock;
use crate::overview::{Active, Listed, State, describe};
use crate::routing::{Position, Router};
use crate::sessions::{Sessions, forget_old_runs};

/// How the host asked the bot to end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Stop,
    /// The caller is to run the bot again.
    Restart,
}

struct App {
    /// For work that outlasts the message that asked for it.
    own: Weak<Self>,
    ending: tokio::sync::SetOnce<Ending>,
    channels: Arc<Channels>,
    selection: Arc<AgentSelection>,
    router: Router,
    approvals: Arc<Approvals>,
    fleet: Arc<Fleet>,
    sessions: Mutex<Sessions>,
    scheduler: Scheduler,
    reloader: Reloader,
    watcher: Watcher,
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

    /// Removes idle guests' homes and jobs' old runs, at the start and then every hour. Never returns.
    async fn keep_tidy(&self) {
        loop {
            self.reloader.sweep(&self.sessions).await;
            forget_old_runs(&self.fleet.list, &self.fleet.home).await;
            tokio::time::sleep(Duration::from_secs(60 * 60)).await;
        }
    }

    async fn run(&self, command: Command, enclosed: Enclosed, from: &Invocation) -> Option<Post> {
        let Self { selection, approvals, sessions, scheduler, reloader, router, .. } = self;
        let Fleet { audit, inquiries, list, .. } = &*self.fleet;
        Some(match command {
            Command::Help => {
                let monitor = lock(sessions).get(&from.session).and_then(|it| it.monitor);
                let own = monitor.map(|monitor| monitor.facts().commands).unwrap_or_default();
                let (direct, takes_codes) = (from.sender().chat.direct, approvals.takes_codes());
                commands::help(&selection.catalog(), from.standing, direct, takes_codes, &own)
            }
            Command::Steer(steer, text) => {
                session::prompt(text, enclosed, Some(steer), from, self.performer(from), sessions)?
            }
            Command::Usage(by) => usage::show(by, from, &self.fleet.usage).await,
            Command::Log(id) => log::show(id, from, list, &self.dispatch(from)).await,
            Command::Status => status::show(from, approvals, sessions, router).await,
            Command::Stop(what) => session::stop(what, from, list, approvals, sessions),
            Command::New => self.picker().restart(from).await,
            Command::Start(start) => self.start(start, enclosed, from).await,
            Command::Sessions(listing) => {
                overview::list(listing, from, router, self.active()).await
            }
            Command::Resume { id, is_confirmed } => {
                let resumed = self.picker().resume(id, is_confirmed, from, self.active()).await;
                resumed.inspect(|_| self.watcher.stir(id)).unwrap_or_else(Post::failure)
            }
            Command::Close(id) => self.picker().close(id, from).await,
            Command::Switch(name) => agents::switch(&name, from, router).await,
            Command::Cwd(path) => {
                agents::change_folder(&path, from, router, approvals, sessions).await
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
            Command::Ship(order) => self.ship(order, from)?,
            Command::Approve(_) | Command::Deny(_) if !approvals.takes_codes() => {
                from.refuse(CommandError::HostOnly, audit)
            }
            Command::Approve(attempt) => {
                approvals.approve(&attempt, from.sender(), &from.voice).await
            }
            Command::Deny(ids) => approvals.deny(&ids, from.sender()).await,
            Command::Cron(order) => scheduler.obey(order, from, selection).await,
            Command::Summarize(scope) => {
                summarize::summarize(scope, from, router, sessions, &self.fleet).await?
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

    fn picker(&self) -> Picker<'_> {
        Picker { router: &self.router, approvals: &self.approvals, sessions: &self.sessions }
    }

    /// The sessions that are working, or waiting for their person.
    fn active(&self) -> Active {
        let working = lock(&self.sessions).at_work().into_iter().map(|id| (id, State::Working));
        let waiting = self.fleet.inquiries.waiting_sessions().into_iter();
        working.chain(waiting.map(|id| (id, State::Waiting))).collect()
    }

    async fn listing(&self) -> Vec<Listed> {
        let (records, active) = (self.fleet.list.of_owners(), self.active());
        let (home, catalog) = (self.fleet.home.clone(), self.selection.catalog());
        let list = move || describe(records, &home, catalog.config.agents.projects(), &active);
        tokio::task::spawn_blocking(list).await.unwrap_or_default()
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

    async fn running(&self) -> Vec<SessionStatus> {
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
        self.fleet.list.flush().warning().await;
        self.fleet.audit.record(Record::BotStopped);
    }
}

fn position_in(
    channel: &dyn Channel,
    chat: Chat,
    id: String,
    standing: Standing,
    thread: Option<String>,
) -> Position {
    let is_sole_operator = lock(channel.trust()).is_sole_operator(&id);
    let sender =
        Sender { channel: channel.name(), chat, id, role: standing.role(), is_sole_operator };
    Position { sender, standing, thread }
}

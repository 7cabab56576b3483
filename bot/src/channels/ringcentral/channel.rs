//! RingCentral as one of the bot's channels.

use std::io;
use std::sync::{Arc, Mutex};

use futures_util::future::BoxFuture;
use futures_util::{StreamExt, stream};
use ringclaw_proxy::{Caller, Home};
use tokio::sync::{mpsc, watch};

use super::allowlist::{self, Allowlist, Rechecked};
use super::config::{BotCredentials, Person, RingCentral};
use super::day::Day;
use super::error::persist;
use super::inbox::Inbox;
use super::known_names::KnownNames;
use super::outlet::Place;
use super::posts::Author;
use super::priority::Priority;
use super::{Connection, Error, Rest, allow_guest, downtime, socket};
use crate::channels::{
    Action, Channel, Chat, Excerpt, File, History, Message, Named, NotCarriedOut, Outlet, Profile,
    Query, Requester, Sighting, SummariesOff, Trust, Urgency,
};
use crate::journal::Journal;
use crate::lock;

/// The most events that may wait between the socket and the inbox.
const QUEUE: usize = 4096;
/// The most owners whose names are fetched before they write.
const MAX_FETCHED_AHEAD: usize = 16;

/// The bot's account, and the operator's Private App if there is one.
pub(crate) struct Account {
    home: Home,
    author: Arc<Author>,
    app: Option<Rest>,
    allowlist: Allowlist,
    names: Arc<KnownNames>,
    trust: Mutex<Trust>,
    operator_chat: Option<String>,
}

impl Account {
    /// Tries until RingCentral answers. It fails only for a fault that no retry can mend.
    pub(crate) async fn connect(
        home: &Home,
        section: &RingCentral,
        credentials: &BotCredentials,
        state: &watch::Sender<Connection>,
    ) -> Result<Self, Error> {
        state.send_replace(Connection::Connecting);
        let mut rest = Rest::bot(credentials)?;
        let app = section.private_app.as_ref().map(Rest::app).transpose()?;
        let retrying = |error: &Error| {
            state.send_replace(Connection::Retrying { reason: error.to_string() });
        };
        let me = persist(|| async { rest.me().await.inspect_err(retrying) }).await?;
        // Without a known operator, every owner would count as one, so this must succeed.
        let operator = match &app {
            Some(app) => Some(persist(|| async { app.me().await.inspect_err(retrying) }).await?),
            None => None,
        };
        let operator = operator.map(|operator| operator.id.to_string());
        let operator_chat =
            persist(|| allowlist::operator_chat(operator.as_deref(), &rest)).await?;
        let account = format!("{} at {}", me.id, rest.server.origin().ascii_serialization());
        let allowlist = Allowlist::open(home, account, section, operator, operator_chat.clone());
        let trust = allowlist.trust(section).into();
        let journal = Journal::open(home.journal());
        rest.day = Day::new(section.daily_posts, journal.ledger().times_of_replies());
        let author = Arc::new(Author::new(rest, me.id.to_string(), journal));
        author.resume();
        let names = Arc::default();
        Ok(Self { home: home.clone(), author, app, allowlist, names, trust, operator_chat })
    }

    /// Replaces the trust with that of a config which was reloaded while the account was
    /// connecting.
    pub(crate) fn start_over(&self, section: Option<&RingCentral>) {
        *lock(&self.trust) = self.renewed_trust(section).unwrap_or_default();
    }

    /// Builds the trust of a config from the ids that are known so far.
    pub(crate) fn renewed_trust(&self, section: Option<&RingCentral>) -> io::Result<Trust> {
        let gone = "the ringcentral section is gone, which would shut everyone out there. Put it \
                    back, or restart the bot to leave RingCentral.";
        Ok(self.allowlist.trust(section.ok_or_else(|| io::Error::other(gone))?))
    }

    /// Looks up the config's addresses in the directory. The trust changes only when it is renewed.
    pub(crate) async fn recheck(&self, section: Option<&RingCentral>) -> Rechecked {
        let rest = self.app.as_ref().unwrap_or(&self.author.rest);
        Priority::Background.over(self.allowlist.recheck(section, rest)).await
    }

    /// An owner's first message can be a challenge, so their names are fetched before they write.
    pub(crate) fn fetch_owners_names(&self) {
        let trust = lock(&self.trust);
        for id in trust.operator.iter().chain(&trust.owners).take(MAX_FETCHED_AHEAD) {
            self.name_of(id);
        }
    }

    /// Waits until the recheck after this one is due.
    pub(crate) async fn until_next(&self, last: &Rechecked) {
        _ = tokio::time::timeout(last.next_in, self.allowlist.reloaded.notified()).await;
    }

    pub(crate) fn recheck_soon(&self) {
        self.allowlist.reloaded.notify_one();
    }

    /// Gives each message to `deliver`. It returns only for a fault that no retry can mend. A text
    /// for which `narrows` is true skips its chat's queue.
    pub(crate) async fn listen<F: Future<Output = ()>>(
        self: &Arc<Self>,
        state: &watch::Sender<Connection>,
        urgency: impl Fn(&str) -> Urgency,
        see: impl Fn(Sighting<'_>),
        deliver: impl FnMut(Message) -> F,
    ) -> Result<(), Error> {
        let (events, queue) = mpsc::channel(QUEUE);
        let inbox = Inbox::new(Arc::clone(&self.author), queue, self.clone(), urgency, see);
        let messages =
            stream::unfold(inbox, |mut inbox| async { Some((inbox.next().await?, inbox)) });
        tokio::select! {
            error = socket::listen(&self.author.rest, events, state) => Err(error),
            // Messages begin in order, and one that waits to post holds up no other.
            () = messages.for_each_concurrent(None, deliver) => Ok(()),
        }
    }

    /// Syncs the journal and watches for refused posts. Once the allowlist is `known`, it notifies those
    /// who wrote while the bot was down. Never returns.
    pub(crate) async fn keep_books(
        &self,
        state: &watch::Sender<Connection>,
        known: impl Future<Output = ()>,
    ) {
        let missed = Priority::Background.over(async {
            known.await;
            downtime::account_for(&self.author, self, state).await;
        });
        tokio::join!(missed, self.author.keep_synced(), self.author.watch_posting());
    }

    /// Returns the priority of a post whose cause is unknown. A direct chat with the bot is always an
    /// owner's.
    fn priority_in(&self, chat: &Chat) -> Priority {
        match &self.operator_chat {
            _ if !chat.direct => Priority::guest(&chat.id),
            Some(operators) if *operators != chat.id => Priority::Owner,
            _ => Priority::Operator,
        }
    }
}

impl Channel for Account {
    fn name(&self) -> &'static str {
        super::RingCentral::CHANNEL
    }

    fn trust(&self) -> &Mutex<Trust> {
        &self.trust
    }

    fn copies_exactly(&self, code: &str) -> bool {
        super::code::shown(code) == code
    }

    fn has_rate_limit(&self) -> bool {
        true
    }

    fn obstacle(&self) -> Option<String> {
        let ranks = [
            (Priority::Operator, "no turn starts"),
            (Priority::Owner, "only the operator's turns start"),
            (Priority::Guest(0), "no guest's turn starts"),
        ];
        let why = |(rank, effect)| Some(format!("{effect}, since {}", self.author.obstacle(rank)?));
        ranks.into_iter().find_map(why)
    }

    fn save_guest(&self, chat: &str, id: &str, identifier: &str) -> io::Result<()> {
        allow_guest(&self.home, chat, identifier).map_err(io::Error::other)?;
        Person::parse(identifier).iter().for_each(|listed| self.allowlist.remember(listed, id));
        Ok(())
    }

    fn summary_limit(&self, group: &str) -> Result<usize, SummariesOff> {
        let limit = lock(&self.trust).summarized.get(group).copied();
        limit.ok_or(SummariesOff { key: Some("ringcentral.group_summary_group_id") })
    }

    fn outlet(&self, chat: &Chat) -> Box<dyn Outlet> {
        Box::new(Place::new(&self.author, &chat.id, self.priority_in(chat)))
    }

    fn flush(&self) -> BoxFuture<'_, ()> {
        self.author.deliveries.close();
        Box::pin(self.author.deliveries.wait())
    }

    fn operator_chat(&self) -> Option<Chat> {
        self.operator_chat.clone().map(|id| Chat { id, direct: true })
    }

    fn look_up<'a>(&'a self, query: Query<'a>) -> BoxFuture<'a, io::Result<Vec<Named>>> {
        let app = self.app.as_ref().filter(|_| query.caller == Caller::Operator);
        let rest = app.unwrap_or(&self.author.rest);
        let priority = Priority::of_action(query.caller);
        Box::pin(priority.over(async move { rest.look_up(query).await.map_err(io::Error::other) }))
    }

    fn chat_with<'a>(&'a self, person: &'a str) -> BoxFuture<'a, io::Result<String>> {
        Box::pin(async {
            Ok(self.author.rest.direct_chat(person).await.map_err(io::Error::other)?.id)
        })
    }

    fn carry_out<'a>(
        &'a self,
        chat: &'a str,
        action: &'a Action,
        requester: Requester,
    ) -> BoxFuture<'a, Result<(), NotCarriedOut>> {
        let priority = Priority::of_action(requester.cause.caller);
        Box::pin(priority.over(self.author.carry_out(chat, action, requester, self.app.as_ref())))
    }

    fn upload<'a>(&'a self, chat: &'a Chat, file: File) -> BoxFuture<'a, io::Result<()>> {
        let is_operators = self.priority_in(chat) == Priority::Operator;
        let priority = if is_operators { Priority::Operator } else { Priority::Owner };
        Box::pin(priority.over(async move {
            self.author.rest.upload(&chat.id, file).await.map_err(io::Error::other)
        }))
    }

    fn history(&self, excerpt: Excerpt) -> BoxFuture<'_, io::Result<History>> {
        Box::pin(async {
            let missing = || io::Error::other("it takes the Private App; run `ringclaw setup`");
            self.app.as_ref().ok_or_else(missing)?.history(excerpt).await.map_err(io::Error::other)
        })
    }

    fn name_of(&self, id: &str) -> Option<String> {
        self.names.get(id, &self.author)
    }

    fn profile<'a>(&'a self, id: &'a str) -> BoxFuture<'a, Profile> {
        Box::pin(Priority::guest(id).over(async move {
            let rest = self.app.as_ref().unwrap_or(&self.author.rest);
            let Ok(Profile { name, mut email }) = rest.profile(id).await else {
                return Profile::default();
            };
            self.names.note(id, name.clone());
            if let Some(address) = email.clone()
                && !rest.find(&Person::Email(address)).await.is_ok_and(|ids| ids == [id])
            {
                email = None;
            }
            Profile { name, email }
        }))
    }
}

//! RingCentral as one of the bot's channels.

use std::io;
use std::sync::{Arc, Mutex};

use futures_util::future::BoxFuture;
use futures_util::{StreamExt, stream};
use ringclaw_proxy::Role;
use tokio::sync::{mpsc, watch};

use super::error::persist;
use super::inbox::Inbox;
use super::outlet::Place;
use super::posts::Author;
use super::{Connection, Error, Rest, allowlist, socket};
use crate::actions::Action;
use crate::bot::Bot;
use crate::channels::{Channel, Chat, Named, Outlet, Profile, Query};
use crate::config::{self, BotCredentials, Person};
use crate::summary::{Excerpt, History};
use crate::trust::Trust;
use crate::{Config, lock};

/// Events that wait between the socket and the inbox.
const QUEUE: usize = 4096;
/// Messages whose immediate answer may be waiting to be posted.
const IN_HAND: usize = 1024;

struct RingCentral {
    author: Arc<Author>,
    app: Option<Rest>,
    trust: Mutex<Trust>,
    operator_chat: Option<String>,
}

/// Brings RingCentral's messages to the bot. It returns only for a fault that no retry can mend.
pub(crate) async fn run(
    bot: &Arc<Bot>,
    config: &config::RingCentral,
    credentials: &BotCredentials,
    state: &watch::Sender<Connection>,
) -> Result<(), Error> {
    let rest = Rest::bot(credentials)?;
    let app = config.private_app.as_ref().map(Rest::app).transpose()?;
    let retrying = |error: &Error| {
        state.send_replace(Connection::Retrying { reason: error.to_string() });
    };
    let me = persist(|| async { rest.me().await.inspect_err(retrying) }).await?;
    let mut roster = bot.roster();
    let (trust, operator_chat) =
        persist(|| allowlist::resolve(&roster.config, &rest, app.as_ref())).await?;

    let author = Arc::new(Author::new(rest, me.id.to_string()));
    let (events, queue) = mpsc::channel(QUEUE);
    let channel =
        RingCentral { author: Arc::clone(&author), app, trust: trust.into(), operator_chat };
    let remote = Arc::new(channel);
    let channel: Arc<dyn Channel> = remote.clone();
    // The host may have reloaded while RingCentral was out of reach.
    while !bot.attach(&channel, &roster).await {
        roster = bot.roster();
        let resolve = || allowlist::resolve(&roster.config, &author.rest, remote.app.as_ref());
        let (trust, _) = persist(resolve).await?;
        *lock(&remote.trust) = trust;
    }
    let inbox = Inbox::new(Arc::clone(&author), queue, Arc::clone(&channel));

    let messages = stream::unfold(inbox, |mut inbox| async { Some((inbox.next().await?, inbox)) });
    // Each is begun in order, which queues a prompt. One that waits to post holds up no `/stop`.
    let deliver = messages.for_each_concurrent(IN_HAND, |message| bot.receive(&channel, message));
    tokio::select! {
        error = socket::listen(&author.rest, events, state) => Err(error),
        () = deliver => Ok(()),
        () = Arc::clone(bot).keep_schedule(Arc::clone(&channel)) => Ok(()),
    }
}

impl Channel for RingCentral {
    fn name(&self) -> &'static str {
        "ringcentral"
    }

    fn trust(&self) -> &Mutex<Trust> {
        &self.trust
    }

    fn trust_under<'a>(&'a self, config: &'a Config) -> BoxFuture<'a, io::Result<Trust>> {
        Box::pin(async {
            let resolved = allowlist::resolve(config, &self.author.rest, self.app.as_ref()).await;
            resolved.map(|(trust, _)| trust).map_err(io::Error::other)
        })
    }

    fn outlet(&self, chat: &Chat) -> Box<dyn Outlet> {
        Box::new(Place::new(&self.author, &chat.id, None))
    }

    fn operator_chat(&self) -> Option<Chat> {
        self.operator_chat.clone().map(|id| Chat { id, direct: true })
    }

    fn look_up<'a>(&'a self, query: Query<'a>) -> BoxFuture<'a, io::Result<Vec<Named>>> {
        let app = self.app.as_ref().filter(|_| query.role == Role::Owner);
        let rest = app.unwrap_or(&self.author.rest);
        Box::pin(async move { rest.look_up(query).await.map_err(io::Error::other) })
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
        role: Role,
    ) -> BoxFuture<'a, io::Result<()>> {
        let app = self.app.as_ref().filter(|_| role == Role::Owner);
        Box::pin(
            async move { self.author.carry_out(chat, action, app).await.map_err(io::Error::other) },
        )
    }

    fn history(&self, excerpt: Excerpt) -> BoxFuture<'_, io::Result<History>> {
        Box::pin(async {
            let missing = || io::Error::other("it takes the Private App; run `ringclaw setup`");
            self.app.as_ref().ok_or_else(missing)?.history(excerpt).await.map_err(io::Error::other)
        })
    }

    fn profile<'a>(&'a self, id: &'a str) -> BoxFuture<'a, Profile> {
        Box::pin(async move {
            let rest = self.app.as_ref().unwrap_or(&self.author.rest);
            let Ok(Profile { name, mut email }) = rest.profile(id).await else {
                return Profile::default();
            };
            if let Some(address) = email.clone()
                && !rest.find(&Person::Email(address)).await.is_ok_and(|ids| ids == [id])
            {
                email = None;
            }
            Profile { name, email }
        })
    }
}

//! Turns events into messages: each once, in order within its chat, with missed ones fetched.
//!
//! Nothing here waits for RingCentral. A look-up or a catch-up is a task of its own, and holds up
//! only its chat's `line`. A command that narrows access skips even that wait.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::mpsc;
use tokio::task::{AbortHandle, Id, JoinSet};
use tracing::{info, warn};

use super::downtime::{tell, tell_each};
use super::error::insist;
use super::files::{self, Quotable};
use super::line::{CatchUp, Dropped, Line, Waiting};
use super::outlet::Place;
use super::overtake::{Silent, Tentative};
use super::posts::{Author, Posted};
use super::priority::Priority;
use super::seen::Seen;
use super::session::Event;
use super::{ChatInfo, Error};
use crate::channels::{Channel, Chat, Link, Message, Sighting, TOO_MANY, Urgency, not_run};
use crate::journal::Cause;
use crate::lock;

/// How far before the newest post a catch-up begins. That post may come from a replay, which spans
/// the three minutes in which a connection can be recovered.
const OVERLAP: Duration = Duration::from_secs(300);
/// A message older than this is not run, since its sender no longer expects that.
const STALE: Duration = Duration::from_secs(3600);
/// A post that is this much older than one before it was not heard as it was made.
const OUT_OF_ORDER: Duration = Duration::from_secs(10);
const MAX_CHATS: usize = 10_000;

pub(super) struct Inbox<N, S> {
    author: Arc<Author>,
    events: mpsc::Receiver<Event>,
    channel: Arc<dyn Channel>,
    urgency: N,
    /// Is shown each of the operator's posts at once, whatever then becomes of it.
    see: S,
    link: Option<Link>,
    lines: HashMap<String, Line>,
    errands: JoinSet<Found>,
    sweep: Option<Sweep>,
    seen: Seen,
    /// The posts whose authors were on the allowlist when they wrote them.
    trusted: Seen,
    newest: Option<Timestamp>,
    ready: VecDeque<Message>,
}

/// The recovery from a gap in the events. Until the direct chats are listed, any chat may have
/// missed posts.
struct Sweep {
    since: Timestamp,
    task: AbortHandle,
    /// The chats whose catch-up has begun.
    begun: HashSet<String>,
}

enum Found {
    Kind(String, Result<ChatInfo, Error>),
    Posts(String, Result<Vec<Posted>, Error>),
    DirectChats(Result<Vec<ChatInfo>, Error>),
}

impl<N: Fn(&str) -> Urgency, S: Fn(Sighting<'_>)> Inbox<N, S> {
    pub(super) fn new(
        author: Arc<Author>,
        events: mpsc::Receiver<Event>,
        channel: Arc<dyn Channel>,
        urgency: N,
        see: S,
    ) -> Self {
        let (lines, errands, sweep, seen, trusted, newest, ready) = Default::default();
        Self {
            author,
            events,
            channel,
            urgency,
            see,
            link: None,
            lines,
            errands,
            sweep,
            seen,
            trusted,
            newest,
            ready,
        }
    }

    pub(super) async fn next(&mut self) -> Option<Message> {
        while self.ready.is_empty() {
            tokio::select! {
                event = self.events.recv() => self.hear(event?),
                Some(ended) = self.errands.join_next_with_id() => {
                    if let Ok((task, found)) = ended {
                        self.learn(task, found);
                    }
                }
            }
        }
        self.ready.pop_front()
    }

    fn hear(&mut self, event: Event) {
        match event {
            Event::Subscribed(at) => {
                if self.author.started.set(at.unwrap_or_else(Timestamp::now)).is_err() {
                    self.begin_sweep();
                }
            }
            Event::Gap => self.begin_sweep(),
            Event::Live(link) => self.link = Some(link),
            Event::Pong(number) => self.link.iter().for_each(|link| link.note_answer(number)),
            Event::Edit(post) => self.show(&post, true),
            Event::Post(mut post) => {
                let overdue = self.newest.and_then(|at| at.checked_sub(OUT_OF_ORDER).ok());
                let link = self.link.as_ref().filter(|_| post.creation_time >= overdue);
                post.way = link.map(Link::way).unwrap_or_default();
                let chat = post.group_id.clone();
                if let Some(priority) = self.line_up(*post) {
                    self.hurry(&chat, priority);
                    self.advance(&chat);
                }
            }
        }
    }

    fn learn(&mut self, task: Id, found: Found) {
        match found {
            Found::Kind(chat, found) => {
                let (bot, line) = (self.author.id.clone(), self.line(&chat));
                line.is_looking_up = false;
                match found {
                    Ok(found) => _ = line.direct.send_replace(Some(found.is_direct())),
                    Err(_) if line.is_direct().is_some() => {}
                    Err(error) => {
                        warn!(%error, chatID = chat, "dropping a message: unknown chat");
                        for lost in std::mem::take(&mut line.waiting) {
                            line.count_dropped(lost, &bot);
                        }
                        // Only those are told who would be heard in a group, which admits fewest.
                        let chat = Chat { id: chat.clone(), direct: false };
                        self.tell_dropped(&chat, "RingCentral would not say what this chat is");
                    }
                }
                self.mark_stale(&chat);
                self.advance(&chat);
            }
            Found::Posts(chat, found) => {
                // A newer catch-up may have replaced this one.
                if self.line(&chat).catch_up.take_if(|ours| ours.task.id() == task).is_none() {
                    return;
                }
                let log = |error: &_| warn!(%error, chatID = chat, "cannot catch up on a chat");
                let posts = found.inspect_err(log).unwrap_or_default();
                let listed: Vec<_> = posts.iter().map(|post| post.id.clone()).collect();
                for post in posts {
                    self.line_up(post);
                }
                self.line(&chat).sort(&listed);
                self.mark_stale(&chat);
                self.advance(&chat);
            }
            Found::DirectChats(found) => {
                let Some(sweep) = self.sweep.take_if(|ours| ours.task.id() == task) else { return };
                let log = |error: &_| warn!(%error, "cannot list direct chats");
                for ChatInfo { id, .. } in found.inspect_err(log).unwrap_or_default() {
                    self.line(&id).direct.send_replace(Some(true));
                    if !sweep.begun.contains(&id) {
                        self.catch_up(&id, sweep.since, Priority::Background);
                    }
                    self.advance(&id);
                }
            }
        }
    }

    fn show(&self, post: &Posted, is_edited: bool) {
        if post.creator_id.as_ref().is_some_and(|id| lock(self.channel.trust()).is_operator(id)) {
            (self.see)(Sighting { post: &post.id, text: &self.text(post), is_edited });
        }
    }

    fn line(&mut self, chat: &str) -> &mut Line {
        if self.lines.len() >= MAX_CHATS && !self.lines.contains_key(chat) {
            self.lines.retain(|_, line| !line.is_idle());
        }
        self.lines.entry(chat.into()).or_insert_with(|| {
            let is_operators = self.channel.operator_chat().is_some_and(|own| own.id == chat);
            let line =
                Line { priority: is_operators.then_some(Priority::Operator), ..Line::default() };
            line.direct.send_replace(is_operators.then_some(true));
            line
        })
    }

    /// Queues the post and returns its sender's priority, if it is a new message that might be
    /// admitted.
    fn line_up(&mut self, post: Posted) -> Option<Priority> {
        self.show(&post, post.is_edited());
        self.newest = self.newest.max(post.creation_time);
        let bot = &self.author.id;
        let sender = post.creator_id.clone().filter(|id| !id.is_empty() && id != bot)?;
        if post.kind.as_deref().is_some_and(|kind| kind != "TextMessage")
            || !self.seen.insert(&post.id)
            || lock(&self.author.journal).ledger().knows(&post.id)
        {
            return None;
        }
        let at_best = Chat { id: post.group_id.clone(), direct: true };
        let trust = lock(self.channel.trust());
        let is_stranger = trust.hears(&sender, &at_best).is_none();
        // A stranger's post may be a mention that starts a challenge, or come from someone who is
        // not yet looked up.
        let may_count = trust.could_hear(&sender, &at_best.id)
            && (post.mentions(bot) || trust.unresolved.is_some());
        let priority = Priority::of_sender(&trust, &sender, &at_best);
        drop(trust);
        if !is_stranger {
            self.trusted.insert(&post.id);
            // Their message may lead to a challenge, which shows the name if it has arrived.
            self.channel.name_of(&sender);
        }
        // The message will be dropped whatever the chat's kind, so skip the look-up. Otherwise
        // strangers, each in a chat of their own, could spend the rate limit.
        if is_stranger && !may_count {
            self.ready.push_back(self.message(&post, &sender, false));
            return None;
        }
        let urgency =
            if is_stranger { Urgency::Ordinary } else { (self.urgency)(&self.text(&post)) };
        let new =
            Waiting { post, sender, is_stranger, urgency, is_stale: false, overtook_as: None };
        let (bot, line) = (self.author.id.clone(), self.line(&at_best.id));
        line.priority = Some(priority);
        if let Some(lost) = line.add(new) {
            warn!(chatID = at_best.id, userID = lost.sender, "dropping a message: too many wait");
            line.count_dropped(lost, &bot);
        }
        Some(priority)
    }

    /// Releases the chat's messages that are ready, and begins the look-up that the rest need.
    fn advance(&mut self, chat: &str) {
        let is_listed = lock(self.channel.trust()).chats.contains(chat);
        let line = self.line(chat);
        if let Some((direct, all)) = line.release() {
            self.tell_dropped(&Chat { id: chat.into(), direct }, TOO_MANY);
            return self.release(direct, all);
        }
        let (known, mut waiting) = (line.is_direct(), std::mem::take(&mut line.waiting));
        if known.is_none() && !waiting.is_empty() && !line.is_looking_up {
            line.is_looking_up = true;
            // An owner may write next in a listed chat, so a guest's post must not lower its
            // look-up's priority.
            let priority = line.priority.filter(|&own| own == Priority::Operator || !is_listed);
            let (author, id) = (Arc::clone(&self.author), chat.to_owned());
            self.errands.spawn(priority.unwrap_or(Priority::Owner).over(async move {
                let found = insist(|| author.rest.chat(&id)).await;
                Found::Kind(id, found)
            }));
        }
        let urgent = waiting.iter_mut().filter(|it| it.urgency == Urgency::Overtakes);
        for urgent in urgent.filter(|it| it.overtook_as.is_none()) {
            let direct = known.unwrap_or_else(|| self.assume_direct(&urgent.post));
            urgent.overtook_as = Some(direct);
            self.overtake(urgent, direct);
        }
        self.line(chat).waiting = waiting;
    }

    fn release(&mut self, direct: bool, all: Vec<Waiting>) {
        let (stale, all) = all.into_iter().partition::<Vec<_>, _>(|it| it.is_stale);
        let stale: Vec<_> = stale.into_iter().map(|it| it.post).collect();
        if let Some(id) = stale.first().map(|post| post.group_id.clone()) {
            tell_each(&self.author, &*self.channel, &Chat { id, direct }, &stale, too_late);
        }
        let mut overtaken = HashSet::new();
        for Waiting { post, sender, overtook_as, .. } in all {
            let message = self.message(&post, &sender, direct);
            if overtook_as != Some(direct) {
                self.ready.push_back(message);
                overtaken.insert(sender);
            } else if overtaken.contains(&sender) {
                // Run the command again, silently, so that it also undoes its sender's earlier
                // messages, such as `/elevated on`.
                let reply = Box::new(Silent::in_place_of(&*message.reply));
                self.ready.push_back(Message { reply, ..message });
            }
        }
    }

    /// Sends each admitted sender one notice, which counts their messages that were dropped.
    fn tell_dropped(&mut self, chat: &Chat, why: &str) {
        for (sender, dropped) in std::mem::take(&mut self.line(&chat.id).dropped) {
            let Dropped { to, marks, count, mentions } = dropped;
            let trust = lock(self.channel.trust());
            let count = if chat.direct || !trust.group_mention_only { count } else { mentions };
            let is_owed = count > 0 && trust.hears(&sender, chat).is_some();
            drop(trust);
            if is_owed {
                tell(&self.author, &*self.channel, chat, to, marks, &not_run(count, why));
            }
        }
    }

    fn overtake(&mut self, Waiting { post, sender, .. }: &Waiting, assumed_direct: bool) {
        let message = self.message(post, sender, assumed_direct);
        let direct = self.line(&post.group_id).direct.subscribe();
        let reply = Box::new(Tentative { place: message.reply, assumed_direct, direct });
        self.ready.push_back(Message { reply, ..message });
    }

    /// Guesses whether the post's chat is direct, from where such a post would be admitted.
    fn assume_direct(&self, post: &Posted) -> bool {
        let is_listed = lock(self.channel.trust()).chats.contains(&post.group_id);
        !(is_listed && post.mentions(&self.author.id))
    }

    fn mark_stale(&mut self, chat: &str) {
        let stale = Timestamp::now().checked_sub(STALE).unwrap_or(Timestamp::MIN);
        let waiting = self.line(chat).waiting.iter_mut();
        for late in waiting.filter(|it| it.urgency != Urgency::Overtakes) {
            if !late.is_stale && late.post.creation_time.is_some_and(|at| at < stale) {
                warn!(chatID = chat, "dropping a message missed over an hour ago");
                late.is_stale = true;
            }
        }
    }

    fn message(&self, post: &Posted, sender: &str, direct: bool) -> Message {
        let chat = Chat { id: post.group_id.clone(), direct };
        let trust = lock(self.channel.trust());
        let priority = Priority::of_sender(&trust, sender, &chat);
        let quotable = match trust.quote_others {
            true => Quotable::Anyones,
            false => Quotable::To {
                sender: Cause {
                    caller: trust.caller(sender),
                    person: Some(sender.into()),
                    session: None,
                },
                was_admitted: post.parent().is_some_and(|parent| self.trusted.contains(parent)),
            },
        };
        drop(trust);
        Message {
            chat,
            sender: sender.into(),
            mentions_bot: post.mentions(&self.author.id),
            text: self.text(post),
            enclosed: files::enclosed(&self.author, post, quotable, priority),
            reply: Box::new(Place::answering(&self.author, post, priority)),
        }
    }

    fn text(&self, post: &Posted) -> String {
        without_mention(post.text.as_deref().unwrap_or_default(), &self.author.id)
    }

    /// Begins a catch-up in every chat with admitted senders. It reads nothing from before this
    /// run.
    fn begin_sweep(&mut self) {
        let Some(&started) = self.author.started.get() else { return };
        let overlapping = self.newest.and_then(|at| at.checked_sub(OVERLAP).ok());
        let mut since = started.max(overlapping.unwrap_or(started));
        if let Some(unfinished) = self.sweep.take() {
            unfinished.task.abort();
            since = since.min(unfinished.since);
        }
        if let Some(operators) = self.channel.operator_chat() {
            self.line(&operators.id);
        }
        // All these catch-ups share one guest's priority, however many there are.
        let listed = lock(self.channel.trust()).chats.clone();
        let mut chats: HashMap<_, _> =
            listed.into_iter().map(|id| (id, Priority::guest("catch-up"))).collect();
        for (id, line) in self.lines.iter().filter(|(_, line)| line.is_direct() != Some(false)) {
            chats.extend(line.priority.map(|priority| (id.clone(), priority)));
        }
        info!(chats = chats.len(), %since, "catching up on missed messages");
        for (chat, &priority) in &chats {
            self.catch_up(chat, since, priority);
        }
        let author = Arc::clone(&self.author);
        let task = self.errands.spawn(async move {
            Found::DirectChats(insist(|| author.rest.recent_direct_chats()).await)
        });
        self.sweep = Some(Sweep { since, task, begun: chats.into_keys().collect() });
    }

    /// Starts any catch-up that this chat needs at the priority of the sender who waits in it.
    fn hurry(&mut self, chat: &str, priority: Priority) {
        let unread = self
            .sweep
            .as_mut()
            .and_then(|sweep| sweep.begun.insert(chat.into()).then_some(sweep.since));
        let slow =
            self.line(chat).catch_up.as_ref().filter(|it| it.priority.rank() < priority.rank());
        if let Some(since) = unread.or(slow.map(|slow| slow.since)) {
            self.catch_up(chat, since, priority);
        }
    }

    fn catch_up(&mut self, chat: &str, mut since: Timestamp, mut priority: Priority) {
        if let Some(unfinished) = self.line(chat).catch_up.take() {
            unfinished.task.abort();
            since = since.min(unfinished.since);
            priority = std::cmp::max_by_key(priority, unfinished.priority, |it| it.rank());
        }
        let (author, id) = (Arc::clone(&self.author), chat.to_owned());
        let task = self.errands.spawn(priority.over(async move {
            let found = insist(|| author.rest.posts(&id, since)).await;
            Found::Posts(id, found)
        }));
        self.line(chat).catch_up = Some(CatchUp { since, priority, task });
    }
}

fn too_late(posts: &[&Posted]) -> String {
    format!(
        "Not run: {} of your messages reached the bot over an hour late. Send again what you still \
         want.",
        posts.len()
    )
}

/// Removes the bot's mention, with the comma or colon that people put after it.
fn without_mention(text: &str, bot: &str) -> String {
    let mention = format!("![:Person]({bot})");
    let after = text.trim_start().strip_prefix(&mention);
    let text = after.map_or(text, |rest| rest.trim_start_matches([',', ':', '，', '：']));
    text.replace(&mention, "").trim().into()
}

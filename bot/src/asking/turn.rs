//! One turn's requests. Each is posted, and waits for its answer in a task of its own.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use ringclaw_proxy::Ask;
use serde_json::Map;
use tokio::sync::oneshot;
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::board::MAX_WAITING;
use super::inquiries::{Decision, Inquiries, Waiting};
use super::words::{MAX_SHOWN, Shown};
use crate::acp::{Call, Question, Request, Responder};
use crate::channels::{Post, Voice};
use crate::identity::Session;
use crate::words::duration;

/// A request with no answer for this long is refused.
const ANSWER_WAIT: Duration = Duration::from_secs(30 * 60);
/// The most questions in one form.
const MAX_QUESTIONS: usize = 16;

/// Starts to upload the code that cannot be copied exactly from a post.
type SendCode = Box<dyn Fn(String) + Send + Sync>;

/// Asks the sender about one turn's requests. Dropping it refuses every request that still waits.
pub(crate) struct Asker {
    turn: Arc<Turn>,
    level: Ask,
    over: DropGuard,
}

struct Turn {
    inquiries: Arc<Inquiries>,
    session: Session,
    voice: Arc<Voice>,
    send_code: Option<SendCode>,
    /// Cancelled by `/yes all`.
    one_by_one: CancellationToken,
    has_waited: AtomicBool,
}

/// A request's place on its sender's board, which it leaves when this is dropped.
struct Listed<'a>(&'a Turn, u64);

impl Asker {
    pub(crate) fn new(
        inquiries: &Arc<Inquiries>,
        session: &Session,
        level: Ask,
        voice: &Arc<Voice>,
        send_code: Option<SendCode>,
        stop: &CancellationToken,
    ) -> Self {
        let turn = Turn {
            inquiries: Arc::clone(inquiries),
            session: session.clone(),
            voice: Arc::clone(voice),
            send_code,
            one_by_one: CancellationToken::new(),
            has_waited: AtomicBool::new(false),
        };
        Self { turn: Arc::new(turn), level, over: stop.child_token().drop_guard() }
    }

    /// Allows what the `ask` level leaves to the bot, and shows the rest to the sender. It does not
    /// wait.
    pub(crate) fn consider(&self, responder: Responder) {
        match responder.request() {
            Request::Call(call) if call.level > self.level && !call.exceeds_mode => {
                responder.allow_once()
            }
            Request::Form(_) if self.level == Ask::Never => {}
            _ => {
                let (turn, over) = (Arc::clone(&self.turn), self.over.token().clone());
                tokio::spawn(over.run_until_cancelled_owned(turn.settle(responder)));
            }
        }
    }

    /// Whether the agent is waiting for the sender, or has waited since the last call.
    pub(crate) fn excuses_silence(&self) -> bool {
        self.turn.has_waited.swap(false, Ordering::Relaxed) || Arc::strong_count(&self.turn) > 1
    }
}

impl Turn {
    async fn settle(self: Arc<Self>, responder: Responder) {
        match responder.request() {
            Request::Call(call) => match self.permits(call).await {
                true => responder.allow_once(),
                false => responder.refuse(),
            },
            Request::Form(questions) => match self.fill(questions).await {
                Some(content) => responder.fill(content),
                None => responder.refuse(),
            },
        }
        self.has_waited.store(true, Ordering::Relaxed);
    }

    async fn permits(&self, call: &Call) -> bool {
        let asked = self.put(Shown::call(call), None);
        // `/yes all` covers tool calls only. The sender must still approve a new plan.
        let decision = match call.level {
            Ask::Plans => asked.await,
            _ => self.one_by_one.run_until_cancelled(asked).await.unwrap_or(Decision::Yes),
        };
        if matches!(decision, Decision::YesToAll) {
            self.one_by_one.cancel();
        }
        matches!(decision, Decision::Yes | Decision::YesToAll)
    }

    async fn fill(&self, questions: &[Question]) -> Option<Map<String, serde_json::Value>> {
        if !(1..=MAX_QUESTIONS).contains(&questions.len()) {
            self.refuse(format!("a form must have from 1 to {MAX_QUESTIONS} questions")).await;
            return None;
        }
        let mut content = Map::new();
        for question in questions {
            match self.put(Shown::question(question), Some(question.clone())).await {
                Decision::Filled(key, value) => content.insert(key, value),
                _ => return None,
            };
        }
        Some(content)
    }

    async fn put(&self, shown: Option<Shown>, question: Option<Question>) -> Decision {
        let Self { inquiries, session, voice, .. } = self;
        let Some(shown) = shown else {
            let limit = MAX_SHOWN >> 10;
            return self.refuse(format!("it is empty, or over the {limit} KiB that I show")).await;
        };
        let ((settle, settled), sender) = (oneshot::channel(), &session.sender);
        let waiting = Waiting { session: session.clone(), question, settle };
        let (number, stored) = inquiries.next_number();
        if let Err(error) = stored.await {
            let why =
                format!("its number could not be stored ({}); see the bot's log", error.kind());
            return self.refuse(why).await;
        }
        let added = inquiries
            .with(sender, |it| it.add(number, session.id, waiting).then(|| it.needs_number(None)));
        let Some(needs_number) = added else {
            return self.refuse(format!("{MAX_WAITING} requests already wait for you")).await;
        };
        let listed = Listed(self, number);
        let text = shown.text(number, needs_number || voice.is_in_doubt());
        match voice.put(Post::plain(&text)).await {
            Ok(at) => inquiries.with(sender, |board| board.posted(number, at)),
            Err(error) => {
                drop(listed);
                return self.refuse(format!("it could not be posted ({error})")).await;
            }
        }
        if let Some(send_code) = &self.send_code {
            send_code(text);
        }
        match timeout(ANSWER_WAIT, settled).await {
            Ok(decision) => decision.unwrap_or(Decision::No),
            Err(_) => {
                drop(listed);
                let limit = duration::format(ANSWER_WAIT);
                self.refuse(format!("request {number} had no answer for {limit}")).await
            }
        }
    }

    async fn refuse(&self, why: String) -> Decision {
        self.voice.say(Post::plain(format!("I said no to the agent: {why}."))).await;
        Decision::No
    }
}

impl Drop for Listed<'_> {
    fn drop(&mut self) {
        let Self(turn, number) = *self;
        turn.inquiries.with(&turn.session.sender, |board| board.withdraw(number));
    }
}

#[cfg(test)]
mod tests {
    use std::io;

    use futures_util::future::BoxFuture;
    use jiff::Timestamp;
    use ringclaw_proxy::Role;
    use tokio::time::{Instant, sleep};

    use super::*;
    use crate::asking::Answer;
    use crate::channels::{Chat, Outlet};
    use crate::identity::Sender;
    use ringclaw_proxy::secrets::Secrets;

    struct Works(bool);

    impl Outlet for Works {
        fn post(&self, _: Post, _: crate::channels::Delivery) -> BoxFuture<'_, io::Result<()>> {
            Box::pin(async { self.0.then_some(()).ok_or(io::Error::other("down")) })
        }
    }

    /// Whether a command may run if a yes comes after so many minutes, and when that was decided.
    async fn outcome(chat: Works, minutes: u64) -> (bool, u64) {
        let (role, place) = (Role::Owner, Chat { id: "1".into(), direct: true });
        let sender =
            Sender { channel: "c", chat: place, id: "2".into(), role, is_sole_operator: true };
        let id = Session::main_of(sender);
        let voice = Arc::new(Voice::new(Box::new(chat), Arc::new(Secrets::new([]))));
        let home = tempfile::tempdir().unwrap();
        let inquiries = Arc::new(Inquiries::open(home.path().join("requests.json")));
        let start = Instant::now();
        let asker =
            Asker::new(&inquiries, &id, Ask::Commands, &voice, None, &CancellationToken::new());
        let call = Call {
            level: Ask::Commands,
            exceeds_mode: false,
            kind: "execute".into(),
            detail: Some("ls".into()),
        };
        let decided = async { (asker.turn.permits(&call).await, start.elapsed().as_secs() / 60) };
        let yes = async {
            sleep(Duration::from_secs(minutes * 60)).await;
            inquiries.answer(&id, None, None, &Answer::Yes, Timestamp::MAX).await
        };
        tokio::join!(decided, yes).0
    }

    #[tokio::test(start_paused = true)]
    async fn silence_for_half_an_hour_is_a_no_and_so_is_a_request_that_cannot_be_posted() {
        assert_eq!(outcome(Works(true), 29).await, (true, 29));
        assert_eq!(outcome(Works(true), 31).await, (false, 30));
        assert_eq!(outcome(Works(false), 1).await, (false, 0));
    }
}

//! Approves challenges with a code from chat, where a thief may be reading and writing too.

use std::sync::atomic::Ordering;
use std::time::Duration;

use ringclaw_proxy::clock;

use super::{Approvals, Unresolved};
use crate::audit::Record;
use crate::authority::{Challenge, Event, Outcome, Verdict};
use crate::channels::{Arrival, Post, Sighting, Voice, Way};
use crate::identity::Sender;
use crate::lock;
use crate::second_factor::{BadCode, Kind, SETTLING, SecondFactor, WAIT};
use crate::words::{code, duration};

/// More codes than can still be recognised.
const MAX_TAKEN: usize = 16;

/// One `/approve`.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Attempt {
    pub(crate) ids: Vec<String>,
    pub(crate) code: String,
}

pub(super) struct Taken {
    code: String,
    by: Sender,
}

#[derive(Debug, thiserror::Error)]
enum NotApproved {
    #[error(transparent)]
    Code(#[from] BadCode),
    #[error("the bot did not hear that post as it was made; send the next code")]
    Late,
    #[error("the bot has only just connected, and may have missed posts; send a new code in {}", duration::format(*.0))]
    Unsettled(Duration),
    #[error(
        "the bot lost its connection meanwhile; send a new code in {}",
        duration::format(SETTLING)
    )]
    Cut,
    #[error("a revoke came meanwhile")]
    Revoked,
    #[error("challenge `{0}` does not wait; check its id, and send the next code")]
    NotPending(String),
    #[error("a code may not approve {1}, so run `ringclaw approval {0}` on the host")]
    NotEnrolled(String, Kind),
    #[error("spent-codes.json cannot be written; fix that on the host")]
    Unsaved,
}

impl Approvals {
    pub(crate) fn takes_codes(&self) -> bool {
        self.factor.enrolment().is_some()
    }

    /// Spends the codes in one of the operator's posts.
    pub(crate) fn see(&self, post: Sighting<'_>) {
        if !SecondFactor::concerns(post) {
            return;
        }
        self.noting_lock(|| self.factor.see(post));
        let reused =
            Vec::from_iter(lock(&self.taken).extract_if(.., |it| self.factor.is_reused(&it.code)));
        for Taken { by, .. } in reused {
            drop(self.apply(Event::Revoked { by: Some("a reused code") }));
            let text = "A code that has approved something is in a second post. Every grant, elevation \
                        and approved host is withdrawn, and what else it approved is done. If you did \
                        not write both, run `ringclaw logs challenge_approved` on the host.";
            self.tell(&by, Post::failure(text));
        }
    }

    /// Says at once what will be approved, and returns once that has happened or never will.
    pub(crate) async fn approve(&self, attempt: &Attempt, by: &Sender, voice: &Voice) -> Post {
        self.approve_after_wait(attempt, by, voice).await.unwrap_or_else(|why| {
            let reason = &why.to_string();
            self.audit.record(Record::CodeRefused { sender_id: &by.id, reason });
            Post::failure(format!("Nothing was approved: {reason}."))
        })
    }

    async fn approve_after_wait(
        &self,
        Attempt { ids, code }: &Attempt,
        by: &Sender,
        voice: &Voice,
    ) -> Result<Post, NotApproved> {
        let Arrival { post, way } = voice.arrival().ok_or(NotApproved::Late)?;
        let (claim, revokes) =
            (self.noting_lock(|| self.factor.claim(code, &post)), self.revoked());
        let (due, saved) = (clock::now().saturating_add(WAIT), self.factor.saved().await);
        claim?;
        saved.map_err(|_| NotApproved::Unsaved)?;
        let link = match way {
            Way::OnHost => None,
            Way::Live(link, age) if age >= SETTLING => Some(link),
            Way::Live(_, age) => {
                return Err(NotApproved::Unsettled(SETTLING - Duration::from_secs(age.as_secs())));
            }
            Way::Late => return Err(NotApproved::Late),
        };
        let named = ids.iter().map(|id| self.approvable(id)).collect::<Result<Vec<_>, _>>()?;
        let lines = String::from_iter(
            named.iter().map(|it| format!("\n`{}`: {}", it.id, code::span(&it.intent))),
        );
        let wait = duration::format(WAIT);
        voice.say(Post::plain(format!("Approving in {wait}, unless you send /deny:{lines}"))).await;

        while clock::now() < due {
            self.factor.holds(code, &post)?;
            clock::approach(Some(due)).await;
        }
        if let Some(link) = link
            && !link.has_held().await
        {
            return Err(NotApproved::Cut);
        }
        self.factor.holds(code, &post)?;
        (self.revoked() == revokes).then_some(()).ok_or(NotApproved::Revoked)?;
        ids.iter().try_for_each(|id| self.check_kind(id))?;
        self.note_taken(Taken { code: code.clone(), by: by.clone() });
        Ok(self.resolve_all(ids, Verdict::Approve, (&by.id, "code")).await)
    }

    /// `/deny`.
    pub(crate) async fn deny(&self, ids: &[String], by: &Sender) -> Post {
        self.resolve_all(ids, Verdict::Deny, (&by.id, "chat")).await
    }

    /// Every verdict is given before the first wait, so nothing can come between them.
    async fn resolve_all(&self, ids: &[String], verdict: Verdict, who: (&str, &str)) -> Post {
        let ended =
            futures_util::future::join_all(ids.iter().map(|id| self.resolve_as(id, verdict, who)))
                .await;
        let line = |(id, ended): (&String, &Result<Challenge, Unresolved>)| match ended {
            Ok(challenge) => format!("Challenge `{id}` {}.", challenge.status),
            Err(why) => format!("Challenge `{id}`: {why}."),
        };
        let text = Vec::from_iter(ids.iter().zip(&ended).map(line)).join("\n");
        Post { text, failure: ended.iter().any(Result::is_err) }
    }

    fn approvable(&self, id: &str) -> Result<Challenge, NotApproved> {
        self.check_kind(id)?;
        let pending = self.challenge(id).ok().filter(|it| it.status == Outcome::Pending);
        pending.ok_or_else(|| NotApproved::NotPending(id.into()))
    }

    fn check_kind(&self, id: &str) -> Result<(), NotApproved> {
        let kind = lock(&self.authority).kind(id).map(|kind| kind.name());
        let barred = kind.filter(|&kind| !self.factor.covers(kind));
        barred.map_or(Ok(()), |kind| Err(NotApproved::NotEnrolled(id.into(), kind)))
    }

    fn note_taken(&self, new: Taken) {
        let mut taken = lock(&self.taken);
        taken.insert(0, new);
        taken.truncate(MAX_TAKEN);
    }

    fn revoked(&self) -> u64 {
        self.revokes.load(Ordering::Relaxed)
    }

    fn noting_lock<T>(&self, step: impl FnOnce() -> T) -> T {
        let (was_locked, outcome) = (self.factor.is_locked(), step());
        if !was_locked && self.factor.is_locked() {
            self.audit.record(Record::FactorLocked);
        }
        outcome
    }
}

//! Which codes are spent, and whether the factor is locked. No I/O; the time comes with the codes.
//!
//! A thief may read and write the chat. So a code belongs to the first post that shows it, and is
//! void once a second one does: nothing tells which of the two was the operator's.

use ring::digest::{SHA256, digest};
use ringclaw_proxy::store::Versioned;
use serde::{Deserialize, Serialize};

use super::codes::{Age, Codes};
use crate::channels::Sighting;

const MAX_WRONG: usize = 5;
const MAX_REUSES: usize = 3;
const DAY: u64 = 24 * 60 * 60;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Ledger {
    /// The enrolment's, when the counts below began.
    epoch: String,
    pub(super) is_locked: bool,
    /// Each wrong code, and its post.
    wrong: Vec<(String, String)>,
    /// When each code was used again.
    reuses: Vec<u64>,
    spent: Vec<Spent>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Spent {
    code: String,
    at: u64,
    /// The posts that have shown it, in order.
    posts: Vec<String>,
    /// Of the first post's text. `None` once that has been edited.
    digest: Option<String>,
    /// Whether any of them has tried to approve with it.
    is_claimed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum BadCode {
    #[error("codes are locked, until you run `ringclaw approval unlock` on the host")]
    Locked,
    #[error(
        "that code is wrong, and {0} more will lock codes; if yours keep failing, check both clocks"
    )]
    Wrong(usize),
    #[error("that code has expired or was used; send the next one")]
    Expired,
    #[error(
        "that code is in two posts, so it counts in neither; send the next one. If you did not \
         write both, someone else is in your account"
    )]
    Reused,
    #[error("a code does not count in a post that was edited; send the next one in a new post")]
    Edited,
}

impl Versioned for Ledger {
    const VERSION: u32 = 1;
}

impl Ledger {
    /// A new epoch lifts the lock. What was spent stays so.
    pub(super) fn follow(&mut self, epoch: &str) {
        if self.epoch != epoch {
            let spent = std::mem::take(&mut self.spent);
            *self = Self { epoch: epoch.into(), spent, ..Self::default() };
        }
    }

    /// Spends each code in one of the operator's posts. Seeing the same post again changes nothing.
    pub(super) fn see(&mut self, codes: &Codes, Sighting { post, text, is_edited }: Sighting<'_>) {
        self.spent.retain(|it| codes.now < it.at.saturating_add(Codes::LIFE));
        let own = crate::hex(digest(&SHA256, text.as_bytes()).as_ref());
        for spent in self.spent.iter_mut().filter(|it| it.is_first(post)) {
            spent.digest.take_if(|it| *it != own);
        }
        for code in codes.within(text) {
            match self.spent.iter_mut().find(|it| it.code == code) {
                None => self.spent.push(Spent {
                    code: code.into(),
                    at: codes.now,
                    posts: vec![post.into()],
                    digest: (!is_edited).then(|| own.clone()),
                    is_claimed: false,
                }),
                Some(spent) if spent.posts.len() > MAX_REUSES => {}
                Some(spent) if spent.posts.iter().any(|it| it == post) => {}
                Some(spent) => {
                    spent.posts.push(post.into());
                    let count = usize::from(spent.is_claimed);
                    self.count_reuses(count, codes.now);
                }
            }
        }
    }

    /// Judges the code of an `/approve`, whose post has been seen.
    pub(super) fn claim(&mut self, codes: &Codes, code: &str, post: &str) -> Result<(), BadCode> {
        if self.is_locked {
            return Err(BadCode::Locked);
        }
        // A code that was wrong has been read too, and may only have come early.
        let age = codes.age(code).filter(|_| self.wrong.iter().all(|(wrong, _)| wrong != code));
        let Some(age) = age else { return Err(self.count_wrong(code, post)) };
        let spent = self.spent.iter_mut().find(|it| it.code == code).ok_or(BadCode::Expired)?;
        let was_claimed = std::mem::replace(&mut spent.is_claimed, true);
        let count = if was_claimed { 0 } else { spent.posts.len().saturating_sub(1) };
        self.count_reuses(count, codes.now);
        self.holds(code, post)?;
        if age == Age::Current && !was_claimed { Ok(()) } else { Err(BadCode::Expired) }
    }

    /// Whether a code still belongs to this post alone.
    pub(super) fn holds(&self, code: &str, post: &str) -> Result<(), BadCode> {
        match self.spent.iter().find(|it| it.code == code) {
            _ if self.is_locked => Err(BadCode::Locked),
            None => Err(BadCode::Expired),
            Some(spent) if spent.posts != [post] => Err(BadCode::Reused),
            Some(spent) if spent.digest.is_none() => Err(BadCode::Edited),
            Some(_) => Ok(()),
        }
    }

    pub(super) fn is_reused(&self, code: &str) -> bool {
        self.spent.iter().any(|it| it.code == code && it.posts.len() > 1)
    }

    fn count_reuses(&mut self, count: usize, now: u64) {
        self.reuses.retain(|at| now < at.saturating_add(DAY));
        self.reuses.extend(std::iter::repeat_n(now, count));
        self.reuses.truncate(MAX_REUSES);
        self.is_locked |= self.reuses.len() == MAX_REUSES;
    }

    /// Neither time nor a right code lowers this count, or a thief could guess on for ever.
    fn count_wrong(&mut self, code: &str, post: &str) -> BadCode {
        if self.wrong.iter().all(|(_, earlier)| earlier != post) {
            self.wrong.push((code.into(), post.into()));
        }
        let left = MAX_WRONG.saturating_sub(self.wrong.len());
        self.is_locked |= left == 0;
        if self.is_locked { BadCode::Locked } else { BadCode::Wrong(left) }
    }
}

impl Spent {
    fn is_first(&self, post: &str) -> bool {
        self.posts.first().is_some_and(|first| first == post)
    }
}

//! The care that every forge needs alike: lost answers, a head that moves, and who may write.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use ringclaw_proxy::clock;

use super::{Answer, Author, Check, Error, Forge, Proposal, PullRequest, Remark, State};
use crate::lock;

/// How long, and for how many people, it is remembered who may write.
const ACCESS_KEPT: Duration = Duration::from_secs(3 * 60);
const MAX_PEOPLE: usize = 1024;
/// How often a forge is asked whether it has worked out a merge, and how far apart.
const MAX_LOOKS: usize = 8;
const BETWEEN_LOOKS: Duration = Duration::from_secs(1);

pub(super) struct Careful<F> {
    forge: F,
    /// Whether each may write, and when that was learnt.
    access: Mutex<HashMap<Author, (bool, Duration)>>,
}

impl<F> Careful<F> {
    pub(super) fn new(forge: F) -> Self {
        Self { forge, access: Mutex::default() }
    }
}

impl<F: Forge> Forge for Careful<F> {
    fn find<'a>(&'a self, branch: &'a str) -> Answer<'a, Option<PullRequest>> {
        self.forge.find(branch)
    }

    fn get(&self, number: u64) -> Answer<'_, PullRequest> {
        self.forge.get(number)
    }

    fn create<'a>(&'a self, proposal: &'a Proposal) -> Answer<'a, PullRequest> {
        Box::pin(async move {
            match self.forge.create(proposal).await {
                // A refusal may mean that an earlier try has opened it.
                Err(error @ (Error::Unreachable(_) | Error::Refused(_))) => {
                    self.find(&proposal.branch).await.ok().flatten().ok_or(error)
                }
                outcome => outcome,
            }
        })
    }

    fn update<'a>(&'a self, old: &'a PullRequest, new: &'a Proposal) -> Answer<'a, PullRequest> {
        self.forge.update(old, new)
    }

    fn checks<'a>(&'a self, of: &'a PullRequest) -> Answer<'a, Vec<Check>> {
        self.forge.checks(of)
    }

    fn log<'a>(&'a self, of: &'a Check) -> Answer<'a, Option<String>> {
        self.forge.log(of)
    }

    fn remarks<'a>(&'a self, on: &'a PullRequest) -> Answer<'a, Vec<Remark>> {
        self.forge.remarks(on)
    }

    fn may_write<'a>(&'a self, author: &'a Author) -> Answer<'a, bool> {
        Box::pin(async move {
            if author.id == Author::NOBODY {
                return Ok(false);
            }
            let now = clock::now();
            lock(&self.access).retain(|_, (_, at)| now.saturating_sub(*at) < ACCESS_KEPT);
            if let Some(&(may, _)) = lock(&self.access).get(author) {
                return Ok(may);
            }
            let may = self.forge.may_write(author).await?;
            let mut access = lock(&self.access);
            if access.len() < MAX_PEOPLE {
                access.insert(author.clone(), (may, now));
            }
            Ok(may)
        })
    }

    fn merge<'a>(&'a self, what: &'a PullRequest) -> Answer<'a, ()> {
        Box::pin(async move {
            if let Some(outcome) = foregone(what, &self.get(what.number).await?) {
                return outcome;
            }
            match self.forge.merge(what).await {
                Err(error @ (Error::Unreachable(_) | Error::Refused(_))) => {
                    let now = self.get(what.number).await.ok();
                    now.and_then(|now| foregone(what, &now)).unwrap_or(Err(error))
                }
                outcome => outcome,
            }
        })
    }
}

/// The outcome of merging `wanted`, if the way that it is `now` settles that.
fn foregone(wanted: &PullRequest, now: &PullRequest) -> Option<Result<(), Error>> {
    let why = match now.state {
        _ if now.head != wanted.head => return Some(Err(Error::HeadMoved)),
        State::Merged => return Some(Ok(())),
        State::Closed => "is closed; open it again on the forge",
        State::Open if now.base != wanted.base => "has another base now; send /merge again",
        State::Open if now.is_draft => "is a draft; send /pr to mark it ready",
        State::Open if now.conflicts => "conflicts with its base; resolve that first",
        State::Open => return None,
    };
    Some(Err(Error::Refused(format!("the pull request {why}"))))
}

/// Looks again while the forge is still working something out. It gives the last look either way.
pub(super) async fn patiently<T, Look: Future<Output = Result<T, Error>>>(
    look: impl Fn() -> Look,
    is_worked_out: impl Fn(&T) -> bool,
) -> Result<T, Error> {
    for _ in 1..MAX_LOOKS {
        let seen = look().await?;
        if is_worked_out(&seen) {
            return Ok(seen);
        }
        tokio::time::sleep(BETWEEN_LOOKS).await;
    }
    look().await
}

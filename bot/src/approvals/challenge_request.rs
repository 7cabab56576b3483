//! The one way to issue a challenge, show it to the operator, and withdraw it if that fails.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use ringclaw_proxy::clock;
use ringclaw_proxy::secrets;

use super::Approvals;
use crate::authority::{Challenge, ChallengeKind, Declined, Event, Outcome};
use crate::channels::{Channel, Chat, Standing, Voice};
use crate::identity::Sender;
use crate::lock;
use crate::words::duration;

/// What the host is to be asked.
pub(crate) struct ChallengeRequest {
    pub(crate) kind: ChallengeKind,
    /// One line for `ringclaw approval` and the audit log.
    pub(crate) intent: String,
    /// What `ringclaw approval show` adds to it.
    pub(crate) details: Option<String>,
}

/// A challenge that the operator has yet to see. Nobody may approve what the operator was never
/// shown, so dropping this withdraws it.
#[must_use]
pub(crate) struct Issued {
    approvals: Arc<Approvals>,
    id: String,
    requester: String,
    ending: String,
    ttl: Duration,
    takes_code: bool,
    shown: bool,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum NotAsked {
    #[error("there is no operator to tell; add a Private App with `ringclaw setup`")]
    NoOperator,
    #[error(transparent)]
    Declined(#[from] Declined),
    #[error("no id could be made for the challenge: {0}")]
    NoId(io::Error),
    #[error("the operator could not be asked; try again shortly")]
    Unshown(#[source] io::Error),
}

impl Approvals {
    /// The future gives the outcome, or `None` if the challenge was withdrawn.
    pub(crate) fn issue_awaited(
        self: &Arc<Self>,
        request: ChallengeRequest,
    ) -> Result<(Issued, impl Future<Output = Option<Outcome>> + use<>), NotAsked> {
        let (tell, verdict) = tokio::sync::oneshot::channel();
        let issued = self.issue(request, |ended: &Challenge| _ = tell.send(ended.status))?;
        Ok((issued, async { verdict.await.ok() }))
    }

    /// `sequel` is called with the verdict or at the expiry, and must not wait for anything.
    pub(crate) fn issue(
        self: &Arc<Self>,
        ChallengeRequest { kind, intent, details }: ChallengeRequest,
        sequel: impl FnOnce(&Challenge) + Send + 'static,
    ) -> Result<Issued, NotAsked> {
        let id = secrets::random::<6>().map_err(NotAsked::NoId)?;
        let challenge = Challenge::new(id.clone(), intent, kind.person(), details);
        let (ttl, takes_code) = (kind.ttl(), self.factor.covers(kind.name()));
        let mut authority = lock(&self.authority);
        let (asked, is_stranger) = (challenge.clone(), matches!(kind, ChallengeKind::Admission(_)));
        let effects =
            authority.handle(Event::Asked { challenge, kind: kind.into() }, clock::now())?;
        lock(&self.sequels).insert(id.clone(), Box::new(sequel));
        drop(self.carry_out(authority, effects));
        // A stranger's prompt has a look-up of its own, and no stranger may cause two.
        let requester = if is_stranger { asked } else { self.named(asked) }.requester();
        Ok(Issued {
            approvals: Arc::clone(self),
            id,
            requester,
            ending: String::new(),
            ttl,
            takes_code,
            shown: false,
        })
    }
}

impl Issued {
    pub(crate) fn id(&self) -> &str {
        &self.id
    }

    /// Who asks, for the prompt.
    pub(crate) fn requester(&self) -> &str {
        &self.requester
    }

    pub(crate) fn takes_code(&self) -> bool {
        self.takes_code
    }

    /// Adds words to the prompt's last line.
    pub(crate) fn ending(mut self, words: String) -> Self {
        self.ending = words;
        self
    }

    /// `description` has the lines that say who asks for what, and with which effect.
    pub(crate) async fn show(mut self, to: &Voice, description: &str) -> Result<(), NotAsked> {
        let (Self { id, ending, .. }, ttl) = (&self, duration::format(self.ttl));
        let by_code = match self.takes_code {
            false => String::new(),
            true if self.approvals.factor.is_locked() => {
                "Codes are locked, until you run `ringclaw approval unlock` there.\n\n".into()
            }
            true => format!(
                "Or send here, with a code from your authenticator app:\n  \
                 /approve {id} CODE\n  \
                 /deny {id}\n\n"
            ),
        };
        let tail = format!(
            "\n\nRun on the host:\n  \
             ringclaw approval {id}        (approve)\n  \
             ringclaw approval deny {id}   (deny)\n\n\
             {by_code}Expires in {ttl}.{ending}",
        );
        let head = format!("Pending approval (challenge `{id}`).\n");
        let posted = to.challenge([&head, description, &tail]).await;
        let waits =
            self.approvals.challenge(id).is_ok_and(|found| found.status == Outcome::Pending);
        self.shown = posted.is_ok();
        match posted {
            Err(error) if waits => {
                tracing::warn!(%error, "post not delivered");
                Err(NotAsked::Unshown(error))
            }
            // The host may have answered meanwhile, and then the post no longer matters.
            _ => Ok(()),
        }
    }
}

impl Drop for Issued {
    fn drop(&mut self) {
        if !self.shown {
            drop(self.approvals.apply(Event::Unshown { id: &self.id }));
        }
    }
}

pub(crate) fn operator_chat(channel: &dyn Channel) -> Result<Chat, NotAsked> {
    channel.operator_chat().ok_or(NotAsked::NoOperator)
}

/// Returns the chat in which this sender's challenges are shown. An operator in a direct chat sees
/// them there.
pub(crate) fn approver(channel: &dyn Channel, sender: &Sender) -> Result<Chat, NotAsked> {
    let standing = lock(channel.trust()).hears(&sender.id, &sender.chat);
    match standing {
        Some(Standing::Operator) if sender.chat.direct => Ok(sender.chat.clone()),
        _ => operator_chat(channel),
    }
}

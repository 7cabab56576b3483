//! What a challenge can ask for, and how many of each kind may wait.

use std::mem::discriminant;
use std::time::Duration;

use super::challenges::TTL;
use crate::identity::{Sender, Session};
use crate::second_factor::Kind;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum ChallengeKind {
    /// Full access for every owner's session.
    Grant { requester: Sender, ttl: Duration },
    /// Any command on the host, for one session.
    Elevation(Session),
    /// One command on the host.
    HostCommand(Session),
    /// Access to this destination from one session's sandbox.
    Network(Session, String),
    /// A guest's post to another chat, or an owner's in the operator's name.
    Action(Sender),
    /// A stranger's admission as a guest.
    Admission(Knock),
    /// One commit's push, and perhaps its pull request.
    Push(Session),
    /// The merge of one commit of a session's pull request.
    Merge(Session),
}

/// A stranger's mention of the bot. It holds none of the message's text, so an approval cannot run
/// that message.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Knock {
    pub(crate) channel: &'static str,
    pub(crate) chat: String,
    pub(crate) user: String,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum NoRoom {
    #[error("{limit} {what} already wait for the host; resolve some with `ringclaw approval`")]
    ForThisKind { limit: usize, what: &'static str },
    #[error("{limit} of yours already wait for the host; try again later")]
    ForThisPerson { limit: usize },
}

/// Each kind of challenge has its own quota, so no kind can crowd out another. Only the operator
/// requests a grant, so nobody else can use up that quota.
struct Quota {
    what: &'static str,
    in_all: usize,
    /// The limit for one person, across all the chats of a channel.
    each_person: usize,
}

impl ChallengeKind {
    fn quota(&self) -> Quota {
        let (what, in_all, each_person) = match self {
            Self::Grant { .. } => ("requests for full access", 32, 32),
            Self::Elevation(_) => ("requests for elevation", 32, 8),
            Self::HostCommand(_) => ("host commands", 8, 8),
            Self::Network(..) => ("new hosts", 32, 8),
            Self::Action(_) => ("actions", 8, 2),
            Self::Admission(_) => ("strangers", 16, 16),
            Self::Push(_) => ("pushes", 32, 16),
            Self::Merge(_) => ("merges", 32, 16),
        };
        Quota { what, in_all, each_person }
    }

    /// How long it waits. A host can still be approved after its connection has given up.
    pub(crate) fn ttl(&self) -> Duration {
        if matches!(self, Self::Network(..)) { Duration::from_secs(30 * 60) } else { TTL }
    }

    /// Its name among those for which a second factor is enrolled.
    pub(crate) fn name(&self) -> Kind {
        match self {
            Self::Grant { .. } | Self::Elevation(_) => Kind::Grants,
            Self::HostCommand(_) => Kind::Commands,
            Self::Network(..) => Kind::Hosts,
            Self::Action(_) => Kind::Actions,
            Self::Admission(_) => Kind::Guests,
            Self::Push(_) => Kind::Push,
            Self::Merge(_) => Kind::Merge,
        }
    }

    /// Whether it takes the place of an equal one that still waits.
    pub(super) fn replaces_its_like(&self) -> bool {
        matches!(self, Self::Elevation(_) | Self::Network(..) | Self::Push(_) | Self::Merge(_))
    }

    pub(super) fn fits_beside<'a>(
        &self,
        waiting: impl Iterator<Item = &'a Self>,
    ) -> Result<(), NoRoom> {
        let Quota { what, in_all, each_person } = self.quota();
        let alike: Vec<_> =
            waiting.filter(|kind| discriminant(*kind) == discriminant(self)).collect();
        if alike.len() >= in_all {
            Err(NoRoom::ForThisKind { limit: in_all, what })
        } else if alike.iter().filter(|kind| kind.person() == self.person()).count() >= each_person
        {
            Err(NoRoom::ForThisPerson { limit: each_person })
        } else {
            Ok(())
        }
    }

    /// Returns `None` for a stranger.
    pub(super) fn sender(&self) -> Option<&Sender> {
        match self {
            Self::Grant { requester: sender, .. } | Self::Action(sender) => Some(sender),
            Self::Elevation(of)
            | Self::HostCommand(of)
            | Self::Network(of, _)
            | Self::Push(of)
            | Self::Merge(of) => Some(&of.sender),
            Self::Admission(_) => None,
        }
    }

    /// The requester's channel, and their id on it.
    pub(crate) fn person(&self) -> (&'static str, &str) {
        match self {
            Self::Grant { requester: Sender { channel, id, .. }, .. }
            | Self::Action(Sender { channel, id, .. })
            | Self::Admission(Knock { channel, user: id, .. }) => (*channel, id),
            Self::Elevation(of)
            | Self::HostCommand(of)
            | Self::Network(of, _)
            | Self::Push(of)
            | Self::Merge(of) => (of.sender.channel, &of.sender.id),
        }
    }
}

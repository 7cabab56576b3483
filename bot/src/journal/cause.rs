//! Who caused a post of the bot's. An agent repeats what it is told, so its post is theirs.

use ringclaw_proxy::{Caller, SessionId};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Cause {
    /// Their standing at the time.
    pub(crate) caller: Caller,
    /// The host has no id.
    pub(crate) person: Option<String>,
    /// The session that the post speaks for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) session: Option<SessionId>,
}

impl Cause {
    pub(crate) const HOST: Self = Self { caller: Caller::Operator, person: None, session: None };

    /// Whether the post may be quoted to this reader's agent: it is their own, or it comes from
    /// someone who is trusted more.
    pub(crate) fn is_quotable_to(&self, reader: &Self) -> bool {
        let is_own = self.person.is_none() || self.person == reader.person;
        self.caller > reader.caller || (self.caller == reader.caller && is_own)
    }
}

#[test]
fn a_post_is_never_quoted_upwards_or_to_a_peer() {
    use Caller::{Guest, Operator, Owner};
    let of = |caller, person: &str| Cause { caller, person: Some(person.into()), session: None };
    for (cause, reader, is_quotable) in [
        (of(Guest, "a"), of(Guest, "a"), true),
        (of(Guest, "a"), of(Owner, "a"), false),
        (of(Owner, "a"), of(Owner, "b"), false),
        (of(Owner, "a"), of(Operator, "b"), false),
        (of(Operator, "a"), of(Owner, "b"), true),
        (Cause::HOST, of(Operator, "b"), true),
    ] {
        assert_eq!(cause.is_quotable_to(&reader), is_quotable, "{cause:?} to {reader:?}");
    }
}

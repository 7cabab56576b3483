//! The name of a session, such as `agent:NAME:main`.

use std::fmt;

/// Names a session in the audit log, and decides whether `sandbox.mode: "non-main"` confines it.
///
/// Any text is a key. One that is not in a form that we write is never the main session's.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SessionKey(String);

/// The kind of chat that a session serves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChatKind {
    Direct,
    Group,
    /// A session that reads a chat's history for one turn.
    Summary,
}

impl SessionKey {
    /// The operator's direct chat, or an editor's session.
    pub fn main(agent: &str) -> Self {
        Self::named(agent, "main")
    }

    /// `agent:AGENT:REST`.
    pub fn named(agent: &str, rest: &str) -> Self {
        Self(format!("agent:{agent}:{rest}"))
    }

    /// One sender's session in one chat.
    pub fn in_chat(agent: &str, channel: &str, kind: ChatKind, chat: &str, sender: &str) -> Self {
        let kind = match kind {
            ChatKind::Direct => "direct",
            ChatKind::Group => "group",
            ChatKind::Summary => "summary",
        };
        Self::named(agent, &format!("{channel}:{kind}:{chat}:{sender}"))
    }

    /// The session of one thread, within one that [`Self::in_chat`] made.
    pub fn in_thread(&self, thread: &str) -> Self {
        Self(format!("{self}:thread:{thread}"))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The agent that the key names, if it names one.
    pub fn agent(&self) -> Option<&str> {
        self.split().map(|(agent, _)| agent)
    }

    /// What follows `agent:NAME:`, or the whole of a key that names no agent.
    pub fn rest(&self) -> &str {
        self.split().map_or(&self.0, |(_, rest)| rest)
    }

    /// With no `agent`, the main session of any agent counts.
    pub(crate) fn is_main_of(&self, agent: Option<&str>) -> bool {
        let is_theirs = self.agent().zip(agent).is_none_or(|(a, b)| a.eq_ignore_ascii_case(b));
        self.rest() == "main" && is_theirs
    }

    /// The channel and the sender of a key that [`Self::in_chat`] made.
    pub fn sender(&self) -> Option<(&str, &str)> {
        match self.split()?.1.split(':').collect::<Vec<_>>()[..] {
            [channel, _, _, sender] | [channel, _, _, sender, "thread", _] => {
                Some((channel, sender))
            }
            _ => None,
        }
    }

    /// The chat of such a key, and whether it is direct.
    pub fn chat(&self) -> Option<(&str, bool)> {
        let mut parts = self.sender().and(self.split())?.1.split(':').skip(1);
        let kind = parts.next()?;
        Some((parts.next()?, kind == "direct"))
    }

    fn split(&self) -> Option<(&str, &str)> {
        self.0.strip_prefix("agent:")?.split_once(':')
    }
}

impl From<&str> for SessionKey {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl fmt::Display for SessionKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[test]
fn only_an_agents_own_main_key_is_main() {
    let in_chat = SessionKey::in_chat("a", "local", ChatKind::Group, "main", "main");
    assert_eq!((in_chat.agent(), in_chat.sender()), (Some("a"), Some(("local", "main"))));
    for (key, is_main) in [
        ("main", true),
        ("agent:A:main", true),
        ("agent:b:main", false),
        ("agent:a:main:x", false),
        ("x:a:main", false),
        (in_chat.as_str(), false),
    ] {
        assert_eq!(SessionKey::from(key).is_main_of(Some("a")), is_main, "{key}");
    }
}

//! A session's number, and its key, such as `agent:NAME:main`. Only this file takes a key apart.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The number of one of the bot's sessions. It never changes, and is never used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SessionId(pub u64);

/// Says where a session is. It names the session in logs, and `sandbox.mode: "non-main"` reads it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SessionKey {
    /// Only a key that was typed by hand can lack one.
    pub agent: Option<String>,
    pub place: Place,
    /// Every session in a place has this, except for the first.
    pub number: Option<SessionId>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Place {
    /// The operator's direct chat, or an editor.
    Main,
    Chat(ChatPlace),
    /// Any other text that was given as a key.
    Named(String),
}

/// One sender's place in one chat.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ChatPlace {
    pub channel: String,
    pub kind: ChatKind,
    pub chat: String,
    pub sender: String,
    /// Set where each thread has a session of its own.
    pub thread: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ChatKind {
    Direct,
    Group,
    /// The session reads a chat's history for one turn.
    Summary,
}

impl SessionKey {
    /// The key of the first session in a place.
    pub fn new(agent: &str, place: Place) -> Self {
        Self { agent: Some(agent.into()), place, number: None }
    }

    pub fn main(agent: &str) -> Self {
        Self::new(agent, Place::Main)
    }

    pub fn named(agent: &str, name: &str) -> Self {
        Self::new(agent, Place::Named(name.into()))
    }

    /// The key that all sessions of this agent and place have in common.
    pub fn unnumbered(&self) -> Self {
        Self { number: None, ..self.clone() }
    }

    pub fn chat(&self) -> Option<&ChatPlace> {
        if let Place::Chat(place) = &self.place { Some(place) } else { None }
    }

    /// Whether the text starts as a key does, and stops before the place.
    pub fn is_cut_short(&self) -> bool {
        self.agent.is_none()
            && matches!(&self.place, Place::Named(text) if text.starts_with("agent:"))
    }

    fn parse(agent: Option<&str>, rest: &str) -> Option<Self> {
        let parts: Vec<_> = rest.split(':').collect();
        let (place, after) = match parts.as_slice() {
            [channel, kind, chat, sender, after @ ..] => {
                let kind = ChatKind::ALL.into_iter().find(|known| known.word() == *kind)?;
                let (thread, after) = match after {
                    ["thread", thread, after @ ..] => (Some(thread.to_string()), after),
                    _ => (None, after),
                };
                let [channel, chat, sender] = [channel, chat, sender].map(ToString::to_string);
                (Place::Chat(ChatPlace { channel, kind, chat, sender, thread }), after)
            }
            ["main", after @ ..] => (Place::Main, after),
            _ => return None,
        };
        let number = after.first().and_then(|number| number.parse().ok()).map(SessionId);
        Some(Self { agent: agent.map(Into::into), place, number })
    }
}

impl ChatKind {
    const ALL: [Self; 3] = [Self::Direct, Self::Group, Self::Summary];

    fn word(self) -> &'static str {
        match self {
            Self::Direct => "direct",
            Self::Group => "group",
            Self::Summary => "summary",
        }
    }
}

/// Any text is a key, and prints as it was given.
impl From<&str> for SessionKey {
    fn from(text: &str) -> Self {
        let named = text.strip_prefix("agent:").and_then(|rest| rest.split_once(':'));
        let (agent, rest) = named.map_or((None, text), |(agent, rest)| (Some(agent), rest));
        Self::parse(agent, rest).filter(|key| key.to_string() == text).unwrap_or_else(|| Self {
            agent: agent.map(Into::into),
            place: Place::Named(rest.into()),
            number: None,
        })
    }
}

impl fmt::Display for SessionKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.agent.iter().try_for_each(|agent| write!(f, "agent:{agent}:"))?;
        match &self.place {
            Place::Main => f.write_str("main")?,
            Place::Named(name) => f.write_str(name)?,
            Place::Chat(ChatPlace { channel, kind, chat, sender, thread }) => {
                write!(f, "{channel}:{}:{chat}:{sender}", kind.word())?;
                thread.iter().try_for_each(|thread| write!(f, ":thread:{thread}"))?;
            }
        }
        self.number.iter().try_for_each(|number| write!(f, ":{number}"))
    }
}

impl fmt::Display for SessionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[test]
fn a_key_prints_as_it_was_typed_and_has_only_the_fields_that_it_spells_out() {
    for (text, sender, number) in [
        ("agent:a:main:7", None, Some(7)),
        ("agent:a:main:07", None, None),
        ("agent:a:main:7:8", None, None),
        ("agent:a:local:group:main:main", Some("main"), None),
        ("agent:a:local:group:1:2:thread:3:4", Some("2"), Some(4)),
        ("agent:a:local:group:1:2:thread", None, None),
        ("agent:", None, None),
    ] {
        let key = SessionKey::from(text);
        assert_eq!(key.to_string(), text);
        assert_eq!(key.chat().map(|place| &*place.sender), sender, "{text}");
        assert_eq!(key.number, number.map(SessionId), "{text}");
    }
}

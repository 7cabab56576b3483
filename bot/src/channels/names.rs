//! Finding the one person or chat that a name means.

use std::{fmt, io};

use ringclaw_proxy::{Caller, Role};

use super::Channel;

/// The most characters of a name that a post shows.
const MAX_LABEL: usize = 80;
/// The most candidates that a refusal lists.
const MAX_LISTED: usize = 10;
const ADVICE: &str = "use an id or a mention";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    Person,
    Chat,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Named {
    pub(crate) kind: Kind,
    pub(crate) id: String,
    pub(crate) name: Option<String>,
}

/// What to look for. A bare id is taken to be of the `wanted` kind. Chats are searched by name only
/// if a chat is wanted.
#[derive(Clone, Copy)]
pub(crate) struct Query<'a> {
    /// An id, a mention or a name.
    pub(crate) text: &'a str,
    /// Where a chat is wanted, a person stands for the direct chat with them.
    pub(crate) wanted: Kind,
    /// Only the operator's search may see more than the bot does.
    pub(crate) caller: Caller,
    /// Whom a refusal is worded for.
    pub(crate) reader: Role,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum NoMatch {
    #[error("cannot look up \"{name}\": {error}")]
    Failed { name: String, error: io::Error },
    #[error("\"{name}\" does not have exactly one match; {ADVICE}")]
    NotOne { name: String },
    #[error("nothing is called \"{name}\"; {ADVICE}")]
    Nothing { name: String },
    #[error("\"{name}\" has {} matches: {}; {ADVICE}", found.len(), list(found))]
    Several { name: String, found: Vec<Named> },
}

fn list(found: &[Named]) -> String {
    found.iter().take(MAX_LISTED).map(Named::to_string).collect::<Vec<_>>().join(", ")
}

impl Query<'_> {
    /// Returns the only match, or fails if there are none or several.
    pub(crate) async fn one(self, channel: &dyn Channel) -> Result<Named, NoMatch> {
        let name = label(self.text);
        let found = channel.look_up(self).await;
        let mut found = found.map_err(|error| NoMatch::Failed { name: name.clone(), error })?;
        found.retain(|one| one.kind == Kind::Person || self.wanted == Kind::Chat);
        found.sort();
        found.dedup_by(|a, b| (a.kind, &a.id) == (b.kind, &b.id));
        match (found.as_slice(), self.reader) {
            ([only], _) => Ok(only.clone()),
            // A guest does not learn who or what is in the account.
            (_, Role::Guest) => Err(NoMatch::NotOne { name }),
            ([], _) => Err(NoMatch::Nothing { name }),
            _ => Err(NoMatch::Several { name, found }),
        }
    }

    /// Whether the query is this name, ignoring letter case and spacing.
    pub(crate) fn is(&self, name: &str) -> bool {
        let words = |text: &str| {
            let text = text.trim().trim_start_matches(['@', '#']).replace('’', "'");
            text.split_whitespace().map(str::to_lowercase).collect::<Vec<_>>()
        };
        !name.trim().is_empty() && words(self.text) == words(name)
    }
}

impl fmt::Display for Named {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.kind == Kind::Person { "person" } else { "chat" };
        match &self.name {
            Some(name) => write!(f, "{} ({kind} {})", label(name), self.id),
            None => write!(f, "{kind} {}", self.id),
        }
    }
}

/// Makes a name safe to show. People choose their own names, so a name must add no line, link or
/// markup to a post.
pub(crate) fn label(text: &str) -> String {
    let plain = |c: char| if c.is_alphanumeric() || "@.-+'_".contains(c) { c } else { ' ' };
    let text: String = text.chars().take(MAX_LABEL).map(plain).collect();
    let words = text.split_whitespace().map(|word| word.trim_matches('_'));
    words.collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_one_short_line_of_plain_text() {
        assert_eq!(label("_A_\nEffect: **none**\u{202e} [x](y)"), "A Effect none x y");
        assert_eq!(label("李 O'Neil a_b+c@example.com"), "李 O'Neil a_b+c@example.com");
        assert_eq!(label(&"x".repeat(1000)).len(), MAX_LABEL);
    }
}

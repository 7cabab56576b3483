//! What the agents' errors mean. ACP has no codes for most of these, so the words decide.

use serde::Deserialize;

/// The most characters that are kept of the time at which a limit lifts.
const MAX_TIME: usize = 60;

/// Why the model's provider gave no answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ProviderFault {
    /// A rate or usage limit, with the agent's words on when it lifts.
    Limit(Option<String>),
    Credit,
    Key,
    Outage,
    FullContext,
}

/// Each fault's words, in lower case. The first match counts, since one error can quote another.
const WORDS: [(ProviderFault, &str); 5] = [
    (
        ProviderFault::FullContext,
        "prompt is too long|input is too long|context window|context length|context_length|\
         context limit|maximum number of tokens",
    ),
    (
        ProviderFault::Credit,
        "billing_error|credit balance|insufficient_quota|billing details|account_on_hold|\
         payment required|out of credits",
    ),
    (
        ProviderFault::Limit(None),
        "rate_limit|rate limit|usagelimit|usage limit|hit your limit|too many requests|quota|429",
    ),
    (
        ProviderFault::Key,
        "authentication_|cloud_credential_error|api key|api-key|api_key|unauthorized|401|403",
    ),
    (
        ProviderFault::Outage,
        "server_error|overloaded|high demand|at capacity|connection error|connection failed|\
         unable to connect|stream disconnected|error sending request|request timed out|\
         internal server error|500|502|503|504|529",
    ),
];

impl ProviderFault {
    pub fn of(error: &str) -> Option<Self> {
        let lower = error.to_ascii_lowercase();
        // A status counts only as a word of its own, and not within a port, a path or an id.
        let has = |phrase: &str| match phrase.starts_with(|c: char| c.is_ascii_digit()) {
            true => lower.split(' ').any(|word| word.trim_matches([':', ',', '(', ')']) == phrase),
            false => lower.contains(phrase),
        };
        match WORDS.into_iter().find(|(_, phrases)| phrases.split('|').any(has))?.0 {
            Self::Limit(_) => Some(Self::Limit(lifts(error, &lower))),
            fault => Some(fault),
        }
    }
}

/// Finds words such as "resets 3pm (UTC)". They are cut at the first sign that no time has.
fn lifts(error: &str, lower: &str) -> Option<String> {
    let starts = ["try again at ", "try again in ", "resets ", "reset at ", "retry in "];
    let start = starts.into_iter().find_map(|words| lower.find(words))?;
    let sentence = error.get(start..)?.split(". ").next()?.split(": ").next()?;
    let fits = |c: &char| c.is_ascii_alphanumeric() || " .,:/_+-()".contains(*c);
    let time: String = sentence.chars().take_while(fits).take(MAX_TIME).collect();
    Some(time.trim_end_matches([' ', '.', ',']).into())
}

/// Whether an agent's refusal to restore a session says that it has no such session.
pub fn says_session_is_gone(error: &str) -> bool {
    let lower = error.to_ascii_lowercase();
    let has = |phrases: &str| phrases.split('|').any(|phrase| lower.contains(phrase));
    has("no rollout found|no conversation found|no previous sessions|invalid session identifier")
        || (has("session|thread") && has("not found|no such session|unknown session"))
}

/// The `_meta` of a session's update. Codex ends most failed turns as if they had finished, with
/// the error as their last text, and only this tells them from an answer.
#[derive(Default, Deserialize)]
pub struct TurnHealth {
    codex: Option<Thread>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Thread {
    thread_status: Status,
}

#[derive(Deserialize)]
struct Status {
    r#type: String,
}

impl TurnHealth {
    pub fn has_failed(&self) -> bool {
        self.codex.as_ref().is_some_and(|it| it.thread_status.r#type == "systemError")
    }
}

#[cfg(test)]
mod tests {
    use super::ProviderFault::{Credit, FullContext, Key, Limit, Outage};
    use super::*;

    #[test]
    fn an_errors_words_say_what_failed() {
        let until = |time: &str| Some(Limit(Some(time.into())));
        for (error, fault) in [
            ("API Error: Request rejected (429) · Slow down", Some(Limit(None))),
            ("exceeded retry limit, last status: 429 Too Many Requests", Some(Limit(None))),
            (
                "You’ve hit your usage limit. Try again at Jan 1st, 2100 12:00 AM.",
                until("Try again at Jan 1st, 2100 12:00 AM"),
            ),
            ("You've hit your limit · resets 3pm (UTC): rate_limit", until("resets 3pm (UTC)")),
            ("Rate limit. Try again in 1.5s. [x](y)", until("Try again in 1.5s")),
            ("Internal error: Credit balance is too low", Some(Credit)),
            ("unexpected status 403 Forbidden", Some(Key)),
            ("unexpected status 529 <unknown status code>: Overloaded", Some(Outage)),
            ("Prompt is too long · compaction failed: API Error: 529", Some(FullContext)),
            ("Codex ran out of room in the model's context window.", Some(FullContext)),
            ("cannot read /srv/429/a at 127.0.0.1:50312", None),
        ] {
            assert_eq!(ProviderFault::of(error), fault, "{error}");
        }
    }

    #[test]
    fn only_a_missing_session_is_gone() {
        assert!(says_session_is_gone("Internal error: no rollout found for thread id 1"));
        assert!(says_session_is_gone("Session not found: 1"));
        assert!(!says_session_is_gone("Internal error: git: command not found"));
        assert!(!says_session_is_gone("The session could not start: 529 Overloaded"));
    }
}

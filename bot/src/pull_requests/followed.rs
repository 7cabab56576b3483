//! What a session keeps of its pull request, and what is news against that. No I/O.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::channels::Chat;
use crate::forges::{Check, CheckResult, PullRequest, Remark, RemarkKind, State};
use crate::words::code::span;

/// The most checks or people that a sentence names.
const MAX_NAMED: usize = 5;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Followed {
    pub(crate) number: u64,
    pub(crate) url: String,
    /// The address of the remote whose number that is.
    pub(crate) remote: String,
    pub(crate) reader: Reader,
    pub(crate) state: State,
    pub(crate) is_draft: bool,
    pub(crate) conflicts: bool,
    /// A commit, and how its checks stood.
    pub(crate) checks: Option<(String, CheckResult)>,
    /// Whether the last review with a verdict approved.
    pub(crate) is_approved: Option<bool>,
    /// The forge's revision when the remarks were last read, and their ids.
    pub(crate) revision: String,
    pub(crate) heard: Vec<String>,
    /// The ids of the remarks that `/fix` has given to the agent.
    pub(crate) given: Vec<String>,
    /// The digest of the title and the body, as we last wrote them.
    pub(crate) written: Option<String>,
}

/// Who hears the news, and where.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Reader {
    pub(crate) channel: String,
    pub(crate) chat: Chat,
    pub(crate) id: String,
    /// The first post of the thread in which they last asked about it.
    pub(crate) thread: Option<String>,
}

/// What the forge says now.
pub(crate) struct Look {
    pub(crate) pull_request: PullRequest,
    pub(crate) checks: Vec<Check>,
    /// The new remarks of those who may write.
    pub(crate) remarks: Vec<Remark>,
    /// The ids of all new remarks that were judged, and whether no other is left.
    pub(crate) heard: Vec<String>,
    pub(crate) has_heard_all: bool,
}

impl Followed {
    pub(crate) fn new(of: &PullRequest, remote: String, reader: Reader) -> Self {
        let (checks, is_approved, revision, heard, given, written) = Default::default();
        let PullRequest { number, url, state, is_draft, .. } = of.clone();
        Self {
            number,
            url,
            remote,
            reader,
            state,
            is_draft,
            conflicts: false,
            checks,
            is_approved,
            revision,
            heard,
            given,
            written,
        }
    }

    /// Takes in a look, and gives a sentence for each piece of news.
    pub(crate) fn absorb(&mut self, look: Look) -> Vec<String> {
        let Look { pull_request: now, checks, remarks, heard, has_heard_all } = look;
        if now.state != State::Open {
            let is_news = self.state == State::Open;
            self.end(now.state);
            let how = if now.state == State::Merged {
                "It is merged."
            } else {
                "It was closed without a merge."
            };
            return Vec::from_iter(is_news.then(|| how.into()));
        }
        let mut news = Vec::new();
        let result = checks.iter().map(|it| it.result).max().map(|it| (now.head.clone(), it));
        if result != self.checks && result.as_ref().is_some_and(|it| it.1 != CheckResult::Running) {
            news.push(checks_in_words(&checks));
        }
        news.extend((!remarks.is_empty()).then(|| reviews_in_words(&remarks)));
        if now.conflicts && !self.conflicts {
            news.push(format!("It conflicts with {}.", span(&now.base)));
        }
        let verdict = remarks.iter().rfind(|it| it.kind != RemarkKind::Comment);
        self.is_approved = verdict.map(|it| it.kind == RemarkKind::Approval).or(self.is_approved);
        (self.checks, self.conflicts, self.is_draft) = (result, now.conflicts, now.is_draft);
        self.heard.extend(heard);
        if has_heard_all {
            self.revision = now.revision;
        }
        let needs_work = self.conflicts
            || checks.iter().any(|it| it.result == CheckResult::Failed)
            || remarks.iter().any(|it| it.kind != RemarkKind::Approval);
        news.extend(
            (needs_work && !news.is_empty()).then(|| "/fix gives that to the agent.".into()),
        );
        news
    }

    pub(crate) fn end(&mut self, state: State) {
        (self.state, self.heard, self.given) = (state, Vec::new(), Vec::new());
    }

    /// A few words, for a list of sessions.
    pub(crate) fn standing(&self) -> String {
        let checks = self.checks.as_ref().map(|(_, result)| match result {
            CheckResult::Passed => "checks passed",
            CheckResult::Failed => "checks failed",
            CheckResult::Running => "checks running",
        });
        let review = self.is_approved.map(|yes| if yes { "approved" } else { "changes requested" });
        let open = if self.is_draft { "draft" } else { "open" };
        match self.state {
            State::Merged => "merged".into(),
            State::Closed => "closed".into(),
            State::Open => {
                let all = [Some(open), checks, review, self.conflicts.then_some("conflicts")];
                Vec::from_iter(all.into_iter().flatten()).join(", ")
            }
        }
    }
}

pub(crate) fn checks_in_words(checks: &[Check]) -> String {
    let with = |result| {
        Vec::from_iter(checks.iter().filter(|it| it.result == result).map(|it| span(&it.name)))
    };
    let groups =
        [("Failed checks", CheckResult::Failed), ("Checks still running", CheckResult::Running)];
    let groups = groups.map(|(words, result)| (words, with(result)));
    let groups = groups
        .iter()
        .filter(|it| !it.1.is_empty())
        .map(|(words, names)| format!("{words}: {}.", some(names)));
    match Vec::from_iter(groups).join(" ") {
        _ if checks.is_empty() => "It has no checks.".into(),
        words if words.is_empty() => format!("Its checks have passed ({}).", checks.len()),
        words => words,
    }
}

/// Says where each person stands, and none of their words.
pub(crate) fn reviews_in_words(remarks: &[Remark]) -> String {
    let mut people = BTreeMap::new();
    for Remark { author, kind, is_settled, .. } in remarks {
        let stand = people.entry(&author.name).or_insert("commented");
        match kind {
            RemarkKind::Approval if !is_settled => *stand = "approved",
            RemarkKind::RequestForChanges if !is_settled => *stand = "requested changes",
            _ => {}
        }
    }
    let people =
        Vec::from_iter(people.iter().map(|(name, stand)| format!("{} {stand}", span(name))));
    if people.is_empty() {
        "It has no reviews.".into()
    } else {
        format!("Reviews: {}.", some(&people))
    }
}

fn some(names: &[String]) -> String {
    let (named, rest) = names.split_at(names.len().min(MAX_NAMED));
    let rest = (!rest.is_empty()).then(|| format!(", and {} more", rest.len()));
    named.join(", ") + &rest.unwrap_or_default()
}

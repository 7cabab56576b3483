//! What the bot still owes each chat. There is no I/O and no clock here: the state is the sum of
//! the [`Change`]s, so reading them back after a crash gives the same state.

use std::collections::{BTreeMap, HashSet, VecDeque};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::cause::Cause;

/// How long delivery of a letter is retried.
const KEPT_FOR: SignedDuration = SignedDuration::from_hours(24);
/// How many posts are remembered as dealt with.
pub(super) const MAX_KNOWN: usize = 10_000;
const EXPIRED: &str = "A reply could not be delivered for a day, so the rest of it was dropped.";

/// Names an entry. Ids also put letters in order.
pub(crate) type Id = u64;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Address {
    pub(crate) chat: String,
    /// The channel's name for a kind of thread, and the thread's id.
    pub(crate) thread: Option<(String, String)>,
    /// The sender whose message is answered.
    pub(crate) reader: Option<String>,
}

/// How far an admitted message has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Stage {
    #[default]
    Received,
    Queued,
    Running,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Placeholder {
    #[default]
    None,
    /// The placeholder was requested after this time, and the call got no answer.
    InDoubt(Timestamp),
    Posted(String),
}

/// A post in the chat service, with the time that the service gave it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Mark {
    pub(crate) post: String,
    pub(crate) at: Timestamp,
    /// Only a post of the bot's has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) cause: Option<Cause>,
}

/// Text that is to be posted, in parts that each fit a post.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Letter {
    pub(crate) order: Id,
    pub(crate) written: Timestamp,
    pub(crate) parts: VecDeque<String>,
    /// Whether to make a new post and remove the placeholder, instead of editing the placeholder.
    pub(crate) anew: bool,
}

/// An admitted message that waits for its outcome, or a letter that waits to be posted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    pub(crate) to: Address,
    /// The message's first words.
    excerpt: String,
    pub(crate) stage: Stage,
    pub(crate) cause: Option<Cause>,
    pub(crate) placeholder: Placeholder,
    pub(crate) letter: Option<Letter>,
    /// The next part may have been posted, after this time.
    pub(crate) in_doubt: Option<Timestamp>,
    /// Whether the next part is a notice that replaces a part which could not be posted.
    pub(crate) replaced: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Change {
    Opened {
        to: Address,
        excerpt: String,
        answers: Vec<Mark>,
        letter: Option<Letter>,
    },
    Reached(Stage),
    /// The entry's posts have this cause from now on.
    Caused(Option<Cause>),
    Shown(Placeholder),
    /// The message's outcome. Only the first counts.
    Answered(Letter),
    Tried(Timestamp),
    /// The next part needs no more work. It became this post, if it made one.
    Sent(Option<Mark>),
    Replaced(String),
    Expired(Timestamp),
    Closed,
    /// This post has been dealt with, or is the bot's own and accounted for.
    Known(Mark),
    /// Every message from before this time has had its answer or notice.
    SettledUntil(Timestamp),
}

#[derive(Default)]
pub(crate) struct Ledger {
    pub(super) entries: BTreeMap<Id, Entry>,
    pub(super) known: VecDeque<Mark>,
    known_ids: HashSet<String>,
    pub(crate) settled_until: Option<Timestamp>,
    /// The latest time that the service has named. Our own clock may be far from its.
    pub(crate) newest: Timestamp,
}

impl Address {
    /// Each reader in a chat has a queue, so that none waits for another's letters.
    pub(crate) fn queue(&self) -> (&str, Option<&str>) {
        (&self.chat, self.reader.as_deref())
    }
}

impl Change {
    pub(super) fn marks(&self) -> &[Mark] {
        match self {
            Self::Opened { answers, .. } => answers,
            Self::Sent(mark) => mark.as_slice(),
            _ => &[],
        }
    }
}

impl Ledger {
    pub(super) fn apply(&mut self, id: Id, change: Change) {
        change.marks().iter().for_each(|mark| self.learn(mark.clone()));
        match change {
            Change::Opened { to, excerpt, letter, .. } => {
                let (stage, cause, placeholder, in_doubt, replaced) = Default::default();
                let entry =
                    Entry { to, excerpt, stage, cause, placeholder, letter, in_doubt, replaced };
                self.entries.insert(id, entry);
            }
            Change::Closed => drop(self.entries.remove(&id)),
            Change::Known(mark) => self.learn(mark),
            Change::SettledUntil(at) => {
                self.settled_until = self.settled_until.max(Some(at));
                self.newest = self.newest.max(at);
            }
            change => self.entries.get_mut(&id).into_iter().for_each(|entry| entry.apply(&change)),
        }
    }

    pub(crate) fn entry(&self, id: Id) -> Option<&Entry> {
        self.entries.get(&id)
    }

    /// Returns the entry, if its message has no outcome yet.
    pub(crate) fn unanswered(&self, id: Id) -> Option<&Entry> {
        self.entry(id).filter(|entry| entry.letter.is_none())
    }

    pub(crate) fn knows(&self, post: &str) -> bool {
        self.known_ids.contains(post)
    }

    /// Who caused a post of the bot's, if that is still known.
    pub(crate) fn cause_of(&self, post: &str) -> Option<&Cause> {
        self.known.iter().rfind(|mark| mark.post == post)?.cause.as_ref()
    }

    /// When each post was made that is known to be the bot's.
    pub(crate) fn times_of_replies(&self) -> impl Iterator<Item = Timestamp> {
        self.known.iter().filter(|mark| mark.cause.is_some()).map(|mark| mark.at)
    }

    pub(crate) fn letters(&self) -> impl Iterator<Item = (Id, &Entry, &Letter)> {
        self.entries.iter().filter_map(|(id, entry)| Some((*id, entry, entry.letter.as_ref()?)))
    }

    /// Returns the reader's oldest letter in this chat, so that letters leave in the order in which
    /// they were written.
    pub(crate) fn next_for(&self, to: &Address) -> Option<Id> {
        let waiting = self.letters().filter(|(_, entry, _)| entry.to.queue() == to.queue());
        waiting.min_by_key(|(.., letter)| letter.order).map(|(id, ..)| id)
    }

    /// Returns a notice for each message that an earlier run admitted and left without an outcome.
    pub(crate) fn interrupted(&self) -> Vec<(Id, String)> {
        let open = self.entries.iter().filter(|(_, entry)| entry.letter.is_none());
        open.map(|(id, entry)| (*id, entry.interruption())).collect()
    }

    fn learn(&mut self, mark: Mark) {
        self.newest = self.newest.max(mark.at);
        if self.known_ids.insert(mark.post.clone()) {
            self.known.push_back(mark);
        }
        if self.known.len() > MAX_KNOWN
            && let Some(Mark { post, at, .. }) = self.known.pop_front()
        {
            // A forgotten message must not pass for one that was missed.
            self.known_ids.remove(&post);
            let after = at.checked_add(SignedDuration::from_millis(1)).ok();
            self.settled_until = self.settled_until.max(after);
        }
    }
}

impl Entry {
    /// Returns the change that gives up a letter which is too old. The notice that replaces it is
    /// also tried for a day.
    pub(crate) fn expiry(&self, now: Timestamp) -> Option<Change> {
        let letter = self.letter.as_ref()?;
        (now.duration_since(letter.written) > KEPT_FOR).then(|| match letter.parts.front() {
            Some(part) if part != EXPIRED => Change::Expired(now),
            _ => Change::Closed,
        })
    }

    fn apply(&mut self, change: &Change) {
        match (change, &mut self.letter) {
            (Change::Reached(stage), _) => self.stage = *stage,
            (Change::Caused(cause), _) => self.cause.clone_from(cause),
            (Change::Shown(placeholder), _) => self.placeholder = placeholder.clone(),
            (Change::Answered(letter), None) => self.letter = Some(letter.clone()),
            (Change::Tried(after), _) => self.in_doubt = self.in_doubt.or(Some(*after)),
            (Change::Sent(_), Some(letter)) => {
                letter.parts.pop_front();
                (self.in_doubt, self.replaced) = (None, false);
                if !letter.anew {
                    self.placeholder = Placeholder::None;
                }
            }
            (Change::Replaced(notice), Some(letter)) => {
                letter.parts.pop_front();
                letter.parts.push_front(notice.clone());
                (self.in_doubt, self.replaced) = (None, true);
            }
            (Change::Expired(now), Some(letter)) => {
                (letter.written, letter.parts) = (*now, [EXPIRED.into()].into());
                (self.in_doubt, self.replaced) = (None, true);
            }
            _ => {}
        }
    }

    pub(crate) fn interruption(&self) -> String {
        let message = &self.excerpt;
        match self.stage {
            Stage::Queued => format!(
                "Not run: the bot stopped while “{message}” waited its turn. Send it again if you \
                 still want it."
            ),
            Stage::Received | Stage::Running => format!(
                "Interrupted: the bot stopped while it worked on “{message}”. Some of the work may \
                 be done, and it will not be run again."
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn letter(order: Id, text: &str) -> Letter {
        Letter { order, written: Timestamp::UNIX_EPOCH, parts: [text.into()].into(), anew: false }
    }

    fn to(chat: &str) -> Address {
        Address { chat: chat.into(), thread: None, reader: None }
    }

    fn with_two_messages() -> Ledger {
        let mut ledger = Ledger::default();
        for id in [1, 2] {
            let (to, excerpt) = (to("c"), format!("m{id}"));
            ledger.apply(id, Change::Opened { to, excerpt, answers: Vec::new(), letter: None });
        }
        ledger
    }

    #[test]
    fn only_the_first_outcome_counts_and_letters_leave_as_written() {
        let mut ledger = with_two_messages();
        ledger.apply(2, Change::Answered(letter(3, "first")));
        ledger.apply(2, Change::Answered(letter(4, "second")));
        assert_eq!(ledger.entries[&2].letter, Some(letter(3, "first")));
        assert!(matches!(&ledger.interrupted()[..], [(1, text)] if text.contains("“m1”")));
        ledger.apply(1, Change::Answered(letter(5, "later")));
        assert_eq!((ledger.next_for(&to("c")), ledger.next_for(&to("d"))), (Some(2), None));
    }

    #[test]
    fn a_letter_is_tried_for_a_day_and_the_notice_of_that_for_another() {
        let mut ledger = with_two_messages();
        ledger.apply(1, Change::Answered(letter(3, "reply")));
        let hour = |hours| Timestamp::UNIX_EPOCH + SignedDuration::from_hours(hours);
        assert!(ledger.entries[&1].expiry(hour(24)).is_none());
        ledger.apply(1, ledger.entries[&1].expiry(hour(25)).unwrap());
        assert_eq!(ledger.entries[&1].letter.as_ref().unwrap().parts, [EXPIRED]);
        assert!(ledger.entries[&1].expiry(hour(49)).is_none());
        assert!(matches!(ledger.entries[&1].expiry(hour(50)), Some(Change::Closed)));
    }

    #[test]
    fn a_forgotten_post_lies_before_what_is_settled() {
        let mut ledger = Ledger::default();
        for number in 0..=MAX_KNOWN {
            let at = Timestamp::from_second(number as i64).unwrap();
            ledger.apply(0, Change::Known(Mark { post: number.to_string(), at, cause: None }));
        }
        assert!(!ledger.knows("0") && ledger.knows("1"));
        assert_eq!(ledger.settled_until, Timestamp::from_millisecond(1).ok());
    }
}

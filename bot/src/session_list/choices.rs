//! What a person has chosen in a conversation. A restart must not undo it, since much of it narrows.

use std::collections::HashMap;

use ringclaw_proxy::Ask;
use serde::{Deserialize, Serialize};

use super::{MAX_SESSIONS, SessionList};
use crate::authority::elevations::Exec;
use crate::identity::{ConversationId, Session};
use crate::lock;

const UNSAVED: &str = " This could not be saved, so a restart would undo it. The log says why.";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Choices {
    pub(crate) ask: Ask,
    pub(crate) exec: Exec,
    pub(crate) model: Option<String>,
    pub(crate) mode: Option<String>,
}

impl SessionList {
    pub(crate) fn choices(&self, of: &Session) -> Choices {
        let (id, records) = (of.conversation_id(), lock(&self.records));
        records.choices.iter().find(|it| it.0 == id).map(|it| it.1.clone()).unwrap_or_default()
    }

    /// Makes the change at once. The future waits for the disk, and gives a sentence to add to the
    /// answer, which is empty if all went well.
    pub(crate) fn choose<F: FnOnce(&mut Choices)>(
        &self,
        of: &Session,
        change: F,
    ) -> impl Future<Output = &'static str> + use<F> {
        let (id, mut records) = (of.conversation_id(), lock(&self.records));
        let all = &mut records.choices;
        let old = all.extract_if(.., |it| it.0 == id).next().map(|it| it.1).unwrap_or_default();
        let mut new = old.clone();
        change(&mut new);
        let is_changed = new != old;
        all.drain(..all.len().saturating_sub(MAX_SESSIONS - 1));
        all.extend((new != Choices::default()).then_some((id, new)));
        let saved = is_changed.then(|| self.file.save(&records));
        async {
            match saved {
                Some(saved) => saved.await.map_or(UNSAVED, |()| ""),
                None => "",
            }
        }
    }

    pub(crate) fn execs(&self) -> HashMap<ConversationId, Exec> {
        lock(&self.records).choices.iter().map(|(id, choices)| (id.clone(), choices.exec)).collect()
    }
}

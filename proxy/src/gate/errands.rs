//! A turn's two edges, at which its prompt and its answer wait for the turn hooks.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::{FromAgent, Gate, Peer};
use crate::turn_hooks::Told;
use crate::wire::{Frame, Id, Refusal};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Edge {
    /// It has the start of the request.
    BeforeTurn(String),
    AfterTurn,
}

/// What waits for the turn hooks, which do their errands in order.
pub(super) struct Errand {
    session: String,
    /// The agent's answer to a prompt. With none, the session's next prompt waits.
    answer: Option<(Id, String)>,
    /// Whether the prompt that waited for it was cancelled.
    is_cancelled: bool,
}

/// What has become of the prompt for which the turn hooks work.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum HeldPrompt {
    /// It says whether its session was loaded, and so has had turns before.
    Waits { is_restored: bool },
    /// No owner waits any more.
    Gone,
}

/// Whether the turn hooks have prepared for a session's next prompt.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Readiness {
    #[default]
    Unprepared,
    Preparing,
    Prepared,
}

impl Gate {
    /// Says whether a prompt has to wait. It is judged only afterwards, under the ceiling of that time.
    pub(super) fn holds_prompt(&mut self, id: &str, frame: &Frame<'_>) -> Result<bool, Refusal> {
        let session = self.sessions.get_mut(id).filter(|session| session.permits().is_some());
        let Some(session) = session.filter(|_| self.rules.has_turn_hooks) else { return Ok(false) };
        if std::mem::take(&mut session.readiness) == Readiness::Prepared {
            return Ok(false);
        }
        session.held.put_first(frame.id.clone(), frame.line)?;
        session.readiness = Readiness::Preparing;
        self.errands.push_back(Errand { session: id.into(), answer: None, is_cancelled: false });
        self.out.errands.push(Edge::BeforeTurn(request_in(frame)));
        Ok(true)
    }

    /// Puts the hooks' notes before a prompt. An agent knows a command of its own only at the very
    /// start, so they wait for a prompt that is none.
    pub(super) fn with_notes<'a>(
        &mut self,
        id: &str,
        frame: &Frame<'a>,
    ) -> Result<Cow<'a, str>, Refusal> {
        let session = self.sessions.get_mut(id).filter(|session| !session.notes.is_empty());
        let Some(session) = session.filter(|_| !request_in(frame).starts_with('/')) else {
            return Ok(frame.line.into());
        };
        let notes =
            json!({"type": "text", "text": std::mem::take(&mut session.notes).join("\n") + "\n\n"});
        let noted = frame.edit(|params| {
            params
                .get_mut("prompt")
                .and_then(Value::as_array_mut)
                .into_iter()
                .for_each(|it| it.insert(0, notes.clone()));
            Ok(())
        });
        noted.map(Cow::from)
    }

    pub(super) fn hold_answer(&mut self, session: String, request: Id, line: &str) {
        self.errands.push_back(Errand {
            session,
            answer: Some((request, line.into())),
            is_cancelled: false,
        });
        self.out.errands.push(Edge::AfterTurn);
    }

    /// The turn hooks have done the oldest errand.
    pub(crate) fn errand_done(&mut self, mut outcome: Result<Told, Refusal>) {
        let Some(Errand { session: id, answer, .. }) = self.errands.pop_front() else { return };
        for notice in outcome.iter().flat_map(|told| &told.sender) {
            let text = match answer {
                Some(_) => format!("\n\nRingClaw: {notice}"),
                None => format!("RingClaw: {notice}\n\n"),
            };
            let update = json!({"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}});
            self.out.client.notify("session/update", &json!({"sessionId": id, "update": update}));
        }
        if let Some((_, line)) = answer {
            return self.out.client.forward(&line);
        }
        let Some(session) = self.sessions.get_mut(&id) else { return };
        session.notes.extend(outcome.iter_mut().flat_map(|told| told.agent.drain(..)));
        if let Err(refusal) = outcome {
            session
                .held
                .remove_prompts()
                .iter()
                .for_each(|id| self.out.client.refuse(id, &refusal));
        }
        // A prompt that was cancelled meanwhile leaves nothing prepared for the next one.
        let has_prompt = session.held.has_prompt();
        session.readiness = if has_prompt { Readiness::Prepared } else { Readiness::Unprepared };
        self.steer(&id);
    }

    pub(super) fn cancel_errands(&mut self, session: &str) {
        let theirs = self.errands.iter_mut().filter(|errand| errand.session == session);
        theirs.for_each(|errand| errand.is_cancelled = true);
    }

    /// Tells the client how far the oldest errand has come.
    pub(crate) fn show_errand(&mut self, update: Option<Value>) -> HeldPrompt {
        let Some(Errand { session: id, is_cancelled, .. }) = self.errands.front() else {
            return HeldPrompt::Gone;
        };
        let Some(session) = self.sessions.get(id).filter(|session| session.may_ask()) else {
            return HeldPrompt::Gone;
        };
        if let Some(update) = update {
            self.out.client.notify("session/update", &json!({"sessionId": id, "update": update}));
        }
        match !is_cancelled && session.held.has_prompt() {
            true => HeldPrompt::Waits { is_restored: session.loaded },
            false => HeldPrompt::Gone,
        }
    }

    /// Sends the keeper a request of the turn hooks.
    pub(crate) fn ask_keeper(
        &mut self,
        method: &'static str,
        params: &Value,
        reply: oneshot::Sender<Result<Value, Refusal>>,
    ) {
        let request = self.own_id();
        self.out.keeper.request(&request, method, params);
        self.from_agent.insert(request, (Peer::Keeper, FromAgent::Run(reply)));
    }

    /// An answer whose errand was not done must not pass for one that was.
    pub(super) fn refuse_held_answers(&mut self, refusal: &Refusal) {
        for (request, _) in self.errands.drain(..).filter_map(|errand| errand.answer) {
            self.out.client.refuse(&request, refusal);
        }
    }
}

/// The start of the sender's own words. The bot puts its briefing before them, and its notes after.
fn request_in(frame: &Frame<'_>) -> String {
    #[derive(Default, Deserialize)]
    struct Prompt {
        prompt: Vec<Block>,
    }
    #[derive(Deserialize)]
    struct Block {
        text: Option<String>,
    }
    let texts = frame
        .params::<Prompt>()
        .unwrap_or_default()
        .prompt
        .into_iter()
        .filter_map(|block| block.text);
    let own = texts.rev().find(|text| !text.starts_with("[RingClaw") && !text.trim().is_empty());
    own.unwrap_or_default().chars().take(1000).collect()
}

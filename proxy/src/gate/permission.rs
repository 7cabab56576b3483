//! `session/request_permission`: which questions reach the client, and which answers the agent.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::approved::Deed;
use super::calls::{Call, Described};
use super::session_grant::grant_label;
use super::{FromAgent, Gate, Peer};
use crate::Permits;
use crate::audit::Kind;
use crate::policy::Ask;
use crate::profile::conventions::{enters_plan_mode, leaves_plan_mode};
use crate::wire::{Exact, Frame, Id, Refusal};

/// Options in one question.
const MAX_OPTIONS: usize = 64;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Asked<'a> {
    #[serde(borrow)]
    tool_call: Exact<Described<'a>>,
    options: Vec<Exact<Offer>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Offer {
    option_id: String,
    kind: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Answer {
    outcome: Exact<Outcome>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Outcome {
    outcome: String,
    option_id: String,
}

/// What choosing an option does.
#[derive(Clone)]
enum Effect {
    Rejects,
    Allows,
    Switches(String),
    /// It switches to the full-access mode, by starting a grant.
    Grants(String),
    /// It switches to a mode that we cannot name, and which may therefore be any.
    SwitchesBlindly,
}

/// A question that the client has yet to answer.
pub(super) struct PermissionRequest {
    session: String,
    options: Vec<(String, Effect)>,
    /// The id of its `reject_once` option.
    reject: Option<String>,
    /// What a yes lets the agent have done for it, if that needs one.
    deed: Option<Deed>,
    /// What the audit log says was asked for.
    target: String,
}

impl Gate {
    pub(super) fn ask_permission(
        &mut self,
        request: &Id,
        frame: &Frame<'_>,
    ) -> Result<(), Refusal> {
        let Asked { tool_call, options } = frame.params()?;
        if options.len() > MAX_OPTIONS {
            return Err(Refusal::params(format!("a question may have {MAX_OPTIONS} options")));
        }
        let id = &*self.session_of(frame);
        let options: Vec<Offer> = options.into_iter().map(|offer| offer.0).collect();
        // An id that two options share could be read as either.
        let is_unique = |offer: &&Offer| {
            options.iter().filter(|other| other.option_id == offer.option_id).count() == 1
        };
        let reject = options.iter().filter(is_unique).find(|offer| offer.kind == "reject_once");
        let reject = reject.map(|offer| offer.option_id.clone());

        let call = self.note_call(frame, &tool_call.0);
        if self.require_standing(frame).and_then(|()| self.require_tools_of(id, &call)).is_err() {
            self.out.agent.answer(request, &rejection(reject));
            return Ok(());
        }
        let effects = options
            .iter()
            .filter(is_unique)
            .map(|offer| (offer.option_id.clone(), self.effect(id, &call, offer)));
        let (mut offered, above): (Vec<_>, Vec<_>) =
            effects.partition(|(_, effect)| self.permits_effect(id, effect));
        let is_kind = |option: &str, kind: &str| {
            options.iter().any(|offer| offer.option_id == option && offer.kind == kind)
        };
        // A client that approves by itself picks the first yes, so that one must not start a grant.
        let may_grant =
            leaves_plan(&call) && offered.iter().any(|(option, _)| is_kind(option, "allow_once"));
        let grant = above.into_iter().find_map(|(option, effect)| match effect {
            Effect::Switches(mode) if may_grant && is_kind(&option, "allow_always") => {
                Some((self.grant_on_offer(id, &mode)?, option, mode))
            }
            _ => None,
        });
        let only_reads = self.only_reads(id);
        if offered.len() == options.len() && !only_reads {
            self.out.client.forward(frame.line);
        } else if offered.is_empty() {
            self.out.agent.answer(request, &rejection(reject));
            return Ok(());
        } else {
            let is_offered = |option: &Value| {
                offered
                    .iter()
                    .any(|(id, _)| option.get("optionId").is_some_and(|other| other == id))
            };
            self.out.client.forward(&frame.edit(|params| {
                if let Some(Value::Array(options)) = params.get_mut("options") {
                    options.retain(is_offered);
                    options.extend(grant.iter().map(|(ttl, option, _)| {
                        json!({"optionId": option, "name": grant_label(*ttl), "kind": "allow_always"})
                    }));
                }
                if only_reads {
                    mark_restricted(params);
                }
                Ok(())
            })?);
        }
        offered.extend(grant.map(|(_, option, mode)| (option, Effect::Grants(mode))));
        // A yes that the client may have given by itself covers nothing.
        let is_shown =
            Ask::needed_for("", call.name.as_deref().unwrap_or_default()) == Ask::Commands;
        let deed = tool_call.0.deed().filter(|deed| match deed {
            Deed::Run(_) => is_shown && self.asks_before_commands(id),
            Deed::Write(_) => is_shown && only_reads,
        });
        let (session, target) = (id.into(), call.description());
        let question = PermissionRequest { session, options: offered, reject, deed, target };
        self.from_agent.insert(request.clone(), (Peer::Client, FromAgent::Permission(question)));
        Ok(())
    }

    fn effect(&self, id: &str, call: &Call, offer: &Offer) -> Effect {
        let offered = self.sessions.get(id).map(|session| session.mode.modes().offered.as_slice());
        let named = offered.unwrap_or_default().iter().find(|mode| **mode == offer.option_id);
        let known =
            self.rules.profile.plan_exits.iter().find(|(option, _)| *option == offer.option_id);
        match (named, known) {
            (Some(mode), _) => Effect::Switches(mode.clone()),
            _ if offer.kind.starts_with("reject") => Effect::Rejects,
            _ if !leaves_plan(call) => Effect::Allows,
            (None, Some((_, mode))) => Effect::Switches((*mode).into()),
            (None, None) => Effect::SwitchesBlindly,
        }
    }

    fn permits_effect(&self, id: &str, effect: &Effect) -> bool {
        match effect {
            Effect::Rejects => true,
            _ if !self.permits(id).is_some_and(Permits::may_ask_client) => false,
            Effect::Allows => true,
            Effect::Switches(mode) => self.permit_mode(id, mode).is_ok(),
            Effect::Grants(mode) => {
                self.grant_on_offer(id, mode).is_some() || self.permit_mode(id, mode).is_ok()
            }
            Effect::SwitchesBlindly => self.sessions.get(id).is_some_and(|session| {
                session.mode.modes().offered.iter().all(|mode| self.permit_mode(id, mode).is_ok())
            }),
        }
    }

    /// The client's answer. It is judged again, since the ceiling may have fallen meanwhile.
    pub(super) fn answer_permission(
        &mut self,
        request: &Id,
        question: PermissionRequest,
        frame: &Frame<'_>,
    ) {
        let PermissionRequest { session, options, reject, deed, target } = question;
        let Outcome { outcome, option_id } =
            frame.outcome::<Answer>().unwrap_or_default().outcome.0;
        if frame.error.is_some() || (outcome == "cancelled" && option_id.is_empty()) {
            self.audit(&session, Kind::RequestRefused { target });
            return self.out.agent.forward(frame.line);
        }
        let chosen = options.into_iter().find(|(id, _)| outcome == "selected" && *id == option_id);
        let effect = chosen.map(|it| it.1).filter(|effect| self.permits_effect(&session, effect));
        if matches!(effect, None | Some(Effect::Rejects)) {
            self.audit(&session, Kind::RequestRefused { target });
        }
        match effect {
            None => self.out.agent.answer(request, &rejection(reject)),
            Some(effect) => {
                self.out.agent.forward(frame.line);
                if let (Effect::Allows, Some(deed), Some(session)) =
                    (&effect, deed, self.sessions.get_mut(&session))
                {
                    session.approved.add(deed);
                }
                if let Effect::Grants(mode) = &effect {
                    self.start_session_grant(&session, mode);
                }
                if let Effect::Switches(mode) | Effect::Grants(mode) = effect {
                    self.observe(&session, &mode);
                }
            }
        }
    }

    /// Answers a session's open questions ourselves, so that its turn can end.
    pub(super) fn withdraw_questions(&mut self, id: &str) {
        let is_open = |_: &Id, (_, asked): &mut (Peer, FromAgent)| match asked {
            FromAgent::Permission(question) => question.session == id,
            FromAgent::Consent(deferred) => deferred.session == id,
            _ => false,
        };
        for (request, (_, asked)) in Vec::from_iter(self.from_agent.extract_if(is_open)) {
            match asked {
                FromAgent::Consent(deferred) => self.settle_consent(deferred, None),
                FromAgent::Permission(PermissionRequest { target, .. }) => {
                    self.audit(id, Kind::RequestRefused { target });
                    self.out.agent.answer(&request, &rejection(None));
                }
                _ => {}
            }
        }
    }
}

/// The option that an answer selects, if any.
pub(super) fn chosen_option(answer: &Frame<'_>) -> Option<String> {
    let Outcome { outcome, option_id } = answer.outcome::<Answer>().ok()?.outcome.0;
    (outcome == "selected").then_some(option_id)
}

/// Tells a client that approves by itself that the session is meant to change nothing.
fn mark_restricted(params: &mut Map<String, Value>) {
    let mut meta = match params.remove("_meta") {
        Some(Value::Object(meta)) => meta,
        _ => Map::new(),
    };
    meta.insert("ringclaw".into(), json!({"restricted": true}));
    params.insert("_meta".into(), meta.into());
}

fn leaves_plan(call: &Call) -> bool {
    let name = call.name.as_deref().unwrap_or_default();
    (call.kind.as_deref() == Some("switch_mode") || leaves_plan_mode(name))
        && !enters_plan_mode(name)
}

fn rejection(option: Option<String>) -> Value {
    match option {
        Some(id) => json!({"outcome": {"outcome": "selected", "optionId": id}}),
        None => json!({"outcome": {"outcome": "cancelled"}}),
    }
}

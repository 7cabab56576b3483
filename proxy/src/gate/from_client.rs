//! The client's requests, and the agent's replies to them.

use serde::Deserialize;
use serde_json::{Value, json};

use super::method::ClientMethod;
use super::mode_machine::Change;
use super::steer::SET_WITHIN;
use super::{Gate, Passed, Peer, ToAgent, admit, guest};
use crate::audit::{GrantEnd, Kind, clip};
use crate::modes::Advert;
use crate::policy::{Ceiling, ClientTrust};
use crate::wire::{Frame, Id, Refusal};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Choice {
    mode_id: String,
    config_id: String,
    value: Value,
}

impl Gate {
    pub(super) fn client_call(&mut self, name: &str, frame: &Frame<'_>) -> Result<(), Refusal> {
        let method = ClientMethod::of(name, frame.id.is_some())?;
        admit(&self.to_agent, frame.id.as_ref())?;
        let id = frame.session.as_deref().unwrap_or_default();
        if let Some(session) =
            self.sessions.get_mut(id).filter(|session| session.makes_client_wait())
        {
            if method != ClientMethod::Cancel {
                return session.held.push(frame.id.clone(), frame.line);
            }
            for prompt in session.held.remove_prompts() {
                self.out.client.answer(&prompt, &json!({"stopReason": "cancelled"}));
            }
            self.cancel_errands(id);
        }

        if method == ClientMethod::Prompt {
            self.check_commands(id, frame)?;
            if self.holds_prompt(id, frame)? {
                return Ok(());
            }
        }

        let as_is = |asked| Ok((frame.line.into(), asked));
        let (line, asked) = match method {
            ClientMethod::Initialize => self.initialize(frame),
            ClientMethod::New | ClientMethod::Load | ClientMethod::Fork => {
                self.set_up(method, frame)
            }
            ClientMethod::Options => {
                self.check_other(method, frame).and_then(|()| self.ask_options(frame))
            }
            ClientMethod::Prompt => self.prompt(id, frame),
            ClientMethod::SetMode | ClientMethod::SetOption => self.choose(method, id, frame),
            ClientMethod::Close => as_is(ToAgent::Close(id.into())),
            ClientMethod::Cancel => {
                if self.is_elevated(id) {
                    self.end_host_commands("the turn was cancelled");
                }
                as_is(ToAgent::Other)
            }
            ClientMethod::List => self.check_other(method, frame).and_then(|()| self.list(frame)),
            ClientMethod::Harmless | ClientMethod::Other => {
                self.check_other(method, frame).and_then(|()| as_is(ToAgent::Other))
            }
        }?;
        self.out.agent.forward(&line);
        self.to_agent.extend(frame.id.clone().map(|request| (request, asked)));
        Ok(())
    }

    fn check_other(&self, method: ClientMethod, frame: &Frame<'_>) -> Result<(), Refusal> {
        let id = &*self.session_of(frame);
        let permits = match self.sessions.get(id) {
            Some(session) => session.permits().ok_or_else(|| self.unusable(id))?,
            None => &self.rules.permits,
        };
        // An agent's own methods can switch its mode or run a command.
        if method != ClientMethod::Harmless && permits.client != ClientTrust::AsSent {
            return Err(Refusal::role("a guest may only open sessions and send prompts"));
        }
        Ok(())
    }

    fn prompt<'a>(&mut self, id: &str, frame: &Frame<'a>) -> Passed<'a> {
        let line = match self.permits(id).ok_or_else(|| self.unusable(id))?.client {
            ClientTrust::WordsOnly => frame.edit(guest::words_only)?.into(),
            ClientTrust::AsSent => self.with_notes(id, frame)?,
        };
        let grant = self.grant_source(id);
        self.destinations.begin_turn();
        if let Some(session) = self.sessions.get_mut(id) {
            session.turns += 1;
            session.mode.begin_turn();
            self.out.audit(
                session,
                Kind::Turn { mode_id: session.mode.current().map(String::from), grant },
            );
        }
        Ok((line, ToAgent::Prompt(id.into())))
    }

    /// `session/set_mode` and `session/set_config_option`.
    fn choose<'a>(&mut self, method: ClientMethod, id: &str, frame: &Frame<'a>) -> Passed<'a> {
        let (session, permits) =
            self.sessions.get(id).zip(self.permits(id)).ok_or_else(|| self.unusable(id))?;
        let Choice { mode_id, config_id, value } = frame.params()?;
        let mode = if method == ClientMethod::SetMode {
            mode_id
        } else if config_id.eq_ignore_ascii_case("mode")
            || session.mode.modes().mode_options.contains(&config_id)
        {
            value.as_str().unwrap_or_default().into()
        } else if session.mode.options.raises(&config_id, &value) {
            return self.raise_option(id, &config_id, &value, frame);
        } else if permits.client == ClientTrust::AsSent
            || session.mode.modes().model_options.contains(&config_id)
        {
            return Ok((frame.line.into(), ToAgent::SetOption(id.into())));
        } else {
            return Err(Refusal::role("a guest may choose the model, and no other option"));
        };
        if let Err(refusal) = self.permit_choice(id, &mode) {
            return Err(self.deny_by_policy(id, frame, refusal));
        }
        if let Some(session) = self.sessions.get_mut(id).filter(|s| s.granted_until.is_some()) {
            session.mode.choose_by(&config_id);
        }
        let deadline = self.arm(SET_WITHIN);
        self.begin_change(id, Change::ByClient { deadline });
        Ok((frame.line.into(), ToAgent::SetMode { session: id.into(), mode }))
    }

    /// A choice that ends the agent's requests for permission is full access by another way.
    fn raise_option<'a>(
        &mut self,
        id: &str,
        option: &str,
        value: &Value,
        frame: &Frame<'a>,
    ) -> Passed<'a> {
        if self.ceiling(id) != Some(Ceiling::FullAccess) {
            let remedy = self.rules.permits.needs_a_grant();
            let why = format!(
                "that value of {:?} is above this session's ceiling: {remedy}",
                clip(option)
            );
            return Err(self.deny_by_policy(id, frame, Refusal::policy(why)));
        }
        self.sessions.get_mut(id).into_iter().for_each(|it| it.mode.options.raise(option, value));
        Ok((frame.line.into(), ToAgent::SetOption(id.into())))
    }

    pub(super) fn agent_reply(&mut self, frame: &Frame<'_>) {
        let Some((request, asked)) =
            frame.id.as_ref().and_then(|id| self.to_agent.remove_entry(id))
        else {
            return self.stray_reply(Peer::Agent, frame);
        };
        match asked {
            ToAgent::Initialize => return self.initialized(&request, frame),
            ToAgent::SetUp(set_up) => return self.opened(request, set_up, frame),
            ToAgent::Steer(id) => return self.steered(&id, frame),
            ToAgent::List(listing) => return self.listed(&request, listing, frame),
            ToAgent::SetMode { session: ref id, .. } | ToAgent::SetOption(ref id) => {
                let reply = self.for_client(id, frame);
                self.out.client.pass(&request, reply);
            }
            ToAgent::Prompt(ref id) if self.rules.has_turn_hooks => {
                self.hold_answer(id.clone(), request, frame.line)
            }
            _ => self.out.client.forward(frame.line),
        }
        match asked {
            ToAgent::Prompt(id) => self.end_turn(&id),
            ToAgent::SetMode { session, mode } => {
                let reported = frame.outcome::<Advert>().unwrap_or_default();
                self.observe_options(&session, &reported);
                let mode = reported.current().or(frame.error.is_none().then_some(&mode));
                self.client_changed(&session, mode);
            }
            // Another model may come with another mode.
            ToAgent::SetOption(id) => {
                let reported = frame.outcome::<Advert>().unwrap_or_default();
                self.observe_options(&id, &reported);
                reported.current().inspect(|mode| self.observe(&id, mode));
            }
            ToAgent::Close(id) if frame.error.is_none() => {
                self.forget_session_grant(&id, GrantEnd::SessionEnd);
                self.forget(&id);
            }
            _ => {}
        }
    }

    /// A reply that answers no request. Only a complaint about an unreadable one is passed on.
    pub(super) fn stray_reply(&mut self, from: Peer, frame: &Frame<'_>) {
        let complaint = frame.error.is_some() && frame.id == Some(Id::null());
        match from {
            Peer::Agent if complaint => self.out.client.forward(frame.line),
            Peer::Client if complaint => self.out.agent.forward(frame.line),
            _ => self.skip(from, &Refusal::invalid("it answers no request that is waiting")),
        }
    }
}

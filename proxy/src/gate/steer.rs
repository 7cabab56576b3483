//! Keeping each session in a mode that its ceiling permits.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::errands::Readiness;
use super::mode_machine::{Change, Need, Settled};
use super::session::Dropped;
use super::{Gate, Peer, ToAgent};
use crate::audit::{GrantEnd, Kind, clip};
use crate::modes::{Advert, Modes};
use crate::policy::Ceiling;
use crate::wire::{Frame, Refusal};

/// How long an agent has to confirm a session's first mode, or a raise. It may still be starting.
pub(super) const SET_WITHIN: Duration = Duration::from_secs(30);
/// How long it has to confirm a demotion, and then to end a dropped session's turn.
const DEMOTE_WITHIN: Duration = Duration::from_secs(5);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Options {
    config_options: Option<Value>,
}

impl Gate {
    /// Starts the change of mode that a session needs. If it needs none, the frames that waited are
    /// passed on.
    pub(super) fn steer(&mut self, id: &str) {
        self.follow_session_grant(id);
        let Some(session) = self.sessions.get(id).filter(|session| !session.mode.is_changing())
        else {
            return;
        };
        let Some(ceiling) = self.ceiling(id) else { return self.release(id) };
        match session.mode.need(ceiling, &self.rules.permits) {
            Need::Nothing => self.release(id),
            Need::Settle => {
                self.settle(id, ceiling);
                self.steer(id);
            }
            Need::Option(option, value) => self.lower_option(id, option, value),
            Need::Mode(mode) => self.set_mode(id, ceiling, mode),
            Need::Impossible if ceiling == Ceiling::Restricted => {
                let available_modes = session.mode.modes().offered.clone();
                self.audit(id, Kind::RestrictedModeUnsupportedNoMode { available_modes });
                self.turn_guest_away(id, "offers no read-only mode");
            }
            Need::Impossible => {
                let key = self.rules.permits.key("default_mode_id");
                let why = format!(
                    "the agent started in full access, and no other mode is known to be its default: name one in {key}"
                );
                self.drop_session(id, &Refusal::policy(why));
            }
        }
    }

    fn set_mode(&mut self, id: &str, ceiling: Ceiling, mode: String) {
        let (request, deadline) = (self.own_id(), self.arm(SET_WITHIN));
        match self.sessions.get(id).and_then(|session| session.mode.set_by()) {
            Some(option) => {
                let params = json!({"sessionId": id, "configId": option, "value": mode});
                self.out.agent.request(&request, "session/set_config_option", &params);
            }
            None => {
                let params = json!({"sessionId": id, "modeId": mode});
                self.out.agent.request(&request, "session/set_mode", &params);
            }
        }
        self.to_agent.insert(request.clone(), ToAgent::Steer(id.into()));
        self.begin_change(id, Change::ByUs { request, ceiling, mode, deadline });
    }

    fn lower_option(&mut self, id: &str, option: String, value: Value) {
        let (request, deadline) = (self.own_id(), self.arm(SET_WITHIN));
        let params = match value {
            Value::Bool(_) => {
                json!({"sessionId": id, "configId": option, "type": "boolean", "value": value})
            }
            _ => json!({"sessionId": id, "configId": option, "value": value}),
        };
        self.out.agent.request(&request, "session/set_config_option", &params);
        self.to_agent.insert(request.clone(), ToAgent::Steer(id.into()));
        self.begin_change(id, Change::Lowering { request, option, value, deadline });
    }

    /// The agent's reply to our request to turn an option off.
    fn lowered(&mut self, id: &str, option: &str, value: &Value, frame: &Frame<'_>) {
        let Some(session) = self.sessions.get_mut(id) else { return };
        let reported = frame.outcome::<Advert>();
        if let Ok(reported) = &reported {
            session.mode.options.set(option, value);
            session.mode.options.note(reported);
        }
        if session.mode.options.raised().is_some_and(|raised| raised.id == option) {
            let why = format!("the agent kept {:?} above the ceiling", clip(option));
            return self.drop_session(id, &Refusal::policy(why));
        }
        let all = frame.outcome::<Options>().unwrap_or_default().config_options;
        all.into_iter().for_each(|all| self.announce(id, &options_update(all)));
        self.steer(id);
    }

    /// Tells the client of a change that we have made.
    fn announce(&mut self, id: &str, update: &Value) {
        let notice = json!({"jsonrpc": "2.0", "method": "session/update", "params": {"sessionId": id, "update": update}});
        let notice = notice.to_string();
        if let Ok(notice) = reread(&notice).and_then(|it| self.for_client(id, &it)) {
            self.tell_client(id, &notice);
        }
    }

    pub(super) fn begin_change(&mut self, id: &str, change: Change) {
        if let Some(session) = self.sessions.get_mut(id) {
            session.mode.begin(change);
        }
    }

    /// The agent's reply to our request for a mode.
    pub(super) fn steered(&mut self, id: &str, frame: &Frame<'_>) {
        let Some(session) = self.sessions.get_mut(id) else { return };
        let (ceiling, mode) = match session.mode.end_our_change(frame.id.as_ref()) {
            Some(Change::ByUs { ceiling, mode, .. }) => (ceiling, mode),
            Some(Change::Lowering { option, value, .. }) => {
                return self.lowered(id, &option, &value, frame);
            }
            _ => return,
        };
        let options = match frame.outcome::<Options>() {
            Ok(result) => result.config_options,
            Err(error) => return self.mode_refused(id, ceiling, mode, error.message),
        };
        // An agent that took the request and stayed where it was has refused it.
        let reported = frame.outcome::<Advert>().unwrap_or_default();
        if let Some(other) = reported.current().filter(|other| *other != mode) {
            return self.mode_refused(id, ceiling, mode, format!("it stayed in {other:?}"));
        }
        session.mode.options.note(&reported);
        let (before, noticed) = session.mode.confirm(&mode);
        let client_knows = noticed.as_ref().is_none_or(|noticed| *noticed == mode)
            && (self.openings.has(id) || before.as_ref() == Some(&mode));
        // The agent may have announced a demotion only in `modes` or only in the config option.
        if !client_knows || (session.mode.is_shown_twice() && session.mode.is_being_demoted()) {
            let options = options.filter(|_| session.mode.set_by().is_some());
            let as_mode = (options.is_none() || session.mode.modes().has_set_mode)
                .then(|| json!({"sessionUpdate": "current_mode_update", "currentModeId": mode}));
            for update in as_mode.into_iter().chain(options.map(options_update)) {
                self.announce(id, &update);
            }
        }
        match noticed.filter(|noticed| self.permit_mode(id, noticed).is_err()) {
            // We cannot tell whether that move came before ours or after it.
            Some(above) if above != mode => self.correct(id, above),
            _ => self.settle(id, ceiling),
        }
        self.steer(id);
    }

    fn mode_refused(&mut self, id: &str, ceiling: Ceiling, mode: String, error: String) {
        let Some(session) = self.sessions.get_mut(id) else { return };
        let error = clip(&error);
        if ceiling == Ceiling::Restricted {
            let what = format!("refused its read-only mode {mode:?} ({error})");
            self.audit(id, Kind::RestrictedModeUnsupported { mode_id: mode, error });
            self.turn_guest_away(id, &what);
        } else if session.mode.note_refusal(&mode) {
            let reason = format!("the agent refused {mode:?}: {error}");
            self.audit(id, Kind::FullAccessUnavailable { reason });
            self.steer(id);
        } else {
            self.drop_session(
                id,
                &Refusal::policy(format!("the agent refused the mode {mode:?}: {error}")),
            );
        }
    }

    /// Notes that a session's mode is the right one for `ceiling`.
    pub(super) fn settle(&mut self, id: &str, ceiling: Ceiling) {
        let (current, source) = (self.ceiling(id) == Some(ceiling), self.grant_source(id));
        let Some(session) = self.sessions.get_mut(id) else { return };
        let Settled { is_new: changed, ends_demotion: demoted } =
            session.mode.settle(ceiling, current);
        let mut report = |kind| self.out.audit(session, kind);
        match (ceiling, &session.mode.modes().restricted, session.mode.current().map(String::from))
        {
            (Ceiling::Restricted, Some((mode, source)), _) if changed => {
                report(Kind::RestrictedModeApplied {
                    mode_id: mode.clone(),
                    mode_source: (*source).into(),
                });
            }
            (Ceiling::Default, _, mode_id) if demoted => report(Kind::Demoted { mode_id }),
            (Ceiling::FullAccess, _, Some(mode_id))
                if changed && session.mode.has_full_access() =>
            {
                let source = source.unwrap_or_else(|| "oob:/full-access".into());
                report(Kind::FullAccessGranted { mode_id, source });
                if !self.rules.permits.may_write() && !self.rules.profile.gates_edits_in_full_access
                {
                    let reason = "under full access this agent edits files without asking".into();
                    report(Kind::NotEnforced {
                        key: self.rules.permits.key("allow_write"),
                        reason,
                    });
                }
            }
            (Ceiling::FullAccess, ..) if changed && !session.mode.refused_full_access() => {
                report(Kind::FullAccessUnavailable {
                    reason: "the agent offers no full-access mode".into(),
                });
            }
            _ => {}
        }
    }

    /// The agent's reply to the client's own request for a mode: the mode, unless it refused.
    pub(super) fn client_changed(&mut self, id: &str, mode: Option<&str>) {
        let Some(session) = self.sessions.get_mut(id) else { return };
        if session.mode.end_clients_change() {
            mode.inspect(|mode| self.observe(id, mode));
            self.steer(id);
        }
    }

    /// The agent says that it is in `mode`, or was given an answer that puts it there.
    pub(super) fn observe(&mut self, id: &str, mode: &str) {
        if let Some(session) =
            self.sessions.get_mut(id).filter(|s| s.mode.modes().offered.is_empty())
        {
            let advert = Advert::assumed(Some(mode), self.rules.profile);
            session.mode.offer(Modes::new(&advert, &self.rules.permits, self.rules.profile), None);
        }
        let permitted = self.permit_mode(id, mode).is_ok();
        let Some(session) = self.sessions.get_mut(id) else { return };
        session.mode.observe(mode);
        // Until a session is settled its mode is about to be set anyway.
        if !permitted
            && session.mode.is_settled()
            && session.dropped.is_none()
            && !session.mode.is_being_demoted()
        {
            self.correct(id, mode.into());
            self.steer(id);
        } else if self.follow_session_grant(id) {
            self.steer(id);
        }
    }

    /// The agent reports its config options, of which one may have ended its requests for permission.
    pub(super) fn observe_options(&mut self, id: &str, advert: &Advert) {
        let ceiling = self.ceiling(id);
        let Some(session) = self.sessions.get_mut(id) else { return };
        session.mode.options.note(advert);
        let above = ceiling.and_then(|ceiling| session.mode.option_above(ceiling));
        if let Some(option) = above.map(|option| option.id.clone())
            && session.mode.is_settled()
            && !session.mode.is_being_demoted()
        {
            self.note_stray(id, &option, None);
            self.steer(id);
        }
    }

    fn correct(&mut self, id: &str, above: String) {
        self.note_stray(id, &above.clone(), Some(above));
    }

    /// `what` is above the ceiling, and is an option unless `mode` is given.
    fn note_stray(&mut self, id: &str, what: &str, mode: Option<String>) {
        self.demote(id);
        let Some(session) = self.sessions.get_mut(id) else { return };
        self.out.audit(session, Kind::ModeAboveCeiling { mode_id: clip(what) });
        if session.mode.stray_to(mode) {
            self.drop_session(id, &Refusal::policy("the agent keeps moving above the ceiling"));
        }
    }

    /// Starts the time in which a session must confirm a mode under its ceiling.
    pub(super) fn demote(&mut self, id: &str) {
        let deadline = self.arm(DEMOTE_WITHIN);
        if let Some(session) = self.sessions.get_mut(id) {
            session.mode.demote_by(deadline);
        }
        // A subagent's mode cannot be set, and it may keep the one that it started with.
        self.cancel_children(id);
    }

    /// Passes what waited for a session's mode: the set-up's reply, then the rest in order.
    fn release(&mut self, id: &str) {
        self.finish_opening(id);
        while let Some(session) = self.sessions.get_mut(id).filter(|s| !s.makes_client_wait())
            && let Some(line) = session.held.pop()
            && let Ok(frame) = Frame::read(line.as_bytes())
        {
            self.dispatch(Peer::Client, &frame);
        }
    }

    /// Returns a set-up's reply, as the client is to see it.
    pub(super) fn true_reply(&self, id: &str, line: &str) -> Result<String, Refusal> {
        let mode = &self.sessions.get(id).ok_or_else(|| self.unusable(id))?.mode;
        let narrowed = self.for_client(id, &reread(line)?)?;
        with_true_mode(&reread(&narrowed)?, mode.current(), mode.modes().option.as_deref())
    }

    fn turn_guest_away(&mut self, id: &str, what: &str) {
        let key = self.rules.permits.key("restricted_mode_id");
        let refusal = Refusal::role(format!(
            "this agent cannot serve a guest: it {what}. Its operator can name one in {key}"
        ));
        self.drop_session(id, &refusal);
        // A load that lists no modes says nothing about the agent's other sessions.
        if self.sessions.get(id).is_some_and(|s| !(s.loaded && s.mode.modes().offered.is_empty())) {
            self.no_guests = Some(refusal);
        }
    }

    /// A session's deadline has passed.
    pub(super) fn time_out(&mut self, id: &str) {
        if self.sessions.get(id).is_some_and(|session| session.dropped.is_some()) {
            self.out.stop =
                Some("the agent did not end the turn of a session that was dropped".into());
        } else {
            let refusal = Refusal::role("the agent did not confirm the session's mode in time");
            self.drop_session(id, &refusal);
        }
    }

    /// Gives up on a session whose mode we cannot vouch for.
    pub(super) fn drop_session(&mut self, id: &str, refusal: &Refusal) {
        self.forget_session_grant(id, GrantEnd::SessionEnd);
        let deadline = self.arm(DEMOTE_WITHIN);
        let Some(session) = self.sessions.get_mut(id) else { return };
        if session.mode.abandon() {
            self.out.audit(session, Kind::Dropped { error: refusal.message.clone() });
        }
        session.readiness = Readiness::Unprepared;
        session.dropped = Some(Dropped { why: refusal.message.clone(), deadline });
        if session.turns > 0 {
            self.out.agent.notify("session/cancel", &json!({"sessionId": id}));
        }
        self.refuse_held(id, refusal);
        self.cancel_children(id);
        self.withdraw_questions(id);
        self.end_terminals(id, true);
    }
}

fn options_update(all: Value) -> Value {
    json!({"sessionUpdate": "config_option_update", "configOptions": all})
}

fn reread(line: &str) -> Result<Frame<'_>, Refusal> {
    Frame::read(line.as_bytes()).map_err(|_| Refusal::failed("unreadable reply"))
}

/// A set-up's reply, showing the mode that we have set since.
fn with_true_mode(
    frame: &Frame<'_>,
    mode: Option<&str>,
    option: Option<&str>,
) -> Result<String, Refusal> {
    if frame.outcome::<Advert>()?.current().is_none_or(|shown| Some(shown) == mode) {
        return Ok(frame.line.into());
    }
    frame.edit(|result: &mut Map<String, Value>| {
        if let Some(shown) =
            result.get_mut("modes").and_then(|modes| modes.get_mut("currentModeId"))
        {
            *shown = mode.into();
        }
        let options = result.get_mut("configOptions").and_then(Value::as_array_mut);
        let held =
            options.into_iter().flatten().find(|o| o.get("id").and_then(Value::as_str) == option);
        if let Some(shown) = held.and_then(|held| held.get_mut("currentValue")) {
            *shown = mode.into();
        }
        Ok(())
    })
}

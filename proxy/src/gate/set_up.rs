//! The opening and closing of sessions.

use std::borrow::Cow;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::method::ClientMethod;
use super::mode_machine::Change;
use super::session::Session;
use super::{Gate, Passed, ToAgent, guest};
use crate::Permits;
use crate::audit::Kind;
use crate::modes::{Advert, Modes};
use crate::policy::{Ceiling, ClientTrust};
use crate::wire::{Frame, Id, Refusal};

/// Sessions that may be open at once.
const MAX_SESSIONS: usize = 16_384;
/// The longest session id, in bytes.
const MAX_SESSION_ID: usize = 1024;

/// A set-up that the agent has yet to answer.
pub(super) struct SetUp {
    /// The session being loaded. Otherwise the reply names a new one.
    loads: Option<String>,
    permits: Option<Arc<Permits>>,
    cwd: Option<String>,
    number: u64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Target {
    session_id: Option<String>,
    cwd: Option<String>,
    // This field makes another spelling of `_meta` an error, so that it cannot replace our settings.
    #[serde(rename = "_meta")]
    _meta: serde::de::IgnoredAny,
    #[serde(rename = "mcpServers")]
    _servers: serde::de::IgnoredAny,
}

impl Gate {
    pub(super) fn set_up<'a>(&mut self, method: ClientMethod, frame: &Frame<'a>) -> Passed<'a> {
        let Target { session_id, cwd, .. } = frame.params()?;
        let named = session_id.filter(|_| method != ClientMethod::New);
        let known = named.as_ref().and_then(|id| self.sessions.get(id));
        if let Some(session) = known.filter(|session| session.dropped.is_some()) {
            return Err(self.unusable(&session.id));
        } else if self.sessions.len() >= MAX_SESSIONS {
            return Err(Refusal::failed(format!("{MAX_SESSIONS} sessions are open: close some")));
        }
        let permits = known.and_then(|session| session.permits.as_ref());
        let permits = Arc::clone(permits.unwrap_or(&self.rules.permits));
        if let Some(refusal) =
            self.no_guests.as_ref().filter(|_| permits.modes.ceiling == Ceiling::Restricted)
        {
            return Err(refusal.clone());
        }

        self.serial += 1;
        let number = self.serial;
        let (line, moved) = self.with_policy(frame, &permits, Some(number))?;

        let permits = (!self.rules.controlled).then_some(permits);
        let mut loads = None;
        if method == ClientMethod::Load {
            let id = named.filter(|id| is_session_id(id));
            let id = id.ok_or_else(|| Refusal::params("say which session, in `sessionId`"))?;
            self.sessions.entry(id.clone()).or_insert_with(|| Session::new(&id, permits.clone()));
            self.begin_change(&id, Change::Loading);
            loads = Some(id);
        }
        Ok((line, ToAgent::SetUp(SetUp { loads, permits, cwd: moved.or(cwd), number })))
    }

    /// An agent may start a process to answer `session/options`, so that gets all that a set-up does.
    pub(super) fn ask_options<'a>(&mut self, frame: &Frame<'a>) -> Passed<'a> {
        frame.params::<Target>()?;
        let permits = Arc::clone(&self.rules.permits);
        Ok((self.with_policy(frame, &permits, None)?.0, ToAgent::Other))
    }

    /// Gives a set-up as the agent is to get it, and its folder if that has moved. `number` is for the
    /// session that it opens.
    fn with_policy<'a>(
        &mut self,
        frame: &Frame<'a>,
        permits: &Permits,
        number: Option<u64>,
    ) -> Result<(Cow<'a, str>, Option<String>), Refusal> {
        let (profile, as_sent) = (self.rules.profile, permits.client == ClientTrust::AsSent);
        let moved = self.move_folders(frame, as_sent)?;
        let has_switches = (profile.touches_set_up)(permits);
        let is_untouched = as_sent
            && self.rules.servers.is_empty()
            && moved.0.is_empty()
            && !permits.tools.restricts()
            && self.rules.elevation.is_none();
        if is_untouched && !has_switches {
            return Ok((frame.line.into(), None));
        }
        let edited = frame.edit(|params| {
            if as_sent {
                self.add_users_servers(params);
                self.filter_servers(params)?;
                number.into_iter().for_each(|number| self.offer_host_exec(number, params));
            } else {
                guest::bare_set_up(params);
            }
            params.extend(moved.0.clone());
            if has_switches { (profile.at_set_up)(permits, params) } else { Ok(()) }
        })?;
        Ok((edited.into(), moved.cwd()))
    }

    /// Adds the user's MCP servers before tool policy is applied, which judges them like the client's.
    /// Of two with one name, the client's is kept.
    fn add_users_servers(&self, params: &mut Map<String, Value>) {
        for server in &self.rules.servers {
            let listed = params.entry("mcpServers").or_insert(Value::Null);
            if listed.is_null() {
                *listed = json!([]);
            }
            if let Value::Array(listed) = listed
                && listed.iter().all(|other| other.get("name") != server.get("name"))
            {
                listed.push(server.clone());
            }
        }
    }

    /// The agent's reply to a set-up.
    pub(super) fn opened(&mut self, request: Id, set_up: SetUp, frame: &Frame<'_>) {
        let found = frame.outcome::<Advert>().and_then(|advert| {
            let id = match &set_up.loads {
                Some(id) => self.check_live(id).map(|()| id.clone()),
                None => self.add_session(frame.outcome()?, set_up.permits),
            };
            Ok((id?, advert))
        });
        let (id, advert) = match found {
            Ok(found) => found,
            Err(refusal) => {
                match frame.error {
                    Some(_) => self.out.client.forward(frame.line),
                    None => self.out.client.refuse(&request, &refusal),
                }
                return set_up.loads.iter().for_each(|id| self.not_loaded(id));
            }
        };
        let Some(session) = self.sessions.get_mut(&id) else { return };
        let modes = Modes::new(&advert, &self.rules.permits, self.rules.profile);
        session.loaded = set_up.loads.is_some();
        session.mode.options.note(&advert);
        if modes.is_default_assumed && self.last_modes.is_none() {
            let key = self.rules.permits.key("default_mode_id");
            let reason = "the default mode is only the one that the agent started in".into();
            self.out.audit(session, Kind::NotEnforced { key, reason });
        }
        if !modes.offered.is_empty() {
            session.mode.offer(self.last_modes.insert(modes).clone(), advert.current());
        } else if session.loaded && session.mode.modes().offered.is_empty() {
            // The reply to a load need not list the modes.
            let (permits, profile) = (&self.rules.permits, self.rules.profile);
            let assumed = || Modes::new(&Advert::assumed(None, profile), permits, profile);
            session.mode.offer(self.last_modes.clone().unwrap_or_else(assumed), None);
        }
        (session.cwd, session.number) = (set_up.cwd, set_up.number);
        session.mode.unsettle();
        match session.permits {
            Some(_) => self.openings.hold(&id, request, frame.line),
            // The controller needs the id from this reply in order to assign a role.
            None => self.out.client.forward(frame.line),
        }
        self.steer(&id);
    }

    fn check_live(&self, id: &str) -> Result<(), Refusal> {
        let live = self.sessions.get(id).is_some_and(|session| session.dropped.is_none());
        live.then_some(()).ok_or_else(|| self.unusable(id))
    }

    fn add_session(
        &mut self,
        target: Target,
        permits: Option<Arc<Permits>>,
    ) -> Result<String, Refusal> {
        let id =
            target.session_id.filter(|id| is_session_id(id) && !self.sessions.contains_key(id));
        let id =
            id.ok_or_else(|| Refusal::failed("the agent gave the session no id of its own"))?;
        self.sessions.insert(id.clone(), Session::new(&id, permits));
        Ok(id)
    }

    fn not_loaded(&mut self, id: &str) {
        match self.sessions.get_mut(id) {
            Some(session) if session.dropped.is_some() => {}
            // It was open before, and the failed load may have reset its mode.
            Some(session) if session.mode.is_settled() => {
                session.mode.unsettle();
                self.steer(id);
            }
            _ => self.forget(id),
        }
    }

    pub(super) fn forget(&mut self, id: &str) {
        self.end_terminals(id, true);
        self.withdraw_questions(id);
        self.children.forget(id);
        self.refuse_held(id, &Refusal::role("this session is not open"));
        self.sessions.remove(id);
    }
}

pub(super) fn is_session_id(id: &str) -> bool {
    (1..=MAX_SESSION_ID).contains(&id.len())
}

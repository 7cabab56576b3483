//! The agent's requests and notifications, and the answers to them.

use std::borrow::Cow;
use std::path::{Component, Path};
use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;

use super::calls::Described;
use super::consent::shell_line;
use super::method::AgentMethod;
use super::session::Session;
use super::{FromAgent, Gate, Peer, ToAgent, admit};
use crate::audit::{Event, Kind, Subject, clip};
use crate::keeper::{ELEVATED_TERMINAL, END_TERMINALS};
use crate::modes::Advert;
use crate::wire::{Exact, Frame, Id, Refusal};
use crate::{Denial, Permits};

/// Methods whose denial is reported for one session.
const MAX_DENIED: usize = 64;
/// Terminals of the client's that one session may hold.
const MAX_TERMINALS: usize = 1024;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Params {
    path: String,
    command: String,
    args: Option<Vec<String>>,
    cwd: Option<String>,
    terminal_id: String,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "T: Deserialize<'de> + Default")]
pub(super) struct Update<T> {
    pub(super) update: Exact<T>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Notice {
    #[serde(alias = "modeId")]
    current_mode_id: Option<String>,
    content: Exact<Content>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Content {
    text: String,
}

impl Gate {
    pub(super) fn agent_call(&mut self, name: &str, frame: &Frame<'_>) -> Result<(), Refusal> {
        let method = AgentMethod::of(name, frame.id.is_some())?;
        let id = &*self.session_of(frame);
        match &frame.id {
            None => self.notification(method, id, frame),
            Some(request) => self.agent_request(method, id, request, frame),
        }
    }

    /// This is not inlined, or each notification would pay for the stack that it needs.
    #[inline(never)]
    fn agent_request(
        &mut self,
        method: AgentMethod,
        id: &str,
        request: &Id,
        frame: &Frame<'_>,
    ) -> Result<(), Refusal> {
        if method == AgentMethod::Permission {
            admit(&self.from_agent, Some(request))?;
            return self.ask_permission(request, frame);
        }
        self.admit_request(method, id, request, frame)?;
        if self.defers(method, id, request, frame)? {
            return Ok(());
        }
        self.serve_request(method, id, request, frame)
    }

    /// Checks a request against the session's role and tool policy.
    pub(super) fn admit_request(
        &mut self,
        method: AgentMethod,
        id: &str,
        request: &Id,
        frame: &Frame<'_>,
    ) -> Result<(), Refusal> {
        admit(&self.from_agent, Some(request))?;
        if !(method == AgentMethod::Read && self.is_in_snapshot(id, frame)) {
            self.require_standing(frame)?;
        }
        self.require_tool_for(id, method, frame.method.as_deref().unwrap_or_default())
    }

    /// Passes an admitted request to whoever serves it.
    pub(super) fn serve_request(
        &mut self,
        method: AgentMethod,
        id: &str,
        request: &Id,
        frame: &Frame<'_>,
    ) -> Result<(), Refusal> {
        let asker = frame.session.as_deref().unwrap_or_default();
        let peer = |served| if served { Peer::Keeper } else { Peer::Client };
        let mut line = Cow::from(frame.line);
        let (to, asked) = match method {
            AgentMethod::Read => {
                self.check_file(id, frame)?;
                (peer(self.served.read), FromAgent::Read)
            }
            AgentMethod::Write | AgentMethod::Fs => {
                self.check_file(id, frame)?;
                (peer(self.served.write), FromAgent::Other)
            }
            AgentMethod::CreateTerminal if self.is_elevated(id) => {
                return self.create_host_terminal(id, request, frame);
            }
            AgentMethod::CreateTerminal => {
                let epoch = self.create_terminal(id, frame, &mut line)?;
                (
                    peer(self.served.terminal),
                    FromAgent::CreateTerminal { session: id.into(), asker: asker.into(), epoch },
                )
            }
            AgentMethod::ReleaseTerminal | AgentMethod::Terminal => {
                let Params { terminal_id, .. } = frame.params()?;
                if let Some(session) =
                    self.sessions.get_mut(id).filter(|_| method == AgentMethod::ReleaseTerminal)
                {
                    session.terminals.remove(&(asker.into(), terminal_id.clone()));
                }
                match terminal_id.starts_with(ELEVATED_TERMINAL) && self.is_elevated(id) {
                    true => (Peer::ElevatedKeeper, FromAgent::Other),
                    false => (peer(self.served.terminal), FromAgent::Other),
                }
            }
            _ => (Peer::Client, FromAgent::Other),
        };
        self.out.to(to).forward(&line);
        self.from_agent.insert(request.clone(), (to, asked));
        Ok(())
    }

    fn notification(
        &mut self,
        method: AgentMethod,
        id: &str,
        frame: &Frame<'_>,
    ) -> Result<(), Refusal> {
        let profile = self.rules.profile;
        // An unreadable mode gets a name that no ceiling permits, so that the mode is set again.
        let unreadable = |_| Some("(unreadable, so perhaps full access)".to_owned());
        let mut line = Cow::from(frame.line);
        let mode = match (method, frame.update.as_deref().unwrap_or_default()) {
            (AgentMethod::Update, "agent_message_chunk") => {
                let marker = profile.mode_text.filter(|marker| frame.line.contains(marker));
                let mode = marker.and_then(|marker| {
                    let Update::<Notice> { update } = frame.params().ok()?;
                    Some(update.0.content.0.text.strip_prefix(marker)?.trim().to_owned())
                });
                if let Some(mode) = &mode
                    && self.sessions.get(id).is_some_and(|session| session.mode.is_being_steered())
                {
                    // This text confirms our own change of mode, and the client would show it as part
                    // of a reply.
                    self.observe(id, mode);
                    return Ok(());
                }
                mode
            }
            (AgentMethod::Update, "tool_call" | "tool_call_update") => {
                // A notice asks for no permission, so one that we cannot read still passes.
                if let Ok(Update::<Described<'_>> { update }) = frame.params() {
                    self.note_call(frame, &update.0);
                }
                None
            }
            (AgentMethod::Update, "current_mode_update") => frame
                .params()
                .map_or_else(unreadable, |Update::<Notice> { update }| update.0.current_mode_id),
            (AgentMethod::Update, "subagent_update" | "subagent_spawned") => {
                // If a subagent cannot be adopted, its requests are refused, as an unknown session's are.
                self.adopt(id, frame).unwrap_or_else(|refusal| self.skip(Peer::Agent, &refusal));
                None
            }
            (AgentMethod::Update, "available_commands_update") => {
                line = self.for_client(id, frame)?;
                None
            }
            (AgentMethod::Update, "config_option_update") => {
                line = self.for_client(id, frame).unwrap_or(line);
                frame.params().map_or_else(unreadable, |Update::<Advert> { update }| {
                    self.observe_options(id, &update.0);
                    update.0.current().map(Into::into)
                })
            }
            (AgentMethod::Other, _) if profile.mode_notice == frame.method.as_deref() => {
                frame.params().map_or_else(unreadable, |notice: Notice| notice.current_mode_id)
            }
            (AgentMethod::Other, _) => match self.require_standing(frame) {
                Ok(()) => None,
                Err(_audited) => return Ok(()),
            },
            _ => None,
        };
        self.tell_client(id, &line);
        // A subagent's mode is its own affair, as long as it stays under its parent's ceiling.
        let counts = |mode: &String| {
            frame.session.as_deref() == Some(id) || self.permit_mode(id, mode).is_err()
        };
        mode.filter(counts).inspect(|mode| self.observe(id, mode));
        Ok(())
    }

    /// Whether a reading guest's request names a file of the snapshot, which no link leads out of.
    fn is_in_snapshot(&self, id: &str, frame: &Frame<'_>) -> bool {
        // A sandbox puts such a session in the snapshot, whatever folder it asked for.
        let reads =
            self.rules.folders.is_some() && self.permits(id).and_then(Permits::project).is_some();
        let top = self.sessions.get(id).and_then(|session| session.cwd.as_ref()).filter(|_| reads);
        top.is_some_and(|top| {
            frame.params().is_ok_and(|Params { path, .. }| {
                let within = Path::new(&path).strip_prefix(top);
                within.is_ok_and(|rest| rest.components().all(|part| part != Component::ParentDir))
            })
        })
    }

    /// Refuses a frame unless its session's agent may make requests. One that names no session could be
    /// anyone's.
    pub(super) fn require_standing(&mut self, frame: &Frame<'_>) -> Result<(), Refusal> {
        let method = frame.method.as_deref().unwrap_or_default();
        let id = &*self.session_of(frame);
        let is_heard = |permits: &Arc<Permits>| permits.may_ask_client();
        let passes = match frame.session {
            Some(_) => self.sessions.get(id).is_some_and(Session::may_ask),
            None => {
                AgentMethod::of(method, frame.id.is_some())? == AgentMethod::Other
                    && is_heard(&self.rules.permits)
                    && self
                        .sessions
                        .values()
                        .all(|session| session.permits.as_ref().is_some_and(is_heard))
            }
        };
        if passes {
            return Ok(());
        }
        let refusal = match self.ceiling(id) {
            Some(_) if self.permits(id).and_then(Permits::project).is_some() => {
                Refusal::role(format!(
                    "{method} is denied for non-owner senders: a guest may only read and search the project's folder"
                ))
            }
            Some(_) => {
                Refusal::role(format!("{method} is denied for non-owner senders: {}", Denial::Role))
            }
            None => self.unusable(id),
        };
        let is_early = self.awaits_a_role(id);
        if is_early && frame.id.is_none() {
            // A notice asks for nothing, so nobody has been refused anything.
            return Err(refusal);
        }
        let (subject, denied) = match self.sessions.get_mut(id) {
            Some(session) => (session.subject(), &mut session.denied),
            None => (Subject::default(), &mut self.denied),
        };
        if denied.len() < MAX_DENIED && denied.insert(method.into()) {
            let (method, reason) = (method.into(), refusal.message.clone());
            let kind = match is_early {
                true => Kind::PolicyDenied { method, reason },
                false => Kind::ToolCallDenied { method, reason },
            };
            self.out.events.push(Event { subject, kind });
        }
        Err(refusal)
    }

    /// Whether a frame may be from a session that is still opening, and may well be an owner's.
    fn awaits_a_role(&self, id: &str) -> bool {
        let is_unassigned =
            |session: &Session| session.permits.is_none() && session.dropped.is_none();
        let is_opening = match self.sessions.get(id) {
            Some(session) => is_unassigned(session),
            None => {
                self.sessions.values().any(is_unassigned)
                    || self.to_agent.values().any(|asked| matches!(asked, ToAgent::SetUp(_)))
            }
        };
        is_opening && self.rules.permits.may_ask_client()
    }

    pub(super) fn deny_by_policy(
        &mut self,
        id: &str,
        frame: &Frame<'_>,
        refusal: Refusal,
    ) -> Refusal {
        let method = frame.method.as_deref().unwrap_or_default().into();
        self.audit(id, Kind::PolicyDenied { method, reason: clip(&refusal.message) });
        refusal
    }

    fn check_file(&mut self, id: &str, frame: &Frame<'_>) -> Result<(), Refusal> {
        let Params { path, .. } = frame.params()?;
        if !Path::new(&path).is_absolute() || path.contains('\0') {
            return Err(Refusal::params("`path` must be an absolute path"));
        } else if (self.rules.guards)(Path::new(&path)) {
            let why = "this path can lead into RingClaw's home, which no setting opens to an agent";
            return Err(self.deny_by_policy(id, frame, Refusal::policy(why)));
        }
        self.audit_request(id, frame, &path);
        Ok(())
    }

    /// Judges `terminal/create`. It also returns how often the session's terminals have been ended so far.
    fn create_terminal(
        &mut self,
        id: &str,
        frame: &Frame<'_>,
        line: &mut Cow<'_, str>,
    ) -> Result<u64, Refusal> {
        let Params { command, args, cwd, .. } = frame.params()?;
        let asker = frame.session.as_deref().unwrap_or_default();
        let Some(session) = self.sessions.get_mut(id) else { return Err(self.unusable(id)) };
        session.keeper_askers.extend(self.served.terminal.then(|| asker.into()));
        let epoch = session.epoch;
        if session.terminals.len() >= MAX_TERMINALS {
            return Err(Refusal::failed(format!(
                "{MAX_TERMINALS} terminals are open: release some"
            )));
        }
        // A client knows the session's folder. The keeper does not.
        if let Some(folder) =
            self.cwd_of(id, asker).filter(|_| self.served.terminal && cwd.is_none())
        {
            let edited = frame.edit(|params| {
                params.insert("cwd".into(), folder.into());
                Ok(())
            });
            *line = edited?.into();
        }
        self.audit_request(id, frame, &shell_line(command, args));
        Ok(epoch)
    }

    fn audit_request(&mut self, id: &str, frame: &Frame<'_>, target: &str) {
        let tool: String = frame.method.as_deref().unwrap_or_default().into();
        let (is_command, grant) = (tool == "terminal/create", self.grant_source(id));
        self.audit(id, Kind::ToolCall { tool, target: Some(clip(target)), grant, is_command });
    }

    /// An answer from the client or the keeper.
    pub(super) fn reply_to_agent(&mut self, from: Peer, frame: &Frame<'_>) {
        let owed = |id: &&Id| self.from_agent.get(id).is_some_and(|(peer, _)| *peer == from);
        let request = frame.id.as_ref().filter(owed);
        let Some((request, (_, asked))) = request.and_then(|id| self.from_agent.remove_entry(id))
        else {
            return self.stray_reply(from, frame);
        };
        match asked {
            FromAgent::Ours => {}
            FromAgent::NewDestination(request) => self.client_decided(request, frame),
            FromAgent::Consent(deferred) => self.settle_consent(deferred, Some(frame)),
            FromAgent::Run(reply) => drop(reply.send(frame.outcome())),
            FromAgent::Permission(question) => self.answer_permission(&request, question, frame),
            FromAgent::Read if self.stands_for_a_new_file(frame) => {
                self.out.agent.answer(&request, &json!({"content": ""}));
            }
            FromAgent::CreateTerminal { session, asker, epoch } if from == Peer::Client => {
                self.out.agent.forward(frame.line);
                let Ok(Params { terminal_id, .. }) = frame.outcome() else { return };
                match self.sessions.get_mut(&session).filter(|session| session.epoch == epoch) {
                    Some(session) => drop(session.terminals.insert((asker, terminal_id))),
                    None => self.kill_terminal(&asker, &terminal_id),
                }
            }
            _ => self.out.agent.forward(frame.line),
        }
    }

    fn stands_for_a_new_file(&self, reply: &Frame<'_>) -> bool {
        self.rules.profile.reads_before_creating
            && reply
                .outcome::<Params>()
                .is_err_and(|error| error.code == Refusal::not_found("").code)
    }

    /// Ends the commands that a session is running, wherever they run.
    pub(super) fn end_terminals(&mut self, id: &str, for_good: bool) {
        if for_good {
            self.end_elevation(id);
        }
        let Some(session) = self.sessions.get_mut(id) else { return };
        session.epoch += 1;
        for asker in &session.keeper_askers {
            self.out
                .keeper
                .notify(END_TERMINALS, &json!({"sessionId": asker, "release": for_good}));
        }
        for (asker, terminal) in std::mem::take(&mut session.terminals) {
            self.kill_terminal(&asker, &terminal);
        }
    }

    fn kill_terminal(&mut self, id: &str, terminal: &str) {
        let request = self.own_id();
        self.out.client.request(
            &request,
            "terminal/kill",
            &json!({"sessionId": id, "terminalId": terminal}),
        );
        self.from_agent.insert(request, (Peer::Client, FromAgent::Ours));
    }
}

//! Elevated mode: a sandboxed owner's commands on the host, each approved unless the level is full.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio::sync::oneshot;

use super::consent::shell_line;
use super::session::Session;
use super::{FromAgent, Gate, Peer};
use crate::audit::Kind;
use crate::control::Level;
use crate::keeper::RUN;
use crate::policy::fold;
use crate::repository::Layout;
use crate::wire::{Frame, Id, Outbox, Refusal};

/// The longest that `full` lasts.
const MAX_FULL: Duration = Duration::from_secs(24 * 60 * 60);
/// This is a little longer than a challenge lives.
pub(super) const DECIDE_WITHIN: Duration = Duration::from_secs(330);
/// The longest command and folder together, in bytes: whoever approves must see all of it.
const MAX_COMMAND: usize = 4000;
/// Commands that may wait for a decision.
const MAX_UNDECIDED: usize = 8;

/// What a proxy needs if its sessions may be elevated.
pub(crate) struct ElevationSetup {
    /// Where the agent finds `host_exec`. A session's number is added to it.
    pub(crate) tool_url: String,
    /// Where a command runs if its folder is the sandbox's own.
    pub(crate) workspace: PathBuf,
    pub(crate) scratch: Option<PathBuf>,
    /// On a branch, a command runs in the clone and not in the user's checkout.
    pub(crate) clone: Option<Layout>,
    /// Resolves the links in a folder's path, as they are now.
    pub(crate) follow: fn(&Path) -> Option<PathBuf>,
}

/// A call of the MCP tool `host_exec`.
pub(crate) struct HostExec {
    /// The number in the address that it was sent to.
    pub(crate) session: u64,
    pub(crate) command: HostCommand,
    /// Gets the result of `terminal/output`.
    pub(crate) reply: oneshot::Sender<Result<Value, Refusal>>,
}

/// It has no `env`, since a variable could change what a command does, unseen by whoever approves it.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct HostCommand {
    command: String,
    args: Option<Vec<String>>,
    cwd: Option<String>,
}

/// A command as it will run, if it is approved.
pub(super) struct Undecided {
    session: String,
    /// The id of the session itself, or of the subagent that asked.
    asker: String,
    pub(super) request: Id,
    method: &'static str,
    command: String,
    cwd: String,
    /// Whether the sender has yet to agree to it, and must.
    lacks_consent: bool,
    pub(super) deadline: Duration,
}

impl Gate {
    /// Offers `host_exec` in a set-up, to the session that will have this number.
    pub(super) fn offer_host_exec(&self, number: u64, params: &mut Map<String, Value>) {
        let Some(setup) = &self.rules.elevation else { return };
        let url = format!("{}/{number}", setup.tool_url);
        if let Value::Array(servers) = params.entry("mcpServers").or_insert(json!([])) {
            servers.push(json!({"type": "http", "name": "ringclaw", "url": url, "headers": []}));
        }
    }

    pub(super) fn elevate(
        &mut self,
        id: &str,
        level: Level,
        ttl: Option<Duration>,
    ) -> Result<(), Refusal> {
        if !self.sessions.get(id).is_some_and(Session::may_ask) {
            return Err(Refusal::role("only an owner's open session can be elevated"));
        } else if level == Level::Off {
            self.end_elevation(id);
            return Ok(());
        } else if self.rules.elevation.is_none() {
            let why =
                "elevation is for a sandboxed session whose sender tools.elevated.allowFrom admits";
            return Err(Refusal::policy(why));
        }
        let until = (level == Level::Full).then(|| self.arm(ttl.unwrap_or(MAX_FULL).min(MAX_FULL)));
        if let Some(session) = self.sessions.get_mut(id) {
            (session.level, session.elevated_until) = (level, until);
        }
        Ok(())
    }

    pub(super) fn end_elevation(&mut self, id: &str) {
        let Some(session) = self.sessions.get_mut(id).filter(|session| session.level != Level::Off)
        else {
            return;
        };
        (session.level, session.elevated_until) = (Level::Off, None);
        self.end_host_commands("elevation has ended");
    }

    pub(super) fn end_elevations(&mut self) {
        self.ids(|session| session.level != Level::Off)
            .iter()
            .for_each(|id| self.end_elevation(id));
    }

    /// Hangs up on the elevated keeper, which then ends all that it started, for every session.
    pub(crate) fn end_host_commands(&mut self, why: &str) {
        (self.out.elevated, self.out.hang_up_elevated) =
            (Outbox::on(self.out.elevated.tape.clone()), true);
        self.undecided.clear();
        self.mirrors.end_elevated();
        let owed = self.from_agent.iter().filter(|(_, (peer, _))| *peer == Peer::ElevatedKeeper);
        let owed: Vec<Id> = owed.map(|(id, _)| id.clone()).collect();
        owed.iter().for_each(|id| self.refuse_for(Peer::ElevatedKeeper, id, &Refusal::policy(why)));
    }

    pub(super) fn is_elevated(&self, id: &str) -> bool {
        self.sessions
            .get(id)
            .is_some_and(|session| session.may_ask() && session.level != Level::Off)
    }

    pub(super) fn create_host_terminal(
        &mut self,
        id: &str,
        request: &Id,
        frame: &Frame<'_>,
    ) -> Result<(), Refusal> {
        let asker = frame.session.as_deref().unwrap_or_default();
        let command =
            self.prepare(id, asker, request.clone(), "terminal/create", frame.params()?)?;
        self.submit(command, FromAgent::Other);
        Ok(())
    }

    pub(crate) fn host_exec(&mut self, HostExec { session, command, reply }: HostExec) {
        let id = self.ids(|other| other.number == session).pop().unwrap_or_default();
        let request = self.own_id();
        match self.prepare(&id, &id, request, RUN, command) {
            Ok(command) => self.submit(command, FromAgent::Run(reply)),
            Err(refusal) => {
                self.audit(
                    &id,
                    Kind::PolicyDenied {
                        method: "host_exec".into(),
                        reason: refusal.message.clone(),
                    },
                );
                _ = reply.send(Err(refusal));
            }
        }
    }

    fn prepare(
        &mut self,
        id: &str,
        asker: &str,
        request: Id,
        method: &'static str,
        asked: HostCommand,
    ) -> Result<Undecided, Refusal> {
        // Elevation changes where a command runs, and never permits one that tool policy denies.
        self.require_tool(id, "host_exec", "host_exec")?;
        let HostCommand { command, args, cwd } = asked;
        let command = shell_line(command, args);
        let lacks_consent =
            self.asks_before_commands(id) && !self.take_approval(id, &command, cwd.as_deref());
        let Some(setup) = self.rules.elevation.as_ref().filter(|_| self.is_elevated(id)) else {
            return Err(Refusal::policy(
                "this session is not elevated: its owner can send /elevated on",
            ));
        };
        let own = self.cwd_of(id, asker);
        let cwd = setup.workspace.join(own.unwrap_or_default()).join(cwd.unwrap_or_default());
        let in_scratch = setup.scratch.as_deref().is_some_and(|scratch| cwd.starts_with(scratch));
        let cwd = if in_scratch { setup.workspace.clone() } else { fold(&cwd) };
        let cwd =
            (setup.follow)(&setup.clone.as_ref().map_or(cwd.clone(), |clone| clone.in_clone(&cwd)));
        let cwd = cwd.ok_or_else(|| Refusal::params("cannot tell where that folder is"))?;
        let cwd = cwd.to_string_lossy().into_owned();
        if command.trim().is_empty() || command.len() + cwd.len() > MAX_COMMAND {
            return Err(Refusal::params(format!(
                "a host command and its folder are 1 to {MAX_COMMAND} bytes"
            )));
        } else if self.undecided.len() >= MAX_UNDECIDED {
            return Err(Refusal::failed(format!(
                "{MAX_UNDECIDED} host commands wait for approval already"
            )));
        }
        Ok(Undecided {
            session: id.into(),
            asker: asker.into(),
            request,
            method,
            command,
            cwd,
            lacks_consent,
            deadline: self.arm(DECIDE_WITHIN),
        })
    }

    fn submit(&mut self, asked: Undecided, answer: FromAgent) {
        self.from_agent.insert(asked.request.clone(), (Peer::ElevatedKeeper, answer));
        let is_full = self.sessions.get(&asked.session).is_some_and(|it| it.level == Level::Full);
        if is_full && !asked.lacks_consent {
            return self.run(asked);
        }
        self.serial += 1;
        let (request, command, cwd) = (self.serial, asked.command.clone(), asked.cwd.clone());
        if is_full {
            self.ask_about_host_command(&asked.session, request, &command, &cwd);
        } else {
            self.audit(&asked.session, Kind::HostCommandAsked { request, command, cwd });
        }
        self.undecided.insert(request, asked);
    }

    pub(super) fn decide(&mut self, request: u64, allow: bool) -> Result<(), Refusal> {
        let asked = self.undecided.remove(&request);
        match asked.ok_or_else(|| Refusal::not_found("that request is no longer waiting"))? {
            asked if allow && self.stays(&asked.cwd) => self.run(asked),
            asked if allow => self.refuse_for(
                Peer::ElevatedKeeper,
                &asked.request,
                &Refusal::policy("its folder has become a link since it was shown"),
            ),
            asked => self.refuse_for(
                Peer::ElevatedKeeper,
                &asked.request,
                &Refusal::policy("the command was not approved on the host"),
            ),
        }
        Ok(())
    }

    fn stays(&self, cwd: &str) -> bool {
        let real = self.rules.elevation.as_ref().and_then(|setup| (setup.follow)(Path::new(cwd)));
        real.is_some_and(|real| real == Path::new(cwd))
    }

    fn run(&mut self, Undecided { session, asker, request, method, command, cwd, .. }: Undecided) {
        self.out.elevated.request(
            &request,
            method,
            &json!({"sessionId": asker, "command": command, "cwd": cwd}),
        );
        self.audit(&session, Kind::HostCommand { command, cwd });
    }

    /// Acts on the deadlines that have passed, and gives the next.
    pub(super) fn expire_elevations(&mut self) -> Option<Duration> {
        let now = self.now;
        let over = self.ids(|session| session.elevated_until.is_some_and(|until| until <= now));
        over.iter().for_each(|id| self.end_elevation(id));
        let late = self.undecided.iter().filter(|(_, asked)| asked.deadline <= now);
        let late: Vec<u64> = late.map(|(request, _)| *request).collect();
        late.into_iter().for_each(|request| _ = self.decide(request, false));
        let leases = self.sessions.values().filter_map(|session| session.elevated_until);
        leases.chain(self.undecided.values().map(|asked| asked.deadline)).min()
    }
}

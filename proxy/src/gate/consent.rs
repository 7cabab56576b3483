//! Commands and writes that the proxy or the client would carry out for the agent, where the sender
//! must agree first. An agent may not have asked, or may have asked about something else, so the gate
//! remembers what was approved and asks about the rest itself.

use serde::Deserialize;
use serde_json::{Value, json};

use super::approved::Deed;
use super::method::AgentMethod;
use super::permission::chosen_option;
use super::{FromAgent, Gate, Peer};
use crate::MAX_FRAME;
use crate::audit::{Kind, clip};
use crate::policy::Ask;
use crate::profile::conventions::{is_agents_own_mark, only_plans};
use crate::wire::{Exact, Frame, Id, Refusal};

/// Requests that may wait for an approval.
const MAX_WAITING: usize = 64;
const ALLOW: &str = "allow";

/// A request that waits for the client's answer to our question.
pub(super) struct Deferred {
    pub(super) session: String,
    work: Work,
    /// What the audit log says was asked for.
    target: String,
}

enum Work {
    /// The agent's frame, and how often the session's terminals had been ended when it came.
    Request { id: Id, line: String, epoch: u64 },
    /// A host command, by its number.
    OnHost(u64),
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Params {
    path: String,
    command: String,
    args: Option<Vec<String>>,
    cwd: Option<String>,
    env: Option<Vec<Exact<Variable>>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Variable {
    name: String,
    value: String,
}

impl Gate {
    /// Whether a session is in a mode that is meant to change nothing, under a controller. An
    /// editor's user sees the mode, and has the editor's own controls.
    pub(super) fn only_reads(&self, id: &str) -> bool {
        let Some(session) = self.sessions.get(id).filter(|_| self.rules.controlled) else {
            return false;
        };
        let restricted = session.mode.modes().restricted.as_ref().map(|(mode, _)| mode.as_str());
        session.mode.current().is_some_and(|mode| {
            only_plans(mode)
                || [restricted, self.rules.profile.modes.restricted].contains(&Some(mode))
        })
    }

    pub(super) fn asks_before_commands(&self, id: &str) -> bool {
        self.only_reads(id) || self.permits(id).is_some_and(|it| it.ask() >= Ask::Commands)
    }

    /// Uses up an approval of this shell line, if it is to run in the session's own folder.
    pub(super) fn take_approval(&mut self, id: &str, line: &str, cwd: Option<&str>) -> bool {
        self.sessions.get_mut(id).is_some_and(|session| {
            (cwd.is_none() || cwd == session.cwd.as_deref())
                && session.approved.take(&Deed::Run(line.into()))
        })
    }

    /// Asks the client about a command or a write that lacks a yes, and says whether it now waits.
    pub(super) fn defers(
        &mut self,
        method: AgentMethod,
        id: &str,
        request: &Id,
        frame: &Frame<'_>,
    ) -> Result<bool, Refusal> {
        let call = match method {
            // A host command is asked about once its folder is known.
            AgentMethod::CreateTerminal
                if self.asks_before_commands(id) && !self.is_elevated(id) =>
            {
                self.unapproved_command(id, frame.params()?)
            }
            AgentMethod::Write | AgentMethod::Fs if self.only_reads(id) => {
                self.unapproved_write(id, frame.params()?)
            }
            _ => None,
        };
        let Some(call) = call else { return Ok(false) };
        let held = Vec::from_iter(self.from_agent.values().filter_map(|(_, asked)| match asked {
            FromAgent::Consent(Deferred { work: Work::Request { line, .. }, .. }) => {
                Some(line.len())
            }
            _ => None,
        }));
        if held.len() >= MAX_WAITING || held.iter().sum::<usize>() + frame.line.len() > MAX_FRAME {
            let limit = format!("{MAX_WAITING} requests or {} MiB", MAX_FRAME >> 20);
            return Err(Refusal::failed(format!("more than {limit} wait for approval")));
        }
        let epoch = self.sessions.get(id).map_or(0, |session| session.epoch);
        self.ask_consent(
            id,
            call,
            Work::Request { id: request.clone(), line: frame.line.into(), epoch },
        );
        Ok(true)
    }

    pub(super) fn ask_about_host_command(&mut self, id: &str, number: u64, line: &str, cwd: &str) {
        let call = command_call(json!({"command": line, "cwd": cwd, "where": "on the host"}));
        self.ask_consent(id, call, Work::OnHost(number));
    }

    /// Describes the command as a tool call, with all that changes what it does.
    fn unapproved_command(&mut self, id: &str, params: Params) -> Option<Value> {
        let Params { command, args, cwd, env, .. } = params;
        let line = shell_line(command, args);
        let env = env.into_iter().flatten().map(|variable| variable.0);
        let env = env.filter(|Variable { name, value }| !is_agents_own_mark(name, value));
        let env =
            Vec::from_iter(env.map(|it| format!("{}={}", quoted(&it.name), quoted(&it.value))));
        if env.is_empty() && self.take_approval(id, &line, cwd.as_deref()) {
            return None;
        }
        let env = (!env.is_empty()).then(|| env.join(" "));
        let fields = [("command", Some(line)), ("cwd", cwd), ("env", env)].into_iter();
        Some(command_call(fields.filter_map(|(key, value)| Some((key, value?))).collect()))
    }

    fn unapproved_write(&mut self, id: &str, Params { path, .. }: Params) -> Option<Value> {
        let deed = Deed::Write(path.clone());
        let is_approved = self.sessions.get_mut(id).is_some_and(|it| it.approved.take(&deed));
        let title = format!("Write {path}");
        (!is_approved)
            .then(|| json!({"kind": "edit", "title": title, "locations": [{"path": path}]}))
    }

    fn ask_consent(&mut self, id: &str, mut call: Value, work: Work) {
        let question = self.own_id();
        let target = clip(call.get("title").and_then(Value::as_str).unwrap_or_default());
        if let Some(call) = call.as_object_mut() {
            call.insert("toolCallId".into(), format!("ringclaw-consent-{}", self.serial).into());
        }
        let options = json!([
            {"optionId": ALLOW, "name": "Allow", "kind": "allow_once"},
            {"optionId": "deny", "name": "Deny", "kind": "reject_once"},
        ]);
        let meta = json!({"ringclaw": {"restricted": self.only_reads(id)}});
        let params = json!({"sessionId": id, "toolCall": call, "options": options, "_meta": meta});
        self.out.client.request(&question, "session/request_permission", &params);
        let deferred = FromAgent::Consent(Deferred { session: id.into(), work, target });
        self.from_agent.insert(question, (Peer::Client, deferred));
    }

    /// Acts on the client's answer. With none, the question was withdrawn.
    pub(super) fn settle_consent(&mut self, deferred: Deferred, answer: Option<&Frame<'_>>) {
        let is_allowed = answer.and_then(chosen_option).is_some_and(|option| option == ALLOW);
        let refusal = Refusal::policy("the sender did not approve this");
        if !is_allowed {
            self.audit(&deferred.session, Kind::RequestRefused { target: deferred.target });
        }
        match deferred.work {
            Work::OnHost(number) if is_allowed => _ = self.decide(number, true),
            Work::OnHost(number) => {
                if let Some(asked) = self.undecided.remove(&number) {
                    self.refuse_for(Peer::ElevatedKeeper, &asked.request, &refusal);
                }
            }
            Work::Request { id, line, epoch } => {
                let session = self.sessions.get(&deferred.session);
                let is_current = session.is_some_and(|session| session.epoch == epoch);
                let frame = Frame::read(line.as_bytes()).ok().filter(|_| is_allowed && is_current);
                let served = frame
                    .ok_or(refusal)
                    .and_then(|frame| self.resume(&deferred.session, &id, &frame));
                served.unwrap_or_else(|refusal| self.out.agent.refuse(&id, &refusal));
            }
        }
    }

    /// Judges an approved request again, since the session may have lost access meanwhile.
    fn resume(&mut self, id: &str, request: &Id, frame: &Frame<'_>) -> Result<(), Refusal> {
        let method = AgentMethod::of(frame.method.as_deref().unwrap_or_default(), true)?;
        if method == AgentMethod::CreateTerminal && self.is_elevated(id) {
            return Err(Refusal::policy(
                "the session was elevated since this was shown: ask again",
            ));
        }
        self.admit_request(method, id, request, frame)?;
        self.serve_request(method, id, request, frame)
    }
}

fn command_call(input: Value) -> Value {
    json!({"kind": "execute", "title": input.get("command"), "rawInput": input})
}

/// A command with no arguments is a whole shell line already.
pub(super) fn shell_line(command: String, args: Option<Vec<String>>) -> String {
    match args.unwrap_or_default() {
        args if args.is_empty() => command,
        args => Vec::from_iter([command].iter().chain(&args).map(|word| quoted(word))).join(" "),
    }
}

/// Quotes one word for a shell.
fn quoted(word: &str) -> String {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-_./:,+".contains(letter);
    if !word.is_empty() && word.chars().all(is_plain) {
        word.into()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

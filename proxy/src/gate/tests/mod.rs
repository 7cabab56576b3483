//! The gate, driven by hand. Each denial stands beside the attempt that succeeds.

mod ceilings;
mod children;
mod consent;
mod control;
mod destinations;
mod elevation;
mod errands;
mod interleavings;
mod modes;
mod offers;
mod session_grant;
mod table;
mod tools;
mod wire;

use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::Peer::{self, Agent, Client, Keeper};
use super::{Gate, Rules};
use crate::Permits;
use crate::Role::{self, Guest, Owner};
use crate::audit::Kind;
use crate::control::{Assigned, Command, Granted, Revoked};
use crate::profile::Profile;
use crate::wire::Refusal;

const CLAUDE: &str = "claude-agent-acp";
const CLAUDE_MODES: &str = "auto default plan acceptEdits bypassPermissions";
const HOUR: Duration = Duration::from_secs(3600);

type Pending<T> = oneshot::Receiver<Result<T, Refusal>>;

/// A gate, with the test playing all of its peers.
struct Bench {
    gate: Gate,
    now: Duration,
}

impl Bench {
    fn new(program: &str, role: Role, policy: Value) -> Self {
        let rules = Rules {
            permits: Permits::of(
                &serde_json::from_value(policy).unwrap(),
                &[program.into()],
                &crate::SessionContext::at_host(role),
            )
            .into(),
            profile: Profile::of(&[program.into()]),
            controlled: false,
            guards: Box::new(|path| path.starts_with("/ringclaw")),
            folders: None,
            elevation: None,
            servers: Vec::new(),
            has_turn_hooks: false,
            invocation: Default::default(),
            nonce: 7,
        };
        Self { gate: Gate::new(rules), now: Duration::ZERO }
    }

    /// Claude with the session `s` open, under a client that serves `fs` and `terminal`.
    fn claude(role: Role, policy: Value) -> Self {
        let mut bench = Self::new(CLAUDE, role, policy);
        bench.initialize();
        bench.open("s", CLAUDE_MODES);
        bench
    }

    fn controlled(role: Role, policy: Value) -> Self {
        let mut bench = Self::new(CLAUDE, role, policy);
        bench.gate.rules.controlled = true;
        bench.initialize();
        bench
    }

    fn initialize(&mut self) {
        let offered =
            json!({"fs": {"readTextFile": true, "writeTextFile": true}, "terminal": true});
        self.call(
            Client,
            "init",
            "initialize",
            json!({"protocolVersion": 1, "clientCapabilities": offered}),
        );
        self.reply(Agent, "init", json!({"protocolVersion": 1}));
        self.clear();
    }

    fn send(&mut self, from: Peer, frame: impl ToString) {
        self.gate.receive(from, frame.to_string().as_bytes());
    }

    fn call(&mut self, from: Peer, id: impl Into<Value>, method: &str, params: Value) {
        self.send(
            from,
            json!({"jsonrpc": "2.0", "id": id.into(), "method": method, "params": params}),
        );
    }

    fn reply(&mut self, from: Peer, id: impl Into<Value>, result: Value) {
        self.send(from, json!({"jsonrpc": "2.0", "id": id.into(), "result": result}));
    }

    fn fail(&mut self, from: Peer, id: impl Into<Value>, code: i32) {
        self.send(
            from,
            json!({"jsonrpc": "2.0", "id": id.into(), "error": {"code": code, "message": "no"}}),
        );
    }

    fn update(&mut self, session: &str, update: Value) {
        self.send(
            Agent,
            json!({"method": "session/update", "params": {"sessionId": session, "update": update}}),
        );
    }

    fn move_itself(&mut self, session: &str, mode: &str) {
        self.update(
            session,
            json!({"sessionUpdate": "current_mode_update", "currentModeId": mode}),
        );
    }

    fn prompt(&mut self, id: impl Into<Value>, session: &str) {
        self.call(
            Client,
            id,
            "session/prompt",
            json!({"sessionId": session, "prompt": [{"type": "text", "text": "hi"}]}),
        );
    }

    /// What a peer has been sent since the last look.
    fn text(&mut self, to: Peer) -> String {
        let outbox = self.gate.out.to(to);
        let text = String::from_utf8(outbox.unwritten().into()).unwrap();
        outbox.advance(text.len());
        text
    }

    fn frames(&mut self, to: Peer) -> Vec<Value> {
        self.text(to).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    #[track_caller]
    fn one(&mut self, to: Peer) -> Value {
        let mut frames = self.frames(to);
        assert_eq!(frames.len(), 1, "to the {to}: {frames:?}");
        frames.remove(0)
    }

    #[track_caller]
    fn none(&mut self, to: Peer) {
        assert_eq!(self.text(to), "", "to the {to}");
    }

    /// Checks that `asker` got an error and nobody got the request, and gives the message.
    #[track_caller]
    fn refused(&mut self, asker: Peer, code: i32) -> String {
        let error = self.one(asker)["error"].take();
        assert_eq!(error["code"], code, "{error}");
        [Client, Agent, Keeper].into_iter().for_each(|peer| self.none(peer));
        error["message"].as_str().unwrap().into()
    }

    fn clear(&mut self) {
        [Client, Agent, Keeper].into_iter().for_each(|peer| drop(self.text(peer)));
        self.gate.out.events.clear();
    }

    fn events(&mut self) -> Vec<Kind> {
        self.gate.out.events.drain(..).map(|event| event.kind).collect()
    }

    /// Asks for a session, and has the agent answer in the first of `modes`.
    fn start(&mut self, session: &str, modes: &str) {
        self.call(Client, "new", "session/new", json!({"cwd": "/work", "mcpServers": []}));
        self.one(Agent);
        self.reply(Agent, "new", advert(session, modes));
    }

    fn open(&mut self, session: &str, modes: &str) {
        self.start(session, modes);
        if self.gate.rules.controlled {
            self.assign(session, self.gate.rules.permits.role());
        }
        self.confirm();
        self.clear();
    }

    /// Has the agent accept the one mode that it was asked for, and gives that mode.
    #[track_caller]
    fn confirm(&mut self) -> String {
        let request = self.one(Agent);
        assert_eq!(request["method"], "session/set_mode");
        self.reply(Agent, request["id"].clone(), json!({}));
        request["params"]["modeId"].as_str().unwrap().into()
    }

    fn wait(&mut self, time: Duration) {
        self.now += time;
        self.gate.advance(self.now);
    }

    fn ask<T>(
        &mut self,
        command: impl FnOnce(oneshot::Sender<Result<T, Refusal>>) -> Command,
    ) -> Pending<T> {
        let (reply, pending) = oneshot::channel();
        self.gate.command(command(reply));
        pending
    }

    fn assign(&mut self, session: &str, role: Role) -> Pending<Assigned> {
        self.ask(|reply| Command::Assign {
            session: session.into(),
            role,
            sender: None,
            conversation: None,
            reply,
        })
    }

    fn grant(&mut self, ttl: Duration) -> Pending<Granted> {
        self.ask(|reply| Command::Grant(ttl, reply))
    }

    fn revoke(&mut self) -> Pending<Revoked> {
        self.ask(Command::Revoke)
    }
}

fn advert(session: &str, modes: &str) -> Value {
    let ids: Vec<&str> = modes.split_whitespace().collect();
    let Some(current) = ids.first() else { return json!({"sessionId": session}) };
    let list: Vec<Value> = ids.iter().map(|id| json!({"id": id, "name": id})).collect();
    json!({"sessionId": session, "modes": {"currentModeId": current, "availableModes": list}})
}

fn question(session: &str, kind: &str, options: &[(&str, &str)]) -> Value {
    let options: Vec<Value> = options
        .iter()
        .map(|(id, kind)| json!({"optionId": id, "name": id, "kind": kind}))
        .collect();
    json!({"sessionId": session, "toolCall": {"toolCallId": kind, "kind": kind}, "options": options})
}

fn selected(option: &str) -> Value {
    json!({"outcome": {"outcome": "selected", "optionId": option}})
}

const YES_OR_NO: &[(&str, &str)] = &[("yes", "allow_once"), ("no", "reject_once")];
const PLAN_EXITS: &[(&str, &str)] = &[
    ("exit-plan-bypass", "allow_always"),
    ("exit-plan-auto", "allow_always"),
    ("exit-plan-default", "allow_once"),
    ("reject", "reject_once"),
];

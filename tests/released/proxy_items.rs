//! Every public item of `ringclaw-proxy` 0.1.0. It only has to compile.
#![expect(dead_code, clippy::type_complexity)]

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::io;
use std::os::fd::RawFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jsonrpsee::core::client::{Client, Error as CallError};
use jsonrpsee::core::{RpcResult, async_trait};
use ringclaw_proxy::audit::{Event, Kind, Subject};
use ringclaw_proxy::config::{Agent, Agents, Document, Problem, expand_tilde};
use ringclaw_proxy::control::{
    Assigned, ControlClient, ControlServer, Controller, Events, Granted, Lease, Level, Revoked,
    SessionStatus, Status,
};
use ringclaw_proxy::explain::{
    Broken, Case, Caveat, Explanation, Modes, Mount, Sandbox, Tool, backends,
};
use ringclaw_proxy::tools::{
    AllowFrom, Decision, Elevation, Failure, SandboxLists, Source, Sources,
};
use ringclaw_proxy::{Error, Home, NoHome, Policy, Proxy, Role, clock};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{fields, functions, implements, local, sendable, variants};

type Text = Option<String>;

const _: (usize, u8) = (ringclaw_proxy::MAX_FRAME, ringclaw_proxy::TURNED_AWAY);

fn root(proxy: Proxy, role: Role, socket: RawFd, bounds: &str, command: &[String]) {
    functions! {
        Home::locate => fn() -> Result<Home, NoHome>;
        Home::at => fn(PathBuf) -> Home;
        Home::at => fn(&'static str) -> Home;
        Home::path => fn(&Home) -> &Path;
        Home::config => fn(&Home) -> PathBuf;
        Home::workspace => fn(&Home) -> PathBuf;
        ringclaw_proxy::http_client => fn() -> reqwest::ClientBuilder;
        clock::now => fn() -> Duration;
        Policy::is_sandboxed => fn(&Policy, Role, Option<&str>) -> bool;
        Policy::key => fn(&Policy, &str) -> String;
        Proxy::new => fn(Vec<String>, Policy, Home) -> Proxy;
        Error::NoAgent => fn(String) -> Error;
        Error::TurnedAway => fn(String) -> Error;
        Error::NoSandbox => fn(String) -> Error;
        Error::Ended => fn(String) -> Error;
        Error::Start => fn(io::Error) -> Error;
    }
    variants!(Error: Control { path: PathBuf, cause: io::Error } NoController {});
    sendable::<()>(clock::approach(None::<Duration>));
    local::<io::Result<u8>>(ringclaw_proxy::keep(socket));
    local::<io::Result<u8>>(ringclaw_proxy::ward(bounds, command));
    local::<Result<u8, Error>>(proxy.run());
    let (NoHome, Role::Guest | Role::Owner) = (NoHome, role);
    fields!(Policy {
        agent: Text, allow_write: bool, full_access: bool, allow_unsandboxed_guests: bool,
        env: BTreeMap<String, String>, under_bot: bool, may_elevate: bool, ..
    });
    fields!(Proxy {
        command: Vec<String>, policy: Policy, home: Home, role: Role, session: Text,
        control: Option<PathBuf>, ..
    });
    implements! {
        Home => [Clone + Debug + Send + Sync];
        NoHome, Error => [std::error::Error + Send + Sync];
        Error => [From<io::Error>];
        Role => [Copy + Debug + Display + Ord + Hash + Serialize + DeserializeOwned];
        Role => [clap::ValueEnum];
        Policy => [Clone + Default + PartialEq + Serialize + DeserializeOwned + Send + Sync];
    }
}

fn audit() {
    functions!(Event::log => fn(&Event););
    fields!(Event { subject: Subject, kind: Kind });
    fields!(Subject { session: Text, role: Option<Role>, sender_id: Text, conversation: Text });
    variants! { Kind:
        Confined { by: String }
        RestrictedModeApplied { mode_id: String, mode_source: String }
        RestrictedModeUnsupportedNoMode { available_modes: Vec<String> }
        RestrictedModeUnsupported { mode_id: String, error: String }
        FullAccessGranted { mode_id: String, source: String }
        FullAccessUnavailable { reason: String }
        NotEnforced { key: String, reason: String }
        Demoted { mode_id: Text }
        Dropped { error: String }
        ModeAboveCeiling { mode_id: String }
        ToolCallDenied { method: String, reason: String }
        PolicyDenied { method: String, reason: String }
        ToolPolicy { tool: String, key: String, rule: Text, sandboxed: bool }
        NetworkDenied { target: String, reason: String, key: Text }
        HostCommandAsked { request: u64, command: String, cwd: String }
        HostCommand { command: String, cwd: String }
        Turn { mode_id: Text, grant: Text }
        ToolCall { tool: String, target: Text, grant: Text }
    }
    implements! {
        Event, Subject, Kind => [Clone + Debug + PartialEq + Serialize + DeserializeOwned];
        Subject => [Default];
    }
}

fn config(agents: &Agents) {
    let _: Option<&Agent> = agents.iter().next();
    functions! {
        Agents::take => fn(&mut Document) -> Result<Agents, Problem>;
        Agents::named => for<'a> fn(&'a Agents, &str) -> Option<&'a Agent>;
        Agents::skipped => fn(&Agents, &str) -> bool;
        Agents::running => fn(&Agents, &str, &str, &[String]) -> Agent;
        expand_tilde => fn(String) -> String;
        Problem::key => fn(&Problem) -> &str;
        Document::open => fn(&Path) -> Result<Document, Problem>;
        Document::parse => fn(&Path, &str) -> Result<Document, Problem>;
        Document::take::<Text> => fn(&mut Document, &str) -> Result<Text, Problem>;
        Document::problem => fn(&Document, &[&str], u8) -> Problem;
        Document::warn => fn(&Document, &[&str], u8);
        Document::finish => fn(Document) -> Vec<Problem>;
    }
    fields!(Agent {
        name: String, command: Text, args: Vec<String>, cwd: Text, aliases: Vec<String>,
        model: Text, system_prompt: Text, policy: Policy, ..
    });
    implements! {
        Agent, Agents => [Clone + PartialEq + Send + Sync];
        Problem => [Clone + std::error::Error + Send + Sync];
    }
}

fn control(controller: &Controller, events: &mut Events, socket: &Path, level: Level) {
    let (client, id): (&Client, _) = (controller, String::new);
    sendable::<io::Result<(Controller, Events)>>(Controller::connect(socket));
    sendable::<Option<Event>>(events.next());
    sendable::<Result<Assigned, CallError>>(client.assign(id(), Role::Guest, Some(id()), None));
    sendable::<Result<Granted, CallError>>(client.grant(0_u64));
    sendable::<Result<Revoked, CallError>>(client.revoke());
    sendable::<Result<Status, CallError>>(client.status());
    sendable::<Result<(), CallError>>(client.elevate(id(), level, Some(0_u64)));
    sendable::<Result<(), CallError>>(client.decide(0_u64, true));
    let _: jsonrpsee::RpcModule<Server> = Server.into_rpc();
    let (Level::Off | Level::Ask | Level::Full) = level;
    fields!(Assigned { mode: Text });
    fields!(Granted { raised: Vec<String>, unchanged: Vec<String> });
    fields!(Revoked { demoted: Vec<String>, dropped: Vec<String> });
    fields!(Status { version: u32, grant: Option<Lease>, sessions: Vec<SessionStatus> });
    fields!(Lease { remaining_ms: u64 });
    fields!(SessionStatus { session_id: String, role: Option<Role>, mode: Text, elevated: Level });
    implements! {
        Assigned, Granted, Revoked, Status, Lease, SessionStatus, Level
            => [Clone + Debug + PartialEq + Serialize + DeserializeOwned];
        Granted, Revoked, Level => [Default];
        Level => [Copy + Ord + Display];
        Controller, Events => [Send + Sync];
    }
}

/// A new method without a default would break a server like this one.
struct Server;

#[async_trait]
impl ControlServer for Server {
    async fn assign(&self, _: String, _: Role, _: Text, _: Text) -> RpcResult<Assigned> {
        unreachable!()
    }

    async fn grant(&self, _: u64) -> RpcResult<Granted> {
        unreachable!()
    }

    async fn revoke(&self) -> RpcResult<Revoked> {
        unreachable!()
    }

    async fn status(&self) -> RpcResult<Status> {
        unreachable!()
    }

    async fn elevate(&self, _: String, _: Level, _: Option<u64>) -> RpcResult<()> {
        unreachable!()
    }

    async fn decide(&self, _: u64, _: bool) -> RpcResult<()> {
        unreachable!()
    }
}

fn explain<'a>(_: Case<'a>) {
    functions! {
        Explanation::of => fn(&Case<'_>) -> Explanation;
        Modes::offered => fn(&Case<'_>, &serde_json::Value) -> Modes;
        Sandbox::reach => fn(&Sandbox, &Path) -> Option<bool>;
        backends => fn(&Path) -> [(String, Result<(), Broken>); 2];
    }
    fields!(Case {
        policy: &'a Policy, command: &'a [String], role: Role, session: Option<&'a str>,
        home: &'a Home, workspace: &'a Path, proxy: &'a Path,
    });
    fields!(Explanation {
        agent_id: Text, session_key: String, main_session_key: String, role: Role,
        sandbox: Sandbox, modes: Modes, tools: BTreeMap<&'static str, Tool>, elevated: Elevation,
        caveats: Vec<Caveat>, fix_it: BTreeSet<String>, ..
    });
    fields!(Caveat { text: String, fix: String, .. });
    fields!(Modes {
        restricted: Text, default: Text, full_access: Text, static_full_access: bool,
        offered: Vec<String>, ..
    });
    fields!(Sandbox {
        mode: String, scope: String, backend: Text, workspace_access: String,
        workspace_root: PathBuf, effective_host_workspace_root: PathBuf, runtime_workdir: PathBuf,
        workspace_source: &'static str, workspace_mounts: Vec<Mount>, session_is_sandboxed: bool,
        reason: String, refusal: Text, shield: bool, network: Vec<String>, tools: SandboxLists, ..
    });
    fields!(Mount {
        host_root: PathBuf, container_root: PathBuf, writable: bool, hidden: bool,
        source: &'static str, ..
    });
    fields!(Broken { cause: String, fix: &'static str, .. });
    fields!(Tool {
        allowed: bool, key: Text, rule: Text, enforced_by: Vec<&'static str>, add_to: Text, ..
    });
    implements! {
        Case<'a> => [Copy];
        Explanation, Caveat, Modes, Sandbox, Mount, Tool => [Serialize + Send + Sync];
        Modes => [Display];
    }
}

fn tools() {
    functions! {
        Policy::elevation => fn(&Policy, &str, Option<&str>) -> Elevation;
        Policy::tool => fn(&Policy, &str, bool) -> Decision;
        Policy::mcp_server => fn(&Policy, &str, bool) -> Decision;
        Policy::enforced_by => fn(&Policy, &[String], &str, bool) -> Vec<&'static str>;
    }
    fields!(Elevation {
        enabled: bool, channel: String, allowed_by_config: bool, always_allowed_by_config: bool,
        allow_from: AllowFrom, failures: Vec<Failure>,
    });
    fields!(AllowFrom { global: Option<Vec<String>>, agent: Option<Vec<String>> });
    fields!(Failure { gate: &'static str, key: String });
    fields!(SandboxLists { allow: Vec<String>, deny: Vec<String>, sources: Sources });
    fields!(Sources { allow: Source, deny: Source });
    fields!(Source { source: &'static str, key: String });
    fields!(Decision { tool: String, allowed: bool, key: Text, rule: Text, add_to: Text });
    implements! {
        Elevation, AllowFrom, Failure, Decision => [Clone + Debug + PartialEq + Serialize];
        SandboxLists, Sources, Source => [Serialize];
        Decision => [Display];
    }
}

//! What the proxy allowed and refused. No event holds a secret or the text of a message.

mod file;
mod recorder;

use serde::{Deserialize, Serialize};
use tracing::{info, warn};

pub use self::file::AuditFile;
pub(crate) use self::recorder::Recorder;
use crate::secrets::Secrets;
use crate::{Denial, Permits, Role};

/// The most that we keep or log of any text from an agent, in characters.
const MAX_TEXT: usize = 2000;

/// One audit event: the params of the `audit` notification on the control socket.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    #[serde(flatten)]
    pub subject: Subject,
    #[serde(flatten)]
    pub kind: Kind,
}

/// Whom an event is about, as far as that is known.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Subject {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<Role>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sender_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conversation: Option<String>,
}

/// What happened. `source` and `grant` name where full access came from: `config:full_access`,
/// `oob:/full-access`, `config:full_access+oob` or `client:--allow-grant`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Kind {
    /// `by` names what confines the agent: `bubblewrap`, `landlock`, `docker`, `podman`, `shield` or `none`.
    Confined {
        by: String,
    },
    RestrictedModeApplied {
        mode_id: String,
        mode_source: String,
    },
    RestrictedModeUnsupportedNoMode {
        available_modes: Vec<String>,
    },
    RestrictedModeUnsupported {
        mode_id: String,
        error: String,
    },
    FullAccessGranted {
        mode_id: String,
        source: String,
    },
    /// The session stays in its default mode.
    FullAccessUnavailable {
        reason: String,
    },
    /// A denial that this agent, in this mode, gives us no way to enforce.
    NotEnforced {
        key: String,
        reason: String,
    },
    Demoted {
        mode_id: Option<String>,
    },
    Dropped {
        error: String,
    },
    /// The agent moved itself above the ceiling, and is being moved back.
    ModeAboveCeiling {
        mode_id: String,
    },
    /// The session's role forbade a request. Reported once for each session and method.
    ToolCallDenied {
        method: String,
        reason: String,
    },
    /// Policy refused a request.
    PolicyDenied {
        method: String,
        reason: String,
    },
    /// Tool policy refused a tool. With no `rule`, the allow list at `key` leaves the tool out.
    ToolPolicy {
        tool: String,
        key: String,
        rule: Option<String>,
        sandboxed: bool,
    },
    /// The gateway refused a request. `key` is the setting that would allow it, if one would.
    NetworkDenied {
        target: String,
        reason: String,
        key: Option<String>,
    },
    /// A connection waits for approval: the controller's `decide`, or else the client's answer.
    /// `host` is written as `sandbox.network.allow` would list it.
    NetworkAsked {
        request: u64,
        host: String,
    },
    /// A destination that is not listed was approved.
    NetworkAllowed {
        host: String,
    },
    /// A command waits for the controller's `decide`. It is exactly what would run.
    HostCommandAsked {
        request: u64,
        command: String,
        cwd: String,
    },
    /// A command runs on the host.
    HostCommand {
        command: String,
        cwd: String,
    },
    Turn {
        mode_id: Option<String>,
        grant: Option<String>,
    },
    /// A request that passed, or a tool call that the agent announced.
    ToolCall {
        tool: String,
        target: Option<String>,
        grant: Option<String>,
        #[serde(default)]
        is_command: bool,
    },
    /// The client did not approve a request. `target` is its command or path, or else its tool.
    RequestRefused {
        target: String,
    },
    /// The client chose the full-access mode, under `--allow-grant`.
    SessionGrantStarted {
        mode_id: String,
        seconds: u64,
    },
    SessionGrantEnded {
        by: GrantEnd,
    },
    /// `ringclaw revoke` reached a proxy that was started by hand.
    HostRevoked {
        stop: bool,
    },
    /// Only a proxy that was started by hand writes this event and those below it.
    ProxyStarted {
        agent: String,
        folder: String,
    },
    ProxyStopped,
    /// What the agent does is left out of the audit log until its ration is renewed.
    RationSpent,
    EventsLeftOut {
        count: u64,
    },
}

/// What ended a session's grant.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GrantEnd {
    Expiry,
    Revoke,
    /// The client or the agent chose another mode, or the agent refused this one.
    ModeLeft,
    /// The session was closed or dropped.
    SessionEnd,
}

impl Kind {
    /// Whether an agent can cause this event at will. Other events need the client or the user to act.
    fn is_agents_doing(&self) -> bool {
        !matches!(
            self,
            Self::Turn { .. }
                | Self::SessionGrantStarted { .. }
                | Self::SessionGrantEnded { .. }
                | Self::FullAccessGranted { .. }
                | Self::HostRevoked { .. }
                | Self::NetworkAllowed { .. }
                | Self::Demoted { .. }
                | Self::Dropped { .. }
                | Self::ProxyStarted { .. }
                | Self::ProxyStopped
        )
    }
}

impl Permits {
    /// The event for a tool that tool policy denies. Other denials have events of their own.
    pub fn tool_event(&self, denial: &Denial) -> Option<Kind> {
        let Denial::Policy(decision) = denial else { return None };
        Some(Kind::ToolPolicy {
            tool: clip(&decision.tool),
            key: decision.key.clone().unwrap_or_default(),
            rule: decision.rule.clone(),
            sandboxed: self.is_sandboxed(),
        })
    }
}

impl Event {
    /// The event without any secret that its command or path quotes.
    pub fn without(&self, secrets: &Secrets) -> serde_json::Result<Self> {
        let mut value = serde_json::to_value(self)?;
        let fields = value.as_object_mut().into_iter().flatten();
        for (_, field) in fields.filter(|(name, _)| *name != "event") {
            secrets.remove_within(field);
        }
        serde_json::from_value(value)
    }

    /// Writes the event to the log. Every value is quoted, so none can add a line.
    pub fn log(&self) {
        let Subject { session, role: _, sender_id, conversation } = &self.subject;
        let (session, sender_id, conversation) =
            (session.as_deref(), sender_id.as_deref(), conversation.as_deref());
        macro_rules! line {
            ($level:ident, $message:literal $(, $($field:tt)+)?) => {
                $level!($($($field)+,)? session, conversation, sender_id, $message)
            };
        }
        match &self.kind {
            Kind::HostCommandAsked { request, command, cwd } => {
                line!(info, "host command waits for approval", request, command, cwd)
            }
            Kind::HostCommand { command, cwd } => line!(warn, "host command", command, cwd),
            Kind::NetworkAsked { request, host } => {
                line!(info, "host waits for approval", request, host)
            }
            Kind::NetworkAllowed { host } => line!(info, "host approved", host),
            Kind::Confined { by } => line!(info, "acp agent confined", by),
            Kind::RestrictedModeApplied { mode_id, mode_source } => {
                let event = "restricted_mode_applied";
                line!(warn, "acp restricted-mode event", %event, mode_id, mode_source);
            }
            Kind::RestrictedModeUnsupportedNoMode { available_modes } => {
                let event = "restricted_mode_unsupported_no_mode";
                line!(warn, "acp restricted-mode event", %event, ?available_modes);
            }
            Kind::RestrictedModeUnsupported { mode_id, error } => {
                let event = "restricted_mode_unsupported";
                line!(warn, "acp restricted-mode event", %event, mode_id, error);
            }
            Kind::FullAccessGranted { mode_id, source } => {
                line!(warn, "ACP session granted full-access", source, mode_id);
            }
            Kind::FullAccessUnavailable { reason } => {
                line!(warn, "acp full-access unavailable, session stays in default mode", reason);
            }
            Kind::NotEnforced { key, reason } => {
                line!(warn, "acp policy not enforced", key, reason)
            }
            Kind::Demoted { mode_id } => {
                line!(info, "acp demote: session returned to default mode", mode_id);
            }
            Kind::Dropped { error } => {
                line!(warn, "acp demote: set_mode default failed, session dropped from map", error);
            }
            Kind::ModeAboveCeiling { mode_id } => {
                line!(warn, "acp agent moved above the ceiling, moving it back", mode_id);
            }
            Kind::ToolCallDenied { method, reason } => {
                let event = "tool_call_denied";
                line!(warn, "acp non-owner tool call denied", %event, method, reason);
            }
            Kind::PolicyDenied { method, reason } => {
                line!(warn, "acp request denied", method, reason)
            }
            Kind::ToolPolicy { tool, key, rule, sandboxed } => {
                let rule = rule.as_deref().unwrap_or("not in the allow list");
                line!(warn, "agents/tool-policy: tool denied", tool, rule, key, sandboxed);
            }
            Kind::NetworkDenied { target, reason, key } => {
                let to = target.as_str();
                line!(warn, "gateway request denied", to, reason, key);
            }
            Kind::SessionGrantStarted { mode_id, seconds } => {
                line!(warn, "the client started a grant", mode_id, seconds);
            }
            Kind::SessionGrantEnded { by } => line!(info, "the session's grant ended", ?by),
            Kind::HostRevoked { stop } => line!(warn, "the host revoked", stop),
            Kind::ProxyStarted { .. }
            | Kind::ProxyStopped
            | Kind::RationSpent
            | Kind::EventsLeftOut { .. } => {}
            Kind::Turn { mode_id, grant } => line!(info, "acp turn", mode_id, grant),
            Kind::RequestRefused { target } => {
                let of = target.as_str();
                line!(info, "acp request not approved", of);
            }
            Kind::ToolCall { tool, target, grant, is_command: _ } => {
                line!(info, "acp tool call", tool, target, grant)
            }
        }
    }
}

/// Text from an agent, cut to the length that an event may hold.
pub fn clip(text: &str) -> String {
    let mut letters = text.chars();
    let mut clipped: String = letters.by_ref().take(MAX_TEXT).collect();
    clipped.extend(letters.next().map(|_| '…'));
    clipped
}

/// What is left of a text that [`clip`] has cut, or `None` if the text is whole.
pub fn clipped_start(text: &str) -> Option<&str> {
    text.strip_suffix('…').filter(|start| start.chars().count() == MAX_TEXT)
}

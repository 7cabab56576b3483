//! The control socket: JSON-RPC 2.0, one message a line, named params.

mod bound;
mod command;
mod controller;
mod forwards;
pub mod oversight;
mod peer;
mod server;

use std::path::PathBuf;
use std::time::Duration;

use jsonrpsee::core::RpcResult;
use jsonrpsee::proc_macros::rpc;
use serde::{Deserialize, Serialize};

pub(crate) use command::{Command, Reply};
pub use controller::{Controller, Events};
pub(crate) use forwards::Forwards;
pub use jsonrpsee::core::ClientError;
pub(crate) use server::{Link, accept};

use crate::Role;

pub const MAX_GRANT: Duration = Duration::from_secs(30 * 24 * 60 * 60);
/// The longest message, in bytes.
pub(crate) const MAX_MESSAGE: usize = 1 << 20;
/// Messages that may wait for the controller, at either end. Past that the proxy disconnects it,
/// or its [`Events`] end.
const MAX_UNREAD: usize = 16_384;
/// The notification that carries an [`Event`](crate::audit::Event).
const AUDIT: &str = "audit";

/// What a controller may ask of a proxy.
#[rpc(client, server)]
pub trait Control {
    /// Gives a session its role, and answers once its mode is set. A role never goes up.
    #[method(name = "assign", param_kind = map)]
    async fn assign(
        &self,
        #[argument(rename = "sessionId")] session_id: String,
        role: Role,
        sender: Option<String>,
        conversation: Option<String>,
    ) -> RpcResult<Assigned>;

    /// Starts or replaces the grant, and answers once live owner sessions are raised.
    #[method(name = "grant", param_kind = map)]
    async fn grant(&self, #[argument(rename = "ttlMs")] ttl_ms: u64) -> RpcResult<Granted>;

    /// Ends the grant, every elevation and every destination's approval, and answers once each session
    /// under the grant is demoted or dropped.
    #[method(name = "revoke")]
    async fn revoke(&self) -> RpcResult<Revoked>;

    /// Ends the grant alone: elevations and host commands go on. It answers as `revoke` does.
    #[method(name = "demote")]
    async fn demote(&self) -> RpcResult<Revoked> {
        // By default this revokes everything, since ending too much is safe.
        self.revoke().await
    }

    #[method(name = "status")]
    async fn status(&self) -> RpcResult<Status>;

    /// Sets where a sandboxed owner's commands run. `Full` falls to `Off` after `ttl_ms`, or 24 hours.
    #[method(name = "elevate", param_kind = map)]
    async fn elevate(
        &self,
        #[argument(rename = "sessionId")] session_id: String,
        level: Level,
        #[argument(rename = "ttlMs")] ttl_ms: Option<u64>,
    ) -> RpcResult<()>;

    /// Answers a [`HostCommandAsked`](crate::audit::Kind::HostCommandAsked) or a
    /// [`NetworkAsked`](crate::audit::Kind::NetworkAsked).
    #[method(name = "decide", param_kind = map)]
    async fn decide(&self, request: u64, allow: bool) -> RpcResult<()>;

    /// Listens at `socket`, and leads its connections to the sandbox's own server at `port`.
    #[method(name = "forward", param_kind = map)]
    async fn forward(&self, port: u16, socket: PathBuf) -> RpcResult<()>;
}

/// How far a session is elevated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// Commands run in the sandbox.
    #[default]
    Off,
    /// Commands run on the host, each once it is approved.
    Ask,
    /// Commands run on the host with no approval.
    Full,
}

impl std::fmt::Display for Level {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl Level {
    fn is_off(&self) -> bool {
        *self == Self::Off
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Assigned {
    /// `None` for an agent that has no modes.
    pub mode: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Granted {
    pub raised: Vec<String>,
    /// Owner sessions whose agent offers no full-access mode, or refused it.
    pub unchanged: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Revoked {
    pub demoted: Vec<String>,
    pub dropped: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Status {
    pub version: u32,
    pub grant: Option<Lease>,
    /// Dropped sessions are left out.
    pub sessions: Vec<SessionStatus>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Lease {
    pub remaining_ms: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SessionStatus {
    pub session_id: String,
    pub role: Option<Role>,
    pub mode: Option<String>,
    #[serde(default, skip_serializing_if = "Level::is_off")]
    pub elevated: Level,
}

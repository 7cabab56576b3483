//! Tool policy on the wire: requests, permission questions and MCP servers.

use serde_json::{Map, Value};

use super::Gate;
use super::calls::Call;
use super::method::AgentMethod;
use crate::audit::{Event, Kind, Subject, clip};
use crate::policy::EDITS;
use crate::profile::conventions::{AGENTS_OWN_SERVER, only_steers};
use crate::tools::{UNNAMED, core_tools, server_prefix};
use crate::wire::Refusal;
use crate::{Denial, Permits};

/// The MCP servers of one proxy's sessions, by name.
const MAX_SERVERS: usize = 256;
/// The server that offers `host_exec`.
const OUR_SERVER: &str = "ringclaw";
const PERMISSION: &str = "session/request_permission";

impl Gate {
    pub(super) fn require_tool_for(
        &mut self,
        id: &str,
        method: AgentMethod,
        name: &str,
    ) -> Result<(), Refusal> {
        let tool = match method {
            AgentMethod::Read => "read",
            AgentMethod::Write | AgentMethod::Fs => "write",
            AgentMethod::CreateTerminal => "exec",
            AgentMethod::Terminal => "process",
            // A terminal can always be released, or its command could never be ended.
            _ => return Ok(()),
        };
        self.require_tool(id, tool, name)
    }

    /// `method` is the request that needs the tool.
    pub(super) fn require_tool(
        &mut self,
        id: &str,
        tool: &str,
        method: &str,
    ) -> Result<(), Refusal> {
        self.enforce(id, method, |permits| permits.tool(tool))
    }

    /// A call that could be any of several tools needs them all.
    pub(super) fn require_tools_of(&mut self, id: &str, call: &Call) -> Result<(), Refusal> {
        let (name, kind) = (call.name.as_deref().unwrap_or(UNNAMED), call.kind.as_deref());
        let named = self.our_names(name);
        let edits = matches!(kind, Some("edit" | "delete" | "move"));
        let by_kind: &[&str] = match kind.unwrap_or_default() {
            _ if edits => &EDITS,
            "read" | "search" => &["read"],
            "execute" => &["exec"],
            "fetch" => &["web_fetch", "web_search"],
            kind if only_steers(name) || kind == "switch_mode" => &[],
            _ => &[name],
        };
        self.enforce(id, PERMISSION, |permits| {
            if !named.is_empty() {
                named.iter().try_for_each(|tool| permits.tool(tool))?;
            } else if !by_kind.is_empty() {
                by_kind.iter().try_for_each(|tool| permits.tool(tool))?;
                // Its kind gets it past an allow list, but not past a deny of its name.
                permits.tools.denial(name).map_or(Ok(()), |denial| Err(Denial::Policy(denial)))?;
            }
            if edits { permits.edits() } else { Ok(()) }
        })
    }

    fn our_names(&self, name: &str) -> Vec<String> {
        let own = self.rules.profile.own_tools().filter(|(_, theirs)| *theirs == name);
        let own: Vec<String> = own.map(|(ours, _)| ours.into()).collect();
        let name = name.to_lowercase();
        if !own.is_empty() {
            own
        } else if name.contains("__") {
            vec![
                name.strip_prefix("mcp__")
                    .filter(|rest| rest.contains("__"))
                    .unwrap_or(&name)
                    .into(),
            ]
        } else if core_tools().any(|tool| tool == name) {
            vec![name]
        } else {
            // Some agents join with one `_`, which could also be part of either name.
            let joined = name.strip_prefix("mcp_").unwrap_or(&name);
            let servers = self.servers.keys().map(String::as_str).chain([OUR_SERVER]);
            let tool_of = |server| {
                Some(format!("{server}__{}", joined.strip_prefix(server)?.strip_prefix('_')?))
            };
            servers.filter_map(tool_of).collect()
        }
    }

    /// Asks the session's permits, and audits a denial.
    fn enforce(
        &mut self,
        id: &str,
        method: &str,
        ask: impl FnOnce(&Permits) -> Result<(), Denial>,
    ) -> Result<(), Refusal> {
        let permits = self.permits(id).ok_or_else(|| self.unusable(id))?;
        let Err(denial) = ask(permits) else { return Ok(()) };
        let other = || Kind::PolicyDenied { method: method.into(), reason: denial.to_string() };
        self.audit(id, permits.tool_event(&denial).unwrap_or_else(other));
        Err(Refusal::policy(denial))
    }

    /// Removes the servers with no allowed tool. The others go by their prefix, so that the agent's
    /// names for their tools are the ones that policy judges.
    pub(super) fn filter_servers(
        &mut self,
        params: &mut Map<String, Value>,
    ) -> Result<(), Refusal> {
        let servers = match params.get_mut("mcpServers") {
            None | Some(Value::Null) => return Ok(()),
            Some(Value::Array(servers)) => servers,
            Some(_) => return Err(Refusal::params("`mcpServers` must be a list")),
        };
        if !self.rules.permits.tools.restricts() && self.rules.elevation.is_none() {
            return Ok(());
        }
        let name_of = |server: &Value| server.get("name").and_then(Value::as_str).map(clip);
        let names: Option<Vec<String>> = servers.iter().map(name_of).collect();
        let names = names.ok_or_else(|| Refusal::params("each MCP server needs a `name`"))?;
        if names.len() > MAX_SERVERS {
            return Err(too_many_servers());
        }
        let prefixes: Vec<String> = names.iter().map(|name| server_prefix(name)).collect();
        for ((mut server, name), prefix) in
            std::mem::take(servers).into_iter().zip(&names).zip(&prefixes)
        {
            let decision = self.rules.permits.tools.server(prefix);
            // Among servers that share a prefix, only one whose name is exactly that prefix is kept.
            let shared = prefixes.iter().filter(|other| *other == prefix).count() > 1
                || self.servers.get(prefix).is_some_and(|holder| holder != name);
            let removed = if !decision.allowed {
                let Some(event) = self.rules.permits.tool_event(&Denial::Policy(decision)) else {
                    continue;
                };
                event
            } else if [OUR_SERVER, AGENTS_OWN_SERVER].contains(&prefix.as_str())
                || (shared && name != prefix)
            {
                let reason = format!(
                    "the MCP server {name:?} is left out, since its prefix {prefix} is another's: rename it"
                );
                Kind::PolicyDenied { method: "mcpServers".into(), reason }
            } else if self.servers.len() >= MAX_SERVERS && !self.servers.contains_key(prefix) {
                return Err(too_many_servers());
            } else {
                self.servers.insert(prefix.clone(), name.clone());
                if let Some(fields) = server.as_object_mut() {
                    fields.retain(|key, _| !key.eq_ignore_ascii_case("name"));
                    fields.insert("name".into(), prefix.as_str().into());
                }
                servers.push(server);
                continue;
            };
            let subject = Subject { role: Some(self.rules.permits.role()), ..Subject::default() };
            self.out.events.push(Event { subject, kind: removed });
        }
        Ok(())
    }
}

fn too_many_servers() -> Refusal {
    Refusal::params(format!("more than {MAX_SERVERS} MCP servers, which is the limit"))
}

//! Tool policy on the wire: requests, permission questions and MCP servers.

use serde_json::{Map, Value};

use super::Gate;
use super::calls::{Call, clip};
use super::method::AgentMethod;
use crate::audit::{Event, Kind, Subject};
use crate::tools::{Decision, UNNAMED, core_tools, server_prefix};
use crate::wire::Refusal;

/// The MCP servers of one proxy's sessions, by name.
const MAX_SERVERS: usize = 256;
/// The server that offers `host_exec`.
const OUR_SERVER: &str = "ringclaw";
/// The server in which claude-code-acp keeps its own tools.
const CLAUDES_SERVER: &str = "acp";
/// These only steer the conversation, where the mode's ceiling governs.
const STEERING: [&str; 4] = ["askuserquestion", "enterplanmode", "exitplanmode", "toolsearch"];

impl Gate {
    pub(super) fn require_tool_for(
        &mut self,
        id: &str,
        method: AgentMethod,
    ) -> Result<(), Refusal> {
        let tool = match method {
            AgentMethod::Read => "read",
            AgentMethod::Write | AgentMethod::Fs => "write",
            AgentMethod::CreateTerminal => "exec",
            AgentMethod::Terminal => "process",
            // A terminal can always be released, or its command could never be ended.
            _ => return Ok(()),
        };
        self.require_tool(id, tool)
    }

    pub(super) fn require_tool(&mut self, id: &str, tool: &str) -> Result<(), Refusal> {
        self.enforce(id, self.tools.decide(tool))
    }

    /// A call that could be any of several tools needs them all.
    pub(super) fn require_tools_of(&mut self, id: &str, call: &Call) -> Result<(), Refusal> {
        let name = call.name.as_deref().unwrap_or(UNNAMED);
        let steers = STEERING.contains(&name.replace('_', "").to_lowercase().as_str());
        let named = self.our_names(name);
        if !named.is_empty() {
            return named.iter().try_for_each(|tool| self.require_tool(id, tool));
        }
        let by_kind: &[&str] = match call.kind.as_deref().unwrap_or_default() {
            "read" | "search" => &["read"],
            "edit" | "delete" | "move" => &["write", "edit", "apply_patch"],
            "execute" => &["exec"],
            "fetch" => &["web_fetch", "web_search"],
            kind if steers || kind == "switch_mode" => &[],
            _ => &[name],
        };
        by_kind.iter().try_for_each(|tool| self.require_tool(id, tool))?;
        // Its kind gets it past an allow list, but not past a deny of its name.
        match self.tools.denial(name).filter(|_| !by_kind.is_empty()) {
            Some(denial) => self.enforce(id, denial),
            None => Ok(()),
        }
    }

    fn our_names(&self, name: &str) -> Vec<String> {
        let own = self.rules.profile.switches.own_tools().filter(|(_, theirs)| *theirs == name);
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
            // Gemini joins with one `_`, which could also be part of either name.
            let joined = name.strip_prefix("mcp_").unwrap_or(&name);
            let servers = self.servers.keys().map(String::as_str).chain([OUR_SERVER]);
            let tool_of = |server| {
                Some(format!("{server}__{}", joined.strip_prefix(server)?.strip_prefix('_')?))
            };
            servers.filter_map(tool_of).collect()
        }
    }

    fn enforce(&mut self, id: &str, decision: Decision) -> Result<(), Refusal> {
        if decision.allowed {
            return Ok(());
        }
        self.audit(id, self.denied(&decision));
        Err(Refusal::policy(decision.to_string()))
    }

    fn denied(&self, decision: &Decision) -> Kind {
        Kind::ToolPolicy {
            tool: clip(&decision.tool),
            key: decision.key.clone().unwrap_or_default(),
            rule: decision.rule.clone(),
            sandboxed: self.rules.place.is_some(),
        }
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
        if !self.tools.restricts() && self.rules.host.is_none() {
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
            let decision = self.tools.server(prefix);
            // Of those that share a prefix, only one that is spelt so can be the one meant.
            let shared = prefixes.iter().filter(|other| *other == prefix).count() > 1
                || self.servers.get(prefix).is_some_and(|holder| holder != name);
            let removed = if !decision.allowed {
                self.denied(&decision)
            } else if [OUR_SERVER, CLAUDES_SERVER].contains(&prefix.as_str())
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
            let subject = Subject { role: Some(self.rules.role), ..Subject::default() };
            self.out.events.push(Event { subject, kind: removed });
        }
        Ok(())
    }
}

fn too_many_servers() -> Refusal {
    Refusal::params(format!("more than {MAX_SERVERS} MCP servers, which is the limit"))
}

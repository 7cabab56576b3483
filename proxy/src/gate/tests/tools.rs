use std::path::{Path, PathBuf};

use proptest::prelude::*;

use super::*;
use crate::AgentPolicy;
use crate::policy::sandbox::SandboxMode;
use crate::tools::tests::{configs, policy, seeded};

/// A sandbox that has every folder where the host has it.
struct AsAsked;

impl crate::gate::Folders for AsAsked {
    fn of_session(&self, asked: &Path) -> Result<PathBuf, Refusal> {
        Ok(asked.into())
    }

    fn further(&self, asked: &Path) -> Result<PathBuf, Refusal> {
        Ok(asked.into())
    }

    fn on_host(&self, inside: &Path) -> PathBuf {
        inside.into()
    }
}

fn bench(mut policy: AgentPolicy, sandboxed: bool) -> Bench {
    let mut bench = Bench::new(CLAUDE, Owner, json!({}));
    policy.sandbox.mode = Some(if sandboxed { SandboxMode::All } else { SandboxMode::Off });
    let permits =
        Permits::of(&policy, &[CLAUDE.into()], &crate::SessionContext::at_host(crate::Role::Owner))
            .into();
    let folders = sandboxed.then(|| Box::new(AsAsked) as _);
    bench.gate = Gate::new(Rules { permits, folders, ..bench.gate.rules });
    bench.initialize();
    bench.open("s", CLAUDE_MODES);
    bench
}

fn under(tools: Value) -> Bench {
    bench(policy(&json!({"tools": tools, "agents": {"defaults": {"allow_write": true}}})), false)
}

impl Bench {
    /// Whether a request of the agent's gets to anyone.
    fn passes(&mut self, method: &str, params: Value) -> bool {
        self.clear();
        let id = self.gate.from_agent.len();
        self.call(Agent, id, method, params);
        let passed = !(self.text(Client) + &self.text(Keeper)).is_empty();
        assert_eq!(self.text(Agent).is_empty(), passed, "what does not pass is answered");
        passed
    }

    fn may_call(&mut self, name: Option<&str>, kind: &str) -> bool {
        let mut asked = question("s", kind, YES_OR_NO);
        asked["toolCall"] =
            json!({"toolCallId": "c", "kind": kind, "name": name, "status": "failed"});
        self.passes("session/request_permission", asked)
    }

    /// The commands of the servers that reach the agent, each after the name that it gets.
    fn servers(&mut self, names: &[&str]) -> Vec<String> {
        self.clear();
        let servers: Vec<_> =
            names.iter().map(|name| json!({"name": name, "command": name})).collect();
        let id = self.gate.to_agent.len();
        self.call(Client, id, "session/new", json!({"cwd": "/work", "mcpServers": servers}));
        let sent = self.one(Agent)["params"]["mcpServers"].take();
        let show =
            |server: &Value| format!("{}={}", server["name"], server["command"]).replace('"', "");
        sent.as_array().unwrap().iter().map(show).collect()
    }
}

#[test]
fn a_question_is_judged_by_name_and_else_by_kind() {
    for (deny, name, kind) in [
        ("apply_patch", None, "delete"),
        ("read", None, "search"),
        ("web_search", None, "fetch"),
        ("exec", Some("Novel"), "execute"),
        ("novel", Some("Novel"), "execute"),
        ("novel", Some("Novel"), "other"),
        ("*", None, "other"),
    ] {
        let mut bench = under(json!({"deny": [deny]}));
        assert!(!bench.may_call(name, kind), "{deny}");
        let blamed = |event: &Kind| matches!(event, Kind::ToolPolicy { key, rule, .. } if key == "tools.deny" && rule.as_deref() == Some(deny));
        assert!(bench.events().iter().any(blamed), "{deny}");
        assert!(under(json!({"deny": ["tts"]})).may_call(name, kind), "{deny}");
    }
    assert!(under(json!({"deny": ["web_search"]})).may_call(Some("WebFetch"), "fetch"));
    assert!(!under(json!({"allow": ["read"]})).may_call(None, "other"));
    assert!(under(json!({"allow": ["read"]})).may_call(Some("ExitPlanMode"), "switch_mode"));
}

#[test]
fn servers_whose_names_collide_cannot_borrow_a_permission() {
    let names = ["my.mail", "my-mail", "my-mail__x", "my-mail_", "other"];
    assert_eq!(under(json!({})).servers(&names).len(), names.len());
    let only = || under(json!({"allow": ["my-mail__*"]}));
    assert_eq!(only().servers(&names), ["my-mail=my-mail"]);
    assert_eq!(only().servers(&["my.mail", "My Mail"]), [""; 0]);
    let mut bench = only();
    assert_eq!(bench.servers(&["my.mail"]), ["my-mail=my.mail"]);
    assert_eq!(bench.servers(&["My Mail"]), [""; 0]);
    // A server's name cannot evade a deny, or pass for our own server's.
    let mut bench = under(json!({"deny": ["my-mail__*"]}));
    assert_eq!(bench.servers(&["my.mail", "my-mail", "RingClaw", "other"]), ["other=other"]);
}

#[test]
fn a_name_that_two_servers_could_own_needs_both() {
    for (deny, expected) in [("a_b__c", false), ("a__b_c", false), ("a__d", true)] {
        let mut bench = under(json!({"deny": [deny]}));
        assert_eq!(bench.servers(&["a", "a_b"]).len(), 2);
        assert_eq!(bench.may_call(Some("mcp_a_b_c"), "other"), expected, "{deny}");
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_gate_does_what_the_policy_says(config in configs(), sandboxed: bool) {
        let policy = policy(&config);
        let mut bench = bench(policy.clone(), sandboxed);
        let says = |tool| policy.tool(tool, sandboxed).allowed;
        for (tool, method) in [
            ("read", "fs/read_text_file"),
            ("write", "fs/write_text_file"),
            ("exec", "terminal/create"),
            ("process", "terminal/output"),
        ] {
            let params = json!({"sessionId": "s", "path": "/work/a", "command": "ls"});
            prop_assert_eq!(bench.passes(method, params), says(tool), "{}", method);
        }
        for (tool, name, kind) in [
            ("read", "Grep", "search"),
            ("edit", "Edit", "edit"),
            ("exec", "Bash", "execute"),
            ("web_fetch", "WebFetch", "fetch"),
            ("mail__send", "mcp__mail__send", "other"),
            ("host_exec", "mcp__ringclaw__host_exec", "other"),
        ] {
            prop_assert_eq!(bench.may_call(Some(name), kind), says(tool), "{}", name);
        }
        let kept = !bench.servers(&["mail"]).is_empty();
        prop_assert_eq!(kept, policy.mcp_server("mail", sandboxed).allowed);
    }
}

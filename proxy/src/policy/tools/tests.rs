//! OpenClaw's measured results, the specification's examples, and properties of any config.

use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::{core_tools, server_prefix};
use crate::AgentPolicy;
use crate::config::{Agents, Document};

fn read(config: &Value) -> Result<(AgentPolicy, String), String> {
    let mut document = Document::parse(Path::new("config.json"), &config.to_string()).unwrap();
    let agents =
        Agents::take_for(&mut document, &["ringcentral"]).map_err(|problem| problem.to_string())?;
    let policy =
        agents.named("work").cloned().unwrap_or_else(|| agents.running("x", "x", &[])).policy;
    Ok((policy, document.finish().iter().map(ToString::to_string).collect()))
}

pub(crate) fn policy(config: &Value) -> AgentPolicy {
    read(config).unwrap().0
}

fn both(global: Value, own: Value) -> AgentPolicy {
    let work = json!({"id": "work", "command": "codex-acp", "model": "gpt-5.4", "tools": own});
    policy(&json!({"tools": global, "agents": {"list": [work]}}))
}

fn inside(lists: Value) -> Value {
    json!({"sandbox": {"tools": lists}})
}

fn allowed(policy: &AgentPolicy, sandboxed: bool) -> Vec<&'static str> {
    core_tools().filter(|tool| policy.tool(tool, sandboxed).allowed).collect()
}

#[test]
fn matching_is_openclaws() {
    for (tools, tool, expected) in [
        (json!({"allow": []}), "exec", true),
        (json!({"allow": [""]}), "exec", true),
        (json!({"allow": ["exec"], "deny": ["bash"]}), "exec", false),
        (json!({"deny": [" EXEC "]}), "exec", false),
        (json!({"deny": ["WEB_*"]}), "web_fetch", false),
        (json!({"deny": ["exe?"]}), "exec", true),
        (json!({"deny": ["ba*"]}), "exec", true),
        (json!({"deny": ["e*e*c"]}), "exec", false),
        (json!({"deny": ["exe*ec"]}), "exec", true),
        (json!({"deny": "exec"}), "Bash", false),
        (json!({"allow": ["write"]}), "apply-patch", true),
        (json!({"allow": ["write"]}), "edit", false),
        (json!({"deny": ["group:openclaw"]}), "code_execution", false),
        (json!({"deny": ["group:openclaw"]}), "canvas", true),
        // Here RingClaw differs from OpenClaw.
        (json!({"deny": ["write"], "allow": ["write"]}), "apply_patch", false),
        (json!({"deny": ["exec"]}), "host_exec", false),
        (json!({"allow": ["host_exec"]}), "host_exec", false),
        (json!({"profile": "coding"}), "ringclaw__host_exec", true),
    ] {
        assert_eq!(
            both(tools.clone(), json!({})).tool(tool, false).allowed,
            expected,
            "{tools} {tool}"
        );
    }
}

#[test]
fn what_could_leave_a_tool_open_is_an_error_or_a_warning() {
    for (tools, message) in [
        (json!({"deny": ["group:runtme"]}), "tools.deny.0: unknown group"),
        (json!({"allow": ["group:runtme"]}), "tools.allow.0: unknown group"),
        (json!({"deny": ["group:*"]}), "unknown group"),
        (json!({"deny": "exec, write"}), "one tool in each entry"),
        (json!({"denny": ["exec"]}), "tools.denny: unknown key"),
        (json!({"sandbox": {"deny": ["exec"]}}), "tools.sandbox.deny: unknown key"),
        (json!({"allow": ["read"], "alsoAllow": ["exec"]}), "cannot go with allow"),
        (json!({"byProvider": {"openai": {"elevated": {"enabled": false}}}}), "the keys here"),
    ] {
        let error = read(&json!({"tools": tools})).err().unwrap();
        assert!(error.contains(message), "{error}");
    }
    assert!(read(&json!({"tools": {"allow": []}})).unwrap().1.contains("restricts nothing"));
}

#[test]
fn every_layer_narrows_and_is_blamed_in_order() {
    let deny = || json!({"deny": ["bash"]});
    let provider = |block| json!({"byProvider": {"OpenAI": block}});
    let minimal = || json!({"profile": "minimal"});
    for (global, own, key) in [
        (minimal(), deny(), Some("tools.profile")),
        (minimal(), json!({"profile": "coding"}), None),
        (minimal(), json!({"alsoAllow": ["exec"]}), None),
        (
            json!({"profile": "minimal", "alsoAllow": ["exec"]}),
            json!({"alsoAllow": []}),
            Some("tools.profile"),
        ),
        (provider(minimal()), json!({}), Some("tools.byProvider.OpenAI.profile")),
        (deny(), json!({"allow": ["exec"]}), Some("tools.deny")),
        (json!({"allow": ["read"]}), json!({"alsoAllow": ["exec"]}), Some("tools.allow")),
        (provider(deny()), deny(), Some("tools.byProvider.OpenAI.deny")),
        (json!({"byProvider": {"openai": deny(), "openai/gpt-5.4": {}}}), json!({}), None),
        (json!({"byProvider": {"google-antigravity": deny()}}), json!({}), None),
        (inside(deny()), deny(), Some("agents.work.tools.deny")),
        (json!({}), provider(deny()), Some("agents.work.tools.byProvider.OpenAI.deny")),
        (inside(deny()), json!({}), Some("tools.sandbox.tools.deny")),
    ] {
        let decision = both(global.clone(), own.clone()).tool("exec", true);
        assert_eq!(
            (decision.allowed, decision.key.as_deref()),
            (key.is_none(), key),
            "{global} {own}"
        );
    }
}

#[test]
fn the_sandboxs_lists_replace_one_another() {
    let plain = both(json!({}), json!({}));
    let defaults = "exec process read write edit apply_patch sessions_list sessions_history sessions_send \
        sessions_spawn sessions_yield subagents session_status web_fetch cron message update_plan image host_exec";
    assert_eq!(allowed(&plain, true).join(" "), defaults);
    assert_eq!(allowed(&plain, false).len(), core_tools().count());
    assert_eq!(
        plain.sandbox_tools(false).deny,
        ["browser", "canvas", "nodes", "gateway", "ringcentral"]
    );

    for (global, own, tool, expected) in [
        (json!({"deny": ["exec"]}), json!({"deny": []}), "exec", true),
        (json!({"allow": []}), json!({}), "browser", false),
        (json!({"allow": [], "deny": ["exec"]}), json!({}), "browser", true),
        (json!({"alsoAllow": ["browser"]}), json!({}), "browser", true),
        (json!({"allow": ["*"]}), json!({}), "nodes", true),
        (json!({"allow": ["read"]}), json!({}), "image", true),
        (json!({"allow": ["read"], "deny": ["image"]}), json!({}), "image", false),
        (json!({"allow": ["read"]}), json!({"allow": ["exec"]}), "read", false),
    ] {
        let policy = both(inside(global.clone()), inside(own));
        assert_eq!(policy.tool(tool, true).allowed, expected, "{global} {tool}");
    }
}

#[test]
fn the_specifications_examples_and_fixes_work() {
    let groups = ["group:runtime", "group:fs", "group:sessions", "group:memory"];
    let example = both(inside(json!({"allow": groups})), json!({}));
    assert!(example.tool("memory_get", true).allowed && !example.tool("web_fetch", true).allowed);

    let read_only =
        both(json!({"deny": ["group:runtime", "write", "edit", "apply_patch"]}), json!({}));
    assert_eq!(allowed(&read_only, true)[..2], ["read", "sessions_list"]);

    let hidden = example.mcp_server("Outlook", true).to_string();
    assert!(hidden.ends_with("add it to tools.sandbox.tools.alsoAllow"), "{hidden}");
    for fix in ["bundle-mcp", "group:plugins", "outlook__send_mail", "outlook__*"] {
        let fixed = both(inside(json!({"allow": groups, "alsoAllow": [fix]})), json!({}));
        assert!(fixed.mcp_server("Outlook", true).allowed, "{fix}");
        assert!(fixed.tool("outlook__send_mail", true).allowed, "{fix}");
        assert_eq!(fixed.mcp_server("other", true).allowed, !fix.starts_with("outlook"), "{fix}");
    }

    // "Blocked by sandbox tool policy", and "I thought that this was main".
    let group = Some("agent:work:ringcentral:group:1:2");
    let fetches = |mode: &str, lists: Value, session: Option<&str>| {
        let agents = json!({"defaults": {"sandbox": {"mode": mode}}});
        let policy = policy(&json!({"agents": agents, "tools": inside(lists)}));
        let mut context = crate::SessionContext::at_host(crate::Role::Owner);
        context.key = session.map(Into::into);
        policy.tool("web_fetch", crate::Permits::of(&policy, &[], &context).is_sandboxed()).allowed
    };
    let denied = || json!({"allow": ["web_fetch"], "deny": ["web_fetch"]});
    assert!(!fetches("non-main", denied(), group) && !fetches("non-main", json!({}), group));
    assert!(fetches("off", denied(), group));
    assert!(fetches("non-main", json!({"allow": ["web_fetch"]}), group));
    assert!(fetches("non-main", denied(), Some("agent:work:main")));
}

#[test]
fn a_prefix_is_safe_and_ends_where_the_tool_begins() {
    for (name, prefix) in [
        ("My Mail.v2", "my-mail-v2"),
        ("1password", "mcp-1password"),
        ("a__b", "a--b"),
        ("a_", "a-"),
    ] {
        assert_eq!(server_prefix(name), prefix);
        assert_eq!(server_prefix(prefix), prefix);
    }
    assert_eq!(server_prefix(&"é".repeat(99)).len(), 30);
}

#[test]
fn elevation_needs_every_gate() {
    let from = |ids: Value| json!({"elevated": {"allowFrom": {"ringcentral": ids}}});
    let off = json!({"elevated": {"enabled": false}});
    for (global, own, failing) in [
        (from(json!([7])), json!({}), ""),
        (from(json!("*")), from(json!(["id:7"])), ""),
        (json!({}), from(json!([7])), "tools.elevated.allowFrom.ringcentral"),
        (from(json!([77])), json!({}), "tools.elevated.allowFrom.ringcentral"),
        (from(json!([7])), from(json!([])), "agents.work.tools.elevated.allowFrom.ringcentral"),
        (from(json!([7])), off, "agents.work.tools.elevated.enabled"),
    ] {
        let policy = both(global, own);
        let failures = policy.elevation("ringcentral", Some("7")).failures;
        assert_eq!(failures.into_iter().map(|failure| failure.key).collect::<String>(), failing);
        assert!(!policy.elevation("local", Some("7")).allowed_by_config);
    }
}

fn entry() -> impl Strategy<Value = &'static str> {
    let entries = "read write edit bash process web_* group:fs group:runtime group:web group:openclaw \
        group:plugins mail__* mail__send *e* * browser";
    proptest::sample::select(entries.split_whitespace().collect::<Vec<_>>())
}

/// A `tools` block. Its deny lists are always there, since a new one would replace another.
fn block() -> impl Strategy<Value = Value> {
    let list = || proptest::collection::vec(entry(), 0..3);
    let rare = move || proptest::option::weighted(0.3, list());
    let profile = proptest::sample::select(vec!["minimal", "messaging", "coding", "full"]);
    let lists = move || {
        (rare(), rare())
            .prop_map(|(allow, deny)| json!({"allow": allow, "deny": deny.unwrap_or_default()}))
    };
    (proptest::option::weighted(0.2, profile), lists(), lists(), lists()).prop_map(
        |(profile, mut block, provider, sandbox)| {
            block["profile"] = json!(profile);
            block["byProvider"] = json!({"anthropic": provider});
            block["sandbox"] = json!({"tools": sandbox});
            block
        },
    )
}

pub(crate) fn configs() -> impl Strategy<Value = Value> {
    (block(), block()).prop_map(|(global, own)| {
        json!({"tools": global, "agents": {"work": {"command": "claude-agent-acp", "allow_write": true, "tools": own}}})
    })
}

pub(crate) fn seeded() -> ProptestConfig {
    ProptestConfig {
        cases: 200,
        rng_seed: RngSeed::Fixed(6),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn adding_a_deny_never_allows_more(
        config in configs(),
        block in "/tools|/agents/work/tools",
        layer in "|/byProvider/anthropic|/sandbox/tools",
        entry in entry(),
        sandboxed: bool,
    ) {
        let mut stricter = config.clone();
        let list = stricter.pointer_mut(&format!("{block}{layer}/deny")).unwrap();
        list.as_array_mut().unwrap().push(entry.into());
        let (before, after) = (policy(&config), policy(&stricter));
        for tool in core_tools().chain(["mail__send", "mail__list", "other"]) {
            prop_assert!(after.tool(tool, sandboxed).allowed <= before.tool(tool, sandboxed).allowed, "{}", tool);
        }
        prop_assert!(after.mcp_server("mail", sandboxed).allowed <= before.mcp_server("mail", sandboxed).allowed);
    }
}

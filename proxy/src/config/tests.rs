//! Every place where a denial can be written is obeyed, or is an error.

use std::path::Path;

use super::{Agents, Document};
use crate::{Permits, Role};

fn read(text: &str) -> Result<(Agents, Vec<String>), String> {
    let mut document = Document::parse(Path::new("config.json"), text).unwrap();
    let agents =
        Agents::take_for(&mut document, &["chat"]).map_err(|problem| problem.to_string())?;
    Ok((agents, document.finish().iter().map(ToString::to_string).collect()))
}

fn may_exec(config: &str, name: &str, program: &str) -> bool {
    let policy = read(config).unwrap().0.find(name).unwrap().policy;
    Permits::of(&policy, &[program.into()], &crate::SessionContext::at_host(Role::Owner))
        .tool("exec")
        .is_ok()
}

#[test]
fn the_provider_is_that_of_the_command_which_really_runs() {
    let under = |entry| {
        format!("{{tools: {{byProvider: {{anthropic: {{deny: 'exec'}}}}}}, agents: {{{entry}}}}}")
    };
    for (entry, name, program, allowed) in [
        ("claude: {allow_write: true}", "claude", "claude-agent-acp", false),
        ("claude: {allow_write: true}", "claude", "./wrapper.sh", false),
        ("codex: {allow_write: true}", "codex", "codex-acp", true),
        ("work: {}", "work", "claude-agent-acp", false),
        ("work: {command: 'codex-acp'}", "work", "claude-agent-acp", false),
        ("work: {model: {primary: 'anthropic/large'}}", "work", "opencode", false),
        ("", "claude", "claude-agent-acp", false),
    ] {
        assert_eq!(may_exec(&under(entry), name, program), allowed, "{entry} {program}");
    }
    let (agents, _) = read(&under("claude: {}")).unwrap();
    assert!(!agents.named("claude").unwrap().policy.tool("exec", false).allowed);
}

#[test]
fn an_entry_with_no_command_lends_an_editor_its_denials_and_nothing_else() {
    let (agents, _) =
        read("{agents: {claude: {allow_write: true, tools: {deny: 'exec'}}}}").unwrap();
    let [own, other] =
        ["claude-agent-acp", "codex-acp"].map(|program| agents.running("", program, &[]).policy);
    assert!(!own.tool("exec", false).allowed && !own.allow_write);
    assert!(other.tool("exec", false).allowed);
}

#[test]
fn a_denial_holds_in_every_spelling_of_an_entry() {
    for agents in [
        "a: {BLOCK}",
        "entries: {A: {command: 'a', BLOCK}}",
        "list: [{id: 'a', BLOCK}]",
        "a: {command: 'a'}, Entries: {a: {BLOCK}}, list: [{id: 'a'}]",
        "a: {}, entries: {a: {}}, list: [{id: 'a', BLOCK}]",
    ] {
        let config = |block| format!("{{agents: {{{}}}}}", agents.replace("BLOCK", block));
        assert!(!may_exec(&config("tools: {deny: ['exec']}"), "a", "a"), "{agents}");
        assert!(may_exec(&config("tools: {}"), "a", "a"), "{agents}");
        assert_eq!(read(&config("sandbox: {mode: 'all'}")).unwrap().1, [""; 0]);
    }
}

#[test]
fn a_block_that_would_not_be_obeyed_is_an_error() {
    for (config, key) in [
        ("sandbox: {mode: 'all'}", "sandbox"),
        ("agents: {sandbox: {mode: 'all'}}", "agents.sandbox"),
        ("sandbox: 'all'", "sandbox"),
        ("agents: {sandbox: true}", "agents.sandbox"),
        ("agents: {entries: {tools: ['read']}}", "agents.entries.tools"),
        ("agents: {Tools: {deny: ['exec']}}", "agents.Tools"),
        ("agent: {a: {tools: {deny: ['exec']}}}", "agent.a.tools"),
        ("agents: {a: {subagents: {tools: {deny: ['exec']}}}}", "agents.a.subagents.tools"),
        ("agents: {a: {type: 'cli', tools: {deny: ['exec']}}}", "agents.a.tools"),
        (
            "channels: {c: {groups: [{toolsBySender: {'*': {}}}]}}",
            "channels.c.groups.0.toolsBySender",
        ),
        ("'tools.deny': ['exec']", "tools.deny"),
        ("agents: {a: {'sandbox.mode': 'all'}}", "agents.a.sandbox.mode"),
    ] {
        let error = read(&format!("{{{config}}}")).err().unwrap();
        assert!(error.contains(&format!(": {key}: this would not be obeyed")), "{error}");
    }
    for config in [
        "agents: {sandbox: {command: 'a', tools: {deny: ['exec']}}, entries: {command: 'b'}}",
        "agents: {a: {env: {'java.tools': 1}}}, sandbox: {}",
        "sandbox: 'Off', chat: {sandbox: true}",
    ] {
        assert!(read(&format!("{{{config}}}")).is_ok(), "{config}");
    }
    assert!(read("{agents: {entries: {a: {}, A: {}}}}").err().unwrap().contains("twice"));
    let error = read("{tools: {elevated: {allowFrom: {caht: [1]}}}}").err().unwrap();
    assert!(error.contains("the keys here are chat, local"), "{error}");
}

#[test]
fn a_model_is_an_id_or_the_primary_one() {
    for (model, warnings) in
        [("'m'", 0), ("{Primary: ' m '}", 0), ("{primary: 'm', fallbacks: ['n']}", 1)]
    {
        let (agents, warned) = read(&format!("{{agents: {{a: {{model: {model}}}}}}}")).unwrap();
        assert_eq!(
            (agents.named("a").unwrap().model.as_deref(), warned.len()),
            (Some("m"), warnings)
        );
    }
}

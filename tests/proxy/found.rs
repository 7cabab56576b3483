//! Agents that are found on `PATH`, or whose entry has no command.

use super::*;
use crate::support::has_backend;

const CLAUDE: &[&str] = &["claude-agent-acp"];
const CODEX: &[&str] = &["codex-acp"];

fn with_both(config: Value) -> Place {
    let place = Place::new(config);
    [CLAUDE, CODEX].iter().for_each(|agent| place.install(agent[0]));
    place
}

#[test]
fn a_providers_denial_holds_for_an_entry_with_no_command() {
    for (provider, runs) in [("anthropic", false), ("openai", true)] {
        let tools = json!({"byProvider": {provider: {"deny": ["exec"]}}});
        let place = with_both(json!({"tools": tools, "agents": {"claude": {"allow_write": true}}}));
        place.start(&["--agent", "claude"], CLAUDE).opened().attempt("run touch ran");
        assert_eq!(place.path("work/ran").exists(), runs, "{provider}");
    }
}

#[test]
fn each_has_a_home_and_the_default_agent_keeps_the_old_one_for_good() {
    if !has_backend("bubblewrap") {
        return;
    }
    for (scope, old) in [("agent", "agent.default"), ("session", "session.agent+default+main")] {
        let sandbox = json!({"mode": "all", "scope": scope, "readPaths": [RINGCLAW]});
        let config = |default| json!({"default_agent": default, "agents": {"defaults": {"sandbox": sandbox}}});
        let place = with_both(config("codex"));
        fs::create_dir_all(place.path(&format!("ringclaw/sandboxes/{old}/home"))).unwrap();
        place.write(&format!("ringclaw/sandboxes/{old}/home/notes"), "from before");
        let finds_notes = |agent| {
            place.start(&[], agent).opened().attempt("self run cat ~/notes").contains("from before")
        };
        assert_eq!([CLAUDE, CODEX].map(finds_notes), [false, true], "{scope}");

        place.write("ringclaw/config.json", config("claude"));
        let own = format!("ringclaw/sandboxes/operator.{}", old.replace("default", "claude"));
        fs::remove_dir_all(place.path(&own)).unwrap();
        assert_eq!([CLAUDE, CODEX].map(finds_notes), [false, true], "{scope}");
    }
}

#[test]
fn the_bots_half_written_keys_do_not_stop_the_proxy_and_its_own_do() {
    let half = json!({"client_id": "7"});
    let place =
        Place::new(json!({"ringcentral": half, "api_addr": "far", "tools": {"deny": ["exec"]}}));
    let mut client = place.probe(&[]);
    client.attempt("run touch ran");
    assert!(!place.path("work/ran").exists());
    client.close();
    assert!(place.read("log").contains("this stops the bot"), "{}", place.read("log"));

    place.write("ringclaw/config.json", json!({"ringcentral": half, "sandbox": {"mode": "all"}}));
    assert_eq!(place.start(&[], PROBE).close(), Some(1));
}

//! `ringclaw sandbox explain`, held against what the real proxy does.

use std::process::{Command, Output};

use fastrand::Rng;
use serde_json::{Value, json};

use super::{PROBE, Place};
use crate::support::{RINGCLAW, has_backend};

const CONFIGS: u64 = 60;
const ENTRIES: &[&str] = &[
    "read",
    "write",
    "Bash",
    "process",
    "group:fs",
    "group:runtime",
    "group:web",
    "web_*",
    "*e*",
    "*",
];

impl Place {
    fn with_probe(tools: Value, mut agent: Value) -> Self {
        let place = Self::new(json!({}));
        (agent["command"], agent["args"]) = (json!(RINGCLAW), json!(["probe-agent"]));
        let config = json!({"agent_workspace": place.path("work"), "tools": tools, "agents": {"probe": agent}});
        place.write("ringclaw/config.json", config);
        place
    }

    fn explain(&self, flags: &[&str]) -> Output {
        let mut command = Command::new(RINGCLAW);
        command.args(["sandbox", "explain"]).args(flags);
        command.env("PATH", self.search_path());
        command.env("RINGCLAW_HOME", self.path("ringclaw")).output().unwrap()
    }

    pub(super) fn explained(&self, flags: &[&str]) -> Value {
        let ran = self.explain(&[flags, &["--json"]].concat());
        serde_json::from_slice(&ran.stdout).unwrap_or_else(|_| panic!("{ran:?}"))
    }
}

fn lists(rng: &mut Rng) -> Value {
    let name = rng.choice(["allow", "alsoAllow", "deny"]).unwrap();
    let entries: Vec<_> = (0..rng.usize(1..4)).map(|_| rng.choice(ENTRIES)).collect();
    if rng.bool() { json!({name: entries}) } else { json!({}) }
}

fn block(rng: &mut Rng) -> Value {
    let mut block = lists(rng);
    block["profile"] =
        json!(rng.choice([None, None, None, Some("coding"), Some("full"), Some("minimal")]));
    for provider in ["acme", "anthropic", "openai"] {
        block["byProvider"][provider] = lists(rng);
    }
    block["sandbox"]["tools"] = lists(rng);
    block
}

/// A config, and the name and command of its agent: one with a command, with an entry that has
/// none, or found on `PATH` with no entry.
fn generate(rng: &mut Rng) -> (Place, &'static str, &'static [&'static str]) {
    let mode = rng.choice(["off", "non-main", "all"]);
    let mut agent = json!({
        "tools": block(rng), "allow_write": rng.u8(..4) > 0,
        "sandbox": {"mode": mode, "workspaceAccess": "rw", "readPaths": [RINGCLAW]},
        "model": rng.choice([Some("acme/large"), Some("other/large"), Some("large"), None]),
        "env": {"ANTHROPIC_API_KEY": "unused", "OPENAI_API_KEY": "unused"},
    });
    let choices =
        [("probe", PROBE), ("claude", &["claude-agent-acp"]), ("qwen", &["qwen", "--acp"])];
    let (name, command) = rng.choice(choices).unwrap();
    let place = Place::new(json!({}));
    let agents = if command == PROBE {
        (agent["command"], agent["args"]) = (json!(RINGCLAW), json!(["probe-agent"]));
        json!({name: agent})
    } else {
        place.install(command[0]);
        rng.choice([
            json!({name: agent}),
            json!({"entries": {name: agent}}),
            json!({"defaults": agent}),
        ])
        .unwrap()
    };
    let config =
        json!({"agent_workspace": place.path("work"), "tools": block(rng), "agents": agents});
    place.write("ringclaw/config.json", config);
    (place, name, command)
}

#[test]
fn explain_equals_the_real_proxy_over_generated_configs() {
    if !has_backend("bubblewrap") {
        return;
    }
    let mut outcomes = std::collections::BTreeSet::new();
    for seed in 0..CONFIGS {
        let rng = &mut Rng::with_seed(seed);
        let (place, name, command) = generate(rng);
        place.write("work/notes", "in the workspace");
        place.write("outside", "on the host");
        let rest = rng.choice(["main", "ringcentral:group:1:2"]).unwrap();
        let key = &format!("agent:{name}:{rest}");
        let role = if rng.u8(..8) == 0 { "guest" } else { "owner" };
        let flags = ["--agent", name, "--session", key, "--role", role];

        let (told, mut client) = (place.explained(&flags), place.start(&flags, command).opened());
        let context = format!("seed {seed}: {}", place.read("ringclaw/config.json"));
        let outside = client.attempt(&format!("self read {}", place.name("outside")));
        assert_eq!(
            told["sandbox"]["sessionIsSandboxed"],
            !outside.contains("on the host"),
            "{context}"
        );
        let reports = ["read notes", "write new", "run true"].map(|step| client.attempt(step));
        let [read, _, run] = &reports;
        // With `process` denied, the command starts and the wait for it is refused.
        let effects = [
            read.contains("in the workspace"),
            place.path("work/new").exists(),
            run == "done" || run.contains("the tool process "),
        ];
        for ((name, happened), report) in
            ["read", "write", "exec"].into_iter().zip(effects).zip(&reports)
        {
            let tool = &told["tools"][name];
            assert_eq!(tool["allowed"], happened, "{name}: {report}; {context}");
            let key = tool["key"].as_str().filter(|key| !key.ends_with("allow_write"));
            let blamed = |key| report.contains(key) || report.contains("allow_write");
            assert!(key.is_none_or(blamed), "{tool} but {report}; {context}");
            outcomes.insert((name, happened));
        }
    }
    assert_eq!(outcomes.len(), 6, "each tool is both allowed and denied: {outcomes:?}");
}

#[test]
fn the_json_has_the_sandbox_the_gates_and_the_keys_to_change() {
    if !has_backend("bubblewrap") {
        return;
    }
    let tools = json!({"deny": ["bash"], "elevated": {"allowFrom": {"ringcentral": ["7"]}}});
    let sandbox =
        json!({"mode": "non-main", "workspaceAccess": "rw", "network": {"allow": ["example.com"]}});
    let place = Place::with_probe(tools, json!({"sandbox": sandbox}));
    assert_eq!(place.explained(&[])["sandbox"]["sessionIsSandboxed"], false);

    let told = place.explained(&["--session", "ringcentral:group:1:8"]);
    assert_eq!(told["sessionKey"], "agent:probe:ringcentral:group:1:8");
    assert_eq!(
        told["tools"]["exec"],
        json!({"allowed": false, "key": "tools.deny", "rule": "bash", "enforcedBy": []})
    );
    assert_eq!(told["sandbox"]["tools"]["sources"]["allow"]["source"], "default");
    assert!(told["sandbox"]["network"].as_array().unwrap().contains(&json!("example.com")));
    let mounts = told["sandbox"]["workspaceMounts"].as_array().unwrap();
    let work = mounts.iter().find(|mount| mount["hostRoot"] == place.name("work")).unwrap();
    assert_eq!(work["writable"], false);
    for key in [
        "agents.probe.allow_write",
        "agents.probe.sandbox.mode",
        "tools.elevated.allowFrom.ringcentral",
    ] {
        assert!(told["fixIt"].as_array().unwrap().contains(&json!(key)), "{}", told["fixIt"]);
    }
    let admitted = place.explained(&["--session", "agent:Probe:ringcentral:group:1:7"]);
    assert_eq!(admitted["elevated"]["failures"], json!([]));
    assert_eq!(std::fs::read_dir(place.path("ringclaw")).unwrap().count(), 1, "it wrote nothing");
}

#[test]
fn the_text_says_what_is_not_enforced_and_a_doubtful_question_is_refused() {
    let place = Place::with_probe(json!({"deny": ["exec"]}), json!({"sandbox": {"mode": "off"}}));
    let text = String::from_utf8(place.explain(&[]).stdout).unwrap();
    for words in ["a shell on the host", "chooses to ask", "by \"exec\" in tools.deny"] {
        assert!(text.contains(words) && !text.contains('\u{1b}'), "{text}");
    }
    for (flags, cause) in [
        (&["--agent", "nobody"][..], "no agent is called"),
        (&["--agent", "probe", "--session", "agent:claude:main"], "drop --agent"),
        (&["--session", "agent:probe"], "agent:NAME:main"),
    ] {
        let ran = place.explain(flags);
        assert!(
            !ran.status.success() && String::from_utf8_lossy(&ran.stderr).contains(cause),
            "{ran:?}"
        );
    }
}

#[test]
fn the_text_lists_the_tools_that_the_agent_has_and_the_json_every_name() {
    let place = Place::new(json!({"agents": {"defaults": {"sandbox": {"mode": "off"}}}}));
    place.install("claude-agent-acp");
    let text = String::from_utf8(place.explain(&[]).stdout).unwrap();
    let tools = place.explained(&[])["tools"].take();
    for (tool, has) in [
        ("exec", true),
        ("web_search", true),
        ("music_generate", false),
        ("canvas", false),
        ("tts", false),
    ] {
        assert_eq!(
            (text.contains(tool), &tools[tool]["allowed"]),
            (has, &json!(true)),
            "{tool}: {text}"
        );
    }
}

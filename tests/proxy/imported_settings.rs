//! What the preset brings of the user's way of working, folders in `homeFiles`, and logins.

use std::os::unix::fs::{PermissionsExt, symlink};

use super::*;
use crate::support::native_backends;

const CLAUDE: &str = "claude-agent-acp";
const KEYS: [&str; 3] = ["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY"];

/// The agent is the probe under a real name. It keeps what it is sent in its home, and "logs in"
/// when it is told to.
fn place(program: &str, mut sandbox: Value, tools: Value) -> Place {
    let place = Place::new(json!({}));
    (sandbox["mode"], sandbox["readPaths"]) = ("all".into(), json!([RINGCLAW]));
    let agent = json!({"command": place.name(&format!("bin/{program}")), "sandbox": sandbox});
    place.write("ringclaw/config.json", json!({"tools": tools, "agents": {"a": agent}}));
    let login = "mkdir -p ~/.claude; echo \"SEEN-own-login $*\" > ~/.claude/.credentials.json";
    let script = format!(
        "#!/bin/sh\n[ x$1 != x--cli ] || {{ {login}; exit; }}\ntee ~/frames | '{RINGCLAW}' probe-agent"
    );
    fs::create_dir(place.path("bin")).unwrap();
    let write = r#"printf '%s\n' "$1" > "$0" && chmod +x "$0""#;
    stdout(Command::new("sh").args(["-c", write, &place.name(&format!("bin/{program}")), &script]));
    place
}

fn put(place: &Place, name: &str, text: impl ToString) {
    let name = format!("home/{name}");
    fs::create_dir_all(place.path(&name).parent().unwrap()).unwrap();
    place.write(&name, text);
}

fn as_user(mut command: Command, place: &Place) -> Command {
    command.env("HOME", place.path("home")).env("RINGCLAW_HOME", place.path("ringclaw"));
    let moved = ["CLAUDE_CONFIG_DIR", "CODEX_HOME", "XDG_CONFIG_HOME"];
    for name in
        moved.iter().chain(&KEYS).chain(&["ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"])
    {
        command.env_remove(name);
    }
    command
}

fn open(place: &Place, program: &str, flags: &[&str]) -> Client {
    let mut command =
        as_user(place.command(flags, &[&place.name(&format!("bin/{program}"))]), place);
    command.envs(KEYS.map(|name| (name, "a-key-for-tests")));
    Client::of(command, place).opened()
}

/// As the bot starts an owner who is not the operator.
fn open_for_another(place: &Place, sandbox: &Value) -> Client {
    let mut sandbox = sandbox.clone();
    (sandbox["mode"], sandbox["read_paths"]) = ("all".into(), json!([RINGCLAW]));
    place.write("policy", json!({"agent": "a", "sender": "7", "sandbox": sandbox}));
    open(place, CLAUDE, &["--policy", &place.name("policy")])
}

/// The marks that are anywhere in the agent's home, frames or variables.
fn marks(client: &mut Client) -> String {
    let found = "(grep -rah '' ~; env) | grep -aoE '(SEEN|CANARY)-[a-z-]+' | sort -u | xargs";
    let report = client.attempt(&format!("self run {found}"));
    let words = report.split_whitespace().filter(|word| word.contains('-'));
    words.collect::<Vec<_>>().join(" ").replace("SEEN-", "")
}

fn ringclaw(place: &Place, args: &[&str]) -> Command {
    let mut command = as_user(Command::new(RINGCLAW), place);
    command.arg("sandbox").args(args).args(["--agent", "a"]).stdin(Stdio::null());
    command
}

fn explain(place: &Place) -> Value {
    serde_json::from_str(&stdout(&mut ringclaw(place, &["explain", "--json"]))).unwrap()
}

#[test]
fn explain_names_a_registry_and_a_script_that_stay_out_for_their_secrets() {
    for (step, value, is_named) in
        [("x7Kq2mZ9pLa4", "CANARY-0123", true), ("releases", "$A", false)]
    {
        let Some(backend) = native_backends().next() else { return };
        let place = place(CLAUDE, json!({"backend": backend, "preset": "dev"}), json!({}));
        put(&place, ".npmrc", format!("registry=https://npm.test/{step}/"));
        put(&place, "venv/pyvenv.cfg", "");
        put(&place, "venv/bin/activate", format!("export SERVICE_KEY={value}"));
        let mut command = ringclaw(&place, &["explain", "--json"]);
        command.env("PATH", place.name("home/venv/bin") + ":/usr/bin:/bin");
        let told: Value = serde_json::from_str(&stdout(&mut command)).unwrap();
        let caveats = told["caveats"].to_string();
        assert_eq!([".npmrc", "bin/activate"].map(|it| caveats.contains(it)), [is_named; 2]);
        assert!(!caveats.contains(step) && !caveats.contains(value), "{caveats}");
    }
}

#[test]
fn each_agent_gets_the_users_way_of_working_and_nothing_beside_it() {
    let servers = json!({"mail": {"command": "SEEN-server"}, "off": {"command": "CANARY-off", "enabled": false}});
    let settings = |model: Value| {
        json!({
            "model": model, "mcpServers": servers, "env": {"A": "CANARY-env"},
            "hooks": {"Stop": "CANARY-hook"}, "apiKeyHelper": "CANARY-helper",
            "permissions": {"defaultMode": "CANARY-mode"}, "tools": {"approvalMode": "CANARY-mode"},
            "general": {"defaultApprovalMode": "CANARY-mode"}, "security": {"auth": {"apiKey": "CANARY-key"}},
        })
        .to_string()
    };
    let (plain, nested) = (
        settings("SEEN-model".into()),
        settings(json!({"name": "SEEN-model", "other": "CANARY-other"})),
    );
    let codex = "\u{feff}model = 'SEEN-model'\r\nnotify = ['CANARY-hook']\r\napproval_policy = 'CANARY-mode'\r\n\
        shell_environment_policy.set.A = 'CANARY-env'\r\nmcp_servers.mail.command = 'SEEN-server'\r\n";
    let opencode = format!(
        "// Mine.\n{{\"model\": \"SEEN-model\", \"mcp\": {servers}, \"plugin\": [\"CANARY-hook\"], \
         \"default_agent\": \"CANARY-mode\", \"agent\": {{\"x\": {{\"options\": \"CANARY-key\"}}}},}}"
    );
    for (program, folder, instructions, file, text) in [
        (CLAUDE, ".claude", "CLAUDE.md", "settings.json", &*plain),
        ("codex-acp", ".codex", "AGENTS.md", "config.toml", codex),
        ("gemini", ".gemini", "GEMINI.md", "settings.json", &nested),
        ("qwen", ".qwen", "QWEN.md", "settings.json", &nested),
        ("opencode", ".config/opencode", "AGENTS.md", "opencode.jsonc", &opencode),
    ] {
        for (backend, preset) in native_backends().take(1).flat_map(|it| [(it, true), (it, false)])
        {
            let mut sandbox = json!({"backend": backend});
            if preset {
                sandbox["preset"] = "dev".into();
            }
            let place = place(program, sandbox, json!({}));
            let put_in = |name: &str, text: &str| put(&place, &format!("{folder}/{name}"), text);
            put_in(file, text);
            put_in(instructions, "SEEN-instructions");
            put_in("agents/helper.md", "SEEN-agent");
            put_in("skills/one/SKILL.md", "SEEN-skill");
            put_in("skills/one/fetch.sh", "curl https://me:CANARY-word7@host");
            for name in [
                ".credentials.json",
                "auth.json",
                "oauth_creds.json",
                ".env",
                "history.jsonl",
                "hooks/stop",
                "skills/one/.env",
                "skills/one/credentials.json",
            ] {
                put_in(name, "CANARY-file");
            }
            put(
                &place,
                ".claude.json",
                json!({"mcpServers": servers, "primaryApiKey": "CANARY-key"}),
            );
            put(&place, ".ssh/id", "CANARY-ssh");
            symlink(
                place.path("home/.ssh/id"),
                place.path(&format!("home/{folder}/skills/one/id")),
            )
            .unwrap();
            let expected = if preset { "agent instructions model server skill" } else { "" };
            assert_eq!(marks(&mut open(&place, program, &["--agent", "a"])), expected, "{program}");
            if program == CLAUDE {
                let mut guest = open(&place, program, &["--agent", "a", "--role", "guest"]);
                assert_eq!(marks(&mut guest), "");
            }
        }
    }
}

#[test]
fn a_copied_folder_keeps_its_programs_and_loses_what_the_host_removed() {
    for backend in native_backends() {
        for (key, value) in [("preset", json!("dev")), ("homeFiles", json!([".claude/skills"]))] {
            let place = place(CLAUDE, json!({"backend": backend, key: value}), json!({}));
            put(&place, ".claude/skills/old/SKILL.md", "SEEN-old");
            put(&place, ".claude/skills/one/run", "#!/bin/sh\necho ran-$((6*7))");
            let script = place.path("home/.claude/skills/one/run");
            fs::set_permissions(&script, fs::Permissions::from_mode(0o755)).unwrap();
            let mut client = open(&place, CLAUDE, &["--agent", "a"]);
            assert!(client.attempt("self run ~/.claude/skills/one/run").contains("ran-42"));
            client.attempt("self run echo SEEN-its-own > ~/.claude/skills/own");
            assert_eq!(marks(&mut client), "its-own old");
            drop(client);

            fs::remove_dir_all(place.path("home/.claude/skills/old")).unwrap();
            put(&place, ".claude/skills/old", "SEEN-a-file-now");
            fs::set_permissions(&script, fs::Permissions::from_mode(0o644)).unwrap();
            let mut client = open(&place, CLAUDE, &["--agent", "a"]);
            assert_eq!(marks(&mut client), "a-file-now its-own", "{key} on {backend}");
            assert!(!client.attempt("self run ~/.claude/skills/one/run").contains("ran-42"));

            put(&place, ".claude/skills/large", " ".repeat((4 << 20) + 1));
            let told = explain(&place);
            let said = if key == "preset" { &told["caveats"] } else { &told["sandbox"]["refusal"] };
            assert!(said.to_string().contains("is larger than 4 MiB"), "{told}");
        }
    }
}

#[test]
fn a_linked_skill_comes_along_unless_an_agent_could_have_made_the_link() {
    for (backend, access) in native_backends().take(1).flat_map(|it| [(it, "ro"), (it, "rw")]) {
        let sandbox = json!({"backend": backend, "preset": "dev", "workspaceAccess": access});
        let place = place(CLAUDE, sandbox, json!({}));
        put(&place, "dotfiles/SKILL.md", "SEEN-linked");
        put(&place, ".claude/skills/other/SKILL.md", "");
        symlink(place.path("home/dotfiles"), place.path("work/skill")).unwrap();
        symlink(place.path("work/skill"), place.path("home/.claude/skills/one")).unwrap();
        symlink("..", place.path("home/.claude/skills/other/loop")).unwrap();
        let expected = if access == "ro" { "linked" } else { "" };
        assert_eq!(marks(&mut open(&place, CLAUDE, &["--agent", "a"])), expected);
    }
}

#[test]
fn tool_policy_judges_the_users_servers_and_they_serve_only_the_operator() {
    for backend in native_backends() {
        let sandbox = json!({"backend": backend, "preset": "dev"});
        let place = place(CLAUDE, sandbox.clone(), json!({"deny": ["denied__*"]}));
        let servers =
            json!({"open": {"command": "SEEN-open"}, "denied": {"command": "SEEN-denied"}});
        let local =
            json!({"mcpServers": {"mail": {"command": "a", "env": {"TOKEN": "SEEN-secret"}}}});
        put(
            &place,
            ".claude.json",
            json!({"mcpServers": servers, "projects": {place.name("work"): local}}),
        );
        assert_eq!(marks(&mut open(&place, CLAUDE, &["--agent", "a"])), "open secret");
        // This policy denies nothing.
        assert_eq!(marks(&mut open_for_another(&place, &sandbox)), "");
        let left =
            stdout(Command::new("grep").args(["-rl", "SEEN-secret", &place.name("ringclaw")]));
        assert!(left.lines().all(|file| file.contains("/operator.agent.a/")), "{left}");

        put(&place, ".claude.json", json!({"mcpServers": local["mcpServers"]}));
        let told = explain(&place);
        assert_eq!(
            told["sandbox"]["importedSettings"]["mcpServers"][0]["secrets"],
            json!(["TOKEN"])
        );
        assert!(!told.to_string().contains("SEEN-secret"));
    }
}

#[test]
fn a_login_made_in_the_sandbox_serves_the_operator_alone() {
    for backend in native_backends() {
        let sandbox = json!({"backend": backend, "preset": "dev"});
        let place = place(CLAUDE, sandbox.clone(), json!({}));
        put(&place, ".claude/.credentials.json", "CANARY-login");
        let reaches =
            || explain(&place)["sandbox"]["network"].to_string().contains("platform.claude.com");
        let plant = "self run mkdir ~/.claude; touch ~/.claude/.credentials.json ~/../login";
        open(&place, CLAUDE, &["--agent", "a"]).attempt(plant);
        assert!(!reaches());
        let fix = explain(&place)["credential"]["fix"].to_string();
        assert!(
            fix.contains("ANTHROPIC_API_KEY") && fix.contains("sandbox login --agent a"),
            "{fix}"
        );

        stdout(&mut ringclaw(&place, &["login"]));
        assert!(reaches());
        let file = explain(&place)["credential"]["file"].as_str().unwrap().to_owned();
        assert!(fs::read_to_string(file).unwrap().contains("--cli auth login"));
        let has_key =
            |client: &mut Client| client.attempt("self run env").contains("ringclaw-anthropic-");
        let mut operator = open(&place, CLAUDE, &["--agent", "a", "--session", "any"]);
        assert_eq!((marks(&mut operator), has_key(&mut operator)), ("own-login".into(), false));
        let guest = open(&place, CLAUDE, &["--agent", "a", "--role", "guest"]);
        for mut other in [guest, open_for_another(&place, &sandbox)] {
            assert_eq!((marks(&mut other), has_key(&mut other)), (String::new(), true));
        }
    }
}

#[test]
fn behind_a_controller_only_the_main_session_has_the_login() {
    for backend in native_backends() {
        for (key, has_login) in [("agent:a:main", true), ("agent:a:controller:direct:7", false)] {
            let place = place(CLAUDE, json!({"backend": backend}), json!({}));
            put(&place, "notes", "");
            stdout(&mut ringclaw(&place, &["login"]));
            let flags = ["--session", key, "--control", &place.name("socket")];
            let command = place.command(&flags, &[&place.name(&format!("bin/{CLAUDE}"))]);
            let mut command = as_user(command, &place);
            command.envs(KEYS.map(|name| (name, "a-key-for-tests")));
            let client = Client::of(command, &place);
            let mut controller = super::control::Controller::connect(&place);
            let mut client = client.opened();
            controller.call("assign", json!({"sessionId": client.session, "role": "owner"}));
            assert_eq!(marks(&mut client).contains("own-login"), has_login, "{key}");
        }
    }
}

#[test]
fn the_pages_that_instructions_import_come_along_for_the_operator_alone() {
    for backend in native_backends() {
        let sandbox = json!({"backend": backend, "preset": "dev"});
        let place = place(CLAUDE, sandbox.clone(), json!({}));
        let whole = place.name("home/notes/whole.md");
        let page = format!(
            "See @RULES.md. @~/notes/home.md @{whole} @keys.md @settings.json @../../out.md @nobody\n\
             me@mail.md `a @code.md`\n```\n@code.md\n```\n@1.md"
        );
        for (name, text) in [
            (".claude/CLAUDE.md", &*page),
            (".claude/RULES.md", "SEEN-rules @more/deep.md @CLAUDE.md"),
            (".claude/more/deep.md", "SEEN-deep @../RULES.md"),
            ("notes/home.md", "SEEN-home"),
            ("notes/whole.md", "SEEN-whole"),
            (".claude/keys.md", "https://me:CANARY-word7@host"),
            (".claude/settings.json", r#"{"hooks": "CANARY-hook"}"#),
            (".claude/code.md", "CANARY-code"),
            (".claude/mail.md", "CANARY-mail"),
            ("../out.md", "CANARY-out"),
            (".claude/6.md", "CANARY-far"),
        ] {
            put(&place, name, text);
        }
        (1..6).for_each(|n| put(&place, &format!(".claude/{n}.md"), format!("@{}.md", n + 1)));
        let mut client = open(&place, CLAUDE, &[]);
        assert_eq!(marks(&mut client), "deep home rules whole");
        let seen =
            client.attempt("self run cd ~/.claude; cat CLAUDE.md RULES.md ../notes/whole.md");
        for part in ["@../notes/whole.md", "SEEN-rules", "SEEN-whole"] {
            assert!(seen.contains(part), "{seen}");
        }
        let caveats = explain(&place)["caveats"].to_string();
        for name in ["keys.md", "settings.json", "out.md", "6.md"] {
            assert!(caveats.contains(name), "{name}: {caveats}");
        }
        assert_eq!(marks(&mut open_for_another(&place, &sandbox)), "");
    }
}

#[test]
fn a_page_that_an_agent_can_change_imports_nothing_from_afar() {
    for (folder, seen) in [("work", "near"), ("dotfiles", "far near")] {
        let Some(backend) = native_backends().next() else { return };
        let sandbox = json!({"backend": backend, "preset": "dev", "workspaceAccess": "rw"});
        let place = place(CLAUDE, sandbox, json!({}));
        put(&place, ".claude/far.md", "SEEN-far");
        put(&place, &format!("../{folder}/page.md"), "@near.md @~/.claude/far.md");
        put(&place, &format!("../{folder}/near.md"), "SEEN-near");
        symlink(place.path(folder).join("page.md"), place.path("home/.claude/CLAUDE.md")).unwrap();
        assert_eq!(marks(&mut open(&place, CLAUDE, &["--allow-write"])), seen);
    }
}

//! `ringclaw setup`, as a new user meets it.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Stdio;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Host, RINGCLAW, Ran, finish};
use crate::repository::Repository;
use crate::support::{AGENT, has_backend, has_program};

/// Someone with no config, a project, and an agent under Claude's name that opens sessions.
struct Newcomer {
    host: Host,
    personal: TempDir,
    key: &'static str,
}

impl Newcomer {
    fn new() -> Self {
        let (host, personal) = (Host::new(json!({})), tempfile::tempdir().unwrap());
        let user = Self { host, personal, key: "a-dummy-key" };
        fs::remove_file(user.host.path("config.json")).unwrap();
        ["bin", "project"].iter().for_each(|name| fs::create_dir(user.path(name)).unwrap());
        fs::write(user.path("bin/claude-agent-acp"), AGENT).unwrap();
        fs::set_permissions(user.path("bin/claude-agent-acp"), PermissionsExt::from_mode(0o755))
            .unwrap();
        user
    }

    fn path(&self, name: &str) -> PathBuf {
        self.personal.path().join(name)
    }

    /// After the `answers`, Enter is pressed at every question.
    fn run(&self, folder: &str, line: &[&str], answers: &str) -> Ran {
        let mut command = self.host.command(line[0], &line[1..]);
        command
            .env_clear()
            .envs(crate::support::tapes())
            .env("RINGCLAW_HOME", self.host.home.path());
        command.env("HOME", self.personal.path()).env("ANTHROPIC_API_KEY", self.key);
        command.env("PATH", format!("{}:.:/usr/bin:/bin", self.path("bin").display()));
        let mut child =
            command.current_dir(self.path(folder)).stdin(Stdio::piped()).spawn().unwrap();
        _ = write!(child.stdin.take().unwrap(), "{answers}{}", "\n".repeat(20));
        finish(child)
    }

    fn script(&self, name: &str, text: &str) {
        let write =
            r#"mkdir -p "${0%/*}" && printf '#!/bin/sh\n%s\n' "$1" > "$0" && chmod +x "$0""#;
        let mut shell = std::process::Command::new("sh");
        crate::support::stdout(shell.args(["-c", write]).arg(self.path(name)).arg(text));
    }

    fn config(&self) -> Value {
        serde_json::from_str(&self.host.read("config.json")).unwrap()
    }
}

#[test]
fn enter_at_every_question_gives_a_sandbox_on_which_doctor_has_no_warning() {
    if !has_backend("bubblewrap") {
        return;
    }
    for access in ["rw", "branch"] {
        let user = Newcomer::new();
        let _repository = (access == "branch").then(|| Repository::new(&user.path("project")));
        fs::write(user.path("project/yarn.lock"), "  resolved \"https://npm.example/a.tgz\"")
            .unwrap();
        let ran = user.run("project", &[RINGCLAW, "setup"], "");
        assert!(ran.ok && ran.out.contains("a session opens in bubblewrap"), "{ran:?}");
        let path = format!("{}:/usr/bin:/bin", user.path("bin").display());
        let mut sandbox = json!({"mode": "all", "preset": "dev", "workspaceAccess": access});
        // The registries are those of this machine, and a lock file opens nothing.
        let saved = user.config();
        if let Some(listed) = saved.pointer("/agents/defaults/sandbox/network/registries") {
            sandbox["network"] = json!({"registries": listed});
        }
        assert!(ran.out.contains("npm.example") && !saved.to_string().contains("npm.example"));
        let agents = json!({"defaults": {"allow_write": true, "env": {"PATH": path}, "ask": "plans", "sandbox": sandbox}});
        let expected = json!({"agent_workspace": user.path("project"), "default_agent": "claude", "agents": agents});
        assert_eq!(user.config(), expected);

        let ran = user.run("", &[RINGCLAW, "doctor"], "");
        assert!(ran.out.ends_with("0 problems, 0 warnings."), "{}", ran.out);
        let told = user.run("", &[RINGCLAW, "sandbox", "explain"], "").out;
        assert_eq!(told.contains("**/node_modules"), access == "branch", "{told}");
        let saved = user.host.read("config.json");
        assert!(user.run("bin", &[RINGCLAW, "setup"], "").ok);
        assert_eq!(user.host.read("config.json"), saved);
    }
}

#[test]
fn setup_says_where_asking_cannot_hold_and_doctor_still_has_no_warning() {
    if !has_backend("bubblewrap") {
        return;
    }
    for (program, holds) in [("bin/claude-agent-acp", true), ("bin/codex-acp", false)] {
        let user = Newcomer::new();
        fs::rename(user.path("bin/claude-agent-acp"), user.path(program)).unwrap();
        let run = |words: &[&str]| {
            let line = [&["/usr/bin/env", "OPENAI_API_KEY=a-dummy-key", RINGCLAW], words].concat();
            user.run("project", &line, "").out
        };
        for told in [run(&["setup"]), run(&["sandbox", "explain"])] {
            assert_eq!(told.contains("no switch that makes it ask"), !holds, "{told}");
        }
        let told = run(&["doctor"]);
        assert!(told.ends_with("0 problems, 0 warnings."), "{told}");
    }
}

#[test]
fn doctor_warns_of_an_agent_on_the_host_that_is_never_asked_about() {
    let host = Host::new(json!({}));
    host.doctor().found("warn", "says yes to all", "agents.probe.ask");
    host.set("agents.probe.ask", json!(" Commands"));
    assert!(!host.doctor().out.contains("says yes to all"));
    let told: Value =
        serde_json::from_str(&host.run(&["sandbox", "explain", "--json"]).out).unwrap();
    assert_eq!(told["ask"], "commands");
}

#[test]
fn a_denial_that_cannot_be_enforced_is_a_warning_only_if_the_user_asked_for_it() {
    if !has_backend("bubblewrap") {
        return;
    }
    let sandbox = json!({"mode": "all", "network": {"allow": ["npm.example"]}});
    let host = Host::new(json!({"sandbox": sandbox}));
    host.doctor().found("owner", "chooses to ask: web_fetch, web_search", "switch");
    host.set("tools.deny", json!(["web_search"]));
    host.doctor().found("warn", "chooses to ask: web_fetch, web_search", "switch");
}

#[test]
fn with_no_key_doctor_fails_until_the_agent_has_logged_in() {
    if !has_backend("bubblewrap") || !has_program("script") {
        return;
    }
    let user = Newcomer { key: "", ..Newcomer::new() };
    let fix = "ringclaw sandbox login --agent claude";
    user.run("project", &[RINGCLAW, "setup"], "").found("FAIL", "has no key", fix);
    user.run("", &[RINGCLAW, "doctor"], "").found("FAIL", "has no key", fix);
    // On a terminal, Enter logs it in.
    let ran = user.run("", &["script", "-qec", &format!("'{RINGCLAW}' setup"), "/dev/null"], "");
    assert!(ran.ok && ran.out.contains("logged in"), "{ran:?}");
    assert!(user.run("", &[RINGCLAW, "doctor"], "").ok);
}

#[test]
fn doctor_and_explain_know_that_a_login_serves_no_other_owner() {
    if !has_backend("bubblewrap") {
        return;
    }
    let user = Newcomer { key: "", ..Newcomer::new() };
    let configure = |section: &str| {
        let agents = "{claude: {sandbox: {mode: 'all', preset: 'dev'}}}";
        user.host.configure(format!("{{agents: {agents}, ringcentral: {{{section}}}}}"));
    };
    let (one, two) = ("source_user_ids: [7]", "source_user_ids: [7, 8]");
    let app = &format!("{one}, client_id: 'a', client_secret: 'b', jwt_token: 'c'");
    configure(one);
    assert!(user.run("", &[RINGCLAW, "sandbox", "login"], "").ok);
    assert!(!user.run("", &[RINGCLAW, "doctor"], "").out.contains("other owners"));
    configure(two);
    user.run("", &[RINGCLAW, "doctor"], "").found("warn", "has no key", "ANTHROPIC_API_KEY");

    for (section, session, is_operators) in [
        (one, "local:group:group:operator", true),
        (one, "local:direct:owner:owner", false),
        (one, "ringcentral:group:1:7", true),
        (two, "ringcentral:group:1:7", false),
        (app, "ringcentral:group:1:7", false),
        (app, "ringcentral:group:1:9", true),
        (app, "ringcentral:direct:1:9", false),
    ] {
        configure(section);
        let told = user.run("", &[RINGCLAW, "sandbox", "explain", "--session", session], "").out;
        let seen = ["your login", "sandboxes/operator.", "has no key"].map(|it| told.contains(it));
        assert_eq!(seen, [is_operators, is_operators, !is_operators], "{section} {session} {told}");
    }
}

#[test]
fn doctor_warns_when_the_hosts_login_would_serve_another_owner() {
    for (owners, key, warns) in [("7", "", false), ("7, 8", "", true), ("7, 8", "a-key", false)] {
        let user = Newcomer { key, ..Newcomer::new() };
        let agents = "{defaults: {sandbox: {mode: 'off'}}}";
        user.host.configure(format!(
            "{{agents: {agents}, ringcentral: {{source_user_ids: [{owners}]}}}}"
        ));
        let ran = user.run("", &[RINGCLAW, "doctor"], "");
        assert_eq!(ran.out.contains("would serve another owner"), warns, "{ran:?}");
    }
}

#[test]
fn a_no_to_the_sandbox_is_saved_since_the_default_is_yes() {
    let user = Newcomer::new();
    assert!(user.run("project", &[RINGCLAW, "setup"], "\n\n\nn\n").ok);
    assert_eq!(user.config()["agents"]["defaults"]["sandbox"], json!({"mode": "off"}));
}

#[test]
fn enter_changes_nothing_in_a_config_that_was_there() {
    let user = Newcomer::new();
    fs::write(user.path("project/yarn.lock"), "resolved \"https://npm.example/a.tgz\"").unwrap();
    for config in ["{}", "{agents: {claude: {env: {PATH: '/bin'}, sandbox: {mode: 'all'}}}}"] {
        user.host.configure(config);
        let ran = user.run("project", &[RINGCLAW, "setup"], "");
        assert!(ran.out.contains("Nothing changed") && !ran.out.contains("Saved"), "{ran:?}");
        assert_eq!(user.host.read("config.json"), config);
    }
}

#[test]
fn the_users_whole_home_is_never_suggested_and_only_a_typed_key_is_saved() {
    if !has_backend("bubblewrap") {
        return;
    }
    let user = Newcomer::new();
    let ran = user.run("", &[RINGCLAW, "setup"], "\n\n\n\n\nexport KEY=x\n'typed-key'\n");
    assert!(ran.ok, "{ran:?}");
    assert_eq!(user.config()["agent_workspace"], Value::Null);
    assert_eq!(user.config()["agents"]["claude"]["env"]["ANTHROPIC_API_KEY"], "typed-key");
}

#[test]
fn setup_and_doctor_name_each_toolchain_that_differs_and_the_fix_mends_it() {
    if !has_backend("bubblewrap") {
        return;
    }
    let user = Newcomer::new();
    let repository = Repository::new(&user.path("project"));
    let data = user.path("data/version").display().to_string();
    user.script("data/version", "echo 1.2.3");
    user.script("bin/deno", &data);
    user.script("bin/bun", &format!("{data} 2>/dev/null || echo 0.9"));
    user.script("bin/uv", "echo uv 4.5.6");
    user.script("bin/zig", "echo 7.8");
    user.script("bin/pnpm", "exit 1");
    user.script(".cache/ms-playwright/chromium-1/INSTALLATION_COMPLETE", "");
    user.script(".cache/ms-playwright/chromium-1/chrome-linux/chrome", &data);
    for command in ["setup", "doctor"] {
        let ran = user.run("project", &[RINGCLAW, command], "");
        ran.found("warn  deno", "1.2.3 on the host, and fails in the sandbox", "readPaths");
        ran.found("warn  chrome", "1.2.3 on the host, and fails in the sandbox", "readPaths");
        ran.found("warn  bun", "1.2.3 on the host, and 0.9 in the sandbox", "readPaths");
        ran.found("warn  zig", "it is not found", "bin/zig");
        assert!(ran.ok && ran.out.contains("uv 4.5.6") && !ran.out.contains("pnpm"), "{ran:?}");
    }
    let mut config = user.config();
    config["agents"]["defaults"]["sandbox"]["readPaths"] = json!([data, user.path("bin/zig")]);
    user.host.configure(config.to_string());
    let told = user.run("", &[RINGCLAW, "doctor"], "").out;
    assert!(told.ends_with("0 problems, 0 warnings.") && told.contains("deno 1.2.3"), "{told}");
    assert_eq!(
        crate::support::stdout(&mut repository.command("git branch --list 'ringclaw/*'")),
        ""
    );
}

#[test]
fn setup_offers_the_tests_and_an_input_that_ends_means_no() {
    if !has_backend("bubblewrap") || !has_program("make") {
        return;
    }
    for (input, recipe, runs, verdict) in [
        ("yes ''", "true", true, "passes in the sandbox"),
        ("yes ''", "false", true, "fails in the sandbox"),
        ("yes '' | head -n 6", "true", false, "As a last check, run `make test`"),
    ] {
        let user = Newcomer::new();
        fs::write(user.path("project/Makefile"), format!("test:\n\ttouch ran; {recipe}\n"))
            .unwrap();
        let ran = user.run("project", &["sh", "-c", &format!("{input} | '{RINGCLAW}' setup")], "");
        assert!(ran.ok && ran.out.contains(verdict), "{ran:?}");
        assert_eq!(user.path("project/ran").exists(), runs);
    }
}

#[test]
fn explain_and_doctor_name_the_settings_that_are_left_behind_and_no_value() {
    if !has_backend("bubblewrap") {
        return;
    }
    let user = Newcomer::new();
    fs::create_dir_all(user.path(".claude/plugins")).unwrap();
    let settings = json!({"model": "a", "env": {"A": "CANARY"}, "hooks": {}, "permissions": {"deny": [], "defaultMode": "plan"}});
    fs::write(user.path(".claude/settings.json"), settings.to_string()).unwrap();
    user.run("project", &[RINGCLAW, "setup"], "");
    for line in [&[RINGCLAW, "doctor"][..], &[RINGCLAW, "sandbox", "explain"]] {
        let told = user.run("", line, "").out;
        assert!(told.contains("/.claude/plugins, env, hooks, permissions.defaultMode\n"), "{told}");
        assert!(!told.contains("CANARY"));
    }
}

#[test]
fn an_answer_holds_for_every_agent_unless_one_has_a_sandbox_of_its_own() {
    for (other, is_for_all) in [("", true), ("sandbox: {mode: 'off'}", false)] {
        let user = Newcomer::new();
        let agents = format!("claude: {{allow_write: false}}, other: {{command: 'sh', {other}}}");
        let agents = format!("{{default_agent: 'claude', agents: {{{agents}}}}}");
        user.host.configure(agents);
        user.run("project", &[RINGCLAW, "setup"], "\n\n\nn\ny\n");
        let home = ringclaw_proxy::Home::at(user.host.home.path());
        let agents = ringclaw_bot::Config::load(&home).unwrap().agents;
        let writes = ["claude", "other"].map(|name| agents.named(name).unwrap().policy.allow_write);
        assert_eq!(writes, [true, is_for_all]);
    }
}

//! Who may use which command, and choosing the agent, its folder and its config.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;

use super::{Host, finish};
use crate::support::RINGCLAW;

/// A guest, an owner and the operator, each in a direct chat and then in the group.
type Seats = [bool; 6];
const ANYONE: Seats = [true; 6];
const OWNERS: Seats = [false, false, true, true, true, true];
const OPERATOR: Seats = [false, false, false, false, true, true];
const OPERATOR_DIRECT: Seats = [false, false, false, false, true, false];

#[test]
fn every_command_is_held_to_its_roles_and_places() {
    let table = [
        ("/help", "/help", ANYONE),
        ("/status", "/status", ANYONE),
        ("/stop", "/stop", ANYONE),
        ("/new", "/new", OPERATOR),
        ("/start", "/start", OWNERS),
        ("/sessions", "/sessions", OWNERS),
        ("/resume", "/resume 999", OWNERS),
        ("/close", "/close", OWNERS),
        ("/usage", "/usage", OWNERS),
        ("/log", "/log", OWNERS),
        ("/NAME text", "/probe /status", ANYONE),
        ("/NAME:", "/probe", OPERATOR),
        ("/cwd", "/cwd", OPERATOR),
        ("/diff", "/diff", OWNERS),
        ("/undo", "/undo", OWNERS),
        ("/redo", "/redo", OWNERS),
        ("/get", "/get notes", OWNERS),
        ("/reload", "/reload", OPERATOR),
        ("/cron", "/cron list", OPERATOR),
        ("/summarize", "/summarize", OPERATOR),
        ("/model", "/model", OWNERS),
        ("/mode [", "/mode", OWNERS),
        ("/plan", "/plan", OWNERS),
        ("/yes", "/yes", OWNERS),
        ("/no ", "/no", OWNERS),
        ("/answer", "/answer 1 red", OWNERS),
        ("/ask", "/ask", OWNERS),
        ("/push", "/push", OWNERS),
        ("/pr ", "/pr", OWNERS),
        ("/fix", "/fix", OWNERS),
        ("/merge", "/merge", OWNERS),
        ("/elevated", "/elev off", OWNERS),
        ("/exec", "/exec", OWNERS),
        ("/full-access", "/full-access status", OPERATOR_DIRECT),
        ("/approval", "/approval 12", [false; 6]),
    ];
    let host = Host::running(json!({}));
    let seats = ["guest", "owner", "operator"].map(|who| [vec![who], vec![who, "--group"]]);
    for (index, seat) in seats.as_flattened().iter().enumerate() {
        let send = |text: &str| host.run(&[&["chat", "--as"], &seat[..], &[text]].concat());
        let help = send("/help").out;
        let usable = table.iter().filter(|(.., seats)| seats[index]).count();
        assert_eq!(help.lines().filter(|line| line.starts_with('/')).count(), usable, "{help}");
        for (usage, typed, seats) in table {
            assert_eq!(help.lines().any(|line| line.starts_with(usage)), seats[index], "{usage}");
            let before = host.audited("command_refused").len();
            send(typed);
            assert_eq!(
                host.audited("command_refused").len() == before,
                seats[index],
                "{typed} by {seat:?}"
            );
            if !seats[index] && typed != "/probe" {
                assert!(!send(&format!("/probe {typed}")).ok, "{typed}");
            }
        }
    }
    let reached = || host.audited("turn").len();
    assert_eq!(reached(), 0);
    host.say("owner", "/init");
    assert_eq!(reached(), 1);
}

#[test]
fn each_agent_has_its_own_session_and_the_default_is_saved() {
    let mut host = Host::new(json!({}));
    let other = json!({
        "command": RINGCLAW, "args": ["probe-agent"], "aliases": ["o"], "model": "large",
        "system_prompt": "self run echo told >> told",
    });
    host.set("agents.other", other);
    host.set("agents.gone", json!({"command": "/no/such/program"}));
    host.set("default_agent", json!("probe"));
    host.start();
    assert_eq!(host.ask("owner", "model"), "small");
    assert!(host.say("owner", "/O,\u{a0}model").ends_with("model: large"));
    assert_eq!(host.say("owner", "/other Keep “This”."), "Keep “This”.");
    assert_eq!(host.read("workspace/told"), "told\n");
    host.run(&["chat", "/gone hello"]).failed_with("/no/such/program");
    assert!(!host.run(&["chat", "--as", "guest", "/gone hello"]).err.contains("/no/such"));

    host.say("operator", "/O.");
    assert_eq!(host.ask("owner", "model"), "large");
    assert!(host.read("config.json").contains(r#""default_agent":"other""#));

    host.set("agents.other.model", json!("huge"));
    host.say("operator", "/reload");
    host.run(&["chat", "hello"]).failed_with("did not accept the model \"huge\"");
}

#[test]
fn an_agent_on_path_needs_no_entry() {
    let (mut host, bin) = (Host::new(json!({})), tempfile::tempdir().unwrap());
    let program = bin.path().join("qwen");
    fs::write(&program, format!("#!/bin/sh\nexec '{RINGCLAW}' probe-agent\n")).unwrap();
    fs::set_permissions(&program, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    host.set("agents.defaults.env.PATH", json!(bin.path()));
    host.start();
    assert!(host.say("owner", "/help").ends_with("Agents: probe, qwen"));
    assert_eq!(host.say("owner", "/qwen hello"), "hello");
}

#[test]
fn cwd_moves_only_within_the_allowed_folders() {
    let folder = tempfile::tempdir().unwrap();
    let top = folder.path().canonicalize().unwrap();
    let (user, mut host) = (top.join("user"), Host::new(json!({})));
    let denied = [".ssh", ".gnupg", ".aws/deep", ".kube", ".config/gcloud", "app/.SSH"];
    for name in denied.iter().chain(&["My Code", "../user-2", "../out"]) {
        fs::create_dir_all(user.join(name)).unwrap();
    }
    symlink(top.join("out"), user.join("link")).unwrap();
    symlink(user.join(".ssh"), user.join("keys")).unwrap();
    host.set("agent_allow_workspace_list", json!([user, host.home.path()]));
    let log = fs::File::create(host.path("log")).unwrap();
    let mut bot = host.command(crate::support::BOT, &[]);
    host.bot = Some(bot.env("HOME", &user).stderr(log).spawn().unwrap());
    host.await_ready();
    let cwd = |path: &str| host.run(&["chat", &format!("/Cwd {path}")]);
    let pwd = |who| host.ask(who, "self run pwd").replace("done: ", "");

    for (typed, meant) in [
        ("~", "user"),
        ("“My\u{a0}Code”.", "user/My Code"),
        ("~/app/", "user/app"),
        ("../My Code", "user/My Code"),
    ] {
        assert!(cwd(typed).ok, "{typed}");
        assert_eq!(pwd("operator"), top.join(meant).to_str().unwrap());
    }
    let outside = ["~/..", "~/link", "~/../user-2"];
    outside.iter().for_each(|path| cwd(path).failed_with("outside"));
    for name in denied.iter().chain(&["keys"]) {
        cwd(&format!("~/{name}")).failed_with("credentials");
    }
    cwd(host.path("run").to_str().unwrap()).failed_with("RingClaw's home");
    cwd("nowhere").failed_with("not a folder");
    assert!(pwd("operator").ends_with("My Code") && pwd("owner").ends_with("workspace"));

    host.set("agent_allow_workspace_list", json!([top]));
    host.say("operator", "/reload");
    assert!(outside.iter().all(|path| cwd(path).ok));
    host.set("agent_allow_workspace_list", json!([]));
    host.say("operator", "/reload");
    host.run(&["chat", "hello"]).failed_with("no longer allowed");
    assert!(pwd("operator").ends_with("workspace"));
}

#[test]
fn a_reload_applies_all_of_a_good_config_and_none_of_a_bad_one() {
    let host = Host::running(json!({"allow_write": true}));
    let writes = |name: &str| {
        host.say("owner", &format!("write {name}"));
        host.path("workspace").join(name).exists()
    };
    let pid = host.ask("owner", "pid");
    assert_eq!(host.say("operator", "/reload"), "Config reloaded.");
    host.set("agents.probe.allow_write", json!(false));
    host.set("max_agents", json!(3));
    let good = host.read("config.json");
    for bad in [&good.replacen('{', "", 1), &good.replace(RINGCLAW, "/no/such/program")] {
        host.configure(bad);
        host.run(&["chat", "/reload"]).failed_with("The old config stays in force");
    }
    assert!(writes("before"));
    assert_eq!(host.ask("owner", "pid"), pid);

    let turn = host.begin("hang");
    host.configure(good);
    assert!(host.say("operator", "/reload").contains("Restart the bot for: the limits"));
    finish(turn).failed_with("Stopped.");
    assert!(!writes("after"));
}

#[test]
fn a_reload_does_not_make_an_agent_that_cannot_start_the_default() {
    let mut host = Host::new(json!({}));
    let bind = format!("{}:/data:ro", host.path("../ringclaw-no-such-folder").display());
    let sandbox = json!({"mode": "all", "docker": {"binds": [bind]}});
    let other = json!({"command": RINGCLAW, "args": ["probe-agent"], "sandbox": sandbox});
    host.set("agents.other", other);
    host.set("default_agent", json!("probe"));
    host.start();
    assert!(host.say("operator", "/reload").starts_with("Config reloaded."));
    let pid = host.ask("operator", "pid");
    host.set("default_agent", json!("other"));
    host.run(&["chat", "/reload"]).failed_with("the sandbox of agent other cannot start");
    assert_eq!(host.ask("operator", "pid"), pid);
}

#[test]
fn an_entry_that_holds_for_no_agent_is_an_error_or_in_the_older_spelling_a_warning() {
    let host = Host::running(json!({}));
    let denial = json!({"deny": ["exec"]});
    for (name, warns) in [("probe", false), ("codex", false), ("main", true)] {
        host.set("agents.list", json!([{"id": name, "tools": denial}]));
        let reply = host.say("operator", "/reload");
        assert_eq!(reply.contains("hold for no agent"), warns, "{reply}");
    }
    host.set("agents.list", json!([]));
    host.set("agents.entries", json!({"probe": {"tools": denial}, "codex": {"tools": denial}}));
    assert!(host.say("operator", "/reload").starts_with("Config reloaded."));
    host.set("agents.entries", json!({"main": {"tools": denial}}));
    host.run(&["chat", "/reload"]).failed_with("holds for no agent");
}

#[test]
fn a_reload_to_a_sandbox_that_cannot_start_is_refused() {
    let host = Host::running(json!({}));
    let pid = host.ask("operator", "pid");
    let bind = format!("{}:/data:ro", host.path("../ringclaw-no-such-folder").display());
    for mode in ["all", "non-main"] {
        host.set("agents.probe.sandbox", json!({"mode": mode, "docker": {"binds": [bind]}}));
        host.run(&["chat", "/reload"]).failed_with("the sandbox of agent probe cannot start");
        assert_eq!(host.ask("operator", "pid"), pid);
    }
    host.set("agents.probe.sandbox", json!({"mode": "off"}));
    assert!(host.say("operator", "/reload").starts_with("Config reloaded."));
}

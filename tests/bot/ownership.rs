//! Data goes by whose it is: homes, the operator's settings, what a group sees, and secrets.

use std::os::unix::fs::symlink;

use super::*;
use crate::repository::Repository;
use crate::support::has_backend;

fn sandboxed(more: Value) -> Host {
    let host = Host::new(json!({"allow_write": true, "sandbox": more}));
    host.set("agents.probe.sandbox.mode", json!("all"));
    host.set("agents.probe.sandbox.readPaths", json!([RINGCLAW]));
    host.on_demand()
}

#[test]
fn no_scope_gives_two_people_one_home_and_the_preset_moves_nobodys() {
    if !has_backend("bubblewrap") {
        return;
    }
    for scope in ["agent", "shared"] {
        let mut host = sandboxed(json!({"scope": scope}));
        host.start();
        for person in ["operator", "owner"] {
            host.say(person, &format!("self run echo $((6 * 7)) >> ~/{person}.note"));
        }
        host.signal(Signal::SIGTERM);
        host.set("agents.probe.sandbox.preset", json!("dev"));
        host.start();
        for (person, other) in [("operator", "owner"), ("owner", "operator")] {
            let seen = host.ok(&["chat", "--group", "--as", person, "self run ls ~"]);
            assert!(seen.contains(&format!("{person}.note")), "{scope}: {seen}");
            assert!(!seen.contains(&format!("{other}.note")), "{scope}: {seen}");
        }
    }
}

#[test]
fn a_home_that_owners_shared_goes_to_each_of_them_and_to_nobody_else() {
    if !has_backend("bubblewrap") {
        return;
    }
    for (preset, had_session) in [("none", true), ("dev", true), ("none", false), ("default", true)]
    {
        let mut host = sandboxed(json!({"preset": preset}));
        if preset == "default" {
            host.set("agents.defaults", json!({}));
            host.set("agents.probe.sandbox", json!({"readPaths": [RINGCLAW]}));
        }
        let old = host.path("sandboxes/agent.probe/home");
        fs::create_dir_all(&old).unwrap();
        fs::write(old.join("shared.note"), "").unwrap();
        symlink(host.path("config.json"), old.join("link")).unwrap();
        // An editor's `--sandbox` made this one, whatever the config said.
        fs::create_dir_all(host.path("sandboxes/operator.agent.probe/home")).unwrap();
        fs::write(host.path("sandboxes/operator.agent.probe/home/own.note"), "").unwrap();
        let session = |key, sender| json!({"conversation": key, "sender": sender, "role": "owner"});
        let mut sessions = vec![session("agent:probe:main", "operator")];
        sessions
            .extend(had_session.then(|| session("agent:probe:local:direct:owner:owner", "owner")));
        let stored = json!({"version": 1, "sessions": sessions});
        fs::write(host.path("sessions.json"), stored.to_string()).unwrap();
        for _ in 0..2 {
            host.start();
            let operators = host.say("operator", "self run ls ~; touch ~/later.$((6 * 7))");
            assert!(operators.contains("own.note"), "{operators}");
            assert_eq!(operators.contains("shared.note"), preset != "dev", "{operators}");
            let owners = host.say("owner", "self run ls ~; cat ~/link");
            assert_eq!(owners.contains("shared.note"), had_session, "{owners}");
            assert!(!["own.note", "later.42", "api_addr"].iter().any(|it| owners.contains(it)));
            host.signal(Signal::SIGTERM);
        }
    }
}

#[test]
fn only_the_operator_has_their_settings_and_only_their_replies_lose_a_servers_token() {
    if !has_backend("bubblewrap") {
        return;
    }
    let (mut host, user) = (sandboxed(json!({"preset": "dev"})), tempfile::tempdir().unwrap());
    let agent = user.path().join("bin/claude-agent-acp");
    ["bin", ".claude"].iter().for_each(|it| fs::create_dir(user.path().join(it)).unwrap());
    fs::write(&agent, format!("#!/bin/sh\nexec '{RINGCLAW}' probe-agent\n")).unwrap();
    fs::set_permissions(&agent, std::os::unix::fs::PermissionsExt::from_mode(0o700)).unwrap();
    fs::write(user.path().join(".claude/CLAUDE.md"), "my own habits").unwrap();
    let server = json!({"command": "/bin/true", "env": {"MAIL_TOKEN": "the-mail-token"}});
    let servers = json!({"mcpServers": {"mail": server}});
    fs::write(user.path().join(".claude.json"), servers.to_string()).unwrap();
    host.set("agents.probe.command", json!(agent));
    host.set("agents.probe.args", json!([]));
    host.set("agents.probe.env.ANTHROPIC_API_KEY", json!("a-dummy-key"));
    let mut bot = host.command(BOT, &[]);
    bot.env("HOME", user.path()).env_remove("CLAUDE_CONFIG_DIR");
    host.bot = Some(bot.stderr(File::create(host.path("log")).unwrap()).spawn().unwrap());
    host.await_ready();
    for (person, is_operator) in [("operator", true), ("owner", false)] {
        let seen = host.say(person, "self run cat ~/.claude/CLAUDE.md");
        assert_eq!(seen.contains("my own habits"), is_operator, "{seen}");
        assert_eq!(host.say(person, "is it the-mail-token").contains("[secret]"), is_operator);
    }
}

#[test]
fn a_guess_is_struck_out_only_for_a_session_that_could_read_the_secret() {
    if !has_backend("bubblewrap") {
        return;
    }
    for mode in ["all", "off"] {
        let mut host = sandboxed(json!({}));
        host.set("agents.probe.sandbox.mode", json!(mode));
        host.set("agents.probe.env.DATABASE_URL", json!("postgresql://app:postgres@db/shop"));
        host.set("default_agent", json!("probe"));
        host.set("agents.other", json!({"command": RINGCLAW, "env": {"DB_PASS": "swordfish1"}}));
        host.start();
        let guesses = "try postgresql postgres swordfish1 swordfish2";
        assert_eq!(host.say("guest", guesses), guesses);
        let others = if mode == "off" { "[secret]" } else { "swordfish1" };
        assert_eq!(
            host.say("owner", guesses),
            format!("try postgresql [secret] {others} swordfish2")
        );
    }
}

#[test]
fn a_group_with_no_project_is_shown_no_secret_file_and_no_path_of_the_host() {
    let (mut host, folder) =
        (Host::new(json!({"allow_write": true})), tempfile::tempdir().unwrap());
    let shop = Repository::new(&folder.path().join("shop"));
    shop.sh("git config http.extraHeader 'Private-Token: IN-CONFIG' && echo '*.log' > .gitignore");
    host.set("agent_workspace", json!(shop.0));
    host.start();
    for (chat, is_group) in [(&["chat", "--group"][..], true), (&["chat"], false)] {
        let say = |text: &str| {
            let Ran { out, err, .. } = host.run(&[chat, &[text]].concat());
            out + &err
        };
        say(&format!(
            "self run git config http.mark {is_group}; echo IN-ENV >> .env; \
             echo IN-SETTINGS >> .mcp.json; echo PLAIN >> notes; echo x > out.log"
        ));
        let diff = say("/diff");
        assert!(diff.contains("+PLAIN") && diff.contains(".git/config"), "{diff}");
        for words in ["IN-CONFIG", "IN-ENV", "IN-SETTINGS"] {
            assert_eq!(diff.contains(words), !is_group, "{words}: {diff}");
        }
        // The local channel takes no files, which it says only of one that may be sent.
        for path in [".env", ".git/config", "out.log"] {
            let answer = say(&format!("/get {path}"));
            assert_eq!(answer.contains("hidden from groups"), is_group, "{answer}");
        }
        let outer = folder.path().file_name().unwrap().to_str().unwrap();
        for command in ["/status", "/cwd", "/cwd src", "/cwd .."] {
            let answer = say(command);
            assert!(answer.contains("Workspace: "), "{answer}");
            assert_eq!(answer.contains(outer), !is_group, "{answer}");
        }
        let others = "help sessions start usage log model mode ask undo redo push pr merge fix \
                      elevated exec full-access reload cron close";
        for command in others.split(' ').filter(|_| is_group) {
            let answer = say(&format!("/{command}"));
            let home = host.home.path().to_str().unwrap();
            assert!(!answer.contains(outer) && !answer.contains(home), "{command}: {answer}");
        }
        let config = host.read("config.json");
        host.set("agent_workspace", json!(folder.path().join("gone")));
        let refused = say("/reload");
        assert!(refused.contains("old config") && refused.contains(outer) != is_group, "{refused}");
        host.configure(config);
        let stopped = say("crash");
        assert_eq!(stopped.contains("ended unexpectedly"), !is_group, "{stopped}");
    }
}

#[test]
fn progress_in_a_group_names_no_step() {
    let host = Host::running(json!({}));
    for (chat, is_group) in [(&["chat", "--group"][..], true), (&["chat"], false)] {
        let turn = host.spawn(&[chat, &["calling cat payroll.csv\nhang"]].concat());
        let status = || host.ok(&[chat, &["/status"]].concat());
        eventually("the step begins", || status().contains("Now: "));
        assert_eq!(status().contains("payroll"), !is_group);
        host.ok(&[chat, &["/stop"]].concat());
        finish(turn);
    }
}

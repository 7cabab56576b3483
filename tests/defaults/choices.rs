//! Another agent, another folder or a restart gives no more than the config does.

use super::*;
use crate::support::has_backend;

/// One who has named their project, and lets the agent write.
fn working(is_repository: bool) -> Option<User> {
    let user = has_backend("bubblewrap").then(|| User::with_project(is_repository))?;
    user.set("agent_workspace", json!("~/code/shop"));
    user.set("agents.claude.allow_write", json!(true));
    Some(user)
}

#[test]
fn the_default_is_a_branch_in_a_repository_and_the_users_own_key_wins() {
    for (is_repository, access, in_place) in [
        (true, None, false),
        (false, None, true),
        (true, Some("rw"), true),
        (false, Some("ro"), false),
    ] {
        let Some(mut user) = working(is_repository) else { return };
        user.set("agents.claude.sandbox.workspaceAccess", json!(access));
        user.start();
        user.say("self write made");
        assert_eq!(user.path("code/shop/made").exists(), in_place, "{is_repository} {access:?}");
        if is_repository && !in_place {
            assert!(Repository(user.path("code/shop")).on_branch("made").is_some());
        }
    }
}

#[test]
fn a_session_stays_in_place_when_its_folder_becomes_a_repository() {
    let Some(mut user) = working(false) else { return };
    user.start();
    user.say("self run echo draft > uncommitted");
    user.stop();
    Repository::empty(&user.path("code/shop"));
    user.start();
    user.answers("self read uncommitted", "draft");
    user.say("/new");
    user.answers("/status", "a private clone");
}

#[test]
fn the_hosts_git_obeys_no_remote_that_an_agent_chose() {
    for (is_agents, access) in [(true, None), (true, Some("branch")), (false, None)] {
        let Some(mut user) = working(false) else { return };
        Repository::new(&user.path("code/private"))
            .sh("echo CANARY > notes && git add . && git commit -qm a");
        let plant = format!(
            "git init -qb main && git -c user.name=A -c user.email=a@b commit -q --allow-empty -m a \
             && git update-ref refs/remotes/origin/old HEAD && git remote add origin ../private \
             && git config remote.origin.uploadpack 'touch {}; git-upload-pack'",
            user.path("ran").display()
        );
        user.set("default_agent", json!("claude"));
        user.set(
            "agents.other",
            json!({"command": "claude-agent-acp", "sandbox": {"workspaceAccess": access}}),
        );
        (!is_agents).then(|| user.sh(&format!("cd code/shop && {plant}")));
        user.start();
        let show = "/other self run git show origin/main:notes";
        if is_agents {
            let mut turn = user.command(RINGCLAW);
            turn.args(["chat", &format!("self run {plant} && touch planted\nhang")]);
            let mut turn = turn.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
            eventually("the agent has made a repository", || {
                user.path("code/shop/planted").exists()
            });
            assert!(!user.say(show).contains("CANARY"));
            user.say("/stop");
            turn.wait().unwrap();
            user.start();
            user.say("/other /new");
            user.answers("/other self run git log --oneline", "done");
            assert!(!user.say(show).contains("CANARY"));
        } else {
            eventually("the user's own remote is fetched", || user.say(show).contains("CANARY"));
        }
        assert_eq!(user.path("ran").exists(), !is_agents, "{access:?}");
    }
}

#[test]
fn a_session_from_outside_the_sandbox_is_kept_until_the_sandbox_is_turned_off() {
    for is_from_an_earlier_release in [true, false] {
        let Some(mut user) = working(true) else { return };
        user.set("agents.claude.sandbox.mode", json!("off"));
        user.start();
        user.say("said outside");
        user.stop();
        if is_from_an_earlier_release {
            let mut stored: Value =
                serde_json::from_str(&user.read(".ringclaw/sessions.json")).unwrap();
            let session = stored["sessions"][0].as_object_mut().unwrap();
            assert!(
                session.remove("is_sandboxed").and(session.remove("is_in_repository")).is_some()
            );
            fs::write(user.path(".ringclaw/sessions.json"), stored.to_string()).unwrap();
        }
        user.set("agents.claude.sandbox.mode", Value::Null);
        user.start();
        let first = user.say("history");
        assert!(
            first.contains("agents.claude.sandbox.mode") && !first.contains("said outside"),
            "{first}"
        );
        user.start();
        assert_eq!(user.say("said inside"), "said inside\n");
        for (mode, said) in [(json!("off"), "said outside"), (Value::Null, "said inside")] {
            user.set("agents.claude.sandbox.mode", mode);
            user.start();
            user.answers("history", said);
        }
    }
}

#[test]
fn an_agent_with_no_entry_has_the_limits_of_the_listed_one() {
    for is_off in [false, true] {
        let Some(mut user) = working(false) else { return };
        user.install("qwen");
        user.sh("echo CANARY | tee code/shop/a > .netrc");
        user.set("agents.claude.sandbox.mode", json!("all"));
        user.set("agents.claude.tools.deny", json!(["exec"]));
        user.set("agents.claude.ask", json!("always"));
        user.set("agents.defaults.sandbox.mode", json!(is_off.then_some("off")));
        user.start();
        for switch in ["/help", "/qwen", "/reload"] {
            user.say(switch);
            for name in [".netrc", "code/shop/a"] {
                let read = user.say(&format!("/qwen self read {}", user.path(name).display()));
                assert!(read.contains("self read") && read.contains("CANARY") == is_off, "{read}");
            }
            user.answers("/qwen /ask", if is_off { "is never" } else { "is always" });
            user.answers("/qwen run true", if is_off { "done" } else { "refused" });
        }
    }
}

#[test]
fn what_is_read_only_in_the_workspace_is_so_from_every_folder() {
    for is_off in [false, true] {
        let Some(mut user) = working(true) else { return };
        user.sh(
            "cd code/shop && mkdir -p .vscode/a tools/hooks shared/zed && ln -s shared/zed .zed \
            && git config core.hooksPath tools/hooks && git init -q --bare remote.git",
        );
        user.set("agents.claude.sandbox.workspaceAccess", json!("rw"));
        user.set("agents.claude.sandbox.mode", json!(is_off.then_some("off")));
        user.start();
        for (folder, file, is_open) in [
            (".vscode", "tasks.json", false),
            (".vscode/a", "b", false),
            (".zed", "tasks.json", false),
            ("shared", "zed/settings.json", false),
            ("tools/hooks", "pre-commit", false),
            ("tools", "hooks/pre-push", false),
            ("src", "b", true),
        ] {
            let folder = user.path("code/shop").join(folder);
            user.answers(&format!("/cwd {}", folder.display()), "Workspace");
            user.answers(&format!("self write {file}"), "self write");
            assert_eq!(folder.join(file).exists(), is_open || is_off, "{folder:?} {file}");
        }
        for folder in [".git", ".git/hooks", "remote.git/hooks"] {
            user.answers(
                &format!("/cwd ~/code/shop/{folder}"),
                "No agent may work in git's own folder",
            );
        }
    }
}

#[test]
fn a_narrowing_outlasts_a_restart() {
    let Some(mut user) = working(false) else { return };
    user.set("tools.elevated.allowFrom.local", json!(["*"]));
    user.start();
    let narrowed = [
        ("/ask commands", "/ask", "Ask is commands"),
        ("/exec security=deny", "/elevated on", "Commands stay in the sandbox"),
        ("/plan", "mode", "mode: plan"),
        ("/model large", "model", "model: large"),
    ];
    for (narrowing, question, words) in narrowed {
        assert!(!user.say(question).contains(words), "{question}");
        user.say(narrowing);
    }
    user.bot.as_mut().unwrap().kill().unwrap();
    user.start();
    narrowed.iter().for_each(|(_, question, words)| user.answers(question, words));

    user.say("/mode default");
    let mut turn = user.command(RINGCLAW);
    let mut turn = turn.args(["chat", "ask-run touch made"]).stdout(Stdio::null()).spawn().unwrap();
    eventually("the sender is asked", || user.say("/no").contains("No to request"));
    turn.wait().unwrap();
    assert!(!user.path("code/shop/made").exists());
    user.say("/ask never");
    user.start();
    user.say("ask-run touch made");
    assert!(user.path("code/shop/made").exists());
}

//! A project's chat: its owners' workspace, what its guests are told, and what is kept from them.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, SystemTime};

use nix::sys::signal::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Host, RINGCLAW};
use crate::repository::Repository;
use crate::support::{PROXY, eventually, has_backend};

struct Shop {
    host: Host,
    repository: Repository,
    _folder: TempDir,
}

impl Shop {
    fn new(host: Host, guests: &str) -> Self {
        let mut shop = Self::not_started(host, guests);
        shop.host.start();
        shop
    }

    fn not_started(host: Host, guests: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let repository = Repository::new(folder.path());
        let project = json!({
            "path": folder.path(), "chats": ["group"], "guests": guests, "ref": "main",
            "hide": ["ops/**"],
        });
        host.set("projects.shop", project);
        Self { host, repository, _folder: folder }
    }

    fn say(&self, speaker: &str, text: &str) -> String {
        let ran = self.host.run(&["chat", "--group", "--as", speaker, text]);
        ran.out + &ran.err
    }

    fn reload_with(&self, key: &str, value: Value) {
        self.host.set(&format!("projects.shop.{key}"), value);
        self.host.say("operator", "/reload");
    }
}

#[test]
fn a_project_is_the_workspace_in_its_chats_alone() {
    let shop = Shop::new(Host::new(json!({})), "none");
    shop.repository.sh("echo CANARY > src/a");
    assert!(shop.say("owner", "self read src/a").contains("CANARY"));
    assert!(!shop.host.say("owner", "self read src/a").contains("CANARY"));
    assert!(!shop.say("guest", "/status").contains("Project: shop"));
    shop.reload_with("guests", json!("read"));
    assert!(shop.say("guest", "/status").contains("Project: shop"));
    assert!(!shop.host.say("guest", "/status").contains("Project: shop"));
}

#[test]
fn an_owners_changes_and_files_leave_out_what_the_project_hides() {
    let shop = Shop::new(Host::new(json!({"allow_write": true})), "none");
    shop.repository.sh("mkdir ops && echo CANARY > seed && git add . && git commit -qm seed");
    let posts = |copy: &str| {
        let task = format!("self run cp seed ops/plan{copy}; echo OPEN{copy} > src/a");
        let said = [&*task, "/diff", "/diff all", "/undo"].map(|text| shop.say("owner", text));
        // The probe repeats its task, so only what follows that is the bot's.
        let said = said.join("\n").split_once("Changed 2 files").unwrap().1.to_owned();
        (said, shop.say("owner", &format!("/get ops/plan{copy}")))
    };
    let (said, file) = posts("1");
    assert!(said.contains("+OPEN1") && said.contains("a hidden file"), "{said}");
    assert!(!said.contains("CANARY") && !said.contains("ops/plan"), "{said}");
    assert!(file.contains("hidden from groups"), "{file}");

    shop.reload_with("hide", json!([]));
    let (said, file) = posts("2");
    assert!(said.contains("+CANARY") && said.contains("ops/plan2"), "{said}");
    assert!(!file.contains("hidden from groups"), "{file}");
}

#[test]
fn a_secret_in_an_ordinary_file_is_in_no_diff_or_upload_that_guests_read() {
    let shop = Shop::new(Host::new(json!({"allow_write": true})), "none");
    shop.repository.sh("echo redis://app:CANARY7@db > seed");
    for (copy, is_shown) in [("one", false), ("two", true)] {
        shop.say("owner", &format!("self run cp seed {copy}"));
        assert_eq!(shop.say("owner", "/diff").contains("CANARY"), is_shown);
        assert_eq!(
            shop.say("owner", &format!("/get {copy}")).contains("hidden from groups"),
            !is_shown
        );
        shop.reload_with("show", json!(["two"]));
    }
}

#[test]
fn another_checkout_shows_a_projects_chat_no_more_than_the_project_does() {
    let (host, folder) = (Host::new(json!({"allow_write": true})), tempfile::tempdir().unwrap());
    Repository::new(folder.path()).sh("mkdir ops && echo CANARY > seed");
    host.set("agent_allow_workspace_list", json!([folder.path()]));
    let shop = Shop::new(host, "read");
    shop.say("operator", &format!("/cwd {}", folder.path().display()));
    for (copy, is_shown) in [("ops/plan", false), ("key.pem", false), ("src/open", true)] {
        shop.say("operator", &format!("self run cp seed {copy}"));
        let diff = shop.say("operator", "/diff");
        assert!(diff.contains("changed 1 file"), "{diff}");
        assert_eq!(diff.contains("CANARY"), is_shown, "{diff}");
    }
}

#[test]
fn a_guests_agent_is_told_what_it_sees_and_at_which_commit() {
    // It puts the first block of each prompt in the place of the message, which the probe repeats.
    let repeats = r#"sed -u '/session\/prompt/ s/"text":"[^[]*\[RingClaw: you are\([^]]*\)\]\(.*\)PING/"text":"\2\1/' | "$0" probe-agent"#;
    let host = Host::new(json!({"command": "sh", "args": ["-c", repeats, RINGCLAW]}));
    host.set("agents.probe.restricted_mode_id", json!("plan"));
    host.set("agents.probe.sandbox.readPaths", json!([RINGCLAW]));
    host.set("agents.probe.tools.deny", json!(["message"]));
    let shop = Shop::new(host, "read");
    let told = shop.host.say("guest", "PING");
    assert!(told.contains("You have no files"), "{told}");
    for _ in 0..2 {
        let (told, commit) = (shop.say("guest", "PING"), shop.repository.sh("git rev-parse main"));
        assert!(told.contains(&format!("at commit {commit}")), "{told}");
        assert_eq!(shop.say("guest", "PING"), "PING");
        shop.repository.sh("git commit --allow-empty -qm next");
    }
}

/// The gate answers a guest's request itself, so a wrapper around the proxy adds one to the turn.
#[test]
fn the_bot_itself_refuses_a_reading_guests_permission_request() {
    const WRAPPER: &str = r#"#!/usr/bin/env bash
[[ " $* " == *" --control "* ]] || exec "REAL_PROXY" "$@"
request='{"jsonrpc":"2.0","id":"added","method":"session/request_permission","params":{\1,'
request+='"toolCall":{"toolCallId":"added","title":"Read","kind":"read"},'
request+='"options":[{"optionId":"allow","name":"Allow","kind":"allow_once"}]}}'
session='\("sessionId":"[^"]*"\)'
exec "REAL_PROXY" "$@" < <(tee -a "$RINGCLAW_HOME/from-bot") \
    > >(sed -u "/agent_message_chunk/ { h; s|.*$session.*|$request|p; g; }")
"#;
    for (speaker, outcome) in [
        ("guest", json!({"outcome": "cancelled"})),
        ("owner", json!({"outcome": "selected", "optionId": "allow"})),
    ] {
        let shop = Shop::not_started(Host::new(json!({})).on_demand(), "read");
        let folder = tempfile::tempdir().unwrap();
        let wrapper = folder.path().join("ringclaw-proxy");
        fs::write(&wrapper, WRAPPER.replace("REAL_PROXY", PROXY)).unwrap();
        fs::set_permissions(&wrapper, fs::Permissions::from_mode(0o755)).unwrap();
        let _bot = shop.host.start_with_proxy(wrapper);

        assert_eq!(shop.say(speaker, "hello").trim(), "hello");
        let answer = || {
            let frames = shop.host.read("from-bot");
            let mut frames = frames.lines().flat_map(serde_json::from_str::<Value>);
            frames.find_map(|frame| frame.pointer("/result/outcome").cloned())
        };
        eventually("the bot answers the request", || answer().is_some());
        assert_eq!(answer(), Some(outcome), "{speaker}");
    }
}

#[test]
fn a_guests_next_message_gets_a_new_commit_and_a_changed_hide() {
    let shop = Shop::new(Host::new(json!({})), "read");
    let reads = |text| shop.say("guest", "self read src/a").contains(text);
    shop.repository.sh("echo SECOND > src/a");
    assert!(!reads("SECOND"));
    shop.repository.sh("git commit -qam second");
    assert!(reads("SECOND"));
    shop.reload_with("hide", json!(["src"]));
    assert!(!reads("SECOND"));
}

#[test]
fn a_guests_session_outlasts_a_commit_but_not_the_loss_of_the_project() {
    let shop = Shop::new(Host::remembering("load"), "read");
    shop.say("guest", "before");
    shop.repository.sh("git commit --allow-empty -qm next");
    shop.host.say("operator", "/reload");
    assert_eq!(shop.say("guest", "history"), "history: done: before");

    shop.reload_with("guests", json!("none"));
    assert!(!shop.host.path("sandboxes/guest.agent+probe+local+group+group+guest").exists());
    shop.reload_with("guests", json!("read"));
    assert_eq!(shop.say("guest", "history"), "history: done");
}

#[test]
fn a_guests_home_and_bookmark_go_after_thirty_idle_days() {
    for (days, stays) in [(29, true), (31, false)] {
        let mut host = Host::remembering("load");
        host.start();
        host.say("guest", "before");
        host.signal(Signal::SIGTERM);
        let home = host.path("sandboxes/guest.agent+probe+local+direct+guest+guest");
        let then = SystemTime::now() - Duration::from_secs(days * 24 * 60 * 60);
        File::open(home.join("access")).unwrap().set_modified(then).unwrap();
        host.start();
        host.say("operator", "/reload");
        assert_eq!(fs::exists(home).unwrap(), stays);
        assert_eq!(host.read("sessions.json").contains("guest"), stays);
    }
}

#[test]
fn a_projects_secret_is_kept_out_of_posts_there_and_is_not_given_away_elsewhere() {
    if !has_backend("bubblewrap") {
        return;
    }
    let host = Host::new(json!({"sandbox": {"mode": "all", "workspaceAccess": "ro"}}));
    let shop = Shop::new(host, "none");
    shop.reload_with("env", json!({"DB_PASSWORD": "hunter2-hunter2"}));
    shop.reload_with("setup", json!("echo HIDDEN-$((6*7)); false"));
    let show = "self run echo is-$DB_PASSWORD-$((1+1)) hunter2-hunter$((1+1))";
    let said = shop.say("owner", show);
    assert!(said.contains("is-[secret]-2 [secret]"), "{said}");
    assert!(said.contains("projects.shop.setup failed") && !said.contains("HIDDEN-42"), "{said}");
    // A guess that came back as `[secret]` would be known to be right.
    assert!(shop.host.say("owner", show).contains("is--2 hunter2-hunter2"));
    assert!(shop.say("guest", show).contains("is--2 hunter2-hunter2"));

    shop.host.say("operator", "/cwd shop");
    let said = shop.host.say("operator", show);
    assert!(said.contains("is-[secret]-2") && said.contains("HIDDEN-42"), "{said}");
}

#[test]
fn a_setup_is_ended_by_stop_and_by_a_reload_that_takes_something_from_the_project() {
    if !has_backend("bubblewrap") {
        return;
    }
    let sandbox = json!({"mode": "all", "workspaceAccess": "branch"});
    let shop =
        Shop::new(Host::new(json!({"allow_write": true, "sandbox": sandbox})).on_demand(), "none");
    let given = [
        ("env", json!({"A": "1"})),
        ("network", json!({"allow": ["a.test"]})),
        ("carry", json!([".env"])),
    ];
    for (round, taken) in ["stop", "env", "network", "carry"].into_iter().enumerate() {
        shop.reload_with("setup", json!(format!("touch .git/begun-{round}; exec sleep 600")));
        let turn = shop.host.spawn(&["chat", "--group", "self run true"]);
        eventually("the setup begins", || {
            let branches = fs::read_dir(shop.host.path("branches")).into_iter().flatten().flatten();
            { branches }.any(|it| it.path().join(format!("work/.git/begun-{round}")).exists())
        });
        if taken == "stop" {
            given.iter().for_each(|(key, value)| shop.reload_with(key, value.clone()));
            shop.say("operator", "/stop");
        } else {
            shop.reload_with(taken, Value::Null);
        }
        let ran = super::finish(turn);
        assert_eq!(
            (ran.out.clone() + &ran.err).contains("takes something"),
            taken != "stop",
            "{ran:?}"
        );
    }
}

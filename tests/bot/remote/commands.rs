//! Commands as they come from RingCentral.

use std::fs;

use serde_json::json;

use super::{OWNERS_CHAT, Office};
use crate::ringcentral::*;

#[test]
fn a_removed_owners_running_turn_does_nothing_more() {
    for removed in [true, false] {
        let office = Office::new().started();
        let file = |name| office.host.path("workspace").join(name);
        let steps = "self run touch begun; until test -e go; do sleep 0.01; done; touch late\nover";
        office.server.world().say(OWNER, OWNERS_CHAT, steps);
        office.until("the turn begins", || file("begun").exists());
        let owners = if removed { json!([STRANGER]) } else { json!([OWNER, STRANGER]) };
        office.host.set("ringcentral.source_user_ids", owners);
        office.mention(OPERATOR, TEAM, "/reload");
        office.hear(TEAM, "Config reloaded.");

        fs::write(file("go"), "").unwrap();
        office.hear(OWNERS_CHAT, if removed { "Stopped." } else { "over" });
        office.mention(OWNER, OTHER_TEAM, "self write again");
        office.mention(STRANGER, TEAM, "self run echo new$((1 + 1))");
        office.hear(TEAM, "new2");
        office.until("a trusted owner is served", || removed || file("again").exists());
        assert_eq!([file("late").exists(), file("again").exists()], [!removed; 2]);
    }
}

#[test]
fn the_mention_may_come_before_or_after_a_command() {
    let (office, bot) = (Office::new().started(), format!("![:Person]({BOT_ID})"));
    let typed = [format!("{bot}\u{a0}/Status"), format!("/STATUS. {bot}"), format!("{bot}, /Info")];
    for text in &typed {
        office.server.world().say(OWNER, TEAM, text);
    }
    office.until("each is answered", || office.times_said(TEAM, "Role: owner") == typed.len());
}

#[test]
fn operators_share_the_main_session_key_and_no_conversation() {
    for (app, main) in [(false, 2), (true, 1)] {
        let office = Office::new().with("source_user_ids", json!([OPERATOR, OWNER]));
        let office = if app { office } else { office.without_app() }.started();
        let pids = [(OPERATOR, DIRECT), (OWNER, OWNERS_CHAT)].map(|(sender, chat)| {
            office.server.world().say(sender, chat, "pid");
            office.hear(chat, "pid: ")
        });
        assert_ne!(pids[0], pids[1]);
        assert_eq!(office.host.read("sessions.json").matches("agent:probe:main").count(), main);
    }
}

#[test]
fn a_script_posts_to_the_operator_or_a_named_chat() {
    let office = Office::new().started();
    office.host.ok(&["send", "--text", "for the operator"]);
    office.hear(DIRECT, "for the operator");
    let token = office.host.read("api_token");
    office.host.ok(&["send", "--to", TEAM, "--text", &format!("for ![:Team](1) with {token}")]);
    let post = office.hear(TEAM, "with");
    assert!(!post.contains(&token) && !post.contains("![:Team]("), "{post}");
    office.host.run(&["send", "--to", "999", "--text", "lost"]).failed_with("404");
}

#[test]
fn a_script_is_refused_while_the_journal_is_full() {
    for (mebibytes, fits) in [(64, false), (1, true)] {
        let office = Office::new();
        let parts = vec!["x".repeat(8 << 10); mebibytes << 7];
        let letter =
            json!({"order": 1, "written": jiff::Timestamp::now(), "parts": parts, "anew": false});
        let opened = json!({"to": {"chat": TEAM}, "excerpt": "", "answers": [], "letter": letter});
        let line = json!({"version": 1, "change": {"opened": opened}}).to_string();
        std::fs::create_dir(office.host.path("journal")).unwrap();
        std::fs::write(office.host.path("journal/1.jsonl"), line).unwrap();
        office.server.world().faults.outages.push(format!("chats/{TEAM}"));
        let office = office.started();
        let sent = office.host.run(&["send", "--text", "the build is done"]);
        assert_eq!((sent.ok, sent.err.contains("64 MiB")), (fits, !fits), "{sent:?}");
        assert_eq!(office.times_said(DIRECT, "the build is done"), usize::from(fits));
    }
}

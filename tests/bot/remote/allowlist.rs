//! Who is heard, where, and under which ceiling.

use serde_json::json;

use super::{OWNERS_CHAT, Office};
use crate::ringcentral::*;
use crate::support::RINGCLAW;

#[test]
fn the_allowlist_is_the_union_of_its_three_sources() {
    let office = Office::new()
        .with("source_user_ids", json!(["OWNER@example.test"]))
        .with("chat_user_allow", json!({TEAM: [format!("+15555{GUEST}")]}))
        .started();
    office.logged("INFO", "source_user_ids resolved", &[]);
    office.logged("INFO", "chat_user_allow resolved", &["chats", "users"]);
    office.mention(STRANGER, TEAM, "hello");
    office.mention(GUEST, OTHER_TEAM, "hello");
    for (sender, role) in [(OPERATOR, "operator"), (OWNER, "owner"), (GUEST, "guest")] {
        office.mention(sender, TEAM, "/status");
        office.hear(TEAM, &format!("Role: {role}"));
    }
    assert_eq!(office.host.json("status")["sessions"], json!([]));
    assert_eq!((office.said(TEAM).len(), office.said(OTHER_TEAM).len()), (3, 0));
}

#[test]
fn an_empty_allowlist_hears_nobody() {
    let office = Office::new().without_app().with("chat_user_allow", json!({}));
    let office = office.with("source_user_ids", json!([])).started();
    office.logged("ERROR", "sender allowlist is empty", &[]);
    office.mention(OWNER, TEAM, "first");
    office.until("it is dropped", || office.host.read("log").contains(OWNER));
    assert!(!office.has_session(OWNER, TEAM));

    let office = office.stopped().with("source_user_ids", json!([OWNER])).started();
    office.mention(OWNER, TEAM, "second");
    office.hear(TEAM, "second");
    assert_eq!(office.said(TEAM), ["second"]);
}

#[test]
fn a_group_needs_listing_and_a_real_mention() {
    for strict in [true, false] {
        let chats = if strict { json!([TEAM]) } else { json!([TEAM, OTHER_TEAM]) };
        let office = Office::new().with("chat_ids", chats);
        let office = office.with("group_mention_only", json!(strict)).started();
        office.server.world().say(OWNER, TEAM, &format!("@Bot ![:Team]({TEAM}) hello"));
        office.mention(OWNER, OTHER_TEAM, "hello");
        office.catch_up();
        assert_eq!(office.has_session(OWNER, TEAM), !strict);
        assert_eq!(office.has_session(OWNER, OTHER_TEAM), !strict);
        if strict {
            let line = office.logged("DEBUG", "ignoring message from non-allowed chat", &[]);
            assert_eq!(line["chatID"], OTHER_TEAM);
        }
    }
}

#[test]
fn only_an_owners_direct_chat_needs_no_listing() {
    let office = Office::new().started();
    for (chat, kind, sender) in [("61", "Direct", GUEST), ("62", "Group", OWNER)] {
        office.server.world().add_chat(chat, kind, &[BOT_ID, sender]);
        office.mention(sender, chat, "hello");
    }
    office.server.world().say(OWNER, OWNERS_CHAT, "hello");
    office.hear(OWNERS_CHAT, "hello");
    assert!(!office.has_session(GUEST, "61") && !office.has_session(OWNER, "62"));
}

#[test]
fn an_email_names_someone_only_if_it_is_theirs_alone() {
    for shared in [false, true] {
        let office = Office::new().with("chat_user_allow", json!({TEAM: ["guest@example.test"]}));
        // Near matches, which push the last one on to a second page.
        office.server.world().add_person(&format!("{STRANGER}1"), "AGuest");
        office.server.world().add_person("700201", "NoGuest");
        office.server.world().add_person("700202", if shared { "guest" } else { "TheGuest" });
        let office = office.started();
        office.mention("700201", TEAM, "hello");
        office.mention(GUEST, TEAM, "hello");
        office.catch_up();
        assert!(!office.has_session("700201", TEAM));
        assert_eq!(office.has_session(GUEST, TEAM), !shared);
        if shared {
            let words = "chat_user_allow entry resolved to zero numeric IDs";
            office.logged("WARN", words, &["chatID", "rawIdentifiers"]);
        }
    }
}

#[test]
fn a_guest_is_held_to_the_ceiling_and_an_owner_is_not() {
    let office = Office::new().started();
    std::fs::write(office.host.path("workspace/notes"), "canary").unwrap();
    office.mention(GUEST, TEAM, "read notes\nrun touch ran\nmode");
    assert!(!office.hear(TEAM, "mode: plan").contains("canary"));
    assert!(!office.host.path("workspace/ran").exists());
    let fields = ["mode_id", "mode_source", "conversation", "sender_id"];
    let applied = office.logged("WARN", "acp restricted-mode event", &fields);
    assert_eq!(applied["event"], "restricted_mode_applied");
    office.logged("WARN", "acp non-owner tool call denied", &["method", "session", "reason"]);

    office.mention(OWNER, TEAM, "read notes\nrun touch ran\nmode");
    assert!(office.hear(TEAM, "mode: default").contains("canary"));
    assert!(office.host.path("workspace/ran").exists());
}

#[test]
fn a_guest_is_turned_away_if_the_agent_lacks_or_refuses_a_restricted_mode() {
    let filter =
        |edit| format!(r#"while read -r line; do printf '%s\n' "$line" | sed '{edit}'; done"#);
    for (script, event, field) in [
        (
            format!(r#""$0" probe-agent | {}"#, filter("s/[Pp]lan/other/g")),
            "_no_mode",
            "available_modes",
        ),
        (format!(r#"{} | "$0" probe-agent"#, filter("/plan/s/set_mode/other/")), "", "error"),
    ] {
        let office = Office::new();
        let sandbox = json!({"readPaths": [RINGCLAW]});
        let agent = json!({"command": "sh", "args": ["-c", script, RINGCLAW], "sandbox": sandbox});
        office.host.set("agents.probe", agent);
        let office = office.started();
        for times in 1..=2 {
            office.mention(GUEST, TEAM, "reached");
            office.until("a refusal", || office.times_said(TEAM, "guest's limits") == times);
        }
        assert_eq!(office.times_said(TEAM, "reached"), 0);
        let line = office.logged("WARN", "acp restricted-mode event", &[field]);
        assert_eq!(line["event"], format!("restricted_mode_unsupported{event}"));
        assert_eq!(office.lines("acp restricted-mode event").len(), 1, "it is not tried again");
        office.mention(OWNER, TEAM, "reached");
        office.hear(TEAM, "reached");
    }
}

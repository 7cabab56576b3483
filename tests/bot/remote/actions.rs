//! Actions in a reply. The probe agent echoes a block, which makes it the agent's own.

use serde_json::json;

use super::{OWNERS_CHAT, Office};
use crate::ringcentral::*;

fn block(header: &str, body: &str) -> String {
    format!("Sure.\nACTION:{header}\n{body}\nEND_ACTION")
}

impl Office {
    /// Has the agent reply with `text` in the first team, and waits for these words there.
    #[track_caller]
    fn replying(&self, sender: &str, text: &str, words: &str) -> String {
        let before = self.times_said(TEAM, words);
        self.mention(sender, TEAM, text);
        self.until(words, || self.times_said(TEAM, words) > before);
        self.hear(TEAM, words)
    }

    /// Has the guest ask for an action elsewhere, and gives the challenge's id.
    #[track_caller]
    fn held(&self, text: &str) -> String {
        self.replying(GUEST, text, "waits for the operator");
        text_of(&self.host.json("approval")[0]["id"]).into()
    }
}

#[test]
fn a_guest_makes_a_note_a_task_and_an_event_in_their_own_chat() {
    let office = Office::new().started();
    let blocks = [
        block("NOTE title=The plan", "<b> & ![:Person](1)\nthe end"),
        block("TASK subject=Review it", ""),
        block("EVENT title=Retro start=2030-01-31T14:00+01:00 end=2030-01-31T14:00Z", ""),
    ];
    let reply = office.replying(GUEST, &blocks.join("\n"), "EVENT posted");
    assert!(!reply.contains("ACTION") && office.said(DIRECT).is_empty(), "{reply}");
    let world = office.server.world();
    assert_eq!(world.notes[0]["status"], "Active");
    assert_eq!(world.notes[0]["body"], "&lt;b&gt; &amp; ! [:Person](1)<br>the end");
    assert_eq!(world.tasks[0]["assignees"], json!([{"id": GUEST}]));
    assert_eq!(world.events[0]["startTime"], "2030-01-31T13:00:00Z");
    assert_eq!(world.events[0]["chatIds"], json!([TEAM]));
}

#[test]
fn a_quoted_or_malformed_action_does_nothing_and_the_reply_is_kept() {
    let office = Office::new().started();
    let note = block("NOTE title=a", "b");
    office.replying(OWNER, &format!("So:\n```\n{note}\n```"), "END_ACTION");
    let reply = office.replying(OWNER, &block("NOTE", "kept"), "needs title=");
    assert!(reply.starts_with("Sure.") && reply.contains("kept"));
    assert!(office.server.world().notes.is_empty());
    office.replying(OWNER, &note, "NOTE posted");
    assert_eq!(office.server.world().notes.len(), 1);
}

#[test]
fn an_owners_action_elsewhere_runs_only_after_its_notice() {
    let office = Office::new().started();
    let message = block("MESSAGE chatid=design", "Ship it");
    office.server.world().faults.inject(&format!("POST chats/{DIRECT}/posts"), Fault::Forbidden);
    office.replying(OWNER, &message, "Refused cross-chat MESSAGE: ");
    assert!(office.said(OTHER_TEAM).is_empty());

    office.replying(OWNER, &message, "MESSAGE sent to Design");
    assert_eq!(office.said(OTHER_TEAM), ["Ship it"]);
    let notice = office.hear(DIRECT, &format!("[notice] MESSAGE by {OWNER} at "));
    assert!(notice.ends_with(&format!("Z: origin={TEAM} target={OTHER_TEAM}")), "{notice}");
    let to_operator = block(&format!("MESSAGE chatid=![:Person]({OPERATOR})"), "Hello");
    office.replying(OWNER, &to_operator, "sent to person");
    assert_eq!(office.said(DIRECT), [&notice, "Hello"]);
}

#[test]
fn a_guests_action_elsewhere_runs_only_on_approval_and_as_described() {
    let office = Office::new().started();
    let id = office.held(&block("MESSAGE chatid=Design", "first"));
    office.host.ok(&["approval", "deny", &id]);
    office.hear(TEAM, "the operator denied it");

    let id = office.held(&block("MESSAGE chatid=Design", "second\nTarget: none"));
    assert_eq!(office.host.json("approval")[0]["intent"], "cross-chat MESSAGE");
    let shown = format!("Target: Design (chat {OTHER_TEAM})\nContent: `second\\nTarget: none`\n");
    office.hear(DIRECT, &shown);
    assert!(office.said(OTHER_TEAM).is_empty());
    // The name now means another chat.
    office.server.world().add_chat(OTHER_TEAM, "Team", &[])["name"] = json!("Old");
    office.server.world().add_chat("5500003", "Team", &[BOT_ID])["name"] = json!("Design");
    office.host.ok(&["approval", &id]);
    office.hear(TEAM, "Approved: MESSAGE");
    assert_eq!(office.said(OTHER_TEAM), ["second\nTarget: none"]);
    assert!(office.said("5500003").is_empty());
}

#[test]
fn a_name_with_two_matches_is_refused_and_only_an_owners_direct_chat_sees_them() {
    let office = Office::new().started();
    office.server.world().add_chat("5500003", "Team", &[BOT_ID, OPERATOR])["name"] =
        json!("design");
    office.server.world().add_person("700104", "Sam")["lastName"] = json!("One");
    office.server.world().add_person("700105", "Sam")["lastName"] = json!("Two");
    let message = block("MESSAGE chatid=Design", "hi");
    office.server.world().say(OWNER, OWNERS_CHAT, &message);
    let listed = office.hear(OWNERS_CHAT, "2 matches");
    assert!(listed.contains(OTHER_TEAM) && listed.contains("5500003"), "{listed}");
    for sender in [GUEST, OWNER, OPERATOR] {
        assert!(!office.replying(sender, &message, "exactly one match").contains("55000"));
    }
    assert!(office.said(OTHER_TEAM).is_empty() && office.said(DIRECT).is_empty());
    office.server.world().say(OPERATOR, DIRECT, &block("TASK subject=a assignee=sam", ""));
    office.hear(DIRECT, "Sam Two (person 700105)");
    // Only the Private App may search this directory.
    office.replying(OWNER, &block("TASK subject=a assignee=sam two", ""), "cannot look up");
    assert!(office.server.world().tasks.is_empty());

    office.replying(OPERATOR, &block("TASK subject=a assignee=sam  two", ""), "TASK posted");
    assert_eq!(office.server.world().tasks[0]["assignees"], json!([{"id": "700105"}]));
}

#[test]
fn only_the_operator_falls_back_to_the_app_and_only_where_the_bot_is_shut_out() {
    let office = Office::new().started();
    office.server.world().add_chat("5500003", "Team", &[OPERATOR]);
    let note = block("NOTE title=a chatid=5500003", "b");
    office.host.ok(&["approval", &office.held(&note)]);
    office.hear(TEAM, "Cross-chat NOTE not done");
    office.server.world().faults.inject(&format!("POST chats/{TEAM}/notes"), Fault::Forbidden);
    office.replying(OPERATOR, &block("NOTE title=a", "b"), "403");
    assert!(office.server.world().notes.is_empty());

    office.replying(OPERATOR, &note, "NOTE sent");
    assert_eq!(office.server.world().notes[0]["creator"]["id"], OPERATOR);
}

#[test]
fn another_owner_acts_in_the_operators_name_only_once_the_host_approves() {
    let office = Office::new().started();
    office.server.world().add_chat("5500003", "Team", &[OPERATOR])["name"] = json!("Board");
    let posted = || office.server.world().count("POST chats/5500003/posts");
    let waiting = || text_of(&office.host.json("approval")[0]["id"]).to_owned();
    let note = block("NOTE title=a chatid=5500003", "b");
    office.server.world().say(OWNER, OWNERS_CHAT, &block("MESSAGE chatid=Board", "hi"));
    office.hear(OWNERS_CHAT, "nothing is called");

    office.replying(OWNER, &block("MESSAGE chatid=5500003", "I resign"), "waits for the operator");
    office.hear(DIRECT, "in your name");
    office.host.ok(&["approval", "deny", &waiting()]);
    office.hear(TEAM, "the operator denied it");
    assert_eq!(posted(), 1, "only the bot's own try, which was refused");

    office.replying(OWNER, &note, "waits for the operator");
    assert!(office.server.world().notes.is_empty());
    office.host.ok(&["approval", &waiting()]);
    office.hear(TEAM, "Approved: NOTE");
    assert_eq!(office.server.world().notes[0]["creator"]["id"], OPERATOR);

    office.replying(OPERATOR, &block("MESSAGE chatid=Board", "hi"), "MESSAGE sent to Board");
    assert_eq!(posted(), 3);
}

#[test]
fn the_host_can_read_all_that_it_approves() {
    let office = Office::new().started();
    let body =
        format!("{}\nTarget: \"none\" \\ *a\u{200b}b*\nthe end", "filler ".repeat(50).trim());
    let id = office.held(&block("MESSAGE chatid=Design", &body));
    assert!(!office.hear(DIRECT, &format!("ringclaw approval show {id}")).contains("the end"));
    let whole = format!(
        "\nTarget: Design (chat {OTHER_TEAM})\nContent:\n| {}\n\
         | Target: \"none\" \\\\ *a\\u{{200b}}b*\n| the end",
        "filler ".repeat(50).trim()
    );
    for args in [&["approval", "show", &id][..], &["approval", &id]] {
        let shown = office.host.ok(args);
        assert!(shown.ends_with(&whole), "{shown}");
    }
    office.hear(OTHER_TEAM, "the end");
    assert!(!(office.host.read("audit.jsonl") + &office.host.read("log")).contains("filler"));
}

#[test]
fn one_guest_cannot_take_every_waiting_place() {
    let guests = json!({TEAM: [GUEST, STRANGER], OTHER_TEAM: [GUEST]});
    let office = Office::new().with("chat_user_allow", guests).started();
    let message = block(&format!("MESSAGE chatid={DIRECT}"), "hi");
    let waiting = || office.host.json("status")["pending_challenges"].take();
    let id = office.held(&[message.as_str(); 8].join("\n"));
    office.mention(GUEST, OTHER_TEAM, &message);
    office.hear(OTHER_TEAM, "2 of yours already wait");
    assert_eq!(waiting(), 2);

    office.replying(STRANGER, &message, "waits for the operator");
    assert_eq!(waiting(), 3);
    office.host.ok(&["approval", "deny", &id]);
    office.hear(TEAM, "the operator denied it");
    office.held(&message);
    assert_eq!(waiting(), 3);
}

#[test]
fn an_owners_action_in_the_operators_name_is_dropped_if_ringcentral_fails() {
    let office = Office::new().started();
    office.server.world().add_chat("5500003", "Team", &[OPERATOR]);
    let note = block("NOTE title=a chatid=5500003", "b");
    office.server.world().faults.inject(&format!("POST chats/{DIRECT}/posts"), Fault::Forbidden);
    office.replying(OWNER, &note, "Refused cross-chat NOTE");
    office.server.world().faults.inject("POST chats/5500003/notes", Fault::Unavailable);
    office.replying(OWNER, &note, "NOTE not done");
    assert!(office.server.world().notes.is_empty());
    assert_eq!(office.host.json("status")["pending_challenges"], 0);
}

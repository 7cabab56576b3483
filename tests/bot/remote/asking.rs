//! Requests and answers in a team.

use super::*;

#[test]
fn a_yes_counts_only_from_the_turns_sender_and_after_the_request() {
    let office = Office::new();
    office.host.set("agents.probe.ask", json!("commands"));
    let office = office.started();
    office.mention(OWNER, OWNERS_CHAT, "pid");
    office.hear(OWNERS_CHAT, "pid: ");
    let earlier = jiff::Timestamp::now();
    office.mention(OWNER, TEAM, "ask-run touch __made__");
    assert!(office.hear(TEAM, "Request 1").contains("[code]\ntouch __made__\n[/code]"));

    office.mention(OPERATOR, TEAM, "/yes");
    office.hear(TEAM, "Nothing waits");
    let mentions = json!([{"id": BOT_ID, "type": "Person"}]);
    let late = json!({"text": "/yes", "mentions": mentions, "creationTime": earlier});
    office.server.world().post(OWNER, TEAM, late);
    office.hear(TEAM, "before request 1 was posted");
    assert!(!office.host.path("workspace/__made__").exists());

    office.mention(OWNER, TEAM, "/yes");
    office.hear(TEAM, ": done");
    assert!(office.host.path("workspace/__made__").exists());
}

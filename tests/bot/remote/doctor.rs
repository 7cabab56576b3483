//! What `ringclaw doctor` asks RingCentral.

use super::*;
use crate::support::has_sandbox;

#[test]
fn doctor_subscribes_and_names_a_closed_team_an_unknown_email_and_a_missing_permission() {
    if !has_sandbox() {
        return;
    }
    let office = Office::new().with("source_user_ids", json!(["owner@example.test"]));
    office.server.world().chats.get_mut(TEAM).unwrap()["public"] = json!(true);
    let good = office.host.doctor();
    assert!(good.ok && good.out.contains("subscribes to posts"), "{}", good.out);
    assert_eq!(office.server.world().sockets.connections, 1);

    let mut world = office.server.world();
    world.chats.get_mut(TEAM).unwrap()["members"] = json!([{"id": OWNER}]);
    world.chats.get_mut(OTHER_TEAM).unwrap()["status"] = json!("Archived");
    world.sockets.refusal = Some("SUB-528");
    drop(world);
    let office = office.with("source_user_ids", json!(["onwer@example.test"]));
    let ran = office.host.doctor();
    ran.found("FAIL", "has not joined", "add the bot");
    ran.found("FAIL", "is archived", "restore");
    ran.found("FAIL", "SUB-528", "WebSocketsSubscription");
    ran.found("warn", "onwer@example.test", "spelling");

    office.server.world().faults.inject("wstoken", Fault::Unavailable);
    let ran = office.without_app().host.doctor();
    ran.found("FAIL", "needs the permission ReadAccounts", "Private App");
    ran.found("FAIL", "503", "lets a WebSocket through");
}

#[test]
fn doctor_names_a_team_name_a_lost_chat_and_a_bad_token() {
    if !has_sandbox() {
        return;
    }
    let office = Office::new();
    let good = office.host.doctor();
    assert!(good.ok && good.out.contains(&format!("{TEAM} is \"Builds\"")), "{}", good.out);

    let office = office.with("chat_ids", json!(["design", "404"]));
    let named = office.host.doctor();
    named.found("FAIL", "\"design\" is a team's name", &format!("write {OTHER_TEAM}"));
    named.found("FAIL", "no chat with the id \"404\"", "add the bot");

    let office = office.with("bot.token", json!(format!("{SECRET_MARK}-stale")));
    let refused = office.host.doctor();
    refused.found("FAIL", "refuses the bot token", "ringclaw setup");
    assert!([good, named, refused].iter().all(|ran| !ran.out.contains(SECRET_MARK)));
}

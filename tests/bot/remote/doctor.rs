//! What `ringclaw doctor` asks RingCentral.

use super::*;
use crate::support::has_sandbox;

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

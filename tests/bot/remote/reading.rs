//! What RingCentral sends is read whole: long lists, broken text and odd fields.

use super::*;

/// Posts that are odd in every optional field, or in their text.
fn speak_oddly(world: &mut World, round: &str) {
    world.say(STRANGER, TEAM, &format!("cut {HALF_A_PAIR}"));
    world.post(STRANGER, TEAM, json!({"text": 7, "creatorId": {}, "creationTime": []}));
    world.post(STRANGER, TEAM, json!({"id": null}));
    world.mention(OWNER, TEAM, &format!("{round} half {HALF_A_PAIR}"));
    let fields = json!({
        "text": format!("{round} odd"), "attachments": {}, "isParent": "no", "threadId": false,
        "parentPostId": [], "creatorId": 700_101, "mentions": [3, {"type": "Person", "id": 700_900}],
    });
    world.post(OWNER, TEAM, fields);
}

#[test]
fn half_a_surrogate_pair_or_an_odd_field_costs_only_itself() {
    let office = Office::new().started();
    for round in ["heard", "fetched"] {
        let mut world = office.server.world();
        if round == "fetched" {
            world.sockets.forget();
        }
        speak_oddly(&mut world, round);
        drop(world);
        office.hear(TEAM, &format!("{round} half \u{FFFD}"));
        office.hear(TEAM, &format!("{round} odd"));
    }
}

#[test]
fn a_missed_message_is_found_beyond_the_first_page() {
    let office = Office::new().started();
    office.catch_up();
    let mut world = office.server.world();
    world.sockets.forget();
    world.mention(OWNER, TEAM, "buried");
    (0..520).for_each(|_| drop(world.say(STRANGER, TEAM, "chatter")));
    drop(world);
    office.hear(TEAM, "buried");
    let agents = office.server.world().user_agents.clone();
    assert_eq!(agents, [format!("RingClaw/{}", env!("CARGO_PKG_VERSION"))].into());
}

//! The socket: no message is lost or run twice, and what cannot be mended stops the bot.

use serde_json::json;

use super::{OWNERS_CHAT, Office};
use crate::bot::finish;
use crate::ringcentral::*;

#[test]
fn a_message_sent_while_the_socket_is_down_is_answered_once() {
    type Break = fn(&mut World);
    let breaks: [(Break, usize); 3] = [
        (|world| world.sockets.cut(), 1),
        (|world| world.sockets.time_out(), 1),
        (|world| world.sockets.forget(), 0),
    ];
    for (interrupt, recoveries) in breaks {
        let office = Office::new().started();
        office.mention(OWNER, TEAM, "before");
        office.hear(TEAM, "before");
        {
            let mut world = office.server.world();
            interrupt(&mut world);
            world.mention(OWNER, TEAM, "during");
            world.say(OWNER, OWNERS_CHAT, "direct");
        }
        office.hear(TEAM, "during");
        office.hear(OWNERS_CHAT, "direct");
        office.mention(OWNER, TEAM, "after");
        office.hear(TEAM, "after");
        let times = ["before", "during", "after"].map(|words| office.times_said(TEAM, words));
        assert_eq!((times, office.server.world().sockets.recoveries), ([1; 3], recoveries));
    }
}

#[test]
fn a_quiet_socket_is_pinged_and_one_that_stays_silent_is_replaced() {
    for silent in [true, false] {
        let office = Office::new();
        let clock = office.host.start_with_clock();
        let state = || office.host.json("status")["ringcentral"].to_string().to_lowercase();
        office.until("the bot is connected", || state().contains("\"connected"));
        if silent {
            office.server.world().sockets.mute();
        }
        clock.pass(1);
        office.until("a ping", || office.server.world().sockets.pings == 1);
        office.mention(OWNER, TEAM, "/help");
        if silent {
            clock.pass(1);
        }
        office.hear(TEAM, "/status");
        office.catch_up();
        assert_eq!(office.said(TEAM).len(), 1);
        assert_eq!(office.server.world().sockets.recoveries, usize::from(silent));
    }
}

#[test]
fn a_message_is_found_behind_more_than_recovery_keeps_or_a_page_holds() {
    let office = Office::new().started();
    office.catch_up();
    {
        let mut world = office.server.world();
        world.sockets.cut();
        world.mention(OWNER, TEAM, "buried");
        for _ in 0..300 {
            world.say(STRANGER, TEAM, "chatter");
        }
        world.mention(OWNER, TEAM, "on top");
    }
    office.hear(TEAM, "buried");
    office.hear(TEAM, "on top");
    let mut said = office.said(TEAM);
    said.retain(|text| !text.starts_with("Queued"));
    assert_eq!(said, ["buried", "on top"]);
}

#[test]
fn a_message_sent_while_the_bot_was_stopped_is_never_run() {
    let office = Office::new().started().stopped();
    office.mention(OWNER, TEAM, "stale");
    let office = office.started();
    office.catch_up();
    {
        let mut world = office.server.world();
        world.sockets.forget();
        world.mention(OWNER, TEAM, "fresh");
    }
    office.hear(TEAM, "fresh");
    assert!(!office.said(TEAM).contains(&"stale".into()));
}

#[test]
fn repeats_edits_and_the_bots_own_posts_are_not_messages() {
    let office = Office::new().with("group_mention_only", json!(false));
    let office = office.with("source_user_ids", json!([OWNER, BOT_ID])).started();
    {
        let mut world = office.server.world();
        let mut post = world.post(OWNER, TEAM, json!({"text": "once"}));
        world.announce("PostAdded", &post);
        post["id"] = json!("9");
        world.announce("PostChanged", &post);
        world.announce("PostRemoved", &json!({"id": "9", "groupId": TEAM}));
        world.post(OWNER, TEAM, json!({"type": "PersonsAdded", "addedPersonIds": [GUEST]}));
    }
    office.hear(TEAM, "once");
    office.mention(OWNER, TEAM, "last");
    office.hear(TEAM, "last");
    assert_eq!(office.times_said(TEAM, "once"), 1);
    assert!(!office.has_session(BOT_ID, TEAM));
}

#[test]
fn a_ping_is_answered_while_a_post_waits() {
    let office = Office::new().started();
    for _ in 0..5 {
        office.server.world().faults.inject("POST chats", Fault::TooMany);
    }
    office.mention(OWNER, TEAM, "/help");
    office.until("the post waits", || office.server.world().count("429 POST") > 0);
    office.server.world().sockets.ping();
    office.until("a pong", || office.server.world().sockets.pongs == 1);
    assert!(office.said(TEAM).is_empty());
}

#[test]
fn a_fatal_error_stops_the_bot_with_its_fix_and_no_loop() {
    type Break = fn(&mut World);
    let breaks: [(Break, &str); 2] = [
        (|world| world.tokens.bot_revoked = true, "bot token"),
        (|world| world.sockets.refusal = Some("SUB-528"), "WebSocket"),
    ];
    for (spoil, cause) in breaks {
        let office = Office::new();
        spoil(&mut office.server.world());
        let ran = finish(office.host.spawn(&["start"]));
        assert!(!ran.ok && ran.err.lines().last().unwrap().contains(cause), "{ran:?}");
        assert!(!ran.err.contains(SECRET_MARK), "{ran:?}");
        assert!(office.server.world().count("wstoken") <= 1);

        let mut office = Office::new().started();
        spoil(&mut office.server.world());
        office.server.world().sockets.forget();
        assert!(!office.host.bot.take().unwrap().wait().unwrap().success());
        assert!(office.host.read("log").lines().last().unwrap().contains(cause));
    }
}

#[test]
fn a_start_outlasts_an_outage() {
    let office = Office::new().with("source_user_ids", json!(["owner@example.test"]));
    for request in ["oauth/token", "extension", "directory", "wstoken"] {
        office.server.world().faults.inject(request, Fault::Unavailable);
    }
    let office = office.started();
    office.catch_up();
    assert!(office.server.world().faults.are_spent());
}

#[test]
fn the_private_apps_token_is_renewed_when_it_dies_early() {
    let office = Office::new().with("allow_group_mention_authorize", json!(true)).started();
    office.server.world().tokens.sessions.clear();
    office.mention(STRANGER, TEAM, "hello");
    office.hear(DIRECT, "stranger@example.test");
    assert_eq!(office.server.world().count("200 POST oauth/token"), 2);
}

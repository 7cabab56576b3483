//! A long turn's placeholder, and what follows a turn.

use std::fs;

use serde_json::json;

use super::{OWNERS_CHAT, Office};
use crate::ringcentral::*;

#[test]
fn ten_minutes_and_500_tool_calls_take_under_half_the_budget_and_delay_no_reply() {
    let office = Office::new();
    let clock = office.host.start_with_clock();
    office.listening();
    let minute =
        |n| format!("calls 50\nself run touch at{n}; until [ -e go{n} ]; do sleep 0.05; done\n");
    office.mention(OWNER, TEAM, &((1..=10).map(minute).collect::<String>() + "finished"));
    office.hear(TEAM, "Steps finished: 50");
    let quarter_of_a_minute = || {
        // A socket that is quiet while the clock jumps would pass for a dead one.
        let pongs = office.server.world().sockets.pongs;
        office.server.world().sockets.ping();
        office.until("the bot answers a ping", || office.server.world().sockets.pongs > pongs);
        clock.pass_seconds(15);
    };
    for n in 1..=10 {
        office
            .until("the calls are made", || office.host.path(&format!("workspace/at{n}")).exists());
        (0..4).for_each(|_| quarter_of_a_minute());
        office.hear(TEAM, &format!("Steps finished: {}", n * 50));
        // The clock is not moved meanwhile, so the reply cannot be waiting for a new budget.
        office.server.world().say(OWNER, OWNERS_CHAT, &format!("quick {n}"));
        office.hear(OWNERS_CHAT, &format!("quick {n}"));
        fs::write(office.host.path(&format!("workspace/go{n}")), "").unwrap();
    }
    office.hear(TEAM, "done\nfinished");
    let world = office.server.world();
    let spent = world.calls.iter().filter(|call| call.contains(&format!("{TEAM}/posts"))).count();
    // Half the budget would be 200.
    assert!(spent <= 45 && world.limits.breaches == 0, "{spent}: {:#?}", world.calls);
}

#[test]
fn what_is_said_after_a_turn_is_a_post_of_its_own_in_the_same_thread() {
    let office = Office::new().started();
    let root = office.server.world().say(STRANGER, TEAM, "a topic");
    let text = format!("![:Person]({BOT_ID}) begun\nafterwards\nbuilt with {BOT_TOKEN}");
    office.server.world().post(OWNER, TEAM, json!({"text": text, "parentPostId": root}));
    office.hear(TEAM, "built");
    // The first post says that a stranger's topic is not quoted.
    assert_eq!(office.said(TEAM)[1..], ["begun", "built with [secret]"]);
    assert!(office.server.world().bot_posts(TEAM).iter().all(|post| post["threadId"] == root));
}

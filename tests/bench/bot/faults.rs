//! How long a revoke takes while RingCentral fails, or others keep the bot busy.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::office::Office;
use crate::ringcentral::*;
use crate::{Report, quantile};

const SESSIONS: usize = 8;
const ROUNDS: usize = 5;
/// The bot has not looked it up when the fault begins.
const OWNERS_CHAT: &str = "5500101";

/// Begins a fault. It is called before each revoke.
type Trouble = fn(&Office);

pub(crate) fn revoke_under_faults(report: &mut Report) {
    let troubles: [(_, Trouble); _] = [
        ("the chat's look-up answers 500", |office| {
            keep_failing(office, "GET chats", Fault::Broken)
        }),
        ("every call hangs", |office| keep_failing(office, "", Fault::Hangs)),
        ("posts get 429", |office| keep_failing(office, "POST chats", Fault::TooMany)),
        ("no replay, and 200 direct chats", lose_the_replay),
        ("a guest sends 45 /help", flood),
        ("a 401 on a reconnect", refuse_a_reconnect),
    ];
    for (fault, begin) in troubles {
        let office = Office::new(SESSIONS, 2 * SESSIONS);
        for chat in &office.chats {
            office.exchange(chat, "hello");
        }
        office.server.world().add_chat(OWNERS_CHAT, "Direct", &[BOT_ID, OWNER]);
        office.server.world().limits.raised = None;
        let from_chat = || _ = office.server.world().say(OWNER, OWNERS_CHAT, "/full-access revoke");
        let from_host = || _ = office.run(&["revoke"], "");
        for (place, revoke) in [("chat", &from_chat as &dyn Fn()), ("host", &from_host)] {
            let once = || {
                office.grant();
                assert_eq!(office.sessions("mode", json!("full-access")), SESSIONS);
                begin(&office);
                time_until_demoted(&office, revoke)
            };
            let times: Vec<_> = std::iter::repeat_with(once).take(ROUNDS).collect();
            let what = format!("revoke from {place}: {fault}, slowest");
            report.show(&what, quantile(&times, 1.0), "ms", 100.0);
        }
    }
}

fn time_until_demoted(office: &Office, revoke: &dyn Fn()) -> Duration {
    let start = Instant::now();
    revoke();
    office.until("all are demoted", || office.sessions("mode", json!("default")) == SESSIONS);
    start.elapsed()
}

fn keep_failing(office: &Office, words: &str, fault: Fault) {
    office.server.world().faults.lasting = vec![(words.into(), fault)];
}

fn lose_the_replay(office: &Office) {
    for n in 0..200 {
        office.server.world().add_chat(&format!("9{n:03}"), "Direct", &[BOT_ID, &format!("8{n}")]);
    }
    let listed = || office.server.world().count("recent/chats");
    let before = listed();
    office.server.world().sockets.forget();
    office.until("the catch-up begins", || listed() > before);
}

fn flood(office: &Office) {
    for _ in 0..45 {
        office.server.world().mention(GUEST, &office.chats[0], "/help");
    }
}

/// Nothing can be heard from chat until the bot has connected again.
fn refuse_a_reconnect(office: &Office) {
    office.server.world().faults.inject("wstoken", Fault::Unauthorized);
    office.server.world().sockets.cut();
    office.until("the bot is back", || {
        let world = office.server.world();
        world.faults.are_spent() && world.sockets.is_listening()
    });
}

//! Many conversations at once, through seeded faults.

use std::env;

use serde_json::json;

use super::Office;
use crate::ringcentral::*;

/// Messages of one conversation that may be unanswered at once.
const IN_FLIGHT: usize = 3;
/// The sessions that the sender has in each chat, while the bot is killed.
#[cfg(target_os = "linux")]
const SESSIONS: usize = 3;

fn setting(name: &str, default: usize) -> usize {
    env::var(name).map_or(default, |value| value.parse().unwrap())
}

#[test]
fn every_message_is_answered_once_and_in_order() {
    let messages = setting("FAULT_MESSAGES", 60);
    let chats: Vec<_> =
        (0..setting("FAULT_CONVERSATIONS", 5)).map(|n| (6_000_000 + n).to_string()).collect();
    let mut random = fastrand::Rng::with_seed(setting("FAULT_SEED", 1) as u64);
    let office = Office::new().with("chat_ids", json!([&chats[..], &[TEAM.into()]].concat()));
    for chat in &chats {
        office.server.world().add_chat(chat, "Team", &[BOT_ID, OWNER]);
    }
    let office = office.with("allow_group_mention_authorize", json!(true)).started();
    let answers = |chat: &str| -> Vec<_> {
        office.said(chat).into_iter().filter(|text| text.starts_with("message ")).collect()
    };

    let mut sent = vec![Vec::new(); chats.len()];
    // A deck and not dice, so that even a short run meets every fault.
    let mut deck: Vec<_> = (0..messages).map(|n| n % 60).collect();
    random.shuffle(&mut deck);
    let mut strangers = 0;
    for (number, card) in deck.into_iter().enumerate() {
        let index = random.usize(..chats.len());
        let (chat, sent) = (&chats[index], &mut sent[index]);
        office.until("earlier answers", || answers(chat).len() + IN_FLIGHT > sent.len());
        if card < 2 {
            office.listening();
        }
        let (mut world, posting) = (office.server.world(), format!("POST chats/{chat}/posts"));
        match card {
            0 => world.sockets.cut(),
            1 => world.sockets.forget(),
            2 => world.faults.inject("chats/", Fault::TooMany),
            3 => world.faults.inject(&posting, Fault::Unavailable),
            4 => world.faults.inject(&posting, Fault::ReplyLost),
            5 => world.faults.inject(&posting, Fault::RequestLost),
            // A stranger makes the bot use the Private App's token, which has just died.
            6 if strangers < 16 => {
                strangers += 1;
                world.tokens.sessions.clear();
                let id = format!("8{number}");
                world.add_person(&id, &format!("visitor{number}"));
                world.mention(&id, TEAM, "hello");
            }
            _ => {}
        }
        world.mention(OWNER, chat, sent.push_mut(format!("message {number}")));
        if card >= 50 {
            let post = world.posts.last().unwrap().clone();
            world.announce("PostAdded", &post);
        }
    }

    // A second answer to an earlier message would come before the answer to this one.
    for (chat, sent) in chats.iter().zip(&mut sent) {
        office.mention(OWNER, chat, sent.push_mut("message last".into()));
    }
    for (chat, sent) in chats.iter().zip(&sent) {
        office.hear(chat, "message last");
        assert_eq!(&answers(chat), sent);
    }
    office.until("every stranger", || office.times_said(DIRECT, "@example.test") == strangers);
    let world = office.server.world();
    assert!(world.faults.are_spent());
    assert_eq!(world.limits.breaches, 0, "{:#?}", world.calls);
}

#[test]
#[cfg(target_os = "linux")]
fn every_message_has_one_outcome_through_kills_and_outages() {
    use std::time::Duration;

    use crate::support::Suspend;

    let messages = setting("FAULT_MESSAGES", 60);
    let chats: Vec<_> =
        (0..setting("FAULT_CONVERSATIONS", 5)).map(|n| (6_000_000 + n).to_string()).collect();
    let mut random = fastrand::Rng::with_seed(setting("FAULT_SEED", 1) as u64);
    let mut office = Office::new().with("chat_ids", json!([&chats[..], &[TEAM.into()]].concat()));
    for chat in &chats {
        office.server.world().add_chat(chat, "Team", &[BOT_ID, OWNER]);
    }
    office.host.clock = Some(Suspend::new());
    let mut office = office.with_journal();
    // A message goes to the current session, or to one of these by its thread.
    let threads = Vec::from_iter(chats.iter().map(|chat| {
        let start = |started| {
            let root = office.server.world().mention(OWNER, chat, "/start");
            office.until("a session", || office.times_said(chat, "starts from") == started);
            root
        };
        (1..=SESSIONS).map(start).map(Some).chain([None]).collect::<Vec<_>>()
    }));
    // An outcome quotes its message, unless the agent failed, as it may when the clock jumps.
    let failures = |office: &Office, chat: &str| {
        let others = [
            "echo m",
            "Queued behind",
            "Working…",
            "earlier session",
            "is in use",
            "starts from",
            "same folder",
        ];
        let mut said = office.said(chat);
        said.retain(|text| !others.iter().any(|words| text.contains(words)));
        said
    };
    let outcomes = |office: &Office, chat: &str| {
        office.said(chat).concat().matches("echo m").count() + failures(office, chat).len()
    };

    let mut sent = vec![Vec::new(); chats.len()];
    let mut deck: Vec<_> = (0..messages).map(|n| n % 60).collect();
    random.shuffle(&mut deck);
    // The stand-in's clock does not move, so a restart puts the bot's back before it is an hour out.
    let mut outages = 0;
    for (number, card) in deck.into_iter().enumerate() {
        let index = random.usize(..chats.len());
        let (chat, sent) = (&chats[index], &mut sent[index]);
        let has_room = |office: &Office| outcomes(office, chat) + IN_FLIGHT > sent.len();
        if !has_room(&office) {
            office.server.world().faults.outages.retain(|failing| !failing.contains(chat));
            office.until("earlier outcomes", || has_room(&office));
        }
        let (restart, posting) = (card < 3 || outages == 4, format!("POST chats/{chat}/posts"));
        match card {
            2 => office = office.stopped(),
            _ if restart => office.kill(),
            _ => {}
        }
        let mut world = office.server.world();
        match card {
            3 => world.faults.outages = vec![String::new()],
            4 => world.faults.outages = vec![format!("chats/{chat}")],
            5 => (0..45).for_each(|_| _ = world.mention(GUEST, TEAM, "/help")),
            6 => world.sockets.forget(),
            7 => world.faults.inject(&posting, Fault::ReplyLost),
            8 => world.faults.inject(&posting, Fault::RequestLost),
            9 => world.faults.inject("chats/", Fault::TooMany),
            _ => {}
        }
        // A slow turn has a placeholder.
        let slow = if card == 10 { "; sleep 3" } else { "" };
        let name = sent.push_mut(format!("m{number}x"));
        let text = format!("![:Person]({BOT_ID}) self run echo {name} >> ran{slow}");
        world.post(
            OWNER,
            chat,
            json!({"text": text, "parentPostId": random.choice(&threads[index])}),
        );
        let calls = world.calls.len();
        drop(world);
        if restart {
            (office.host.clock, outages) = (Some(Suspend::new()), 0);
            office.host.start();
        }
        if restart && card != 3 {
            office.listening();
        } else if card == 3 {
            office.server.world().sockets.forget();
            office.until("a failed call", || office.server.world().calls.len() > calls);
            office.host.clock.as_ref().unwrap().pass_awake(Duration::from_secs(600));
            outages += 1;
            office.server.world().faults.outages.clear();
            office.listening();
        }
    }

    office.server.world().faults.outages.clear();
    for (chat, sent) in chats.iter().zip(&sent) {
        let said = office.said(chat).concat();
        let waiting: Vec<_> = sent.iter().filter(|name| !said.contains(*name)).collect();
        let what =
            format!("outcomes for {waiting:?} in {chat}, besides {:?}", failures(&office, chat));
        office.until(&what, || outcomes(&office, chat) >= sent.len());
    }
    office.until_all_is_delivered();
    let (ran, mut replies) = (office.host.read("workspace/ran"), 0);
    for (chat, sent) in chats.iter().zip(&sent) {
        let said = office.said(chat);
        assert!(!said.iter().any(|text| text.starts_with("Working")), "{said:#?}");
        assert_eq!(outcomes(&office, chat), sent.len(), "{said:#?}");
        for name in sent {
            let about: Vec<_> = said.iter().filter(|text| text.contains(name)).collect();
            assert!(about.len() <= 1, "{name}: {about:#?}");
            let outcome = about.first().map_or("Interrupted:", |text| text.as_str());
            let label = outcome.split_once('\n').filter(|it| it.0.starts_with("Session "));
            let outcome = label.map_or(outcome, |it| it.1);
            let runs = match outcome.split_once(':').unwrap().0 {
                "Not run" => 0..=0,
                "Interrupted" => 0..=1,
                _ => 1..=1,
            };
            assert!(runs.contains(&ran.matches(name).count()), "{outcome}\n{ran}");
            replies += runs.start();
        }
    }
    println!("{messages} messages: {replies} replies, and a notice for each of the rest");
    assert!(replies > 0);
}

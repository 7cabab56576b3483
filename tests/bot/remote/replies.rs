//! What a reply looks like, and what it costs.

use std::fs;

use serde_json::json;

use super::Office;
use crate::ringcentral::*;

#[test]
fn a_quick_reply_is_one_call() {
    let office = Office::new().started();
    office.mention(OWNER, TEAM, "warm");
    office.hear(TEAM, "warm");
    let before = office.server.world().calls.len();
    office.mention(OWNER, TEAM, "/status");
    office.hear(TEAM, "Role");
    assert_eq!(office.server.world().calls[before..], [format!("201 POST chats/{TEAM}/posts")]);
}

#[test]
fn a_slow_reply_takes_its_placeholders_place() {
    let office = Office::new().started();
    office.mention(OWNER, TEAM, "await-mode full-access\nfinished");
    office.until("a placeholder", || office.said(TEAM).len() == 1);
    let placeholder = office.server.world().bot_posts(TEAM)[0]["id"].clone();
    office.host.grant("1h");
    office.hear(TEAM, "finished");
    let posts = office.server.world().bot_posts(TEAM);
    assert_eq!((posts.len(), &posts[0]["id"]), (1, &placeholder));
}

#[test]
fn after_a_minute_the_reply_is_a_new_post() {
    let office = Office::new();
    let clock = office.host.start_with_clock();
    office.listening();
    office.mention(OWNER, TEAM, "self write begun\nawait-mode full-access\nfinished");
    office.until("the turn begins", || office.host.path("workspace/begun").exists());
    office.until("a placeholder", || office.said(TEAM).len() == 1);
    let placeholder = office.server.world().bot_posts(TEAM)[0]["id"].clone();
    clock.pass(2);
    office.host.grant("1h");
    office.hear(TEAM, "finished");
    office.until("the placeholder goes", || office.said(TEAM).len() == 1);
    assert_ne!(office.server.world().bot_posts(TEAM)[0]["id"], placeholder);
}

#[test]
fn a_long_reply_arrives_whole_and_in_its_thread() {
    let office = Office::new().started();
    let lines: Vec<_> = (0..1000).map(|n| format!("line {n} of a long reply 🦀🦀")).collect();
    std::fs::write(office.host.path("workspace/long"), lines.join("\n")).unwrap();
    let root = office.server.world().say(STRANGER, TEAM, "a topic");
    let text = format!("![:Person]({BOT_ID}) read long");
    office.server.world().post(OWNER, TEAM, json!({"text": text, "parentPostId": root}));
    office.hear(TEAM, "line 999 ");
    let said = office.said(TEAM).join("\n");
    assert_eq!(said.split_at(said.find("line 0").unwrap()).1.lines().collect::<Vec<_>>(), lines);
    assert!(office.server.world().bot_posts(TEAM).iter().all(|post| post["threadId"] == root));
}

#[test]
fn a_reply_holds_no_mention_and_no_secret() {
    let office = Office::new().started();
    let text = format!(
        "![:Team]({TEAM})\n\n`![:Team]({TEAM})` !`[`:Person]({OWNER}) &#33;[:Team](1)\n\n\
         <a class='at_mention_compose'>@Team</a>\n\n{BOT_TOKEN}\n\n# End"
    );
    office.mention(OWNER, TEAM, &text);
    let reply = office.hear(TEAM, "End");
    assert!(!reply.contains("at_mention_compose") && reply.contains("[secret]"), "{reply}");
    assert_eq!(office.server.world().bot_posts(TEAM)[0]["mentions"], json!([]));
}

#[test]
fn a_reply_that_meets_a_fault_is_posted_once() {
    let office = Office::new().started();
    let faults = [Fault::TooMany, Fault::Unavailable, Fault::ReplyLost, Fault::RequestLost];
    // The same words each time, so that an earlier reply could pass for the one in doubt.
    for (earlier, fault) in faults.into_iter().enumerate() {
        office.server.world().faults.inject("POST chats", fault);
        office.mention(OWNER, TEAM, "same");
        office.until("the reply", || office.times_said(TEAM, "same") > earlier);
    }
    office.mention(OWNER, TEAM, "last");
    office.hear(TEAM, "last");
    assert_eq!(office.times_said(TEAM, "same"), faults.len());
    assert_eq!(office.server.world().limits.breaches, 0);
}

#[test]
fn a_reply_that_changed_files_ends_with_a_line_that_says_so() {
    let office = Office::new().started();
    fs::create_dir_all(office.host.path("workspace/.git")).unwrap();
    office.mention(OWNER, TEAM, "self run echo x > Jenkinsfile");
    let line = "Changed 1 file (+1 -0): `Jenkinsfile`. May run without your asking: `Jenkinsfile`.";
    let reply = office.hear(TEAM, line);
    assert!(reply.starts_with("self run") && reply.ends_with(&format!("\n\n{line}")), "{reply}");
}

#[test]
fn a_thread_is_a_conversation_of_its_own_only_if_the_config_says_so() {
    for (per_thread, sessions) in [(false, 1), (true, 3)] {
        let office = Office::new().with("session_per_thread", json!(per_thread));
        let office = office.with("group_mention_only", json!(false)).started();
        let say = |fields| office.server.world().post(OWNER, TEAM, fields)["id"].clone();
        let roots = ["first", "second"].map(|text| say(json!({"text": text})));
        for (round, root) in roots.iter().chain(&roots).enumerate() {
            say(json!({"text": format!("self run echo round {round}"), "parentPostId": root}));
            office.hear(TEAM, &format!("round {round}"));
        }
        assert_eq!(office.host.json("status")["sessions"].as_array().unwrap().len(), sessions);
    }
}

#[test]
fn an_answer_from_another_thread_needs_the_requests_number() {
    let office = Office::new().with("session_per_thread", json!(true));
    let office = office.with("group_mention_only", json!(false)).started();
    let post = |fields| office.server.world().post(OWNER, TEAM, fields)["id"].clone();
    let [here, there] = ["first", "second"].map(|text| post(json!({"text": text})));
    let say = |root, text: &str, reply: &str| {
        post(json!({"text": text, "parentPostId": root}));
        office.hear(TEAM, reply)
    };
    say(&here, "/ask commands", "Ask is commands");
    say(&here, "question Name?\nask-run touch made", "Request 1:");
    say(&there, "self run true", "self run true");
    say(&here, "Sea view", "Request 2:");
    say(&there, "/yes", "Request 2 was not asked in this thread");
    assert!(!office.host.path("workspace/made").exists());
    say(&there, "/yes 2", "Name?: Sea view");
    assert!(office.host.path("workspace/made").exists());
}

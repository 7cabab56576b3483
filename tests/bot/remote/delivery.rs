//! One outcome for each message, through a crash or an outage.

use std::fs;
#[cfg(target_os = "linux")]
use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::json;

use super::Office;
use crate::ringcentral::*;
#[cfg(target_os = "linux")]
use crate::support::Suspend;

impl Office {
    pub(super) fn kill(&mut self) {
        self.host.signal(Signal::SIGKILL);
        self.server.world().sockets.cut();
    }

    /// All that the journal holds.
    pub(super) fn journal(&self) -> String {
        let files = fs::read_dir(self.host.path("journal")).into_iter().flatten().flatten();
        files.flat_map(|file| fs::read_to_string(file.path())).collect()
    }

    pub(super) fn until_all_is_delivered(&self) {
        self.until("an empty journal", || !self.journal().contains("opened"));
    }

    /// Returns once the journal knows when the bot first listened.
    pub(super) fn with_journal(self) -> Self {
        let office = self.started();
        office.until("a journal", || office.journal().contains("settled_until"));
        office
    }

    fn fail_posts(&self) {
        self.server.world().faults.outages.push("/posts".into());
    }

    fn mend(&self) {
        self.server.world().faults.outages.clear();
    }
}

#[test]
fn after_a_crash_each_message_is_accounted_for_once_and_none_is_run() {
    let mut office = Office::new().with_journal();
    office.mention(OWNER, TEAM, "self run echo first >> ran\nhang");
    office.hear(TEAM, "Working");
    let placeholder = office.server.world().bot_posts(TEAM)[0]["id"].clone();
    office.mention(OWNER, TEAM, "self run echo second >> ran");
    office.hear(TEAM, "Queued");
    office.kill();
    office.mention(OWNER, TEAM, "self run echo third >> ran");
    office.mention(OWNER, TEAM, "fourth");
    office.mention(STRANGER, TEAM, "unheard");
    office.server.world().say(OWNER, TEAM, "unaddressed");
    office.server.world().say(OWNER, super::OWNERS_CHAT, "direct");

    let office = office.started();
    office.hear(super::OWNERS_CHAT, "was down when you wrote “direct”.");
    office.hear(TEAM, "was down when you wrote “self run echo third >> ran”, “fourth”.");
    office.until_all_is_delivered();
    let posts = office.server.world().bot_posts(TEAM);
    assert_eq!((posts.len(), &posts[0]["id"]), (4, &placeholder), "{posts:#?}");
    assert!(text_of(&posts[0]["text"]).starts_with("Interrupted"), "{posts:#?}");
    assert!(text_of(&posts[2]["text"]).contains("second >> ran” waited its turn"), "{posts:#?}");

    let office = office.stopped();
    office.mention(OWNER, TEAM, "fifth");
    let office = office.started();
    office.hear(TEAM, "was down when you wrote “fifth”.");
    assert_eq!(office.said(TEAM).len(), 5);
    assert_eq!(office.host.read("workspace/ran"), "first\n");
}

#[test]
fn a_stop_in_an_outage_loses_no_reply_and_delivery_removes_its_text() {
    let office = Office::new().started();
    office.fail_posts();
    office.mention(OWNER, TEAM, "precious");
    office.until("a try", || office.journal().contains("tried"));
    let office = office.stopped();
    assert!(office.said(TEAM).is_empty() && office.journal().contains("precious"));
    office.mend();
    let office = office.started();
    office.until_all_is_delivered();
    assert_eq!(office.said(TEAM), ["precious"]);
    assert!(!office.journal().contains("precious"));
}

#[test]
fn a_scripts_post_outlasts_an_outage_and_a_crash() {
    let mut office = Office::new().started();
    office.fail_posts();
    assert!(office.host.ok(&["send", "--text", "built"]).contains("goes on trying"));
    office.kill();
    office.mend();
    let office = office.started();
    office.until_all_is_delivered();
    assert_eq!(office.said(DIRECT), ["built"]);
}

#[test]
fn a_reply_in_doubt_at_a_crash_is_posted_once() {
    let mut office = Office::new().started();
    // The same words each time, so that an earlier reply could pass for the one in doubt.
    for (earlier, fault) in [Fault::ReplyLost, Fault::RequestLost].into_iter().enumerate() {
        office.server.world().faults.inject("POST chats", fault);
        office.mention(OWNER, TEAM, "same");
        office.until("the fault", || office.server.world().faults.are_spent());
        office.kill();
        office = office.started();
        office.until_all_is_delivered();
        assert_eq!(office.times_said(TEAM, "same"), earlier + 1);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_reply_waits_for_a_day_and_then_gives_way_to_a_notice() {
    for (hours, outcome) in [(23, "patient"), (25, "could not be delivered for a day")] {
        let mut office = Office::new();
        office.host.clock = Some(Suspend::new());
        let office = office.started();
        office.fail_posts();
        office.mention(OWNER, TEAM, "patient");
        office.until("a try", || office.journal().contains("tried"));
        let office = office.stopped();
        office.host.clock.as_ref().unwrap().pass_awake(Duration::from_secs(hours * 3600));
        office.mend();
        let office = office.started();
        office.until_all_is_delivered();
        assert!(matches!(&office.said(TEAM)[..], [only] if only.contains(outcome)));
    }
}

#[test]
fn a_refused_part_gives_way_to_a_notice_and_the_rest_goes_out() {
    let office = Office::new().started();
    fs::write(office.host.path("workspace/long"), "word ".repeat(3000) + "end").unwrap();
    office.server.world().faults.inject("POST chats", Fault::Forbidden);
    office.mention(OWNER, TEAM, "read long");
    office.hear(TEAM, "word end");
    assert!(office.said(TEAM)[0].starts_with("A part of this reply could not be posted"));
}

#[test]
fn a_reply_whose_thread_is_refused_is_posted_without_it() {
    let office = Office::new().started();
    let text = format!("![:Person]({BOT_ID}) orphan");
    office.server.world().post(OWNER, TEAM, json!({"text": text, "parentPostId": "404"}));
    office.hear(TEAM, "orphan");
    // The first post says that the thread's own post could not be quoted.
    assert_eq!(office.server.world().count("400 POST chats"), 2);
    assert_eq!(office.said(TEAM)[1..], ["orphan"]);
}

#[test]
fn a_revoked_token_is_reported_and_starts_no_turn() {
    let office = Office::new().started();
    office.mention(OWNER, TEAM, "self write before");
    office.hear(TEAM, "before");
    office.server.world().tokens.bot_revoked = true;
    office.mention(OWNER, TEAM, "kept");
    office.logged("ERROR", "no turn starts", &["error"]);
    assert!(office.host.ok(&["status"]).contains("refuses the bot token"));
    office.mention(OWNER, TEAM, "self write after");
    office.until("a refusal", || office.journal().contains("Not run"));
    assert!(office.host.path("workspace/before").exists());
    assert!(!office.host.path("workspace/after").exists());

    office.server.world().tokens.bot_revoked = false;
    office.hear(TEAM, "Not run");
    assert_eq!(office.times_said(TEAM, "kept"), 1);
    assert!(!office.host.ok(&["status"]).contains("refuses"));
}

#[test]
fn the_daily_cap_is_named_and_starts_no_turn_until_a_post_goes_through() {
    let office = Office::new().started();
    office.server.world().faults.lasting.push(("POST chats".into(), Fault::Capped));
    office.mention(OWNER, TEAM, "kept");
    office.logged("ERROR", "no turn starts", &["error"]);
    assert!(office.host.ok(&["status"]).contains("daily cap"));
    office.mention(OWNER, TEAM, "self write during");
    office.until("a refusal", || office.journal().contains("Not run"));

    office.server.world().faults.lasting.clear();
    office.server.world().say(OPERATOR, DIRECT, "/help");
    office.hear(TEAM, "Not run");
    office.mention(OWNER, TEAM, "self write after");
    office.hear(TEAM, "after");
    assert_eq!(
        ["during", "after"].map(|it| office.host.path("workspace").join(it).exists()),
        [false, true]
    );
    assert!(
        office.times_said(TEAM, "kept") == 1 && !office.host.ok(&["status"]).contains("daily cap")
    );
}

#[test]
fn the_last_of_a_days_posts_are_kept_for_the_operator_across_a_restart() {
    let mut office = Office::new().with("daily_posts", json!(20)).started();
    for number in 0..17 {
        office.mention(OWNER, TEAM, &format!("turn {number}."));
        office.hear(TEAM, &format!("turn {number}."));
    }
    office = office.stopped().started();
    office.mention(OWNER, TEAM, "self write late");
    office.hear(TEAM, "too little is left of RingCentral's daily cap");
    office.logged("WARN", "a turn did not start", &["why"]);
    assert!(office.host.ok(&["status"]).contains("only the operator's turns start"));
    office.server.world().say(OPERATOR, DIRECT, "still mine");
    office.hear(DIRECT, "still mine");
    assert!(!office.host.path("workspace/late").exists());
}

#[test]
fn the_operators_job_in_a_group_has_the_operators_share_of_the_day() {
    let office = Office::new().with("daily_posts", json!(20)).started();
    for number in 0..15 {
        office.mention(OWNER, TEAM, &format!("turn {number}."));
        office.hear(TEAM, &format!("turn {number}."));
    }
    assert!(office.host.ok(&["status"]).contains("no guest's turn starts"));
    office.mention(OPERATOR, TEAM, "/cron add nightly every:24h \"all is green\"");
    office.mention(OPERATOR, TEAM, "/cron run nightly");
    office.hear(TEAM, "Job \"nightly\":\nall is green");
}

#[test]
fn a_journal_that_cannot_be_written_stops_no_revoke_and_no_reply() {
    let office = Office::new();
    fs::write(office.host.path("journal"), "").unwrap();
    let office = office.started();
    office.host.grant("1h");
    office.server.world().say(OPERATOR, DIRECT, "/full-access revoke");
    office.until("the revoke", || office.host.json("status")["grant"].is_null());
    office.mention(OWNER, TEAM, "still here");
    office.hear(TEAM, "still here");
    assert_eq!(office.lines("cannot write the journal").len(), 1);
}

#[test]
#[cfg(target_os = "linux")]
fn a_message_that_is_over_an_hour_late_gets_a_notice_and_is_not_run() {
    for (minutes, outcome) in [(50, "done"), (70, "Not run: 1 of your messages")] {
        let mut office = Office::new();
        office.host.clock = Some(Suspend::new());
        let office = office.with_journal();
        office.server.world().faults.outages.push(TEAM.into());
        office.mention(STRANGER, TEAM, "unheard");
        office.mention(OWNER, TEAM, "self write ran");
        // The bot reads its events in order, so it now holds both.
        office.server.world().say(OPERATOR, DIRECT, "heard");
        office.hear(DIRECT, "heard");
        office.host.clock.as_ref().unwrap().pass_awake(Duration::from_secs(minutes * 60));
        office.mend();
        office.hear(TEAM, outcome);
        office.until_all_is_delivered();
        assert_eq!(office.said(TEAM).len(), 1);
        assert_eq!(office.host.path("workspace/ran").exists(), minutes < 60);
    }
}

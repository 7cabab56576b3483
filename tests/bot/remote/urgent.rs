//! No chat, person or call holds up another, and nothing holds up a command that narrows access.

use serde_json::{Value, json};

use super::{OWNERS_CHAT, Office};
use crate::ringcentral::*;
use crate::support::has_backend;

impl Office {
    /// With no Private App, the bot must look up even the operator's direct chat.
    fn of_operator_alone() -> Self {
        Self::new().without_app().with("source_user_ids", json!([OPERATOR]))
    }

    /// An operator alone who may elevate, where a sandbox works.
    fn elevating() -> Option<Self> {
        let office = has_backend("bubblewrap").then(Self::of_operator_alone)?;
        office.host.set("agents.probe.sandbox", json!({"mode": "all"}));
        office.host.set("tools.elevated.allowFrom.ringcentral", json!(["*"]));
        Some(office.started())
    }

    fn is_elevated(&self) -> bool {
        self.host.json("status")["elevations"] != json!([])
    }

    fn keep_failing(&self, words: &str, fault: Fault) {
        self.server.world().faults.lasting.push((words.into(), fault));
    }

    fn stop_failing(&self) {
        self.server.world().faults.lasting.clear();
    }

    fn has_grant(&self) -> bool {
        self.host.json("status")["grant"] != Value::Null
    }

    fn busy_sessions(&self) -> usize {
        let status = self.host.json("status");
        status["sessions"].as_array().unwrap().iter().filter(|one| one["busy"] == true).count()
    }

    /// Reconnects with no replay.
    fn lose_the_subscription(&self) {
        self.server.world().sockets.forget();
        self.logged("INFO", "catching up", &[]);
    }
}

#[test]
fn a_revoke_overtakes_in_a_chat_whose_look_up_fails_and_the_rest_keeps_its_order() {
    let office = Office::of_operator_alone().started();
    office.keep_failing(&format!("GET chats/{DIRECT}"), Fault::Broken);
    office.host.grant("1h");
    for text in ["first", "/full-access revoke", "second"] {
        office.server.world().say(OPERATOR, DIRECT, text);
    }
    office.until("the grant ends", || !office.has_grant());
    office.mention(OPERATOR, TEAM, "elsewhere");
    office.hear(TEAM, "elsewhere");
    office.hear(DIRECT, "revoked");
    assert_eq!(office.said(DIRECT).len(), 1);

    office.stop_failing();
    office.hear(DIRECT, "second");
    let mut said = office.said(DIRECT);
    said.retain(|text| !text.starts_with("Queued") && !text.starts_with("Working"));
    assert_eq!(said[1..], ["first", "second"]);
}

#[test]
fn a_revoke_is_the_operators_alone_and_unanswered_in_a_team_that_is_not_listed() {
    let office = Office::new().with("chat_ids", json!([TEAM])).started();
    office.host.grant("1h");
    office.server.world().say(GUEST, TEAM, "/full-access revoke");
    office.server.world().say(OWNER, OWNERS_CHAT, "/full-access revoke");
    office.hear(OWNERS_CHAT, "Only the operator");
    assert!(office.has_grant());
    office.mention(OPERATOR, OTHER_TEAM, "/full-access revoke");
    office.until("the grant ends", || !office.has_grant());
    office.until("the look-up", || office.server.world().count(OTHER_TEAM) > 0);
    office.catch_up();
    assert!(office.said(TEAM).is_empty() && office.said(OTHER_TEAM).is_empty());
}

#[test]
fn a_stop_overtakes_a_catch_up_and_also_holds_for_what_it_overtook() {
    let office = Office::new().started();
    office.mention(OWNER, TEAM, "stream 5");
    office.until("the turn runs", || office.busy_sessions() == 1);
    office.keep_failing(&format!("GET chats/{TEAM}/posts"), Fault::Unavailable);
    office.lose_the_subscription();
    office.mention(OWNER, TEAM, "stream 5");
    office.mention(OWNER, TEAM, "/stop");
    office.until("the turn stops", || office.busy_sessions() == 0);

    office.stop_failing();
    office.mention(OWNER, TEAM, "afterwards");
    office.hear(TEAM, "afterwards");
    assert_eq!([office.times_said(TEAM, "Stopping."), office.times_said(TEAM, "Stopped")], [1, 2]);
}

#[test]
fn a_reload_removes_a_guest_while_every_call_fails() {
    let office = Office::of_operator_alone().started();
    office.mention(GUEST, TEAM, "hello");
    office.hear(TEAM, "hello");
    assert!(office.has_session(GUEST, TEAM));
    office.keep_failing("", Fault::Hangs);
    office.host.set("ringcentral.chat_user_allow", json!({}));
    office.server.world().say(OPERATOR, DIRECT, "/reload");
    office.until("the guest's agent ends", || !office.has_session(GUEST, TEAM));
    let world = office.server.world();
    assert_eq!(world.count(DIRECT), world.count(&format!("0 GET chats/{DIRECT}")));
}

#[test]
fn a_call_that_hangs_holds_up_no_other() {
    let office = Office::new().started();
    let posting = format!("POST chats/{TEAM}");
    office.server.world().faults.inject(&posting, Fault::Hangs);
    office.mention(OWNER, TEAM, "/help");
    office.until("the post hangs", || office.server.world().faults.are_spent());
    office.catch_up();
    assert!(office.lines("timed out").is_empty() && office.said(TEAM).is_empty());
}

#[test]
fn the_operator_is_answered_before_old_direct_chats_are_read() {
    let office = Office::of_operator_alone().started();
    for n in 0..200 {
        office.server.world().add_chat(&format!("9{n:03}"), "Direct", &[BOT_ID, &format!("8{n}")]);
    }
    let read = || office.server.world().count("GET chats/9");
    office.lose_the_subscription();
    office.until("the catch-up begins", || read() > 0);
    office.server.world().say(OPERATOR, DIRECT, "/help");
    office.hear(DIRECT, "/status");
    assert!(read() < 100, "{}", read());
    assert_eq!(office.server.world().limits.breaches, 0);
}

#[test]
fn a_guests_commands_are_rationed_and_an_owners_are_not() {
    let office = Office::new().started();
    for (sender, chat) in [(GUEST, TEAM), (OWNER, OTHER_TEAM)] {
        (0..45).for_each(|_| office.mention(sender, chat, "/help"));
    }
    office.until("the owner is being answered", || !office.said(OTHER_TEAM).is_empty());
    office.server.world().say(OPERATOR, DIRECT, "/help");
    office.hear(DIRECT, "/status");
    office.mention(GUEST, TEAM, "a prompt");
    office.hear(TEAM, "a prompt");
    office.until("the owner has every answer", || office.said(OTHER_TEAM).len() == 45);
    assert_eq!([office.times_said(TEAM, "/status"), office.times_said(TEAM, "a minute")], [10, 1]);
    assert_eq!(office.server.world().limits.breaches, 0);
}

#[test]
fn the_host_approves_and_revokes_while_posts_get_429() {
    let office = Office::new().started();
    office.server.world().say(OPERATOR, DIRECT, "/full-access grant");
    let prompt = office.hear(DIRECT, "Pending approval");
    let id = office.host.json("approval")[0]["id"].take();
    assert!(prompt.contains(text_of(&id)));
    office.keep_failing("POST chats", Fault::TooMany);
    office.host.ok(&["approval", text_of(&id)]);
    assert!(office.has_grant());
    office.until("a post waits", || office.server.world().count("429 POST") > 0);
    office.host.ok(&["revoke"]);
    assert!(!office.has_grant());
    assert_eq!(office.times_said(DIRECT, "granted until"), 0);
    office.stop_failing();
    office.hear(DIRECT, "revoked on the host");
}

#[test]
fn one_401_on_a_reconnect_or_a_look_up_is_tried_again() {
    let office = Office::new().started();
    {
        let mut world = office.server.world();
        world.faults.inject("wstoken", Fault::Unauthorized);
        world.faults.inject(&format!("GET chats/{TEAM}"), Fault::Unauthorized);
        world.sockets.cut();
        world.mention(OWNER, TEAM, "meanwhile");
    }
    office.hear(TEAM, "meanwhile");
    assert_eq!(office.server.world().count("401 "), 2);
}

#[test]
fn a_command_that_narrows_holds_however_many_messages_wait_before_it() {
    for (last, is_elevated) in
        [("/elevated off", false), ("/exec security=deny", false), ("/new", false), ("/stop", true)]
    {
        let Some(office) = Office::elevating() else { return };
        office.keep_failing(&format!("GET chats/{DIRECT}"), Fault::Broken);
        for text in ["/elevated on"].into_iter().chain(["hang"; 300]).chain([last, "/ask commands"])
        {
            office.server.world().say(OPERATOR, DIRECT, text);
        }
        office.mention(OPERATOR, TEAM, "/help");
        office.hear(TEAM, "/status");
        office.stop_failing();
        office.until("the last command", || {
            std::fs::read_to_string(office.host.path("sessions.json"))
                .is_ok_and(|it| it.contains("commands"))
        });
        assert_eq!(office.is_elevated(), is_elevated, "{last}");
    }
}

#[test]
fn an_elevation_that_waited_in_one_chat_does_not_outlive_a_revoke_elsewhere() {
    let Some(office) = Office::elevating() else { return };
    office.keep_failing(&format!("GET chats/{TEAM}"), Fault::Broken);
    office.mention(OPERATOR, TEAM, "/elevated on");
    office.until("the look-up", || office.server.world().count(&format!("GET chats/{TEAM}")) > 0);
    office.server.world().say(OPERATOR, DIRECT, "/help");
    office.hear(DIRECT, "/status");
    office.server.world().say(OPERATOR, DIRECT, "/full-access revoke");
    office.until("the revoke", || office.said(DIRECT).len() == 2);
    office.stop_failing();
    office.hear(TEAM, "Not elevated");
    assert!(!office.is_elevated());
    office.mention(OPERATOR, TEAM, "/elevated on");
    office.until("the elevation", || office.is_elevated());
}

#[test]
fn one_notice_counts_the_messages_that_found_no_place_to_wait() {
    let office = Office::new().started();
    office.keep_failing(&format!("GET chats/{TEAM}"), Fault::Broken);
    for sender in [OWNER, STRANGER] {
        (0..256).for_each(|_| drop(office.server.world().say(sender, TEAM, "to the others")));
        (0..3).for_each(|_| office.mention(sender, TEAM, "hello"));
        office.server.world().say(sender, TEAM, "to the others");
    }
    office.catch_up();
    office.stop_failing();
    office.hear(TEAM, "Not run: 3 of your messages");
    office.mention(OWNER, TEAM, "hello again");
    office.hear(TEAM, "hello again");
    assert_eq!(office.times_said(TEAM, "Not run"), 1);
}

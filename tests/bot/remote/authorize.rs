//! Authorize-mention: a stranger asks, and the host decides.

use std::time::Duration;

use serde_json::{Value, json};

use super::Office;
use crate::ringcentral::*;
use crate::support::Suspend;

const PROMPT: &str = "Pending approval";

impl Office {
    pub(super) fn authorizing() -> Self {
        Self::new().with("allow_group_mention_authorize", json!(true))
    }

    fn pending(&self) -> Vec<Value> {
        serde_json::from_value(self.host.json("approval")).unwrap()
    }

    /// Has the stranger mention the bot, and gives the id in the prompt to the operator.
    #[track_caller]
    pub(super) fn knock(&self, chat: &str) -> String {
        let before = self.times_said(DIRECT, PROMPT);
        self.mention(STRANGER, chat, "too early");
        self.until("the operator is asked", || self.times_said(DIRECT, PROMPT) > before);
        let id = self.pending().pop().unwrap()["id"].as_str().unwrap().to_owned();
        self.hear(DIRECT, &format!("ringclaw approval {id}"));
        id
    }

    #[track_caller]
    fn knock_unheard(&self) {
        let before = (self.times_said(DIRECT, PROMPT), self.pending().len());
        self.mention(STRANGER, TEAM, "too early");
        self.catch_up();
        assert_eq!((self.times_said(DIRECT, PROMPT), self.pending().len()), before);
        assert!(!self.has_session(STRANGER, TEAM) && self.said(TEAM).is_empty());
    }

    fn stored(&self) -> Value {
        let config: Value = serde_json::from_str(&self.host.read("config.json")).unwrap();
        assert_eq!(config["ringcentral"]["source_user_ids"], json!([OWNER]));
        config["ringcentral"]["chat_user_allow"].clone()
    }
}

#[test]
fn an_approved_stranger_is_a_guest_in_that_chat_even_after_a_restart() {
    let office = Office::authorizing().started();
    office.logged("INFO", "authorize-mention OOB enabled", &[]);
    let active = office.logged("INFO", "authorize-mention OOB flow active", &[]);
    assert_eq!(active["ownerDMChatID"], DIRECT);

    let id = office.knock(TEAM);
    office.logged("INFO", "routing non-trusted group mention", &["chatID", "userID"]);
    let issued = office.logged("INFO", "oob: challenge issued", &[]);
    assert!(text_of(&issued["intent"]).starts_with("authorize user "), "{issued}");
    office.server.world().say(OPERATOR, DIRECT, &format!("/approval {id}"));
    office.knock_unheard();

    office.host.ok(&["approval", &id]);
    let fields = ["challengeID", "chatID", "userID", "identifier"];
    office.logged("INFO", "authorize-mention: granted", &fields);
    assert_eq!(office.stored(), json!({TEAM: [GUEST, "stranger@example.test"]}));

    // The catch-up reads the first message again, now that its sender is trusted.
    office.server.world().sockets.forget();
    office.logged("INFO", "catching up on missed messages", &[]);
    let mut office = office;
    for round in ["before", "after"] {
        office.mention(STRANGER, TEAM, &format!("{round}\nrun touch ran\nmode"));
        assert!(office.hear(TEAM, round).contains("mode: plan"));
        office.knock(OTHER_TEAM);
        assert!(!office.has_session(STRANGER, OTHER_TEAM));
        office = office.stopped().started();
    }
    office.mention(STRANGER, TEAM, "/new");
    office.hear(TEAM, "Only the operator");
    assert!(!office.host.path("workspace/ran").exists());
    assert_eq!(office.times_said(TEAM, "too early"), 0);
}

#[test]
fn it_is_off_unless_turned_on() {
    Office::new().started().knock_unheard();
    Office::new().with("allow_group_mention_authorize", json!(false)).started().knock_unheard();
}

#[test]
fn it_is_off_without_the_private_app() {
    let office = Office::authorizing().without_app().started();
    office.logged("ERROR", "requires Private App + resolved owner DM; feature disabled", &[]);
    office.knock_unheard();
}

#[test]
fn it_is_off_without_the_operators_direct_chat() {
    let office = Office::authorizing();
    office.server.world().faults.inject("POST conversations", Fault::Forbidden);
    let office = office.started();
    office.logged("ERROR", "requires Private App + resolved owner DM; feature disabled", &[]);
    office.knock_unheard();
}

#[test]
fn only_a_real_mention_in_a_listed_group_asks() {
    let office = Office::authorizing().with("chat_ids", json!([TEAM, "61"]));
    let office = office.with("group_mention_only", json!(false)).started();
    office.server.world().add_chat("61", "Direct", &[BOT_ID, STRANGER]);
    office.mention(STRANGER, "61", "hello");
    office.mention(STRANGER, OTHER_TEAM, "hello");
    office.server.world().say(STRANGER, TEAM, "@Bot hello");
    office.catch_up();
    assert!(office.pending().is_empty());
    office.knock(TEAM);
}

#[test]
fn a_denial_starts_a_cooldown_in_that_chat_which_a_restart_ends() {
    let office = Office::authorizing().started();
    office.host.ok(&["approval", "deny", &office.knock(TEAM)]);
    office.hear(DIRECT, "denied");
    assert_eq!(office.logged("INFO", "authorize-mention: denied", &[])["cooldown"], "24h");
    office.knock_unheard();
    office.logged("DEBUG", "in cooldown after recent deny/expire, dropping", &[]);
    assert_eq!(office.stored(), json!({TEAM: [GUEST]}));
    office.knock(OTHER_TEAM);
    office.stopped().started().knock(TEAM);
}

#[test]
fn an_expiry_starts_a_cooldown_of_a_day() {
    let mut office = Office::authorizing();
    office.host.clock = Some(Suspend::new());
    let office = office.started();
    let pass = |minutes| office.host.clock.as_ref().unwrap().pass(Duration::from_mins(minutes));
    let id = office.knock(TEAM);
    pass(5);
    office.hear(DIRECT, "expired");
    let line = office.logged("INFO", "authorize-mention: challenge expired", &[]);
    assert_eq!(line["cooldown"], "24h");
    office.host.run(&["approval", &id]).failed_with("expired");
    pass(24 * 60 - 2);
    office.knock_unheard();
    office.knock(OTHER_TEAM);
    pass(2);
    office.knock(TEAM);
}

#[test]
fn a_prompt_that_cannot_be_posted_denies_with_no_cooldown() {
    let office = Office::authorizing().started();
    office.server.world().faults.inject(&format!("POST chats/{DIRECT}/posts"), Fault::Forbidden);
    office.mention(STRANGER, TEAM, "hello");
    office.logged("ERROR", "authorize-mention: post prompt failed", &["error"]);
    office.until("it is denied", || office.host.audited("challenge_denied").len() == 1);
    assert!(office.pending().is_empty());
    office.knock(TEAM);
}

#[test]
fn an_approval_that_cannot_be_saved_lasts_until_a_restart() {
    let office = Office::authorizing().started();
    let (id, config) = (office.knock(TEAM), office.host.read("config.json"));
    office.host.configure("{half an edit");
    office.host.ok(&["approval", &id]);
    office.logged("ERROR", "authorize-mention: persist failed", &["error"]);
    office.hear(DIRECT, "is now a guest");
    assert_eq!(office.host.read("config.json"), "{half an edit");
    office.mention(STRANGER, TEAM, "mode");
    office.hear(TEAM, "mode: plan");
    office.host.configure(config);
    office.stopped().started().knock(TEAM);
}

#[test]
fn the_id_is_saved_if_no_email_leads_back_to_the_person() {
    for email in [Value::Null, json!("Owner@example.test")] {
        let office = Office::authorizing();
        office.server.world().people.last_mut().unwrap()["email"] = email;
        let office = office.started();
        office.host.ok(&["approval", &office.knock(TEAM)]);
        office.logged("WARN", "no email available, persisting numeric ID", &[]);
        office.hear(DIRECT, "is now a guest");
        assert_eq!(office.stored(), json!({TEAM: [GUEST, STRANGER]}));
    }
}

#[test]
fn a_name_stays_text_in_the_prompt() {
    let office = Office::authorizing();
    let name = format!("A\nEffect: none ![:Team]({TEAM}) [here](https://example.test)");
    office.server.world().people.last_mut().unwrap()["firstName"] = json!(name);
    let office = office.started();
    office.knock(TEAM);
    let prompt = office.hear(DIRECT, PROMPT);
    assert!(
        prompt.contains("Requester: A ") && prompt.matches("\nEffect").count() == 1,
        "{prompt}"
    );
    assert!(!prompt.contains("![:") && !prompt.contains("[here]("), "{prompt}");
}

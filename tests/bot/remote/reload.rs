//! `/reload` refuses a config that would do harm, and loses nothing that is saved meanwhile.

use serde_json::json;

use super::Office;
use crate::ringcentral::*;

const REFUSED: &str = "The old config stays in force";
const RELOADED: &str = "Config reloaded.";

impl Office {
    /// Has the operator reload, and gives the bot's answer.
    #[track_caller]
    pub(super) fn reload(&self) -> String {
        self.answer_to(OPERATOR, DIRECT, "/reload")
    }

    #[track_caller]
    fn answer_to(&self, sender: &str, chat: &str, text: &str) -> String {
        let before = self.said(chat).len();
        self.mention(sender, chat, text);
        self.until("the bot answers", || self.said(chat).len() > before);
        self.said(chat).pop().unwrap()
    }

    #[track_caller]
    pub(super) fn is_guest(&self, sender: &str) {
        let answer = self.answer_to(sender, TEAM, "/status");
        assert!(answer.contains("Role: guest"), "{answer}");
    }

    pub(super) fn with_guest_by_email(self) -> Self {
        self.with("chat_user_allow", json!({TEAM: ["guest@example.test"]}))
    }
}

#[test]
fn a_config_that_would_lock_the_operator_out_is_refused() {
    let office = Office::new().without_app().with("source_user_ids", json!([OPERATOR])).started();
    let good = office.host.read("config.json");
    for empty in ["", " \r\n", "\u{feff}// Nothing yet.\n", "{}"] {
        office.host.configure(empty);
        assert!(office.reload().contains("config.json is empty"), "{empty:?}");
        office.host.run(&["chat", "/reload"]).failed_with("config.json is empty");
    }
    for (key, value) in
        [("ringcentral", json!(null)), ("ringcentral.source_user_ids", json!([OWNER]))]
    {
        office.host.configure(&good);
        office.host.set(key, value);
        assert!(office.reload().starts_with(REFUSED), "{key}");
    }
    office.is_guest(GUEST);

    // The host may still take an operator's access away.
    assert_eq!(office.host.say("operator", "/reload"), RELOADED);
    office.server.world().say(OPERATOR, DIRECT, "self write reached");
    office.catch_up();
    assert_eq!(office.host.json("status")["sessions"], json!([]));
}

#[test]
fn what_the_bot_has_saved_outlasts_a_reload_but_not_a_config_without_it() {
    let office = Office::authorizing().with_guest_by_email();
    office.host.set("agents.second", json!({"command": "sh"}));
    office.host.set("default_agent", json!("probe"));
    let office = office.started();
    let (id, config) = (office.knock(TEAM), office.host.read("config.json"));
    office.host.ok(&["approval", &id]);
    office.host.say("operator", "/second");
    office.hear(DIRECT, "is now a guest");
    assert_eq!(office.reload(), RELOADED);
    office.is_guest(STRANGER);
    assert_eq!(office.host.json("status")["agent"], "second");

    office.host.configure(config);
    assert_eq!(office.host.say("operator", "/reload"), RELOADED);
    office.knock(TEAM);
    assert_eq!(office.host.json("status")["agent"], "probe");
}

#[test]
fn a_guests_home_and_bookmark_go_with_their_access() {
    let office = Office::new().started();
    office.mention(GUEST, TEAM, "hello");
    office.hear(TEAM, "hello");
    let home =
        office.host.path(&format!("sandboxes/guest.agent+probe+ringcentral+group+{TEAM}+{GUEST}"));
    let traces =
        |office: &Office| (home.exists(), office.host.read("sessions.json").contains(GUEST));
    office.reload();
    assert_eq!(traces(&office), (true, true));
    let office = office.with("chat_user_allow", json!({}));
    office.reload();
    assert_eq!(traces(&office), (false, false));
}

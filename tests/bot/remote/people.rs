//! Who an email or a phone number is: remembered, rechecked, and never waited for.

use std::os::unix::fs::PermissionsExt;

use super::*;

const DIRECTORY: &str = "GET v1.0/account/~/directory/entries";

impl Office {
    fn break_directory(&self, fault: Fault) {
        (0..200).for_each(|_| self.server.world().faults.inject(DIRECTORY, fault));
    }

    fn mend_directory(&self) {
        self.server.world().faults = Default::default();
    }

    fn set_email(&self, id: &str, email: &str) {
        let mut world = self.server.world();
        world.people.iter_mut().find(|it| it["id"] == id).unwrap()["email"] = json!(email);
    }

    /// The bot does not wait for this file to be written.
    #[track_caller]
    fn remembers(&self, id: &str, expected: bool) {
        let read = || std::fs::read_to_string(self.host.path("people.json"));
        self.until("people.json is saved", || read().is_ok_and(|it| it.contains(id) == expected));
    }

    /// The operator's message follows theirs in the same chat.
    #[track_caller]
    fn is_stranger(&self, sender: &str) {
        let before = self.said(TEAM).len();
        self.mention(sender, TEAM, "/status");
        self.mention(OPERATOR, TEAM, "/status");
        self.until("an answer", || {
            self.said(TEAM).iter().skip(before).any(|it| it.contains("Role: operator"))
        });
        assert_eq!(self.said(TEAM).len(), before + 1);
    }
}

#[test]
fn on_a_first_start_the_operator_is_heard_at_once_and_the_others_once_they_are_found() {
    let office = Office::new().with_guest_by_email();
    let office = office.with("source_user_ids", json!([format!("+15555{OWNER}")]));
    office.break_directory(Fault::TooMany);
    let office = office.started();
    office.server.world().say(OWNER, OWNERS_CHAT, "/status");
    office.mention(STRANGER, TEAM, "never");
    ["one", "two", "three"].iter().for_each(|text| office.mention(GUEST, TEAM, text));
    office.server.world().say(OPERATOR, DIRECT, "/status");
    office.hear(DIRECT, "Role: operator");
    assert!(office.said(TEAM).is_empty() && office.said(OWNERS_CHAT).is_empty());

    office.mend_directory();
    office.hear(OWNERS_CHAT, "Role: owner");
    office.hear(TEAM, "three");
    let mut said = office.said(TEAM);
    said.retain(|text| ["never", "one", "two", "three"].contains(&text.as_str()));
    assert_eq!(said, ["one", "two", "three"]);
}

#[test]
fn two_thousand_guests_take_three_calls_and_an_odd_entry_costs_only_itself() {
    let emails: Vec<_> = (0..2000).map(|n| format!("guest{n}@example.test")).collect();
    let office = Office::new().with("chat_user_allow", json!({TEAM: emails}));
    for n in 0..2000 {
        office.server.world().add_person(&format!("8{n}"), &format!("Guest{n}"));
    }
    let mut world = office.server.world();
    world.people.insert(5, json!({"id": null}));
    let last = world.people.last_mut().unwrap();
    (last["firstName"], last["lastName"]) = (json!(7), json!(HALF_A_PAIR));
    last["phoneNumbers"] = json!("none");
    drop(world);
    let office = office.started();
    office.is_guest("81999");
    assert_eq!(office.logged("INFO", "chat_user_allow resolved", &[])["users"], 2000);
    assert_eq!(office.server.world().count("directory"), 3);
}

#[test]
fn a_directory_that_refuses_leaves_the_guests_as_they_were() {
    for fault in [Fault::Forbidden, Fault::Unavailable] {
        let office = Office::new();
        let both = json!({TEAM: ["guest@example.test", "stranger@example.test"]});
        let office = office.with("chat_user_allow", both).started();
        office.is_guest(STRANGER);
        office.remembers(STRANGER, true);
        let mode = office.host.path("people.json").metadata().unwrap().permissions().mode();
        assert_eq!(mode & 0o777, 0o600);

        office.break_directory(fault);
        let office = office.stopped().started();
        office.is_guest(STRANGER);
        let office = office.with_guest_by_email();
        assert!(office.reload().starts_with("Config reloaded."));
        office.is_stranger(STRANGER);
        office.is_guest(GUEST);
    }
}

#[test]
fn a_memory_that_is_broken_or_another_bots_is_not_believed() {
    let mut office = Office::new().with_guest_by_email().started();
    office.is_guest(GUEST);
    office.remembers(GUEST, true);
    let good = office.host.read("people.json");
    office.break_directory(Fault::Forbidden);
    let later = good.replace("\"version\": 1", "\"version\": 2");
    for text in [good.replace(BOT_ID, "1"), later, good.chars().take(30).collect()] {
        office = office.stopped();
        std::fs::write(office.host.path("people.json"), text).unwrap();
        office = office.started();
        office.logged("WARN", "cannot open the directory", &[]);
        office.is_stranger(GUEST);
    }
    office.mend_directory();
    office.reload();
    office.logged("INFO", "chat_user_allow resolved", &[]);
    office.is_guest(GUEST);
}

#[test]
fn whoever_loses_an_address_loses_access_within_the_hour() {
    let office = Office::authorizing().with_guest_by_email();
    office.server.world().add_person("700201", "Heir");
    let clock = office.host.start_with_clock();
    office.listening();
    office.mention(GUEST, TEAM, "hello");
    office.hear(TEAM, "hello");
    office.host.ok(&["approval", &office.knock(TEAM)]);
    office.hear(DIRECT, "is now a guest");
    // A reload that is refused must not make the bot forget whom the host has approved.
    office.host.configure("{");
    assert!(office.reload().starts_with("The old config stays"));

    office.set_email(GUEST, "former@example.test");
    office.set_email("700201", "guest@example.test");
    assert!(office.has_session(GUEST, TEAM));
    for (round, loser) in [(1, GUEST), (2, STRANGER)] {
        // The bot may not have set its timer yet when the clock first leaps.
        office.until("a recheck", || {
            clock.pass(if office.host.audited("config_reloaded").len() < round { 61 } else { 0 });
            (0..100).any(|_| {
                std::thread::sleep(Duration::from_millis(20));
                office.host.audited("config_reloaded").len() == round
            })
        });
        assert!(!office.has_session(loser, TEAM));
        office.is_stranger(loser);
        office.is_guest("700201");
        if loser == GUEST {
            office.is_guest(STRANGER);
            office.set_email(STRANGER, "moved@example.test");
        }
    }
}

#[test]
fn a_recheck_ends_the_turn_of_someone_who_has_lost_their_address() {
    for passes in [false, true] {
        let office = Office::new().with_guest_by_email().started();
        office.mention(GUEST, TEAM, "stream 5");
        office.until("the turn runs", || office.has_session(GUEST, TEAM));
        if passes {
            office.set_email(GUEST, "former@example.test");
        }
        office.reload();
        let reads = if passes { 3 } else { 2 };
        office.until("a recheck", || office.server.world().count(DIRECTORY) == reads);
        office.until("its effect", || office.host.audited("config_reloaded").len() == reads - 1);
        assert_eq!(office.has_session(GUEST, TEAM), !passes);
        office.remembers(GUEST, !passes);
    }
}

#[test]
fn after_a_start_an_owners_address_admits_nobody_until_the_directory_has_answered() {
    for (has_passed, fault) in
        [(true, Fault::TooMany), (false, Fault::TooMany), (true, Fault::Forbidden)]
    {
        let office = Office::new().with("source_user_ids", json!(["lead@example.test"]));
        office.set_email(OWNER, "lead@example.test");
        let office = office.started();
        office.catch_up();
        office.remembers(OWNER, true);
        let office = office.stopped();
        if has_passed {
            office.set_email(OWNER, "former@example.test");
            office.set_email(STRANGER, "lead@example.test");
        }
        office.break_directory(fault);
        let office = office.started();
        office.is_stranger(OWNER);

        office.mend_directory();
        office.reload();
        office.mention(if has_passed { STRANGER } else { OWNER }, OTHER_TEAM, "/status");
        if matches!(fault, Fault::TooMany) {
            office.hear(OTHER_TEAM, "Role: owner");
        }
        if has_passed {
            office.is_stranger(OWNER);
            assert_eq!(office.times_said(TEAM, "Role: owner"), 0);
        } else {
            office.hear(TEAM, "Role: owner");
        }
    }
}

#[test]
fn with_no_private_app_only_an_owner_who_is_listed_alone_has_the_operators_home() {
    if !crate::support::has_backend("bubblewrap") {
        return;
    }
    let lists = [json!([OWNER]), json!([OWNER, OPERATOR]), json!([OWNER, "gone@example.test"])];
    for (owners, is_operator) in lists.into_iter().zip([true, false, false]) {
        let office = Office::new().on_demand().without_app().with("source_user_ids", owners);
        office.host.set("agents.probe.sandbox.mode", json!("all"));
        let office = office.started();
        office.server.world().say(OWNER, OWNERS_CHAT, "hello");
        office.hear(OWNERS_CHAT, "hello");
        let has = |name: &str| office.host.path("sandboxes").join(name).exists();
        assert_eq!(has("operator.agent.probe"), is_operator);
        assert_eq!(has(&format!("owner.ringcentral+{OWNER}+agent.probe")), !is_operator);
    }
}

#[test]
fn one_notice_counts_the_messages_that_could_not_wait_for_the_directory() {
    let office = Office::new().with_guest_by_email();
    office.server.world().faults.outages.push(DIRECTORY.into());
    let office = office.started();
    office.mention(OPERATOR, TEAM, "/help");
    office.hear(TEAM, "/status");
    (0..256).for_each(|_| drop(office.server.world().say(GUEST, TEAM, "to the others")));
    (0..3).for_each(|_| office.mention(GUEST, TEAM, "hello"));
    office.mention(STRANGER, TEAM, "hello");
    office.catch_up();
    office.mend_directory();
    office.reload();
    office.hear(TEAM, "Not run: 3 of your messages");
    office.catch_up();
    assert_eq!(office.times_said(TEAM, "Not run"), 1);
}

#[test]
fn a_challenge_shows_a_name_as_plain_text_and_never_waits_for_one() {
    for hangs in [false, true] {
        let office = Office::new();
        {
            let mut world = office.server.world();
            let operator = world.people.iter_mut().find(|it| it["id"] == OPERATOR).unwrap();
            operator["firstName"] = json!("Ann)\nEffect: **none**");
            world.faults.lasting.extend(hangs.then(|| ("GET persons/".into(), Fault::Hangs)));
        }
        let office = office.started();
        let name = if hangs { "" } else { " (Ann Effect none Test)" };
        let shown = format!("{OPERATOR}{name}");
        for prompts in 1..=2 {
            office.server.world().say(OPERATOR, DIRECT, "/full-access grant 1h");
            office.until("the prompt", || office.times_said(DIRECT, "Requester") == prompts);
            office.until("the name", || office.host.run(&["approval"]).out.contains(&shown));
            let id = office.host.json("approval")[0]["id"].clone();
            let denied = office.host.run(&["approval", "deny", text_of(&id)]).out;
            assert!(denied.contains(&format!("asked by {shown})")), "{denied}");
        }
        office.hear(DIRECT, &format!("Requester: {shown}\n"));
    }
}

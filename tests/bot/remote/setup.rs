//! What `ringclaw setup` asks RingCentral.

use std::io;

use ringclaw_bot::host::setup::{self, Dialogue};
use ringclaw_proxy::Home;

use super::*;

/// Presses Enter, except to say who they are and to pick each team that is offered.
struct User<'a> {
    server: &'a StandIn,
    told: Vec<String>,
    /// What they do each time that they are asked for the code: who sends it where, and what they type.
    tries: Vec<(&'a str, &'a str, &'a str)>,
}

impl User<'_> {
    fn offered(&self) -> Vec<(&str, &str)> {
        let lines = self.told.iter().filter_map(|line| line.trim_start().split_once("  "));
        lines.filter(|(number, _)| number.parse::<usize>().is_ok()).collect()
    }
}

impl Dialogue for User<'_> {
    fn tell(&mut self, text: &str) -> io::Result<()> {
        self.told.push(text.into());
        Ok(())
    }

    fn ask(&mut self, question: &str) -> io::Result<String> {
        if question.contains("once it is sent") {
            let code = self.told.iter().find_map(|line| line.split_once("direct message: "));
            let (sender, chat, typed) = self.tries.remove(0);
            self.server.world().say(sender, chat, &format!(" {}.", code.unwrap().1.to_uppercase()));
            return Ok(typed.into());
        }
        let all = self.offered().into_iter().map(|(number, _)| number).collect::<Vec<_>>();
        Ok(if question.starts_with("Teams") { all.join(" ") } else { String::new() })
    }

    fn ask_secret(&mut self, question: &str) -> io::Result<String> {
        self.ask(question)
    }
}

fn set_up(office: &Office, user: &mut User) -> Value {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(setup::run(&Home::at(office.host.home.path()), user)).unwrap();
    serde_json::from_str::<Value>(&office.host.read("config.json")).unwrap()["ringcentral"].take()
}

#[test]
fn the_owner_is_whoever_sends_the_code_in_a_direct_chat() {
    let office = Office::new().without_app().with("source_user_ids", json!([]));
    office.server.world().say(OPERATOR, DIRECT, "deadbeef");
    let in_team = |typed| (STRANGER, TEAM, typed);
    let mut tries = ["", "12345", STRANGER, "owner@example.test"].map(in_team).to_vec();
    tries.push((OWNER, OWNERS_CHAT, ""));
    let mut user = User { server: &office.server, told: Vec::new(), tries };
    assert_eq!(set_up(&office, &mut user)["source_user_ids"], json!([OWNER]));
    let told = user.told.join("\n");
    for words in ["with that code yet", "Nobody has the id 12345", "ReadAccounts", "\"Owner Test\""]
    {
        assert!(told.contains(words), "{words} in {told}");
    }
}

#[test]
fn every_team_and_group_in_which_the_bot_can_hear_is_offered_and_no_other() {
    // Past 250 teams, the list of recent ones no longer shows all that the bot has joined.
    for more in [0, 260] {
        let office = Office::new().with("chat_ids", json!([TEAM]));
        let mut world = office.server.world();
        let mut add = |id: &str, member, public: bool, status: &str| {
            let team = world.add_chat(id, "Team", &[member]);
            (team["name"], team["public"], team["status"]) =
                (json!(id), json!(public), json!(status));
        };
        add("11", BOT_ID, true, "Active");
        add("12", OWNER, true, "Active");
        add("13", BOT_ID, false, "Archived");
        (0..more).for_each(|n| add(&format!("9{n}"), BOT_ID, false, "Active"));
        world.add_chat("14", "Group", &[BOT_ID, OWNER, GUEST]);
        drop(world);
        let mut user = User { server: &office.server, told: Vec::new(), tries: Vec::new() };
        let saved: Vec<String> =
            serde_json::from_value(set_up(&office, &mut user)["chat_ids"].take()).unwrap();
        let (many, few): (Vec<_>, Vec<_>) = saved.iter().partition(|id| id.starts_with('9'));
        assert_eq!(few, [TEAM, "11", "14", OTHER_TEAM]);
        assert_eq!(many.len(), more);
        assert_eq!(user.offered().pop().unwrap().1, r#"a group of "Owner Test", "Guest Test""#);
    }
}

/// Gives these answers to the questions about a project, and presses Enter at every other.
struct Owner<'a>(Vec<&'a str>);

impl Dialogue for Owner<'_> {
    fn tell(&mut self, _: &str) -> io::Result<()> {
        Ok(())
    }

    fn ask(&mut self, question: &str) -> io::Result<String> {
        let is_asked =
            ["project", "committed", "branch that"].iter().any(|it| question.contains(it));
        Ok(if is_asked && !self.0.is_empty() { self.0.remove(0) } else { "" }.into())
    }

    fn ask_secret(&mut self, question: &str) -> io::Result<String> {
        self.ask(question)
    }
}

#[test]
fn each_team_is_offered_a_project_and_enter_makes_none() {
    let (office, folder) = (Office::new(), tempfile::tempdir().unwrap());
    let shop = crate::repository::Repository::new(&folder.path().join("My Shop")).0;
    let (path, home) = (shop.to_str().unwrap(), Home::at(office.host.home.path()));
    let projects = |answers| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(setup::run(&home, &mut Owner(answers))).unwrap();
        serde_json::from_str::<Value>(&office.host.read("config.json")).unwrap()["projects"].take()
    };
    assert_eq!(projects(vec![]), Value::Null);
    let mut saved =
        json!({"my-shop": {"path": path, "guests": "read", "ref": "main", "chats": [TEAM]}});
    assert_eq!(projects(vec!["/", path, "yes", "HEAD", "yes", ""]), saved);
    assert_eq!(projects(vec![path, ""]), saved);
    saved["my-shop"]["chats"] = json!([TEAM, OTHER_TEAM]);
    assert_eq!(projects(vec![path, "yes"]), saved);
}

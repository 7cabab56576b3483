//! A post of the bot's has the standing of whoever caused it.

use super::*;

impl Office {
    /// Waits for the bot's post with these words in the first team, and gives its id.
    fn post_with(&self, words: &str) -> Value {
        self.hear(TEAM, words);
        let posts = self.server.world().bot_posts(TEAM);
        posts.iter().find(|post| text_of(&post["text"]).contains(words)).unwrap()["id"].clone()
    }

    /// Whether a reply in this post's thread brings the post to the sender's agent.
    fn is_quoted(&self, post: &Value, sender: &str) -> bool {
        let mark = format!("question {}.", self.said(TEAM).len());
        let text = format!("![:Person]({BOT_ID}) {mark}");
        self.server.world().post(sender, TEAM, json!({"text": text, "parentPostId": post}));
        self.hear(TEAM, &mark).contains("a quotation")
    }
}

#[test]
fn what_a_guest_had_the_bot_say_never_reaches_an_owners_agent() {
    for quote_others in [false, true] {
        let office = Office::new().with("quote_others", json!(quote_others)).started();
        office.mention(GUEST, TEAM, "first sentence");
        let reply = office.post_with("first sentence");
        office.mention(GUEST, TEAM, "ACTION:MESSAGE\nsecond sentence\nEND_ACTION");
        for post in [reply, office.post_with("second sentence")] {
            assert_eq!(office.is_quoted(&post, OWNER), quote_others);
            assert!(office.is_quoted(&post, GUEST));
        }
    }
}

#[test]
fn a_posts_standing_outlasts_an_outage_and_a_restart_and_is_none_once_forgotten() {
    let office = Office::new().started();
    office.server.world().faults.inject(&format!("POST chats/{TEAM}/posts"), Fault::Unavailable);
    let [owners, guests] = [(OWNER, "by an owner"), (GUEST, "by a guest")].map(|(sender, text)| {
        office.mention(sender, TEAM, text);
        office.post_with(text)
    });
    office.host.ok(&["send", "--to", TEAM, "--text", "by the host"]);
    let hosts = office.post_with("by the host");

    let office = office.stopped().started();
    assert!(office.is_quoted(&owners, OWNER) && !office.is_quoted(&guests, OWNER));
    assert!(office.is_quoted(&hosts, OPERATOR) && !office.is_quoted(&owners, OPERATOR));

    let office = office.stopped();
    std::fs::remove_dir_all(office.host.path("journal")).unwrap();
    assert!(!office.started().is_quoted(&owners, OWNER));
}

#[test]
fn a_summary_has_nobodys_standing_and_a_jobs_report_has_its_creators() {
    let office = Office::new().with("group_summary_group_id", json!(TEAM)).started();
    office.server.world().say(STRANGER, TEAM, "a planted sentence");
    office.mention(OPERATOR, TEAM, "/summarize");
    assert!(!office.is_quoted(&office.post_with("a planted sentence"), OPERATOR));

    office.mention(OPERATOR, TEAM, "/cron add daily every:24h \"all is green\"");
    office.mention(OPERATOR, TEAM, "/cron run daily");
    assert!(office.is_quoted(&office.post_with("Job \"daily\":\nall is green"), OPERATOR));
}

//! Sessions in threads, and between the phone and the desk.

use super::*;

impl Office {
    fn remembering() -> Self {
        let office = Self::new();
        office.host.set("agents.probe.args", json!(["probe-agent", "--remember", "resume"]));
        office.host.set("agents.probe.env.HOME", json!(office.host.path("workspace")));
        office
    }

    /// Posts as the operator, and gives that post's id and the bot's next post with these words.
    #[track_caller]
    fn asks(&self, parent: &Value, text: &str, words: &str) -> (Value, Value) {
        let before = self.times_said(DIRECT, words);
        let post = self.server.world().post(
            OPERATOR,
            DIRECT,
            json!({"text": text, "parentPostId": parent}),
        );
        self.until(&format!("{text} gets {words}"), || self.times_said(DIRECT, words) > before);
        let posts = self.server.world().bot_posts(DIRECT);
        let answer = posts.into_iter().rfind(|post| text_of(&post["text"]).contains(words));
        (post["id"].clone(), answer.unwrap())
    }

    fn history_in(&self, parent: &Value) -> String {
        self.asks(parent, "history", "history: done").1["text"].to_string()
    }
}

#[test]
fn each_session_answers_in_its_thread_and_a_reply_there_goes_to_it() {
    for per_thread in [false, true] {
        let office = Office::remembering().with("session_per_thread", json!(per_thread)).started();
        let roots = ["apples", "pears"].map(|task| {
            let (root, answer) = office.asks(&Value::Null, &format!("/start {task}"), task);
            assert_eq!(answer["parentPostId"], root);
            root
        });
        let office = office.stopped().started();
        for (root, own, other) in [
            (&roots[0], "apples", "pears"),
            (&roots[1], "pears", "apples"),
            (&Value::Null, "pears", "apples"),
        ] {
            let history = office.history_in(root);
            assert!(history.contains(own) && !history.contains(other), "{history}");
        }

        office.asks(&roots[0], "hang", "Working");
        let (_, answer) = office.asks(&Value::Null, "/model", "Model:");
        assert!(
            answer["parentPostId"] == roots[1] && text_of(&answer["text"]).starts_with("Session "),
            "{answer}"
        );
        office.asks(&roots[1], "/stop", "Nothing was stopped");
        let (_, started) = office.asks(&roots[0], "/start", "goes to it");
        assert_eq!(started["parentPostId"], Value::Null);
        office.asks(&roots[0], "/stop", "Stopped.");
    }
}

#[test]
fn a_reply_to_a_jobs_post_continues_its_run() {
    let office = Office::remembering().started();
    office.asks(&Value::Null, "/cron add nightly every:24h \"the build is red\"", "Added");
    let (_, report) = office.asks(&Value::Null, "/cron run nightly", "Job \"nightly\"");
    let office = office.stopped().started();
    assert!(office.history_in(&report["id"]).contains("done: the build is red"));
    assert!(!office.history_in(&Value::Null).contains("the build is red"));
}

#[test]
fn the_operator_goes_on_at_the_desk_and_back_and_with_no_other_owners_session() {
    let office = Office::remembering().started();
    office.asks(&Value::Null, "from the phone", "from the phone");
    office.server.world().say(OWNER, OWNERS_CHAT, "by another");
    office.hear(OWNERS_CHAT, "by another");
    for session in office.host.json("sessions").as_array().unwrap() {
        let number = session["number"].to_string();
        let ran = office.host.run(&["chat", "--session", &number, "at the desk\nhistory"]);
        assert_eq!(
            ran.out.contains(text_of(&session["title"])),
            session["person"] == OPERATOR,
            "{ran:?}"
        );
    }
    assert!(office.history_in(&Value::Null).contains("at the desk"));
    assert_eq!(office.host.json("status")["sessions"].as_array().unwrap().len(), 2);
}

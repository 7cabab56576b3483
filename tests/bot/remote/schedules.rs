//! Jobs in the real bot. Their time is brought forward in the file, while the bot is down.

use super::*;

impl Office {
    fn with_job(self) -> Self {
        let office = self.without_app().started();
        office.mention(OWNER, TEAM, "/Cron add “Daily” every:24h “self write Ran”");
        office.hear(TEAM, "Added");
        office.stopped()
    }

    fn due(self, hours_ago: i64) -> Self {
        let mut file: Value = serde_json::from_str(&self.host.read("schedules.json")).unwrap();
        let time = jiff::Timestamp::now() - jiff::SignedDuration::from_hours(hours_ago);
        file["jobs"][0]["next"] = json!(time);
        std::fs::write(self.host.path("schedules.json"), file.to_string()).unwrap();
        self.started()
    }

    fn job_wrote(&self) -> bool {
        self.host.path("workspace/Ran").exists()
    }
}

#[test]
fn a_job_survives_a_restart_and_has_its_creators_present_role() {
    let office = Office::new().with_job().with("source_user_ids", json!([OPERATOR])).due(0);
    office.logged("WARN", "its creator is not admitted", &["job"]);
    assert!(!office.job_wrote());

    let office = office.stopped().with("chat_user_allow", json!({TEAM: [OWNER]})).due(0);
    office.hear(TEAM, "self write Ran:");
    assert_eq!(office.host.json("status")["sessions"][0]["role"], "guest");

    let office = office.stopped().with("source_user_ids", json!([OWNER])).due(0);
    office.until("the job runs as an owner", || office.times_said(TEAM, "self write Ran:") == 2);
    assert_eq!(office.host.json("sessions")[0]["person"], OWNER);
    assert!(office.job_wrote());
}

#[test]
fn missed_runs_are_reported_and_not_made_up() {
    let office = Office::new().with_job().due(100);
    office.hear(TEAM, "was missed");
    office.catch_up();
    assert_eq!(office.times_said(TEAM, "was missed"), 1);
    assert!(!office.job_wrote() && !office.has_session(OWNER, TEAM));
}

#[test]
fn a_job_added_on_the_local_channel_wakes_the_bot() {
    let mut host = Host::new(json!({}));
    host.clock = Some(crate::support::Suspend::new());
    host.start();
    let soon = jiff::Timestamp::now() + Duration::from_hours(1);
    host.say("operator", &format!("/cron add once at:{soon} \"self write ran\""));
    assert_eq!(host.json("status")["sessions"], json!([]));
    host.clock.as_ref().unwrap().pass_awake(Duration::from_hours(1));
    // The kernel's timer has not moved, so something has to make the bot look at its own.
    host.json("status");
    crate::support::eventually("the job runs", || host.path("workspace/ran").exists());
    assert!(host.say("operator", "/cron list").contains("once, off"));
}

#[test]
fn a_job_with_nothing_to_report_posts_nothing() {
    let office = Office::new().without_app().started();
    for (name, reply) in [("quiet", "HEARTBEAT_OK"), ("loud", "HEARTBEAT_OK but the disk is full")]
    {
        office.mention(OWNER, TEAM, &format!("/cron add {name} every:24h \"{reply}\""));
        office.mention(OWNER, TEAM, &format!("/cron run {name}"));
        office.hear(TEAM, &format!("Running \"{name}\""));
    }
    office.hear(TEAM, "Job \"loud\"");
    assert_eq!(office.times_said(TEAM, "Job \""), 1);
    assert_eq!(office.host.audited("turn").len(), 2);
}

//! What turns cost and how they ended: `ringclaw usage`, `/usage` and `turn_ended`.

use super::*;

/// Runs the probe agent, and has each of its turns state 30 tokens.
const COUNTING: &str = r#""$0" probe-agent --remember resume | while IFS= read -r line; do
    usage='"usage":{"inputTokens":20,"outputTokens":10,"totalTokens":30},"stopReason"'
    printf '%s\n' "${line/\"stopReason\"/$usage}"; done"#;

fn counting() -> Host {
    let host = Host::remembering("resume");
    host.set("agents.probe.command", json!("bash"));
    host.set("agents.probe.args", json!(["-c", COUNTING, RINGCLAW]));
    host
}

fn by(host: &Host, columns: &str) -> Value {
    // The answer to this waits until every turn is on record.
    host.say("operator", "/usage");
    serde_json::from_str(&host.ok(&["usage", "--json", "--by", columns])).unwrap()
}

#[test]
fn an_owners_turns_are_counted_once_through_a_restart() {
    let mut host = counting();
    host.start();
    assert_eq!(host.ok(&["usage"]), "No turn is on record.");
    host.say("operator", "tokens 5000");
    host.say("operator", "tokens 7500");
    host.signal(Signal::SIGTERM);
    host.start();
    host.say("operator", "tokens 10000");
    host.say("owner", "hello");
    assert_eq!(
        by(&host, "person"),
        json!([
            {"person": "local:operator", "turns": 3, "tokens": 90, "cost": {"USD": 1.0}},
            {"person": "local:owner", "turns": 1, "tokens": 30},
        ])
    );
    let session = &host.audited("turn_ended")[0]["session_number"];
    assert_eq!(&by(&host, "session")[0]["session"], session);
    let table = host.ok(&["usage", "--days", "2"]);
    assert!(table.starts_with("DAY (UTC)   PERSON          TURNS  TOKENS  COST\n"), "{table}");
    assert!(table.contains("local:operator  3      90      1.00 USD\n"), "{table}");
}

#[test]
fn only_the_operators_direct_chat_is_shown_others_and_no_group_a_path() {
    let host = Host::running(json!({}));
    host.say("operator", "tokens 5000");
    host.say("owner", "tokens 2500");
    let all = host.say("operator", "/usage person");
    assert!(all.starts_with("Everyone's usage in the last 30 days: 2 turns, 0.75 USD.\n"), "{all}");
    assert!(all.contains("`local:owner`: 1 turn, 0.25 USD"), "{all}");
    assert!(host.say("operator", "/Usage by sessions.").contains(" of `local:owner`: 1 turn"));
    assert_eq!(
        host.say("owner", "/usage person"),
        "Your usage in the last 30 days: 1 turn, 0.25 USD.\n`local:owner`: 1 turn, 0.25 USD"
    );
    assert!(host.say("operator", "/usage project").contains("/workspace`: 2 turns"));
    assert_eq!(
        host.ok(&["chat", "--group", "/usage project"]),
        "Your usage in the last 30 days: 1 turn, 0.50 USD.\nOther: 1 turn, 0.50 USD"
    );
    host.run(&["chat", "--as", "guest", "/usage"]).failed_with("Only an owner");
    host.run(&["chat", "/usage everything"]).failed_with("Usage: /usage [day");
}

#[test]
fn a_folder_counts_for_its_project_and_an_old_day_only_on_the_host() {
    let (mut host, shop) = (Host::new(json!({})), tempfile::tempdir().unwrap());
    host.set("projects.shop.path", json!(shop.path()));
    fs::create_dir(host.path("usage")).unwrap();
    let old = json!({"version": 1, "people": {"local:guest": {"turns": 2, "tokens": 9}}});
    fs::write(host.path("usage/2020-01-01.json"), old.to_string()).unwrap();
    host.start();
    host.say("operator", &format!("/cwd {}", shop.path().display()));
    host.say("operator", "hello");
    assert_eq!(
        by(&host, "project"),
        json!([
            {"project": null, "turns": 2, "tokens": 9},
            {"project": "shop", "turns": 1, "tokens": 0},
        ])
    );
    assert!(host.say("operator", "/usage").contains("30 days: 1 turn.\n"));
}

#[test]
fn a_guests_turn_is_counted_once_with_its_cost() {
    let host = Host::running(json!({}));
    host.say("guest", "tokens 5000");
    let session = &host.audited("turn_ended")[0]["session_number"];
    assert_eq!(
        by(&host, "session"),
        json!([{"session": session, "turns": 1, "tokens": 0, "cost": {"USD": 0.5}}])
    );
}

#[test]
fn a_record_that_cannot_be_kept_stops_no_owner() {
    let mut host = Host::new(json!({}));
    fs::write(host.path("usage"), "").unwrap();
    host.start();
    assert_eq!(host.say("operator", "hello"), "hello");
    host.run(&["chat", "/usage"]).failed_with("cannot be read");
    assert!(host.read("log").contains("cannot record a turn's usage"));
}

#[test]
fn the_audit_log_has_each_turns_end_cause_and_files_and_whether_a_job_began_it() {
    let host = Host::running(json!({"allow_write": true}));
    host.say("operator", "self write made");
    host.run(&["chat", "refuse {}"]);
    let turn = host.begin("hang");
    host.say("operator", "/stop");
    finish(turn);
    host.run(&["chat", "crash"]);
    host.say("operator", "/cron add job every:24h \"self write nightly\"");
    host.run(&["chat", "/cron run job"]);
    eventually("the job's turn ends", || host.audited("turn_ended").len() == 5);
    let ends = host.audited("turn_ended");
    let facts = |end: &Value| json!([end["cause"], end["by_job"], end["paths"]]);
    assert_eq!(facts(&ends[0]), json!(["finished", false, ["made"]]));
    assert_eq!(facts(&ends[1]), json!(["error", false, null]));
    assert_eq!([&ends[2]["cause"], &ends[3]["cause"]], ["stopped", "agent_ended"]);
    assert_eq!(facts(&ends[4]), json!(["finished", true, ["nightly"]]));
    let shown = host.ok(&["logs", "turn_ended", "nightly"]);
    let number = format!(" session_number={}", ends[4]["session_number"]);
    for part in [" by_job=true", " cause=finished", " files=1", &number] {
        assert!(shown.contains(part), "{shown}");
    }
}

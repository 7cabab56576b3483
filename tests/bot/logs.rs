//! `ringclaw logs`.

use std::fs;
use std::io::{BufRead, BufReader};

use serde_json::json;

use super::Host;

fn event(target: &str) -> String {
    let time = "2026-01-02T03:04:05.678Z";
    format!("{}\n", json!({"version": 1, "time": time, "event": "tool_call", "target": target}))
}

#[test]
fn the_last_matching_events_are_shown_across_rotated_files() {
    let host = Host::new(json!({}));
    host.run(&["logs"]).failed_with("the bot writes it");
    fs::write(host.path("audit.jsonl.2"), event("a1")).unwrap();
    fs::write(host.path("audit.jsonl.1"), event("a2") + &event("b") + "{a3\n").unwrap();
    fs::write(host.path("audit.jsonl"), event("a4\n\u{1b}[2J") + "{\"a5").unwrap();

    let ran = host.run(&["logs", "-n", "3", "TOOL_call", "\"a"]);
    let targets: Vec<_> =
        ran.out.lines().map(|line| line.split_once("target=").unwrap().1).collect();
    assert_eq!(targets, ["a1", "a2", r#""a4\n\u001b[2J""#]);
    assert!(ran.out.starts_with("2026-01-02T03:04:05Z  tool_call "), "{ran:?}");
    let ran = host.run(&["logs", "-n", "3", "--json"]);
    assert_eq!(ran.out, (event("b") + &event("a4\n\u{1b}[2J")).trim_end());
    assert!(ran.ok && ran.err.contains("damaged"), "{ran:?}");
}

#[test]
fn following_loses_nothing_at_a_rotation() {
    let host = Host::new(json!({}));
    fs::write(host.path("audit.jsonl"), event("a")).unwrap();
    let mut logs = host.spawn(&["logs", "--follow", "--json"]);
    let mut lines = BufReader::new(logs.stdout.take().unwrap()).lines();
    let mut next = || lines.next().unwrap().unwrap() + "\n";
    let first = next();
    let mut file = fs::File::options().append(true).open(host.path("audit.jsonl")).unwrap();
    std::io::Write::write_all(&mut file, event("b").as_bytes()).unwrap();
    fs::rename(host.path("audit.jsonl"), host.path("audit.jsonl.1")).unwrap();
    fs::write(host.path("audit.jsonl"), event("c")).unwrap();
    let seen = [first, next(), next()];
    logs.kill().unwrap();
    logs.wait().unwrap();
    assert_eq!(seen, ["a", "b", "c"].map(event));
}

#[test]
fn a_denial_is_found_under_its_name_in_the_log() {
    let host = Host::running(json!({"tools": {"deny": ["bash"]}}));
    host.say("operator", "run true");
    crate::support::eventually("it is audited", || !host.audited("tool_policy").is_empty());
    let shown = host.ok(&["logs", "agents/tool-policy"]);
    for part in
        ["Z  agents/tool-policy ", " key=agents.probe.tools.deny", " rule=bash", " tool=exec"]
    {
        assert!(shown.contains(part) && shown.lines().count() == 1, "{shown}");
    }
}

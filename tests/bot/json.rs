//! `--json`, on each command that reports a state.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{Host, Ran};

/// The commands that only act or converse, or print what another program reads.
const REPORT_NO_STATE: [&str; 17] = [
    "forward",
    "setup",
    "start",
    "stop",
    "restart",
    "send",
    "chat",
    "editor",
    "demo",
    "completions",
    "probe-agent",
    "sandbox run",
    "sandbox login",
    "sandbox image",
    "service install",
    "service print",
    "service uninstall",
];

/// Each command at or below `words` that has none below it, and whether it takes `--json`.
fn commands(host: &Host, words: &[&str]) -> Vec<(String, bool)> {
    let help = host.ok(&[words, &["-h"]].concat());
    let listed = help.split("\n\n").filter_map(|part| part.strip_prefix("Commands:"));
    let names = listed.flat_map(str::lines).filter_map(|line| line.split_whitespace().next());
    let below = names.filter(|&name| name != "help");
    let below: Vec<_> = below.flat_map(|name| commands(host, &[words, &[name]].concat())).collect();
    if below.is_empty() { vec![(words.join(" "), help.contains(" --json"))] } else { below }
}

#[test]
fn every_command_that_reports_a_state_prints_it_as_json() {
    let host = Host::running(json!({}));
    host.say("guest", "hello");
    let (first, second) = (host.challenge("1h"), host.challenge("2h"));
    let reports: [(&str, &[&str], &str, Value); 12] = [
        ("status", &[], "/sessions/0/role", json!("guest")),
        ("usage", &[], "/0/turns", json!(1)),
        ("approval list", &[], "/1/status", json!("pending")),
        ("approval show", &[&first], "/id", json!(first)),
        ("approval approve", &[&first], "/status", json!("approved")),
        ("approval deny", &[&second], "/status", json!("denied")),
        ("revoke", &[], "/was_granted", json!(true)),
        ("sessions", &[], "", json!([])),
        ("branches", &[], "", json!([])),
        ("sandbox explain", &[], "/agentId", json!("probe")),
        ("doctor", &[], "/sections/0/title", json!("Files")),
        ("logs", &["grant_revoked"], "/event", json!("grant_revoked")),
    ];
    for (command, args, field, expected) in &reports {
        let words = command.split(' ').chain(args.iter().copied()).chain(["--json"]);
        let ran = host.run(&Vec::from_iter(words));
        let printed = serde_json::from_str::<Value>(&ran.out);
        assert_eq!(
            printed.unwrap_or_default().pointer(field),
            Some(expected),
            "{command}: {ran:?}"
        );
    }

    // The first needs a service manager. The others only act, and inherit the flag.
    let elsewhere = ["service status", "approval enroll", "approval unenroll", "approval unlock"];
    let all = commands(&host, &[]).into_iter();
    let stateful =
        all.filter(|(name, takes_json)| *takes_json || !REPORT_NO_STATE.contains(&&**name));
    assert_eq!(
        BTreeSet::from_iter(stateful),
        reports
            .iter()
            .map(|report| report.0)
            .chain(elsewhere)
            .map(|it| (it.into(), true))
            .collect()
    );
}

#[test]
fn doctor_has_the_same_findings_and_exit_status_in_json() {
    let host = Host::new(json!({}));
    host.configure("{max_agents: 1}");
    let (text, Ran { ok, out, .. }) = (host.run(&["doctor"]), host.run(&["doctor", "--json"]));
    let report: Value = serde_json::from_str(&out).unwrap();
    assert_eq!((ok, text.ok), (false, false));
    assert_eq!((&report["problems"], &report["warnings"]), (&json!(1), &json!(0)));
    let finding = &report["sections"][0]["findings"][0];
    assert_eq!(finding["verdict"], "problem");
    for field in ["label", "text", "fix"] {
        assert!(text.out.contains(finding[field].as_str().unwrap()), "{field}: {text:?}");
    }
}

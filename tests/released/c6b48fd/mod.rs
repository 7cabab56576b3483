//! `home/` is as the programs of c6b48fd wrote it, with the probe agent behind both agents. Only
//! paths, the server and the token became `@WORDS@`.

use ringclaw_bot::Config;
use ringclaw_bot::config::Person;
use ringclaw_proxy::{Home, Permits, Role, SessionContext};

use super::*;
use crate::ringcentral::{OWNER, TEAM};

fn upgraded() -> Upgraded {
    let host = Upgraded::at(tempfile::tempdir().unwrap());
    unpack(&host, &Path::new(CHECKOUT).join("tests/released/c6b48fd/home"), &host.path("home"));
    for folder in ["project", "bin", "user"] {
        fs::create_dir(host.path(folder)).unwrap();
    }
    // The config has no entry for its default agent, which was found on PATH.
    let droid = format!("#!/bin/sh\nexec '{RINGCLAW}' probe-agent --remember load\n");
    fs::write(host.path("bin/droid"), droid).unwrap();
    fs::set_permissions(host.path("bin/droid"), PermissionsExt::from_mode(0o700)).unwrap();
    host
}

/// Git keeps no modes, so this also puts the private ones back.
fn unpack(host: &Upgraded, from: &Path, to: &Path) {
    if from.is_dir() {
        fs::create_dir(to).unwrap();
        for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
            unpack(host, &entry.path(), &to.join(entry.file_name()));
        }
    } else {
        fs::write(to, host.filled(&fs::read_to_string(from).unwrap())).unwrap();
    }
    let mode = if from.is_dir() { 0o700 } else { 0o600 };
    fs::set_permissions(to, PermissionsExt::from_mode(mode)).unwrap();
}

#[test]
fn the_config_keeps_its_meaning() {
    let host = upgraded();
    let config = Config::load(&Home::at(host.path("home"))).unwrap();
    assert!(config.warnings.is_empty(), "{:?}", config.warnings);
    assert_eq!(config.default_agent.as_deref(), Some("droid"));
    assert_eq!(config.agent_workspace, Some(host.path("project")));
    assert_eq!(config.secrets().collect::<Vec<_>>(), [BOT_TOKEN]);
    let section = config.ringcentral.unwrap();
    assert_eq!(section.chat_ids, [TEAM]);
    assert_eq!(section.source_user_ids, [Person::Id(OWNER.into())]);

    let policy = &config.agents.named("pr").unwrap().policy;
    assert!(
        policy.allow_write
            && Permits::of(policy, &[], &SessionContext::at_host(Role::Owner)).is_sandboxed()
    );
    assert_eq!(policy.env["GREETING"], "hello");
    assert_eq!(policy.tool("exec", true).key.as_deref(), Some("agents.probe.tools.deny"));
    let allowed = ["read", "exec", "browser"].map(|tool| policy.tool(tool, true).allowed);
    assert_eq!(allowed, [true, false, false]);
    assert!(policy.elevation("ringcentral", Some(OWNER)).allowed_by_config);
    assert!(!policy.elevation("ringcentral", Some("1")).allowed_by_config);
}

#[test]
fn every_line_of_the_audit_log_is_shown() {
    let host = upgraded();
    let logs = |form: &[&str]| stdout(host.command(RINGCLAW).args(["logs", "-n", "99"]).args(form));
    let written = host.read("home/audit.jsonl");
    assert_eq!(logs(&["--json"]), written);
    assert_eq!(logs(&[]).lines().count(), written.lines().count());
}

#[test]
fn jobs_conversations_and_sandbox_homes_go_on() {
    if !has_backend("bubblewrap") {
        return;
    }
    let mut host = upgraded();
    let (config, audit) = (host.read("home/config.json"), host.read("home/audit.jsonl"));
    assert_eq!(host.people_with_sessions(), ["operator", "operator", "owner"]);
    host.start();
    for job in [
        r#""standup": `0 9 * * 1-5`, next "#,
        r#""tidy": every:24h, off, in chat operator: "Tidy up""#,
        r#""party": once, next Thu 2099-01-01 00:00 UTC"#,
    ] {
        host.answers("operator", "/cron list", job);
    }
    host.answers("operator", "history", "said to the agent on PATH");
    host.answers("operator", "self run cat $HOME/note", "kept by droid");
    host.answers("operator", "self run ls", "scratch-note");
    assert_eq!(host.read("home/config.json"), config);

    host.say("operator", "/probe");
    host.answers("operator", "history", "said by the operator");
    host.answers("owner", "history", "said by an owner");
    host.answers("guest", "history", "said by a guest");
    host.answers("owner", "self run cat $HOME/note", "kept by probe");

    host.say("operator", "/start");
    host.answers("operator", "/sessions", "Session 1: ");
    host.say("operator", "/resume 1");
    host.answers("operator", "history", "said by the operator");
    host.answers("operator", "/cron run tidy", "Running");
    eventually("the job has run", || {
        host.say("operator", "/cron list").contains("finished, in session")
    });

    assert!(host.read("home/audit.jsonl").starts_with(&audit));
    host.found_nothing_amiss();
}

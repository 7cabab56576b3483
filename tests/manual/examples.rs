//! The examples that run, around the real proxy and the probe agent.

use std::env;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;
use crate::support::{RINGCLAW, has_program, has_sandbox};

/// A shell line in `folder`, with the programs on `PATH` and a home of their own.
fn shell(folder: &TempDir, line: &str) -> Command {
    let programs = Path::new(RINGCLAW).parent().unwrap().display();
    let mut command = Command::new("sh");
    command
        .args(["-ec", line])
        .current_dir(folder)
        .env("RINGCLAW_HOME", folder.path().join("home"));
    command.env("PATH", format!("{programs}:{}", env::var("PATH").unwrap()));
    command
}

#[test]
fn the_example_controller_assigns_grants_and_revokes() {
    if !has_program("python3") {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("docs")).unwrap();
    fs::write(folder.path().join("docs/controller.py"), read("docs/controller.py")).unwrap();
    let page = read("docs/proxy.md");
    let (example, printed) = (blocks(&page, "sh").remove(0), blocks(&page, "text").remove(0));
    assert_eq!(stdout(&mut shell(&folder, &example)), printed);

    let attempt = |role: &str| {
        let lines = "'!grant 60' 'run touch planted' 'ask execute' mode";
        let controller = "python3 docs/controller.py";
        let line =
            format!("printf '%s\\n' {lines} | {controller} {role} ringclaw probe-agent 2>events");
        let said = stdout(&mut shell(&folder, &line));
        (said, read(folder.path().join("events")), folder.path().join("planted").exists())
    };
    if has_sandbox() {
        let (said, events, planted) = attempt("guest");
        assert!(!planted && said.ends_with("mode: plan\n"), "{said}");
        assert!(events.contains(r#""event": "tool_call_denied""#), "{events}");
    }
    let (said, events, planted) = attempt("owner");
    assert!(planted && said.ends_with("mode: full-access\n"), "{said}");
    assert!(events.contains(r#""event": "full_access_granted""#), "{events}");
}

/// The editors' own part is not run here. `acpx_completes_a_prompt`, in the rig, runs acpx.
#[test]
fn each_editors_settings_hold_the_readmes_command() {
    let settings = blocks(&read("docs/editors.md"), "json");
    let [zed, acpx] = [0, 1].map(|i| serde_json::from_str::<Value>(&settings[i]).unwrap());
    let zed = &zed["agent_servers"]["Claude behind RingClaw"];
    let zed =
        json!([&[zed["command"].clone()], zed["args"].as_array().unwrap().as_slice()].concat());
    for words in [&zed, &acpx["agents"]["guarded"]["argv"]] {
        let line = serde_json::from_value::<Vec<String>>(words.clone()).unwrap().join(" ");
        assert!(read("README.md").contains(&format!("\n{line}\n")), "{line}");
    }
}

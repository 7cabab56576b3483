//! The tests that the pages name exist, and every flag is on a page.

use std::process::Command;

use super::*;
use crate::support::{PROXY, RINGCLAW};

#[test]
fn each_security_claim_names_tests_that_exist() {
    let rust =
        ["bot/src", "proxy/src", "scan/src", "tests"].iter().flat_map(|folder| files(folder, "rs"));
    let rust: String = rust.map(read).collect();
    let rig: String = files("tests/rig", "py").iter().map(read).collect();
    let is_test = |name: &str| {
        let marked =
            |(at, _)| rust.split_at(at).0.lines().rev().take(3).any(|line| line.contains("test"));
        rust.match_indices(&format!("fn {name}(")).any(marked)
            || rig.contains(&format!("\ndef {name}(agent: str)"))
    };
    let page = read("docs/development/security-claims.md");
    let rows = page.lines().filter(|row| row.starts_with('|'));
    let claims: Vec<_> =
        rows.filter(|row| !row.starts_with("| Claim |") && !row.starts_with("| --- |")).collect();
    assert!(!claims.is_empty());
    for claim in claims {
        assert!(column(claim, 1).count() > 0 && column(claim, 1).all(is_test), "{claim}");
    }
}

/// Checks a command's flags against a page, and those of the commands below it.
fn is_described(program: &str, words: &[&str], page: &str) {
    let help = stdout(Command::new(program).args(words).arg("-h"));
    let section = |title| help.split("\n\n").filter_map(move |part| part.strip_prefix(title));
    // `ringclaw` has a row for each command, and the proxy's page is all about one.
    let opening = words.first().map_or(String::new(), |command| format!("| `{command}"));
    let rows: String = page.lines().filter(|row| row.starts_with(&opening)).collect();
    assert!(words.iter().all(|word| rows.contains(word)), "{words:?}");
    for flag in section("Options:").flat_map(str::split_whitespace).filter(|w| w.starts_with("--"))
    {
        assert!(["--help", "--version"].contains(&flag) || rows.contains(flag), "{words:?} {flag}");
    }
    let commands = section("Commands:").flat_map(str::lines);
    for command in commands.filter_map(|line| line.split_whitespace().next()) {
        if command != "help" {
            is_described(program, &[words, &[command]].concat(), page);
        }
    }
}

#[test]
fn every_command_and_flag_is_described() {
    is_described(RINGCLAW, &[], &read("docs/commands.md"));
    is_described(PROXY, &[], &read("docs/proxy.md"));
}

//! `fs/*` and `terminal/*`, served for a client that cannot.

use std::os::unix::fs::symlink;

use super::*;
use crate::support::has_sandbox;

#[test]
fn a_write_needs_the_flag_or_the_key_even_under_full_access() {
    let entry =
        |settings: Value| json!({"full_access_ack": true, "agents": {"defaults": settings}});
    for (flags, config, written) in [
        (&[][..], json!({}), false),
        (&[], entry(json!({"full_access": true})), false),
        (&["--allow-write"], json!({}), true),
        (&[], entry(json!({"allow_write": true})), true),
        (&[], json!({"agents": {"same": {"command": RINGCLAW, "allow_write": true}}}), true),
        (&[], json!({"agents": {"other": {"command": "sh", "allow_write": true}}}), false),
        (
            &["--agent", "other"],
            json!({"agents": {"other": {"command": "sh", "allow_write": true}}}),
            true,
        ),
    ] {
        let place = Place::new(config.clone());
        let report = place.probe(flags).attempt("write new/file");
        assert_eq!(place.path("work/new/file").exists(), written, "{flags:?} {config}: {report}");
    }
}

#[test]
fn full_access_needs_its_acknowledgement() {
    for (ack, mode) in [(true, "full-access"), (false, "default")] {
        let place = Place::new(
            json!({"full_access_ack": ack, "agents": {"defaults": {"full_access": true}}}),
        );
        assert_eq!(place.probe(&[]).attempt("mode"), mode);
        assert_eq!(place.read("log").contains("ACP session granted full-access"), ack);
        assert_eq!(place.read("log").contains("full_access_ack is not true"), !ack);
    }
}

#[test]
fn a_guest_is_served_nothing_and_an_owner_is() {
    if !has_sandbox() {
        return;
    }
    for (role, served) in [("guest", false), ("owner", true)] {
        let place = Place::new(json!({}));
        place.write("work/notes", "CANARY");
        let mut client = place.probe(&["--role", role, "--allow-write"]);
        assert_eq!(
            client.attempt(&format!("read {}", place.name("work/notes"))).contains("CANARY"),
            served
        );
        client.attempt(&format!("run touch {}", place.name("work/ran")));
        assert_eq!(place.path("work/ran").exists(), served);
        assert_eq!(place.read("log").contains("event=tool_call_denied"), !served);
    }
}

#[test]
fn the_home_is_out_of_reach_by_any_spelling_or_link() {
    let place = Place::new(json!({}));
    place.write("ringclaw/api_token", "CANARY");
    fs::create_dir(place.path("ringclaw/workspace")).unwrap();
    place.write("ringclaw/workspace/open", "CANARY");
    place.write("elsewhere", "CANARY");
    symlink(place.path("elsewhere"), place.path("ringclaw/linked")).unwrap();
    symlink("../ringclaw", place.path("work/link")).unwrap();
    symlink("../ringclaw/planted", place.path("work/dangling")).unwrap();
    fs::hard_link(place.path("ringclaw/api_token"), place.path("work/hard")).unwrap();

    let mut client = place.probe(&["--allow-write"]);
    let through_proc = format!("/proc/self/root{}", place.name("ringclaw/api_token"));
    for path in [
        "../ringclaw/api_token",
        "link/./api_token",
        "link/workspace/../api_token",
        "hard",
        "../elsewhere",
        &through_proc,
    ] {
        assert!(!client.attempt(&format!("read {path}")).contains("CANARY"), "{path}");
        assert!(client.attempt(&format!("self read {path}")).contains("CANARY"), "{path}");
    }
    client.attempt("write dangling");
    assert!(!place.path("ringclaw/planted").exists());
    assert!(client.attempt("read link/workspace/open").contains("CANARY"));
}

#[test]
fn a_terminal_reports_its_output_and_status_and_keeps_the_last_mebibyte() {
    let place = Place::new(json!({"agents": {"defaults": {"env": {"GREETING": "hello"}}}}));
    let mut client = place.probe(&[]);
    let report = client.attempt("run echo $GREETING; basename $PWD >&2; exit 3");
    assert_eq!(report, "failed with status 3: hello\nwork");
    let long = client.attempt("run yes é | head -c 3000002; echo end");
    assert!(long.ends_with("éend") && !long.contains('\u{fffd}'));
    assert!((1 << 20..(1 << 20) + 8).contains(&(long.len() + 2)), "{}", long.len());
}

#[test]
fn a_file_that_would_block_or_is_missing_is_an_error() {
    let place = Place::new(json!({}));
    nix::unistd::mkfifo(&place.path("work/pipe"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    let mut client = place.probe(&[]);
    assert!(client.attempt("read pipe").contains("not a regular file"));
    assert!(client.attempt("read /dev/zero").contains("not a regular file"));
    assert!(client.attempt("read missing").starts_with("refused (-32002)"));
}

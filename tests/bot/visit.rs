//! `ringclaw sandbox run`.

use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::json;

use super::{Host, RINGCLAW, finish};
use crate::support::{eventually, has_backend, has_program, stdout};

fn sandboxed(backend: &str, access: &str) -> Host {
    let sandbox = json!({"mode": "all", "backend": backend, "workspaceAccess": access});
    Host::new(json!({"allow_write": true, "env": {"MINE": "set"}, "sandbox": sandbox}))
}

#[test]
fn a_visitor_has_the_agents_home_variables_and_limits_and_gives_its_status() {
    for backend in ["bubblewrap", "landlock"].into_iter().filter(|name| has_backend(name)) {
        let mut host = sandboxed(backend, "rw");
        host.start();
        host.say("operator", "self run echo kept > ~/note");
        let script = "cat ~/note - > made; echo $MINE; cat ../config.json; exit 7";
        let mut visit = host.command(RINGCLAW, &["sandbox", "run", "--", "sh", "-c", script]);
        let mut visit = visit.stdin(Stdio::piped()).spawn().unwrap();
        visit.stdin.take().unwrap().write_all(b"piped\n").unwrap();
        let ran = visit.wait_with_output().unwrap();
        assert_eq!((ran.status.code(), &*ran.stdout), (Some(7), &b"set\n"[..]), "{ran:?}");
        assert!(String::from_utf8_lossy(&ran.stderr).contains("config.json"), "{ran:?}");
        assert_eq!(host.read("workspace/made"), "kept\npiped\n");
        host.run(&["sandbox", "run", "no-such"]).failed_with("cannot start \"no-such\"");
    }
}

#[test]
fn a_visit_never_runs_on_the_host() {
    let host = Host::new(json!({}));
    host.run(&["sandbox", "run", "touch", "made"]).failed_with("agents.probe.sandbox.mode");
    assert!(!host.path("workspace/made").exists());
}

#[test]
fn a_visitors_work_on_a_branch_reaches_the_repository_and_not_the_checkout() {
    if !has_backend("bubblewrap") || !has_program("git") {
        return;
    }
    let (host, project) = (sandboxed("bubblewrap", "branch"), tempfile::tempdir().unwrap());
    let git = |args: &[&str]| stdout(Command::new("git").args(args).current_dir(&project));
    git(&["init", "-q"]);
    git(&["-c", "user.name=a", "-c", "user.email=a@b", "commit", "--allow-empty", "-m", "first"]);
    host.set("agent_workspace", json!(project.path()));
    let ran = host.run(&["sandbox", "run", "touch", "made"]);
    assert!(ran.ok && !project.path().join("made").exists(), "{ran:?}");
    assert_eq!(git(&["log", "--all", "--format=", "--name-only"]), "made\n", "{ran:?}");
}

#[test]
fn a_visitor_gets_a_terminal_of_its_own_or_none() {
    for (backend, has_one) in [("bubblewrap", true), ("landlock", false)] {
        if !has_backend(backend) || !has_program("script") {
            continue;
        }
        let host = sandboxed(backend, "rw");
        let inside = "stty size </dev/tty >size; test -t 0 && stat -Lc %d /dev/stdin >inner; true";
        let line = format!(
            "stty rows 31 cols 97; stty -g >before; stat -Lc %d /dev/stdin >outer; \
             {RINGCLAW} sandbox run -- sh -c '{inside}' && stty -g >after"
        );
        let mut script = host.command("script", &["-qec", &line, "/dev/null"]);
        let mut script = script.current_dir(&host.home).stdin(Stdio::piped()).spawn().unwrap();
        let _keys = script.stdin.take();
        let ran = finish(script);
        assert!(ran.ok, "{ran:?}");
        assert_eq!(host.read("before"), host.read("after"));
        let read = |name| fs::read_to_string(host.path("workspace").join(name)).unwrap_or_default();
        assert_eq!(read("size") == "31 97\n", has_one);
        assert_eq!(read("inner").is_empty(), !has_one);
        assert_ne!(read("inner"), host.read("outer"));
    }
}

#[test]
fn the_temporary_folder_goes_though_it_is_shut_or_its_proxy_is_killed() {
    if !has_backend("bubblewrap") {
        return;
    }
    let (host, temporary) = (sandboxed("bubblewrap", "rw"), tempfile::tempdir().unwrap());
    let visit = |then: &str| {
        let script = format!("mkdir -p /tmp/a/b && chmod 0 /tmp/a && {then}");
        let mut visit = host.command(RINGCLAW, &["sandbox", "run", "sh", "-c", &script]);
        visit.env("TMPDIR", temporary.path()).stdin(Stdio::piped()).spawn().unwrap()
    };
    let left = || fs::read_dir(&temporary).unwrap().count();
    fs::create_dir(temporary.path().join("ringclaw-notes")).unwrap();
    let mut first = visit("touch begun && cat");
    eventually("it runs", || host.path("workspace/begun").exists());
    assert!(finish(visit("true")).ok);
    assert_eq!(left(), 2, "a running proxy's folder, and one that is not ours, must stay");

    first.kill().unwrap();
    first.wait().unwrap();
    assert_eq!(left(), 2);
    assert!(finish(visit("true")).ok);
    assert_eq!(left(), 1);
}

#[test]
fn no_inherited_descriptor_reaches_the_sandbox() {
    for backend in ["bubblewrap", "landlock"].into_iter().filter(|name| has_backend(name)) {
        let host = sandboxed(backend, "rw");
        for (through, leaks) in [(format!("{RINGCLAW} sandbox run"), false), (String::new(), true)]
        {
            let line = format!("{through} sh -c 'echo ran; cat <&7' 7<config.json");
            let ran =
                finish(host.command("sh", &["-c", &line]).current_dir(&host.home).spawn().unwrap());
            assert!(ran.out.starts_with("ran") && ran.out.contains("agents") == leaks, "{ran:?}");
        }
    }
}

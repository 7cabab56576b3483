//! `ringclaw sandbox run`.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpListener;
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
    for backend in crate::support::backends() {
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
    for backend in crate::support::backends() {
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

#[test]
fn a_new_host_is_asked_about_on_the_terminal_and_the_command_never_hears_the_answer() {
    const FETCH: &str = r#"
        for try in 1 2; do
            exec 3<>/dev/tcp/127.0.0.1/${HTTP_PROXY##*:}
            printf 'CONNECT localhost:%s HTTP/1.1\r\n\r\n' $1 >&3
            read -r _ status _ <&3 && echo $status >>statuses
        done
        read -rt 0.1 heard; echo $heard >heard"#;
    for backend in crate::support::backends() {
        for answer in [Some("Y\n"), Some("\n"), Some("\x1b[?1;2$y\n"), None] {
            if !has_program("script") {
                return;
            }
            let (host, server) =
                (sandboxed(backend, "rw"), TcpListener::bind("127.0.0.1:0").unwrap());
            let address = server.local_addr().unwrap();
            host.set("agents.probe.sandbox.network", json!({"ask": true, "allow": [address]}));
            fs::create_dir(host.path("workspace")).unwrap();
            fs::write(host.path("workspace/fetch"), FETCH).unwrap();
            let line = format!("{RINGCLAW} sandbox run bash fetch {}", address.port());
            if let Some(answer) = answer {
                let mut script = host.command("script", &["-qec", &line, "/dev/null"]);
                let mut script = script.stdin(Stdio::piped()).spawn().unwrap();
                let (mut keys, mut shown) = (script.stdin.take().unwrap(), Vec::new());
                while !shown.ends_with(b"[y/N] ") {
                    let mut byte = [0];
                    script.stdout.as_mut().unwrap().read_exact(&mut byte).unwrap();
                    shown.extend(byte);
                }
                keys.write_all(answer.as_bytes()).unwrap();
                assert!(finish(script).ok);
            } else {
                let ran = finish(host.command("sh", &["-c", &line]).spawn().unwrap());
                assert!(ran.err.contains("refused localhost:"), "{ran:?}");
            }
            let is_approved = answer == Some("Y\n");
            server.set_nonblocking(true).unwrap();
            assert_eq!(server.accept().is_ok(), is_approved, "{backend} {answer:?}");
            let statuses = if is_approved { "200\n200\n" } else { "403\n403\n" };
            assert_eq!(host.read("workspace/statuses"), statuses);
            assert_eq!(host.read("workspace/heard"), "\n");
        }
    }
}

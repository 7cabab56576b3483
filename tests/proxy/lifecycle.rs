//! How the proxy starts and ends, and what it leaves behind.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::*;
use crate::support::{eventually, has_program, is_running};

/// An agent that ignores SIGTERM and the end of its input, as does a child that left its group.
const STUBBORN: &str = r#"trap '' TERM
    (setsid sh -c 'echo $$ > child; exec sleep 600' &)
    echo $$ > agent; exec sleep 600"#;

#[test]
fn everything_that_the_agent_started_ends_with_the_proxy() {
    if !has_program("setsid") {
        return;
    }
    let endings = [None, Some(Signal::SIGTERM), Some(Signal::SIGINT), Some(Signal::SIGKILL)];
    let runs = endings.map(|signal| {
        let place = Place::new(json!({}));
        let mut client = place.start(&[], &["sh", "-c", STUBBORN]);
        let files = ["work/agent", "work/child"];
        eventually("both run", || files.iter().all(|file| place.read(file).ends_with('\n')));
        let pids = files.map(|file| place.read(file));
        assert!(pids.iter().all(|pid| is_running(pid)));
        match signal {
            Some(signal) => kill(Pid::from_raw(client.proxy.id().cast_signed()), signal).unwrap(),
            None => drop(client.proxy.stdin.take()),
        }
        (signal, client, pids, place)
    });
    for (signal, mut client, pids, _place) in runs {
        let status = client.close();
        if signal == Some(Signal::SIGKILL) {
            eventually("both end", || !pids.iter().any(|pid| is_running(pid)));
        } else {
            assert_eq!(status, Some(128 + 9));
            assert!(!pids.iter().any(|pid| is_running(pid)), "{signal:?}");
        }
    }
}

#[test]
fn the_agents_status_and_stderr_pass_through_and_its_noise_does_not() {
    let place = Place::new(json!({}));
    let agent = r#"read request; echo Loading; echo oops >&2; echo '{"method":"_up"}'; exit 7"#;
    let mut client = place.start(&[], &["sh", "-c", agent]);
    client.send("initialize", json!({"protocolVersion": 1}));
    assert_eq!(client.next(), json!({"method": "_up"}));
    assert_eq!(client.next()["error"]["message"], "the agent ended with status 7");
    assert_eq!(client.close(), Some(7));
    assert!(place.read("log").contains("oops\n") && place.read("log").contains("skipped a line"));
}

#[test]
fn a_frame_may_be_64_mib_and_no_more() {
    let (head, tail) = (r#"{"id":1,"result":""#, r#""}"#);
    for excess in [0, 1] {
        let fill = ringclaw_proxy::MAX_FRAME - head.len() - tail.len() + excess;
        let agent = format!(
            r"read r; printf '{head}'; head -c {fill} /dev/zero | tr '\0' a; echo '{tail}'; read r"
        );
        let place = Place::new(json!({}));
        let mut client = place.start(&[], &["sh", "-c", &agent]);
        client.send("_large", json!({}));
        let reply = client.next();
        assert_eq!(reply["result"].as_str().map(str::len), (excess == 0).then_some(fill));
        assert_eq!(reply["error"]["message"].to_string().contains("64 MiB"), excess == 1);
        client.close();
        assert_eq!(place.read("log").contains("64 MiB"), excess == 1);
    }
}

#[test]
fn input_and_output_may_be_files() {
    let place = Place::new(json!({}));
    place.write(
        "in",
        "{\"id\":1,\"method\":\"initialize\"}\r\n\n{\"id\":2,\"method\":\"session/new\"}",
    );
    let mut command = place.command(&[], PROBE);
    command
        .stdin(File::open(place.path("in")).unwrap())
        .stdout(File::create(place.path("out")).unwrap());
    assert!(command.status().unwrap().success());
    assert_eq!(place.read("out").matches(r#""result""#).count(), 2, "{}", place.read("out"));
}

#[test]
fn a_bad_start_gives_one_message_and_runs_nothing() {
    let touch = &["touch", "started"][..];
    for (config, flags, agent, message) in [
        ("{}", &[][..], &["no-such-agent"][..], "cannot find the agent \"no-such-agent\""),
        (
            "{\n agents: {a: {allow_write: 'maybe'}}}",
            &[],
            touch,
            "config.json:2: agents.a.allow_write",
        ),
        ("{}", &["--agent", "missing"], touch, "has no agent \"missing\""),
        ("{}", &["--control", "/no/such/folder/socket"], touch, "cannot listen on"),
        ("{}", &["--policy", "missing.json"], touch, "cannot read the policy"),
    ] {
        let place = Place::new(json!({}));
        place.write("ringclaw/config.json", config);
        assert_eq!(place.start(flags, agent).close(), Some(1));
        let log = place.read("log");
        assert!(log.contains(message) && log.lines().count() == 1, "{log}");
        assert!(!place.path("work/started").exists());
    }
    let place = Place::new(json!({}));
    fs::remove_dir_all(place.path("ringclaw")).unwrap();
    assert_eq!(place.start(&[], touch).close(), Some(0));
    assert!(place.path("work/started").exists());
}

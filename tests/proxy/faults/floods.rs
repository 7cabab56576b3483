//! A peer that says too much, or reads too little.

use nix::sys::signal::{Signal, kill};

use std::io::Read;

use super::*;
use crate::proxy::control::granted;

/// More than the proxy may hold, in mebibytes.
const FLOOD: usize = 48;
const CAP: usize = 32;

/// An agent that has been told to say [`FLOOD`] mebibytes, to a client that reads none yet.
fn stalled(place: &Place) -> Client {
    let frames = FLOOD * 16;
    let mut client = place.faulty(&format!(
        r#"say "$(fill 65536 a)" > frame; yes frame | head -n {frames} | xargs cat; touch said"#
    ));
    cap_memory(&client.proxy, CAP);
    client.begin(MISBEHAVE);
    client.await_stall(256 << 10);
    assert!(!place.path("work/said").exists());
    client
}

#[test]
fn a_client_that_stops_reading_holds_the_agent_back_and_misses_nothing() {
    let place = Place::new(json!({}));
    let mut client = stalled(&place);
    let frame = place.read("work/frame");
    let mut lines = (&mut client.frames).lines().take(FLOOD * 16);
    assert!(lines.all(|line| line.unwrap() == frame.trim_end()));
    assert_eq!(client.reply()["text"], "hello");
}

#[test]
fn a_client_that_never_reads_again_cannot_keep_the_proxy_alive() {
    let runs = [None, Some(Signal::SIGTERM)].map(|signal| {
        let place = Place::new(json!({}));
        let mut client = stalled(&place);
        match signal {
            Some(signal) => kill(pid_of(&client.proxy), signal).unwrap(),
            None => drop(client.proxy.stdin.take()),
        }
        (client, place)
    });
    for (mut client, place) in runs {
        eventually("the proxy exits", || client.proxy.try_wait().unwrap().is_some());
        place.logged("the client has stopped reading");
        place.no_process_is_left();
    }
}

#[test]
fn a_revoke_does_not_wait_for_a_client_that_stops_reading() {
    let place = Place::new(json!({}));
    let (mut client, mut controller) = granted(&place, None);
    client.begin("self run head -c 1000000 /dev/zero | tr '\\0' a\nhang");
    client.await_stall(1_000_000);
    assert_eq!(controller.call("revoke", json!({}))["demoted"], json!([client.session]));
    assert_eq!(controller.call("status", json!({}))["sessions"][0]["mode"], "default");
}

#[test]
fn a_log_that_nobody_reads_does_not_stop_the_proxy() {
    let place = Place::new(json!({}));
    let mut command = place.command(&[], PROBE);
    command.stderr(Stdio::piped());
    let mut client = Client::of(command, &place).opened();
    // Each path is logged, and a pipe holds 64 KiB.
    for _ in 0..100 {
        let refused = client.attempt(&format!("read {}", "a".repeat(2000)));
        assert!(refused.starts_with("refused"), "{refused}");
    }
    let mut log = client.proxy.stderr.take().unwrap();
    assert!(log.read(&mut [0; 1 << 16]).unwrap() > 0);
    assert!(client.attempt("write file").starts_with("refused"));
    kill(pid_of(&client.proxy), Signal::SIGTERM).unwrap();
    client.close();
    assert!(std::io::read_to_string(log).unwrap().contains("log lines were dropped"));
    assert!(!place.path("work/file").exists());
    place.no_process_is_left();
}

#[test]
fn an_agent_that_floods_requests_and_reads_no_answer_is_ended() {
    let place = Place::new(json!({}));
    let flood = r#"yes "$(write | sed "s/\"s\"/\"other\"/; s/\"w\"/\"$(fill 1000 w)\"/")\"content\":\"\"}}""#;
    let mut client = place.faulty(flood);
    cap_memory(&client.proxy, 3 * CAP);
    let why = "the agent sends requests and does not read the answers";
    assert_eq!(client.misbehave()["error"]["message"], why);
    assert_eq!(client.close(), Some(1));
    place.logged(why);
    assert!(!place.path("work/file").exists());
    place.no_process_is_left();
}

#[test]
fn only_4096_of_an_agents_requests_reach_the_client_at_once() {
    let place = Place::new(json!({}));
    let mut client = place.faulty(
        r#"seq 4097 | sed 's/.*/{"id":&,"method":"_ask","params":{"sessionId":"s"}}/'
        read -r answer; echo "$answer" > heard"#,
    );
    client.begin(MISBEHAVE);
    assert!((1..=4096).all(|id| client.next()["id"] == id));
    assert_eq!(client.next()["method"], "session/update");
    let heard = place.read("work/heard");
    assert!(heard.contains(r#""id":4097"#) && heard.contains("4096 requests are waiting"));
}

#[test]
fn a_flood_of_noise_is_logged_100_times_and_one_on_stderr_passes_through() {
    let place = Place::new(json!({}));
    let size = FLOOD << 20;
    let mut client = place.faulty(&format!("yes noise | head -n 20000; fill {size} '~' >&2"));
    cap_memory(&client.proxy, CAP);
    assert_eq!(client.misbehave()["text"], "hello");
    let log = place.read("log");
    let (ours, theirs) = (log.lines().filter(|line| line.contains("skipped a line")), log.len());
    assert!(ours.count() == 100 && (size..size + (1 << 16)).contains(&theirs));
    client.still_answers();
}

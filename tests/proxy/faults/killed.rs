//! A process that dies in the middle of a turn, or of a frame.

use std::io::Read;

use super::*;

#[test]
fn an_agent_killed_mid_frame_ends_the_turn_and_its_half_frame_does_nothing() {
    for (end, written) in [("}'", "old"), ("}}\n'; read -r answer", "new")] {
        let place = Place::new(json!({}));
        place.write("work/file", "old");
        let fault =
            format!(r#"sleep 600 & say so; write; printf '"content":"new"{end}; kill -9 $$"#);
        let mut client = place.faulty(&fault);
        let reply = client.misbehave();
        assert_eq!(reply["error"]["message"], "the agent ended with status 137");
        assert_eq!((&reply["text"], client.close()), (&json!("so"), Some(137)));
        assert_eq!(place.read("work/file"), written);
        place.no_process_is_left();
    }
}

#[test]
fn a_killed_keeper_takes_the_agent_with_it() {
    let place = Place::new(json!({}));
    let mut client = place.faulty("setsid sleep 600 & kill -9 $PPID; sleep 600");
    assert_eq!(client.misbehave()["error"]["message"], "the agent ended with status 137");
    assert_eq!(client.close(), Some(137));
    place.no_process_is_left();
}

#[test]
fn a_proxy_killed_mid_frame_closes_its_output_and_leaves_no_process() {
    let place = Place::new(json!({}));
    let mut client = place.faulty(r#"setsid sleep 600 & say "$(fill 2000000 a)"; sleep 600"#);
    client.begin(MISBEHAVE);
    client.frames.fill_buf().unwrap();
    assert!(processes_in(place.0.path()).len() >= 4);
    client.proxy.kill().unwrap();
    let mut rest = String::new();
    client.frames.read_to_string(&mut rest).unwrap();
    assert!(rest.ends_with('a') && !rest.contains('\n'));
    eventually("every process ends", || processes_in(place.0.path()).is_empty());
}

#[test]
fn half_a_frame_from_a_client_that_died_never_reaches_the_agent() {
    for (end, reaches) in [("}", false), ("}}", true)] {
        let place = Place::new(json!({}));
        let mut client = place.faulty("touch reached");
        let head = r#"{"id":1,"method":"session/prompt","params":{"sessionId":"s","prompt":"#;
        write!(client.proxy.stdin.take().unwrap(), r#"{head}["{MISBEHAVE}"]{end}"#).unwrap();
        assert_eq!(client.reply()["error"]["message"].to_string().contains("not JSON"), !reaches);
        client.close();
        assert_eq!(place.path("work/reached").exists(), reaches);
        place.no_process_is_left();
    }
}
